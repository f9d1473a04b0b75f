"""Decides which exemplars are remembered, and which make room for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array, Batch, Features, Forecast, Held, Sample
from everlearn.learning.checkpoint import Part
from everlearn.learning.config import Settings
from everlearn.learning.features.hashing import scramble
from everlearn.learning.memory.folds import COMMON, Dealer, ranks
from everlearn.learning.memory.importance import Importance
from everlearn.learning.memory.index import content_keys, id_key, input_keys, row_keys
from everlearn.learning.memory.marks import NO_FOLD, classes_of, new_marks
from everlearn.learning.memory.repeats import Repeats
from everlearn.learning.memory.table import NO_SLOTS, Table
from everlearn.learning.memory.thinning import Locate, thin
from everlearn.learning.memory.traces import Traces

MOST_REPEATS = 2048  # older repeats of an x fade, so that its rates can change

Weigh = Callable[[Features], Array]
"""Gives distinct rows their weights on arrival."""


@dataclass(frozen=True)
class Arrivals:
    """What became of a batch."""

    resent: Array
    """For each of its rows: whether the weights have already been trained on it."""
    slots: Array
    """For each of its rows: where it is held, or -1."""
    novel_rows: Array
    """The indices of its rows that are new: no repeat of each other, nor of an active row."""
    novel_weights: Array
    novel_slots: Array
    """The slots of the new rows that were kept."""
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
        "dealer": "dealer",
        "traces": "traces",
        "repeats": "repeats",
        "importance": "importance",
    }

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.table = Table(settings.capacity)
        self.seen = self.sent = 0  # rows that were not repeats, and all rows
        self.repeated = 0  # repeats since they were last faded
        self.dealer = Dealer(settings.tuning)
        self.traces, self.repeats, self.importance = Traces(), Repeats(), Importance()

    def admit(
        self, batch: Batch, rarest: Array | int, said: Forecast | None, weigh: Weigh, locate: Locate
    ) -> Arrivals:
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
        marks = self._marks(batch, rarest, said)[rows]
        marks["count"], marks["repeats"] = counts, counts - 1
        marks["weight"], marks["fold"] = (
            weigh(batch.pick(rows).features),
            table.marks["fold"][slots],
        )
        novel, replaced = slots < 0, slots[:0]
        woken = ~novel & table.marks["dormant"][slots]
        if len(found := np.flatnonzero(~novel)):
            old = slots[found]
            differs = content_keys(table.inputs[old], table.targets[old]) != contents[rows[found]]
            novel[found[differs]], replaced = True, old[differs]
            self._repeat(old[~differs], again := marks[found[~differs]])
            self.repeats.note(again["decided"], table.positions[old[~differs]], again["count"])
            relabelled = differs & (table.inputs[old] == inputs[rows[found]])
            marks["earlier_position"][found[relabelled]] = table.positions[old[relabelled]]
            ended = table.marks["overruled"][old]
            marks["overruled"][found] = ended * (relabelled & (ended >= batch.positions[0]))
            table.earlier[replaced] = table.targets[replaced]

        weights, withdrawn = marks["weight"] * marks["importance"], table.targets[replaced]
        classes = classes_of(batch.targets[rows], marks)
        marks["fold"][novel] = self.dealer.deal(
            inputs[rows[novel]], classes[novel], earlier[rows[novel]], table
        )
        self.traces.add(hashes[rows], marks["fold"], self.seen + len(rows))
        new = np.flatnonzero(slots < 0)
        theirs = marks[new]
        slots[new] = self._place(batch.pick(rows[new]), theirs, slots[slots >= 0], locate)
        marks["weight"][new] = theirs["weight"]
        self.seen += len(new)

        kept = np.flatnonzero(novel & (slots >= 0))
        chosen = rows[kept]
        table.put(slots[kept], batch.pick(chosen), marks[kept], inputs[chosen], keys[chosen])
        novel |= woken
        shares = np.ones(len(rows), np.float32)
        shares[slots >= 0] = table.shares(slots[slots >= 0])
        told = novel | (shares < 1) | (said is None)
        taught, folds = batch.pick(rows[told]), marks["fold"][told]
        return Arrivals(
            resent,
            slots if len(rows) == len(batch) else table.find(keys),
            rows[novel],
            weights[novel],
            slots[novel & (slots >= 0)],
            Sample(
                taught.features,
                taught.targets,
                folds,
                weights[told],
                shares[told],
                taught.positions,
            ),
            replaced,
            withdrawn,
        )

    def was_taught(self, ids: Sequence[str], inputs: Array) -> Array:
        """Whether each id has come with that input, as far as the rows and their traces tell."""
        keys = np.array(list(map(id_key, ids)), np.uint64)
        held = self.table.find(keys)
        is_held = (held >= 0) & (self.table.inputs[held] == inputs)
        return is_held | (self.traces.folds(scramble(keys + inputs)) != NO_FOLD)

    def _marks(self, batch: Batch, rarest: Array | int, said: Forecast | None) -> Array:
        marks = new_marks(len(batch))
        marks["rarest"], marks["decided"] = rarest, batch.positions
        marks["guess"] = 0 if said is None else said.values.argmax(axis=1)
        marks["importance"] = self.importance.of(batch.weights, len(batch))
        return marks

    def deal_afresh(self) -> None:
        """Assign all folds anew, which is only sound before training new weights."""
        table, slots = self.table, self.table.slots()
        slots, self.dealer.dealt[:] = slots[np.argsort(table.positions[slots])], 0
        folds = self.dealer.deal(
            table.inputs[slots], table.labels[slots], np.full(len(slots), NO_FOLD), None
        )
        self.traces = Traces()
        is_for_all = self._is_common(slots) | (table.marks["corrected"][slots] > 0)
        self._set_folds(slots, np.where(is_for_all, NO_FOLD, folds))

    def relabel(self, slots: Array, targets: Array, rarest: Array | int = 0) -> Array:
        """Change some rows' targets, and return their slots: each joins any row it now equals."""
        table, held = self.table, self.table.held(slots)
        if held is None:
            return slots
        batch, marks = replace(held.batch, targets=targets), held.marks
        marks["rarest"] = rarest
        table.remove(slots)
        keys = row_keys(batch, content_keys(table.inputs[slots], targets))
        first = np.sort(np.unique(keys, return_index=True)[1])
        if len(alone := first[table.find(keys[first]) < 0]):
            earlier = table.earlier[slots[alone]]
            table.put_held(Held(slots[alone], batch.pick(alone), marks[alone], earlier))
        homes = table.find(keys)
        for row in np.setdiff1d(np.arange(len(slots)), alone)[:, None]:
            self._repeat(homes[row], marks[row])
            if marks["corrected"][row] > table.marks["corrected"][homes[row]]:
                with table.changing(homes[row]):
                    for mark in "corrected", "reach", "fold":
                        table.marks[mark][homes[row]] = marks[mark][row]
        return homes

    def discard(self, slots: Array) -> None:
        """Remove unwanted rows. Unlike evicted ones, they do not count as lost knowledge."""
        self.table.remove(slots)
        self.seen = max(self.seen - len(slots), 0)

    def make_way(self, count: int, spared: Array) -> Array:
        """Empty slots for rows that must be kept, but not those `spared`."""
        if (excess := len(self.table) + count - self.settings.capacity) > 0:
            self._evict(excess, spared)
        return self.table.vacancies(count)

    def _evict(self, count: int, spared: Array = NO_SLOTS) -> None:
        table = self.table
        slots = self.rng.permutation(np.setdiff1d(table.slots(), table.corrected, True))
        if self.settings.policy == "balanced":  # the dormant first, then from the largest classes
            slots = slots[np.argsort(table.labels[slots], kind="stable")]
            turns = np.where(table.marks["dormant"][slots], np.inf, ranks(table.labels[slots]))
            slots = slots[np.argsort(-turns, kind="stable")]
        slots = np.concatenate([slots, table.corrected])
        table.remove(slots[~np.isin(slots, spared)][:count])

    def resize(self, settings: Settings) -> None:
        table, capacity = self.table, settings.capacity
        self.settings, table.capacity = settings, capacity
        self.make_way(0, NO_SLOTS)
        if beyond := table.held(table.slots()[table.slots() >= capacity]):
            table.remove(beyond.slots)
            table.put_held(replace(beyond, slots=table.vacancies(len(beyond.slots))))

    def _repeat(self, slots: Array, again: Array) -> None:
        """Count further copies of held rows. `again` has the copies' marks."""
        table, marks, counts = self.table, self.table.marks, again["count"]
        with table.changing(slots):
            marks["count"][slots] += counts
            # A row with an id takes the newest weight, and any other the mean of its copies'.
            say = np.where(table.ids[slots].astype(bool), 1, counts / marks["count"][slots])
            marks["importance"][slots] = (1 - say) * marks["importance"][slots] + say * again[
                "importance"
            ]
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

    def _place(self, new: Batch, marks: Array, in_use: Array, locate: Locate) -> Array:
        """A slot for each new row, or -1. The slots `in_use` by this batch are not given away."""
        table, capacity = self.table, self.settings.capacity
        free = table.vacancies(min(len(new), capacity - len(table)))
        excess = len(new) - len(free)
        if not excess:
            return free
        places = np.full(len(new), -1)
        in_use = np.union1d(in_use, table.corrected) if len(table.corrected) else in_use
        if self.settings.policy == "balanced" and capacity:
            freed, stays = thin(table, new, marks, excess, in_use, locate, self.rng)
            places[stays] = np.concatenate([free, freed])
            return places

        places[: len(free)] = free  # Algorithm R
        draws = self.rng.integers(self.seen + 1 + np.arange(len(free), len(new)))
        places[len(free) :] = np.where((draws < capacity) & ~np.isin(draws, in_use), draws, -1)
        last = len(places) - 1 - np.unique(places[::-1], return_index=True)[1]
        return np.where(np.isin(np.arange(len(places)), last), places, -1)

    def _is_common(self, slots: Array) -> Array:
        """Whether each row keeps coming. It will be asked about too, so no member holds it out."""
        counts = self.table.marks["count"][slots]
        return (counts >= max(COMMON[0], COMMON[1] * self.sent)) & ~self.table.ids[slots].astype(
            bool
        )

    def _set_folds(self, slots: Array, folds: Array) -> None:
        changed = self.table.marks["fold"][slots] != folds
        with self.table.changing(slots[changed]):
            self.table.marks["fold"][slots[changed]] = folds[changed]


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
