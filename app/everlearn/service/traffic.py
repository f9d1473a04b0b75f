"""Compares a sample of the rows that this process is sent with the model's usual inputs.

It needs no labels, and keeps only sums, which are never written anywhere.
"""

from collections import Counter
from collections.abc import Iterator

from everlearn.learning.features import Record
from everlearn.service.errors import shown
from everlearn.service.model.profile import MOST_FIELDS, Profile, as_records, category
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.view import View
from everlearn.service.model.watch import Finding

WINDOW = 50  # sampled rows that are judged together
SHARE = 1 / 3  # of rows that are sampled
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, so no pattern in the rows biases a sample
ACCEPTED_ROWS = 5000  # once so many are learned after a change, it counts as usual


class Traffic:
    def __init__(self, *, is_taught: bool) -> None:
        self.findings: list[Finding] = []
        self._is_taught, self._draw = is_taught, 0.0
        self._profile: Profile = {}
        self._profiled = 0
        self._start()

    def observe(self, view: View, inputs: RawInputs) -> bool:
        """Sample these rows. Returns whether that filled a window, and so renewed `findings`."""
        if (count := len(inputs)) * SHARE >= WINDOW:
            self._start()
            rows = [int(n * GOLDEN % 1 * count) for n in range(WINDOW)]
        else:
            start, self._draw = self._draw, (self._draw + count * GOLDEN) % 1
            if not (rows := [n for n in range(count) if (start + n * GOLDEN) % 1 < SHARE]):
                return False
        # A change that is being taught would soon look usual, so the profile from before it stays.
        is_held = self._is_taught and view.summary.learned < self._profiled + ACCEPTED_ROWS
        if not (self._rows or (self.findings and is_held)):
            self._profile, self._profiled = view.profile, view.summary.learned
        for record in as_records(inputs, rows):
            self._add(record, view)
        if self._rows < WINDOW:
            return False
        self.findings = list(self._judge())
        self._start()
        return True

    def _start(self) -> None:
        self._rows = 0
        self._counts, self._unknown = Counter[str](), Counter[str]()
        self._sums: dict[
            str, float
        ] = {}  # by field: scaled numbers, or a count of unfamiliar values

    def _add(self, record: Record, view: View) -> None:
        self._rows += 1
        counts, sums, profile = self._counts, self._sums, self._profile
        for name, value in record.items():
            if value is None:
                continue
            if (usual := profile.get(name)) is None:
                is_unknown = view.schema.takes_records and name not in view.schema.fields.by_name
                has_room = name in self._unknown or len(self._unknown) < MOST_FIELDS
                if is_unknown and has_room and value != [] and not self._is_taught:
                    self._unknown[name[:100]] += 1
                continue
            counts[name] += 1
            if usual.level and isinstance(value, int | float):
                sums[name] = sums.get(name, 0) + usual.level.of(value)
            elif usual.categories and isinstance(value, str):
                sums[name] = sums.get(name, 0) + (category(value) not in usual.categories)

    def _judge(self) -> Iterator[Finding]:
        which = "taught" if self._is_taught else "predicted"
        rows, mend = f"the rows being {which}", "Mend the sender"
        mend += ", and undo its uploads." if self._is_taught else ", or teach rows like these."
        for name, usual in self._profile.items():
            count, field, subject = self._counts[name], shown(name), f"{which} {name}"
            if usual.presence >= 0.5 and count < self._rows * usual.presence / 3:
                missing = f"{field} is missing from {1 - count / self._rows:.0%} of {rows}"
                yield Finding("fields", subject, f"{missing}. Was it renamed? {mend}")
            if count < WINDOW / 2:
                continue
            mean, level = self._sums.get(name, 0) / count, usual.level
            if level and abs(mean - level.centre) > level.tolerance:
                way = "higher" if mean > level.centre else "lower"
                shifted = f"{field} is far {way} than usual in {rows}"
                yield Finding("inputs", subject, f"{shifted}. Has its unit changed? {mend}")
            elif usual.categories and mean >= 0.8:
                shifted = f"{field} has unfamiliar values in {mean:.0%} of {rows}"
                yield Finding("inputs", subject, f"{shifted}. Has their spelling changed? {mend}")
        for name, count in self._unknown.items():
            if count >= self._rows / 4:
                ignored = f"{shown(name)} comes in {rows}, but was never taught, and is ignored"
                yield Finding("fields", f"unknown {name}", f"{ignored}. {mend}")
