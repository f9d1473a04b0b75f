"""Decides which exemplars are remembered, and which make room for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array, Batch, Features, Forecast, Sample
from everlearn.learning.checkpoint import Part
from everlearn.learning.config import Settings
from everlearn.learning.features.hashing import scramble
from everlearn.learning.memory.index import content_keys, input_keys, row_keys
from everlearn.learning.memory.table import MARKS, MOST_CLASSES, NO_FOLD, Table, labels_of
from everlearn.learning.memory.thinning import Locate, thin
from everlearn.learning.memory.traces import Traces

MOST_REPEATS = 2048  # older repeats of an x fade, so that its rates can change
COMMON = 8, 1 / 256  # repeats, and share of the stream, from which a row is ordinary traffic

Weigh = Callable[[Features], Array]
"""Gives distinct rows their weights on arrival."""


@dataclass(frozen=True)
class Arrivals:
    """What became of a batch."""

    resent: Array
    """For each of its rows: whether the weights have already been trained on it."""
    novel_rows: Array
    """Where in it the rows are that repeat neither one another nor one that was being replayed."""
    novel_weights: Array
    novel_slots: Array
    """Of those that were kept."""
    news: Sample
    """What to train on: the novel rows, and repeats that shift the odds between rival answers."""
    replaced: Array
    """Slots whose id was sent again with other content."""
    withdrawn: Array
    """The targets that those slots had."""


class Memory(Part):
    STORED: ClassVar = {
        "seen": "seen",
        "sent": "sent",
        "repeated": "repeated",
        "dealt": "dealt",
        "traces": "traces",
    }

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.table = Table(settings.capacity)
        self.seen = self.sent = 0  # rows that were not repeats, and all rows
        self.repeated = 0  # repeats since they were last faded
        self.dealt = np.zeros(MOST_CLASSES, np.int64)  # rows of each class given a fold
        self.traces = Traces()

    def admit(self, batch: Batch, said: Forecast | None, weigh: Weigh, locate: Locate) -> Arrivals:
        table, inputs = self.table, input_keys(batch)
        contents = content_keys(inputs, batch.targets)
        keys = row_keys(batch, contents)
        rows, counts = distinct(keys, contents, batch.ids is not None)
        held = table.find(keys)
        hashes = scramble(keys + inputs)
        earlier = np.where(held < 0, self.traces.folds(hashes), NO_FOLD)
        resent = (held >= 0) & (table.inputs[held] == inputs) & ~self._is_common(held)
        resent |= earlier != NO_FOLD
        slots, self.sent = held[rows], self.sent + len(batch)
        novel, replaced = slots < 0, slots[:0]
        woken = ~novel & table.marks["dormant"][slots]
        if len(found := np.flatnonzero(~novel)):
            old = slots[found]
            differs = content_keys(table.inputs[old], table.targets[old]) != contents[rows[found]]
            novel[found[differs]], replaced = True, old[differs]
            self._repeat(old[~differs], counts[found[~differs]])

        weights, withdrawn = weigh(batch.pick(rows).features), table.targets[replaced]
        marks = np.zeros(len(rows), MARKS)
        marks["count"], marks["repeats"], marks["weight"] = counts, counts - 1, weights
        marks["guess"] = 0 if said is None else said.values[rows].argmax(axis=1)
        marks["fold"] = table.marks["fold"][slots]
        dealt = self._deal(*(a[rows[novel]] for a in (inputs, labels_of(batch.targets), earlier)))
        marks["fold"][novel] = table.folds_of(inputs[rows[novel]], dealt)
        self.traces.add(hashes[rows], marks["fold"], self.seen + len(rows))
        new = np.flatnonzero(slots < 0)
        masses = marks["weight"][new]
        slots[new] = self._place(batch.pick(rows[new]), masses, slots[slots >= 0], locate)
        marks["weight"][new] = masses
        self.seen += len(new)

        kept = np.flatnonzero(novel & (slots >= 0))
        chosen = rows[kept]
        table.put(slots[kept], batch.pick(chosen), marks[kept], inputs[chosen], keys[chosen])
        novel |= woken
        shares = np.ones(len(rows), np.float32)
        shares[slots >= 0] = table.shares(slots[slots >= 0])
        told = novel | (shares < 1) | (said is None)
        taught = batch.pick(rows[told])
        news = Sample(
            taught.features, taught.targets, marks["fold"][told], weights[told], shares[told]
        )
        return Arrivals(
            resent,
            rows[novel],
            weights[novel],
            slots[novel & (slots >= 0)],
            news,
            replaced,
            withdrawn,
        )

    def _deal(self, inputs: Array, labels: Array, earlier: Array) -> Array:
        """Deal each class's rows out to the folds, in runs that lengthen as the class grows.

        A row keeps any `earlier` fold, and rows with the same input share one. Otherwise a member
        would be judged on what it has seen.
        """
        members, order = self.settings.tuning.members, np.argsort(labels, kind="stable")
        turns = np.empty(len(labels), np.int64)
        turns[order] = self.dealt[labels[order]] + ranks(labels[order])
        self.dealt += np.bincount(labels, minlength=MOST_CLASSES)
        lengths = 2 ** np.log2(
            (turns // (2 * members)).clip(1, self.settings.tuning.fold_run)
        ).astype(int)
        runs = turns // lengths
        # Each round starts at a random member, so that no period in the rows can match it.
        starts = scramble((runs // members * MOST_CLASSES + labels).astype(np.uint64)) >> 40
        _, first, same = np.unique(inputs, return_index=True, return_inverse=True)
        folds = np.where(earlier == NO_FOLD, runs + starts.astype(np.int64), earlier) % members
        return folds[first][same]

    def deal_afresh(self) -> None:
        """Give every row a fold, for weights that have been trained on none."""
        table, slots = self.table, self.table.slots()
        slots, self.dealt[:] = slots[np.argsort(table.positions[slots])], 0
        folds = self._deal(table.inputs[slots], table.labels[slots], np.full(len(slots), NO_FOLD))
        self.traces = Traces()
        self._set_folds(slots, np.where(self._is_common(slots), NO_FOLD, folds))

    def relabel(self, slots: Array, targets: Array) -> Array:
        """Give rows other targets. Returns where they are: each joins any row it now equals."""
        table, held = self.table, self.table.held(slots)
        if held is None:
            return slots
        held = replace(held, batch=replace(held.batch, targets=targets))
        table.remove(slots)
        twins = table.find(row_keys(held.batch, content_keys(table.inputs[slots], targets)))
        self._repeat(twins[twins >= 0], held.marks["count"][twins >= 0])
        alone = np.flatnonzero(twins < 0)
        if len(alone):
            batch, marks = held.batch.pick(alone), held.marks[alone]
            table.put_held(replace(held, slots=slots[alone], batch=batch, marks=marks))
        return np.where(twins < 0, slots, twins)

    def resize(self, settings: Settings) -> None:
        table, capacity = self.table, settings.capacity
        self.settings, table.capacity = settings, capacity
        if (excess := len(table) - capacity) > 0:
            slots = self.rng.permutation(table.slots())
            if settings.policy == "balanced":  # the dormant first, then from the largest classes
                slots = slots[np.argsort(table.labels[slots], kind="stable")]
                turns = np.where(table.marks["dormant"][slots], np.inf, ranks(table.labels[slots]))
                slots = slots[np.argsort(-turns, kind="stable")]
            table.remove(slots[:excess])
        if beyond := table.held(table.slots()[table.slots() >= capacity]):
            table.remove(beyond.slots)
            table.put_held(replace(beyond, slots=table.vacancies(len(beyond.slots))))

    def _repeat(self, slots: Array, counts: Array) -> None:
        table, marks = self.table, self.table.marks
        with table.changing(slots):
            marks["count"][slots] += counts
            marks["repeats"][slots] += np.minimum(counts, MOST_REPEATS).astype(np.int32)
            marks["dormant"][slots] = False
            marks["fold"][slots[self._is_common(slots)]] = NO_FOLD
        self.repeated += int(counts.sum())
        if self.repeated > MOST_REPEATS + len(table) // 4:  # so the scan costs little a row
            self.repeated = 0
            slots = np.flatnonzero(marks["repeats"][: table.top])
            group = np.unique(table.inputs[slots], return_inverse=True)[1]
            excess = np.bincount(group, marks["repeats"][slots])[group] / MOST_REPEATS
            slots, excess = slots[excess > 1], excess[excess > 1]
            with table.changing(slots):
                marks["repeats"][slots] = marks["repeats"][slots] / excess

    def _place(self, new: Batch, weights: Array, in_use: Array, locate: Locate) -> Array:
        """A slot for each new row, or -1. The slots `in_use` by this batch are not given away."""
        table, capacity = self.table, self.settings.capacity
        free = table.vacancies(min(len(new), capacity - len(table)))
        excess = len(new) - len(free)
        if not excess:
            return free
        places = np.full(len(new), -1)
        if self.settings.policy == "balanced" and capacity:
            freed, stays = thin(table, new, weights, excess, in_use, locate, self.rng)
            places[stays] = np.concatenate([free, freed])
            return places

        places[: len(free)] = free  # Algorithm R
        draws = self.rng.integers(self.seen + 1 + np.arange(len(free), len(new)))
        places[len(free) :] = np.where((draws < capacity) & ~np.isin(draws, in_use), draws, -1)
        last = len(places) - 1 - np.unique(places[::-1], return_index=True)[1]
        return np.where(np.isin(np.arange(len(places)), last), places, -1)

    def _is_common(self, slots: Array) -> Array:
        """A row that keeps coming, with no id, will be asked about too. So all members learn it."""
        counts = self.table.marks["count"][slots]
        return (counts >= max(COMMON[0], COMMON[1] * self.sent)) & ~self.table.ids[slots].astype(
            bool
        )

    def _set_folds(self, slots: Array, folds: Array) -> None:
        changed = self.table.marks["fold"][slots] != folds
        with self.table.changing(slots[changed]):
            self.table.marks["fold"][slots[changed]] = folds[changed]


def ranks(ordered: Array) -> Array:
    """How many equal values come before each one of a sorted array."""
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)


def distinct(keys: Array, contents: Array, has_ids: bool) -> tuple[Array, Array]:
    """One row for each key, in order, and its count. An id's last content is the one kept."""
    if len(set(keys.tolist())) == len(keys):
        return np.arange(len(keys)), np.ones(len(keys), np.int64)
    rows = np.arange(len(keys))
    if has_ids:
        _, last, group = np.unique(keys[::-1], return_index=True, return_inverse=True)
        rows = rows[contents == contents[::-1][last][group][::-1]]
    _, first, counts = np.unique(keys[rows], return_index=True, return_counts=True)
    order = np.argsort(first)
    return rows[first[order]], counts[order]
