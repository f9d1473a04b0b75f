"""The store, and the learner's memory saved through it, against a plain model of both."""

import asyncio
from contextlib import closing
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import func, select

from everlearn.learning import mending
from everlearn.learning.steps import finish
from everlearn.options import Options
from everlearn.service.model import parts
from everlearn.service.model.entries import Rehearse, Teach, read_entry
from everlearn.service.model.exemplars import exemplars_from, rows_from
from everlearn.service.model.rows import RawInputs, Rows
from everlearn.service.model.schema import Schema
from everlearn.service.model.spec import Spec
from everlearn.service.model.state import Progress, State
from everlearn.service.trainer import loading, saving
from everlearn.service.worker import applying
from everlearn.service.worker.messages import REQUESTED, Extras, NewSnapshot
from everlearn.service.worker.working import WorkingCopy
from everlearn.store import exemplars, journal, models, snapshots, tables
from everlearn.store.opening import open_database

CAPACITY, SCHEMA = 6, Schema(width=1, labels=(0, 1, 2), serials=(1, 2, 3))
SPEC = Spec.model_validate(
    {"task": "classification", "memory": {"capacity": CAPACITY}, "network": {"hidden": [2]}}
)
IDS = st.sampled_from("abcdefghij")


@pytest.fixture
def opened(database, tmp_path):
    with closing(open_database(Options(data=tmp_path, database=database()))) as opened:
        yield opened


def test_the_migrations_build_the_tables_that_the_code_uses(opened):
    def differences(connection):
        options = {"version_table": "everlearn_version"} if opened.shared else {}
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(context, tables.metadata)

    assert opened.read(differences) == []


def test_a_current_database_is_opened_without_alembic(database, tmp_path, monkeypatch):
    options = Options(data=tmp_path, database=database())
    open_database(options).close()
    monkeypatch.delattr("alembic.command.upgrade")
    open_database(options).close()


@pytest.mark.parametrize("change", [{"entries": 1}, {"settled": False}, {"fault": "damaged"}])
def test_replicas_poll_for_exactly_the_models_that_have_work(opened, change):
    idle, busy = (opened.write(models.create, name, "{}", "{}", 0) for name in ("idle", "busy"))
    opened.write(models.change, busy.id, **change)
    assert idle.has_work is False
    found = opened.read(models.among, set(), or_with_work=True)
    assert [(row.name, row.has_work) for row in found] == [("busy", True)]


def by_id(rows):
    return {each.id: (each.x, each.y) for each in exemplars_from(rows, SCHEMA, 1)}


class Store(RuleBasedStateMachine):
    def __init__(self, database):
        super().__init__()
        self.database, self.copy = database, WorkingCopy()
        self.copy.start_blank(SPEC, Progress(), 0)
        self.state.use(SCHEMA.text)
        self.id = database.write(models.create, "m", SPEC.model_dump_json(), SCHEMA.text, 0).id
        self.latest, self.kept = {}, {}  # the last exemplar for each id; each snapshot's memory
        self.weights = {}  # of each snapshot
        self.save()

    @property
    def state(self):
        return self.copy.state

    def teardown(self):
        self.database.write(models.remove, self.id)

    def memory(self):
        table = self.state.learner.table
        return rows_from(table.held(table.slots()))

    def held(self):
        return by_id(self.memory())

    def rows(self, read, *arguments):
        return self.database.read(lambda connection: list(read(connection, self.id, *arguments)))

    def append(self, entry):
        def write(connection):
            model = models.get(connection, self.id, lock=True)
            return journal.append(connection, model, [entry.draft()], SCHEMA.text, 0)

        return self.database.write(write)

    def learn(self, entry, number):
        finish(applying.teach(self.state, entry, 0))
        self.state.progress.entry = number
        self.state.progress.learned += len(entry.targets)

    def save(self, **extras):
        self.state.progress.entry = self.append(Rehearse())
        checkpoint, snapshot = self.copy.checkpoint(extras := Extras(**extras))
        lock = partial(models.get, model_id=self.id, lock=True)
        asyncio.run(saving.save(self.database, lock, checkpoint, extras, snapshot))
        assert by_id(self.rows(exemplars.live)) == self.held()

    @rule(
        rows=st.lists(st.tuples(IDS, st.integers(0, 3), st.integers(0, 2)), min_size=1, max_size=5)
    )
    def teach(self, rows):
        ids, x, y = zip(*rows, strict=True)
        entry = Teach.of(Rows(RawInputs(np.float32(x)[:, None]), y, ids), np.int32(y))
        self.learn(entry, self.append(entry))
        self.latest |= {id: ([x], y) for id, x, y in rows}

    @rule()
    def checkpoint(self):
        self.save()

    @rule()
    def crash(self):
        before = self.state.stored().learner, self.memory()
        self.copy = WorkingCopy()
        loaded = finish(self.copy.load(self.database.read(loading.checkpoint, self.id)))
        for row in self.database.read(journal.after, self.id, loaded.entry, 1000):
            self.learn(read_entry(row.payload), row.entry)
        np.testing.assert_equal((self.state.stored().learner, self.memory()), before)

    @rule()
    def snapshot(self):
        self.save(snapshot=NewSnapshot(REQUESTED))
        self.weights[self.state.progress.entry] = deepcopy(self.state.learner.state(newest=False))
        self.kept[self.state.progress.entry] = self.held()

    @precondition(lambda self: self.kept)
    @rule(data=st.data(), restore=st.booleans())
    def restore_or_delete(self, data, restore):
        entry = data.draw(st.sampled_from(sorted(self.kept)))
        if restore:
            whole = self.database.read(loading.snapshot, self.id, entry)
            learned = self.state.progress.learned
            self.copy.state = State.load(parts.joined(whole.saved), whole.rows())
            np.testing.assert_equal(self.state.learner.state(), self.weights[entry])
            self.state.progress.learned, self.latest = learned, dict(self.kept[entry])
            self.save(whole_memory=True)
            assert self.held() == self.kept[entry]
        else:
            self.database.write(snapshots.remove, self.id, [entry])
            del self.kept[entry]

    @rule(id=IDS)
    def erase(self, id):
        if (slot := applying.find(self.state, id)) is not None:
            mending.erase(self.state.learner, np.array([slot]))
        self.save(erasures={self.state.progress.entry: {id: slot is not None}})
        for memory in (self.latest, *self.kept.values()):
            memory.pop(id, None)

    @invariant()
    def the_memory_is_a_bounded_part_of_what_was_last_said(self):
        held = self.held()
        assert len(held) <= CAPACITY and all(self.latest[id] == row for id, row in held.items())
        assert held == self.latest or self.state.progress.learned > CAPACITY

    @invariant()
    def snapshots_keep_their_rows_and_nothing_else_is_kept(self):
        for entry, memory in self.kept.items():
            assert by_id(self.rows(exemplars.as_of, entry)) == memory
            assert self.database.read(snapshots.get, self.id, entry).size == len(memory)
        left = select(func.count()).where(tables.exemplars.c.removed > 0)
        assert self.database.read(lambda c: c.scalar(left)) <= sum(map(len, self.kept.values()))


def test_the_store_agrees_with_a_plain_model(opened, monkeypatch):
    monkeypatch.setattr(parts, "LARGE_BYTES", 64)  # so that these tiny weights are in parts
    monkeypatch.setattr(parts, "PATCH_BYTES", 4096)
    run_state_machine_as_test(
        lambda: Store(opened), settings=settings(max_examples=25, stateful_step_count=25)
    )
