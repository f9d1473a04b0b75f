"""What a model keeps in order to tell that it has gone wrong.

Checkpoints keep these field names, so never edit one.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from everlearn.answers import Alert, AlertKind
from everlearn.learning.batch import Array
from everlearn.service.model.profile import Profile
from everlearn.service.model.uploads import FEW, UploadStats, is_far_below

MOST_OF_A_KIND = 10
USUAL_ROWS = 300, 1000  # the fewest and the most rows that the usual agreement is a mean of
CLEARING_ROWS = 300


class Finding(NamedTuple):
    kind: AlertKind
    subject: str
    detail: str


def standing(findings: Iterable[Finding], before: Iterable[Alert], now: float) -> list[Alert]:
    """The findings as alerts. One that was already raised `before` keeps its time."""
    since = {(alert.kind, alert.subject): alert.since for alert in before}
    alerts: list[Alert] = []
    for kind, subject, detail in findings:
        if sum(alert.kind == kind for alert in alerts) < MOST_OF_A_KIND:
            alerts.append(Alert(kind, subject, detail, since.get((kind, subject), now)))
    return alerts


class Dispute(Struct):
    """Rows that agreed with the model far less than usual."""

    first: int
    last: int
    agreement: float
    usual: float
    calm: int = 0
    """Rows since, that agreed as usual."""


class Agreement(Struct):
    """How well new rows agree with the model. Each kind of upload has its own, as they differ."""

    mean: float = 0
    rows: int = 0
    waiting: tuple[int, int, float] = (0, 0, 0)
    """Rows too few to judge yet: the first one's position, their number, and their sum."""
    dispute: Dispute | None = None

    @property
    def usual(self) -> float | None:
        return self.mean if self.rows >= USUAL_ROWS[0] else None

    def observe(self, positions: Array, agreed: Array, usual: float | None) -> None:
        first, rows, total = self.waiting
        first, last = first or int(positions[0]), int(positions[-1])
        rows, total = rows + len(agreed), total + float(agreed.sum())
        self.waiting = (first, rows, total) if rows < FEW else (0, 0, 0)
        if rows < FEW:
            return
        self.rows += rows
        pace = rows / max(min(self.rows, USUAL_ROWS[1]), rows)
        if usual is not None and is_far_below(total / rows, usual, rows):
            self.dispute = self.dispute or Dispute(first, last, total / rows, usual)
            self.dispute.last, self.dispute.calm = last, 0
            pace /= 10  # so that a bad run becomes the usual only if it lasts
        elif self.dispute:
            self.dispute.calm += rows
            self.dispute = self.dispute if self.dispute.calm < CLEARING_ROWS else None
        self.mean += pace * (total / rows - self.mean)


class Slip(Struct):
    """A class whose accuracy on held-out rows has fallen well below its best."""

    number: int
    now: float
    best: float


class Watch(Struct):
    alerts: list[Alert] = []
    uploads: list[UploadStats] = []
    agreements: dict[str, Agreement] = {}
    """By the kind of upload."""
    slips: list[Slip] = []
    errors: list[tuple[float, float]] = []
    """For each output: its usual error, and its baseline's."""
    profile: Profile = {}
    reviewed: int = 0
    profiled: int = 0
    """The positions at which the alerts were last reviewed, and the inputs last profiled."""
    retired: int = 0
    """How many exemplars had been retired at the last audit."""
    set_aside_at: float = 0

    def usual(self, kind: str) -> float | None:
        return self.agreements[kind].usual if kind in self.agreements else None
