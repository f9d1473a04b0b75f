"""The recent uploads as a person would list them, and how well their rows agreed with the model.

A row's agreement is from 0 to 1: see `Quality.agreement`.
Checkpoints keep these field names, so never edit one.
"""

from msgspec import Struct
from msgspec.structs import replace

from everlearn.answers import UploadKind

KEPT = 100
FEW = 25  # requests of fewer rows are gathered into about this many, to be judged together
PAUSE_SECONDS = 60, 3600  # the pause that ends a run of batches, and of single rows


def is_far_below(agreement: float, usual: float, rows: int) -> bool:
    """By more than chance, and by more than a hard stretch of an ordinary stream would be."""
    chance = 5 * (max(usual * (1 - usual), 0.05) / rows) ** 0.5
    return usual - agreement > max(0.25, 0.4 * usual, chance)


class UploadStats(Struct):
    first: int
    last: int
    began: float
    ended: float
    kind: UploadKind
    sender: str | None
    scored: int
    agreed: float
    usual: float | None
    """The agreement of the rows before it."""
    batch: int = 0
    """The size of each of its requests: 0 while it has only one, and 1 if they are under FEW."""

    @property
    def rows(self) -> int:
        return self.last - self.first + 1

    @property
    def agreement(self) -> float | None:
        return self.agreed / self.scored if self.scored else None

    @property
    def is_suspect(self) -> bool:
        if self.agreement is None or self.usual is None:
            return False
        return is_far_below(self.agreement, self.usual, self.scored)

    def is_followed_by(self, other: "UploadStats") -> bool:
        is_next = (self.last + 1, self.kind, self.sender) == (other.first, other.kind, other.sender)
        return is_next and abs(other.began - self.ended) <= PAUSE_SECONDS[self.batch == 1]

    def is_like(self, other: "UploadStats") -> bool:
        if self.agreement is None or other.agreement is None:
            return True
        mean = (self.agreed + other.agreed) / (self.scored + other.scored)
        variance = max(mean * (1 - mean), 0.02) * (1 / self.scored + 1 / other.scored)
        is_close = abs(self.agreement - other.agreement) <= max(0.1, 4 * variance**0.5)
        return is_close and self.is_suspect == other.is_suspect

    def plus(self, other: "UploadStats", batch: int) -> "UploadStats":
        scored, agreed = self.scored + other.scored, self.agreed + other.agreed
        return replace(
            self, last=other.last, ended=other.ended, scored=scored, agreed=agreed, batch=batch
        )


def note(uploads: list[UploadStats], new: UploadStats) -> None:
    """Add newly learned rows. The last upload is not folded in yet, as more of it may follow."""
    last, is_few = uploads[-1] if uploads else None, new.rows < FEW
    is_gathering = last and is_few and last.batch == 1 and last.rows < FEW
    # The pieces of one request were journalled at one moment.
    if last and last.is_followed_by(new) and (is_gathering or last.ended == new.began):
        uploads[-1] = last.plus(new, last.batch)
        return
    uploads[:] = [*folded(uploads)[-KEPT + 1 :], replace(new, batch=int(is_few))]


def folded(uploads: list[UploadStats]) -> list[UploadStats]:
    """With the last one as part of the run before it, if it belongs there."""
    if len(uploads) < 2:
        return uploads
    run, last = uploads[-2:]
    batch, size = run.batch or run.rows, last.batch or last.rows
    is_remainder = size < run.batch and run.rows % run.batch == 0
    if (size == batch or is_remainder) and run.is_followed_by(last) and run.is_like(last):
        return [*uploads[:-2], run.plus(last, batch)]
    return uploads
