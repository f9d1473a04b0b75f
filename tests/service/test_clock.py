"""A clock that is briefly wrong deletes nothing and stops nothing."""

import time

import pytest

from everlearn.limits import DAY
from everlearn.service import clock
from servers import eventually

YEAR = 365 * DAY
SHIFTED = """
import os, time
from everlearn.service import running
from everlearn.service.trainer import saving
from everlearn.store.database import Unavailable
from everlearn.store.sqlite import Sqlite
real = time.time
time.time = lambda: real() + {year} * os.path.exists({ahead!r})
running.TIDY_SECONDS, saving.FIRST_SNAPSHOT_SECONDS = 0.05, 0
async def fail(_):
    raise Unavailable("planted")
Sqlite.scrub_if_due = fail
"""


def test_a_year_ahead_for_a_while_expires_nothing_and_stops_no_snapshots(start_server, tmp_path):
    ahead = tmp_path / "ahead"
    server = start_server(prelude=SHIFTED.format(year=YEAR, ahead=str(ahead)))
    model = server.model(rehearsal={"idle": False})

    def tidied():
        for _ in range(2):
            before = server.sql("SELECT value FROM server WHERE name = 'clock'")
            eventually(
                lambda old=before: (
                    server.sql("SELECT value FROM server WHERE name = 'clock'") != old
                )
            )

    model.teach([[0], [1]], ["a", "b"], key="k")
    model.answers([[0]], ids=["before"])
    tidied()
    ahead.touch()
    server.restart()
    model.answers([[1]], ids=["during"])
    model.teach([[2]], ["a"])
    tidied()
    ahead.unlink()

    assert model.teach([[0], [1]], ["a", "b"], key="k")["position"]["stored"] == 2
    labels = [{"id": id, "y": "a"} for id in ("before", "during")]
    assert model.call("POST", "labels", labels, wait="learned")["accepted"] == 2
    model.teach([[3]], ["a"])
    taken = [each["created_at"] for each in model.call("GET", "snapshots")["snapshots"]]
    assert [when > time.time() for when in taken] == [False, True]

    # Both rows now expire when they should, although every scrub fails.
    model.call("PATCH", json={"late_labels": {"days": 1e-9}})
    eventually(lambda: not server.sql("SELECT id FROM pending"))


class Machine:
    """Stands in for the `time` module."""

    def __init__(self):
        self.true, self.error, self.uptime = 1e9, 0, 0

    def time(self):
        return self.true + self.error

    def monotonic(self):
        return self.uptime

    def run(self, hours, saved=None):
        """Start a server, and return its clock and what it last saved."""
        self.uptime = 0
        running = clock.Clock()
        if saved:
            running.resume(saved)
        for _ in range(hours):
            running.check()
            self.true, self.uptime = self.true + 3600, self.uptime + 3600
        return running, running.check()


@pytest.mark.parametrize("error", [YEAR, -YEAR])
def test_a_jump_is_believed_only_as_far_as_it_has_lasted_for_a_day(monkeypatch, error):
    monkeypatch.setattr(clock, "time", machine := Machine())
    _, saved = machine.run(1)
    machine.error = error
    running, saved = machine.run(5, saved)
    assert (running.earliest(), running.latest()) == tuple(sorted([machine.true, machine.time()]))

    machine.error, machine.true = 0, machine.true + 30 * DAY  # switched off for a month
    running, saved = machine.run(12, saved)
    assert running.earliest() == machine.true - 30 * DAY
    machine.error = YEAR  # just as the day is up
    running, saved = machine.run(13, saved)
    assert running.earliest() == machine.true
