"""The background thread on which models take turns to learn."""

import os
import sys
import threading
import time

from everlearn.service.live import LiveModel
from everlearn.service.trainer.schedule import Schedule

NICENESS = 5  # or a request that wakes on the trainer's core waits out its time slice


class Trainer:
    def __init__(self) -> None:
        self._schedules: dict[LiveModel, Schedule] = {}
        self._due: dict[Schedule, float] = {}
        self._changed = threading.Condition()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="trainer", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def add(self, model: LiveModel) -> None:
        self._schedules[model] = Schedule(model)

    def remove(self, model: LiveModel) -> None:
        """Its last turn finds that it has no epoch, and lets go of its state."""
        model.epoch = None
        self.wake(model)
        del self._schedules[model]

    def wake(self, model: LiveModel) -> None:
        if schedule := self._schedules.get(model):
            self._set_due(schedule, 0)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _set_due(self, schedule: Schedule, pause: float) -> None:
        with self._changed:
            due = time.monotonic() + pause
            self._due[schedule] = min(due, self._due.get(schedule, due))
            self._changed.notify()

    def _next(self) -> Schedule | None:
        """Whichever has waited longest, so that a flooded model cannot starve the others."""
        with self._changed:
            while not self._stopping:
                schedule = min(self._due, key=self._due.__getitem__, default=None)
                pause = self._due[schedule] - time.monotonic() if schedule else None
                if schedule and pause is not None and pause <= 0:
                    del self._due[schedule]
                    return schedule
                self._changed.wait(pause)
        return None

    def _run(self) -> None:
        if sys.platform == "linux":  # where it lowers the priority of this thread alone
            os.nice(NICENESS)
        while schedule := self._next():
            pause = schedule.turn()
            if pause is not None and schedule.model in self._schedules:
                self._set_due(schedule, pause)
        for schedule in list(self._schedules.values()):
            schedule.finish()
