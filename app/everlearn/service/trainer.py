"""The background thread on which models take turns to learn."""

import os
import sys
import threading
import time

from everlearn.service.live import LiveModel
from everlearn.service.training import Training

NICENESS = 5  # or a request that wakes on the trainer's core waits out its time slice


class Trainer:
    def __init__(self) -> None:
        self._trainings: dict[LiveModel, Training] = {}
        self._due: dict[Training, float] = {}
        self._changed = threading.Condition()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="trainer", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def add(self, model: LiveModel) -> None:
        self._trainings[model] = Training(model)

    def remove(self, model: LiveModel) -> None:
        """Its last turn finds that it has no epoch, and lets go of its state."""
        model.epoch = None
        self.wake(model)
        del self._trainings[model]

    def wake(self, model: LiveModel) -> None:
        if training := self._trainings.get(model):
            self._schedule(training, 0)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _schedule(self, training: Training, pause: float) -> None:
        with self._changed:
            due = time.monotonic() + pause
            self._due[training] = min(due, self._due.get(training, due))
            self._changed.notify()

    def _next(self) -> Training | None:
        """Whichever has waited longest, so that a flooded model cannot starve the others."""
        with self._changed:
            while not self._stopping:
                training = min(self._due, key=self._due.__getitem__, default=None)
                pause = self._due[training] - time.monotonic() if training else None
                if training and pause is not None and pause <= 0:
                    del self._due[training]
                    return training
                self._changed.wait(pause)
        return None

    def _run(self) -> None:
        if sys.platform == "linux":  # where it lowers the priority of this thread alone
            os.nice(NICENESS)
        while training := self._next():
            pause = training.turn()
            if pause is not None and training.model in self._trainings:
                self._schedule(training, pause)
        for training in list(self._trainings.values()):
            training.finish()
