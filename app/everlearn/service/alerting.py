"""All of a model's alerts as this process knows them, and the log of their coming and going."""

import logging
import time

from everlearn.answers import ALERT_KINDS, Alert
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.view import Summary, View
from everlearn.service.model.watch import Finding, standing
from everlearn.service.traffic import Traffic

log = logging.getLogger("everlearn")


class Alerts:
    """The worker's alerts come in the model's summary, and are the same on every replica. This
    process adds its own, about faults and about the rows that it is sent."""

    def __init__(self, name: str, summary: Summary) -> None:
        self._name, self._summary = name, summary
        self._taught, self._predicted = Traffic(is_taught=True), Traffic(is_taught=False)
        self._fault: str | None = None
        self._own: list[Alert] = []
        self._logged: dict[tuple[str, str], Alert] = {}

    def beside(self, summary: Summary) -> list[Alert]:
        """The summary's alerts and this process's own, the gravest first."""
        return sorted(summary.alerts + self._own, key=lambda alert: ALERT_KINDS.index(alert.kind))

    def note_rows(self, view: View, inputs: RawInputs, *, is_taught: bool) -> None:
        if (self._taught if is_taught else self._predicted).observe(view, inputs):
            self._update()

    def note_view(self, view: View) -> None:
        before, self._summary = self._summary, view.summary
        if view.summary.undone != before.undone:  # the rows in question may have been taken back
            self._taught = Traffic(is_taught=True)
        if findings := self._predicted.findings:
            known = {f"unknown {name}" for name in view.schema.fields.names}
            self._predicted.findings = [each for each in findings if each.subject not in known]
        if self._logged or view.summary.alerts:
            self._update()

    def note_fault(self, fault: str | None) -> None:
        if fault != self._fault:
            self._fault = fault
            self._update()

    def _update(self) -> None:
        findings = [Finding("fault", "", self._fault)] if self._fault else []
        findings += self._predicted.findings + self._taught.findings
        self._own = standing(findings, self._own, time.time())
        before, self._logged = self._logged, {}
        for alert in self.beside(self._summary):
            self._logged[alert.kind, alert.subject] = alert
            if before.pop((alert.kind, alert.subject), None) is None:
                log.warning(
                    "Model %s raised an alert (%s): %s", self._name, alert.kind, alert.detail
                )
        for alert in before.values():
            log.info("Model %s cleared an alert (%s): %s", self._name, alert.kind, alert.detail)
