"""Decides which exemplars are remembered, and which make room for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from everlearn.learning.batch import Array, Batch
from everlearn.learning.index import content_keys, input_keys, row_keys
from everlearn.learning.rows import MARKS, MOST_CLASSES, NO_SLOTS, Rows, labels_of, pick
from everlearn.learning.saved import Saved
from everlearn.learning.settings import Settings
from everlearn.learning.thinning import Locate, thin

__all__ = ["MARKS", "Arrivals", "Memory"]

RECENT = 2048  # at most this many of the newest rows count as recent
HELD_OUT = 0.03, 0.08  # share of the capacity: as a rule, and at most
ENOUGH = 10  # held-out rows, for a class's accuracy to mean something
PLENTY = 50  # rows a class must have before any is held out
MOST_REPEATS = 2048  # older repeats of an x fade, so that its rates can change

Weigh = Callable[[Batch], Array]
"""Gives distinct rows their weights on arrival."""


@dataclass(frozen=True)
class Arrivals:
    """What became of a batch. A row that the batch itself repeats is listed once."""

    rows: Array
    """Where in the batch each distinct row is."""
    slots: Array
    """Where in the memory it is, or -1."""
    weights: Array
    novel: Array
    """False for an exact repeat of a row that was held."""
    replaced: Array
    """Slots whose id was sent again with other content."""
    withdrawn: Array
    """The classes that those slots had."""


class Memory(Saved):
    SAVED = ("seen", "repeated")

    def __init__(self, settings: Settings, target_like: Array, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.rows = Rows(settings.capacity, target_like)
        self.seen = 0  # rows that were not repeats
        self.repeated = 0  # repeats since they were last faded

    @property
    def recent(self) -> int:
        return min(RECENT, self.settings.capacity // 5)

    def admit(self, batch: Batch, guesses: Array, weigh: Weigh, locate: Locate) -> Arrivals:
        table = self.rows
        inputs = input_keys(batch.features)
        contents = content_keys(inputs, batch.targets)
        keys = row_keys(batch, contents)
        rows, counts = distinct(keys, contents, batch.ids is not None)
        slots = table.find(keys[rows])
        novel, replaced = slots < 0, NO_SLOTS
        if len(found := np.flatnonzero(~novel)):
            old = slots[found]
            differs = content_keys(table.inputs[old], table.targets[old]) != contents[rows[found]]
            novel[found[differs]], replaced = True, old[differs]
            self._repeat(old[~differs], counts[found[~differs]])

        weights = weigh(pick(batch, rows))
        withdrawn = table.labels[replaced]
        marks = np.zeros(len(rows), MARKS)
        marks["count"], marks["repeats"], marks["weight"] = counts, counts - 1, weights
        marks["guess"] = guesses[rows]
        new = np.flatnonzero(slots < 0)
        newcomers, masses = pick(batch, rows[new]), marks["weight"][new]
        marks["held_out"][new] = self._hold_out(labels_of(newcomers.targets)) & (counts[new] == 1)
        slots[new] = self._place(newcomers, masses, slots[slots >= 0], locate)
        marks["weight"][new] = masses
        self.seen += len(new)

        kept = np.flatnonzero(novel & (slots >= 0))
        chosen = rows[kept]
        table.put(slots[kept], pick(batch, chosen), marks[kept], inputs[chosen], keys[chosen])
        if marks["held_out"].any():
            self._release()
        return Arrivals(rows, slots, weights, novel, replaced, withdrawn)

    def relabel(self, slots: Array, targets: Array) -> Array:
        """Give rows other targets. Returns where they are: each joins any row it now equals."""
        table, held = self.rows, self.rows.held(slots)
        if held is None:
            return NO_SLOTS
        held = replace(held, batch=replace(held.batch, targets=targets))
        table.remove(slots)
        twins = table.find(row_keys(held.batch, content_keys(table.inputs[slots], targets)))
        self._repeat(twins[twins >= 0], held.marks["count"][twins >= 0])
        alone = np.flatnonzero(twins < 0)
        if len(alone):
            batch, marks = pick(held.batch, alone), held.marks[alone]
            table.put_held(replace(held, slots=slots[alone], batch=batch, marks=marks))
        return np.where(twins < 0, slots, twins)

    def resize(self, settings: Settings) -> None:
        table, capacity = self.rows, settings.capacity
        self.settings, table.capacity = settings, capacity
        self._release()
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
        table, marks = self.rows, self.rows.marks
        with table.changing(slots):
            marks["count"][slots] += counts
            marks["repeats"][slots] += np.minimum(counts, MOST_REPEATS).astype(np.int32)
            marks["dormant"][slots] = marks["held_out"][slots] = False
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
        table, capacity = self.rows, self.settings.capacity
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

    def _held_out_quota(self) -> int:
        settings = self.settings
        if settings.capacity < 1000 or settings.task == "regression":
            return 0
        classes = max(1, int(np.count_nonzero(self.rows.class_sizes)))
        usual, most = (min(2000, int(share * settings.capacity)) // classes for share in HELD_OUT)
        return max(usual, ENOUGH) if most >= ENOUGH else usual

    def _hold_out(self, labels: Array) -> Array:
        table, quota = self.rows, self._held_out_quota()
        if not quota:
            return np.zeros(len(labels), bool)
        short = np.bincount(table.labels[table.held_out], minlength=MOST_CLASSES) < min(
            quota, ENOUGH
        )
        chosen = self.rng.random(len(labels)) < np.where(short[labels], 0.15, HELD_OUT[0])
        return chosen & (table.class_sizes[labels] >= PLENTY)

    def _release(self) -> None:
        """Return each class's oldest held-out rows to replay, down to its quota."""
        table, slots = self.rows, self.rows.held_out
        slots = slots[np.lexsort((-table.positions[slots], table.labels[slots]))]
        slots = slots[ranks(table.labels[slots]) >= self._held_out_quota()]
        with table.changing(slots):
            table.marks["held_out"][slots] = False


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
