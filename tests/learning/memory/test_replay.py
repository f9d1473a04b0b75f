"""Which rows judge the weights."""

import numpy as np

from everlearn.learning.memory import replay
from learning.pupil import Blobs, Pupil


def test_a_memory_too_large_to_scan_still_holds_out_rows_of_its_rare_class(monkeypatch):
    blobs = Blobs(2)
    pupil = Pupil(idle=False).teach(*blobs.draw(2000, [0])).teach(*blobs.draw(12, [1]))
    monkeypatch.setattr(replay, "SCANNED", 200)
    slots = pupil.learner.replay.held_out(1000)
    common, rare = np.bincount(pupil.learner.table.labels[slots])
    assert rare == 12 and 100 < common <= 200
