"""Decides which exemplars are remembered, and which make room for them."""

from dataclasses import dataclass, replace

import numpy as np

from everlearn.learning.batch import Array, Batch
from everlearn.learning.index import content_keys, input_keys, row_keys
from everlearn.learning.rows import MARKS, MOST_CLASSES, NO_SLOTS, Rows, labels_of, pick
from everlearn.learning.saved import Saved
from everlearn.learning.settings import Settings

__all__ = ["MARKS", "Arrivals", "Memory"]

RECENT = 2048  # at most this many of the newest rows are safe from eviction
HELD_OUT = 0.03  # share of the capacity
PLENTY = 50  # rows a class must have before any is held out
MOST_REPEATS = 2048  # older repeats of an x fade, so that its rates can change


@dataclass(frozen=True)
class Arrivals:
    """What became of a batch. A row that the batch itself repeats is listed once."""

    rows: Array
    """Where in the batch each distinct row is."""
    slots: Array
    """Where in the memory it is, or -1."""
    novel: Array
    """False for an exact repeat of a row that was held."""
    replaced: Array
    """Slots whose id was sent again with other content."""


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

    def admit(self, batch: Batch, weights: Array) -> Arrivals:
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

        marks = np.zeros(len(rows), MARKS)
        marks["count"], marks["repeats"], marks["weight"] = counts, counts - 1, weights[rows]
        marks["priority"] = np.log1p(-self.rng.random(len(rows))) / weights[rows]
        labels, new = labels_of(batch.targets)[rows], np.flatnonzero(slots < 0)
        marks["held_out"][new] = self._hold_out(labels[new]) & (counts[new] == 1)
        now = int(batch.positions[-1])
        places = self._place(labels[new], marks[new], batch.positions[rows[new]], now, slots)
        slots[new] = places
        self.seen += len(new)

        kept = np.flatnonzero(novel & (slots >= 0))
        chosen = rows[kept]
        table.put(slots[kept], pick(batch, chosen), marks[kept], inputs[chosen], keys[chosen])
        if marks["held_out"].any():
            self._release()
        return Arrivals(rows, slots, novel, replaced)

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
            slots = table.slots()
            if settings.policy == "reservoir":
                table.remove(self.rng.permutation(slots)[:excess])
            else:
                urges = self._urges(table.labels[slots], table.marks[slots], table.class_sizes)
                table.remove(slots[np.argsort(-urges, kind="stable")[:excess]])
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

    def _place(
        self, labels: Array, marks: Array, positions: Array, now: int, in_use: Array
    ) -> Array:
        """A slot for each new row, or -1. The slots `in_use` by this batch are not given away."""
        table, capacity = self.rows, self.settings.capacity
        free = table.vacancies(min(len(labels), capacity - len(table)))
        excess = len(labels) - len(free)
        if not excess:
            return free
        places = np.full(len(labels), -1)
        if self.settings.policy == "reservoir" or not capacity:  # Algorithm R
            places[: len(free)] = free
            draws = self.rng.integers(self.seen + 1 + np.arange(len(free), len(labels)))
            places[len(free) :] = np.where((draws < capacity) & ~np.isin(draws, in_use), draws, -1)
            last = len(places) - 1 - np.unique(places[::-1], return_index=True)[1]
            return np.where(np.isin(np.arange(len(places)), last), places, -1)

        old = np.arange(table.top)
        if table.top > (sample := 32 + 4 * excess):
            old = np.unique(self.rng.integers(table.top, size=sample))
        old = old[table.live[old]]
        if in_use.max() >= 0:
            old = np.setdiff1d(old, in_use)
        sizes = table.class_sizes + np.bincount(labels, minlength=MOST_CLASSES)
        fresh = np.concatenate([table.positions[old], positions]) > now - self.recent
        both = np.concatenate([table.marks[old], marks])
        urges = self._urges(np.concatenate([table.labels[old], labels]), both, sizes, fresh)
        stays = np.ones(len(urges), bool)
        stays[np.argsort(-urges, kind="stable")[:excess]] = False
        places[stays[len(old) :]] = np.concatenate([free, old[~stays[: len(old)]]])
        return places

    @staticmethod
    def _urges(labels: Array, marks: Array, sizes: Array, fresh: Array | bool = False) -> Array:
        """How much each row should go: the size its class would have when its turn came."""
        safe = (fresh & (marks["weight"] > 0.5)) | marks["held_out"]
        order = np.lexsort((marks["priority"], safe | marks["dormant"], labels))
        urges = np.empty(len(order))
        urges[order] = sizes[labels[order]] - ranks(labels[order])
        return np.where(marks["dormant"], np.inf, np.where(safe, -1 / (1 + urges.clip(0)), urges))

    def _held_out_quota(self) -> int:
        settings = self.settings
        if settings.capacity < 1000 or settings.task == "regression":
            return 0
        classes = max(1, int(np.count_nonzero(self.rows.class_sizes)))
        return min(2000, int(HELD_OUT * settings.capacity)) // classes

    def _hold_out(self, labels: Array) -> Array:
        chosen = self.rng.random(len(labels)) < HELD_OUT
        return chosen & (self.rows.class_sizes[labels] >= PLENTY) & (self._held_out_quota() > 0)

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
