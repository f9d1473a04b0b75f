import os
import signal
import sqlite3
import sys
from contextlib import closing

import numpy as np

import chaos
from servers import blobs

# The server kills itself once each of so many models is in the middle of a spell of rehearsal,
# with one slice of it in a checkpoint and another only in the journal.
DIES_REHEARSING = """
import asyncio, os, signal
from collections import Counter
from everlearn.service.model.entries import Rehearse
from everlearn.service.trainer import schedule
slices, append, awaited = Counter(), schedule.Schedule._append, schedule.Schedule._is_awaited
async def append_or_die(self, entry):
    if isinstance(entry, Rehearse) and self._model.name.startswith("cut"):
        if slices[self._model] == 2:
            await self.finish()
        slices[self._model] += 1
        if slices[self._model] == 4:
            if slices.total() == 4 * {models}:
                os.kill(os.getpid(), signal.SIGKILL)
            await asyncio.Event().wait()
    await append(self, entry)
schedule.Schedule._is_awaited = lambda self: self._model.name.startswith("cut") or awaited(self)
schedule.Schedule._append = append_or_die
"""


def test_a_crash_changes_no_bit_of_the_weights_and_no_reader_sees_older_ones(
    start_server, database
):
    server, (x, y) = start_server(database()), blobs(3000)
    spec = {"memory": {"capacity": 200}, "rehearsal": {"idle": False}}
    uncut, cut, read = (server.model(**spec) for _ in range(3))
    for model in (uncut, cut):
        for number, rows in enumerate(np.array_split(np.arange(3000), 30)):
            model.teach(x[rows], y[rows], key=f"k{number}", wait="stored")
            if model is cut and number == 10:
                model.call("POST", "snapshots")  # which writes a checkpoint
            if model is cut and number == 20:
                read.teach(x[:500], y[:500])
                before = read.answers(x[:5])
                server.restart()
                assert read.answers(x[:5]) == before
                model.teach(x[rows], y[rows], key=f"k{number}", wait="stored")
    first, second = uncut.status("learned"), cut.status("learned")
    assert second["position"] == {"stored": 3000, "learned": 3000}
    assert first["fingerprint"] == second["fingerprint"]
    assert uncut.memory() == cut.memory()


def test_a_crash_in_the_middle_of_rehearsal_changes_no_bit_either(start_server, database):
    x, y = blobs(120, width=2)
    bumps = np.exp(-np.square(np.linspace(-12, 12, 420) - x[:, :1]) / 4).astype(np.float32)
    records = [{"n": a, "day": f"2024-03-{int(b) + 15:02}"} for a, b in x.tolist()]
    texts = [{"text": f"ticket {number} for team {team}"} for number, team in enumerate(y)]
    lessons = [
        ("classification", bumps, y),
        ("classification", texts, y.tolist()),
        ("regression", x, x.sum(axis=1)),
        ("regression", records, x.sum(axis=1).tolist()),
    ]
    server = start_server(database(), prelude=DIES_REHEARSING.format(models=len(lessons)))
    models = {"uncut": [], "cut": []}
    for name, made in models.items():
        for task, rows, answers in lessons:
            made.append(server.model(task, f"{name}-{len(made)}", network={"hidden": [8]}))
            made[-1].teach(rows[:-3], answers[:-3], wait="settled" if name == "uncut" else "stored")
    assert server.process.wait(60) == -signal.SIGKILL
    server.prelude = ""
    server.start()
    for uncut, cut, (_, rows, answers) in zip(*models.values(), lessons, strict=True):
        for model in uncut, cut:
            model.status("settled")
            model.teach(rows[-3:], answers[-3:], wait="settled")
        assert cut.status()["fingerprint"] == uncut.status()["fingerprint"]
        assert cut.memory() == uncut.memory()


def test_no_acknowledged_change_is_lost_or_doubled(start_server, database, capsys):
    server = start_server(database())
    counts, erased = chaos.run(server, kills=int(os.environ.get("TEST_KILLS", 3)))
    if "TEST_KILLS" in os.environ:
        with capsys.disabled():
            print(*(f"\n{number:7,} {name}" for name, number in sorted(counts.items())))
            print(f"{sum(counts[name] for name in chaos.OPERATIONS):7,} operations in all")
    assert counts["rehearsal seen to change the weights"] and counts["pinned answers compared"]
    assert counts["kills of the workers"] or sys.platform != "linux"
    server.kill()
    if not server.database:
        files = server.files()
        assert not [id for id in erased if f"<{id}>".encode() in files]
        with closing(sqlite3.connect(server.data / "everlearn.db")) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert connection.execute("PRAGMA foreign_key_check").fetchall() == []


def test_single_rows_that_were_learned_together_are_learned_the_same_way_again(start_server):
    no_rehearsal = "from everlearn.service.trainer import schedule as s; s.QUIET_SECONDS = 1e9"
    server, (x, y) = start_server(prelude=no_rehearsal), blobs(400)
    model = server.model()
    for row in range(400):
        model.teach(x[row : row + 1], y[row : row + 1], wait="stored")
    before = model.status("learned")
    server.kill()
    assert b"EndTrickle" in server.files()
    server.start()
    after = model.status()
    assert (after["position"]["learned"], after["fingerprint"]) == (400, before["fingerprint"])
