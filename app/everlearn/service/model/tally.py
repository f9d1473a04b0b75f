"""Counts events, such as rows or renames, and which of them a restore or an undo took back."""

from msgspec import Struct, field

UNDONE_RUNS = 200

Runs = list[tuple[int, int]]
"""Ranges of event numbers. (a, b) stands for a + 1 to b."""


class Tally(Struct, frozen=True):
    """Events of one kind are numbered from 1, and the numbers never go back."""

    total: int = field(name="total", default=0)
    undone: Runs = field(name="undone", default_factory=list)

    def plus(self, events: int) -> "Tally":
        return Tally(self.total + events, self.undone)

    def without(self, first: int, last: int) -> "Tally":
        """With these events undone too."""
        joining = [(a, b) for a, b in self.undone if a <= last and b >= first - 1]
        ends = [first - 1, last, *(end for run in joining for end in run)]
        others = [run for run in self.undone if run not in joining]
        return Tally(self.total, [*others, (min(ends), max(ends))][-UNDONE_RUNS:])

    def restored_at(self, total: int) -> "Tally":
        """What this becomes if it is restored when there have been `total` events."""
        since = [(self.total, total)] if total > self.total else []
        return Tally(max(total, self.total), [*self.undone, *since][-UNDONE_RUNS:])

    def undone_among(self, first: int, last: int) -> int:
        return sum(max(0, min(b, last) - max(a, first - 1)) for a, b in self.undone)

    def undone_beyond(self, other: "Tally") -> int:
        """How many events are undone here and not in the other."""
        both = sum(max(0, min(b, d) - max(a, c)) for a, b in self.undone for c, d in other.undone)
        return sum(end - start for start, end in self.undone) - both

    @property
    def standing(self) -> int:
        return self.total - self.undone_among(1, self.total)


def restoring(
    now: dict[str, Tally], then: dict[str, Tally]
) -> tuple[dict[str, Tally], dict[str, dict[str, int]]]:
    """The tallies once `then` is restored, and what that reverses and reinstates."""
    after = {name: then[name].restored_at(now[name].total) for name in now}
    return after, {
        "reversed": {name: after[name].undone_beyond(now[name]) for name in now},
        "reinstated": {name: now[name].undone_beyond(after[name]) for name in now},
    }
