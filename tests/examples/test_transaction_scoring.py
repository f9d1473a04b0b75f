"""The guide's example runs, and does what the guide says."""

import re
import subprocess
import sys

from servers import ROOT

EXAMPLE = ROOT / "examples/score_transactions.py"


def test_the_example_flags_fraud_assumes_labels_and_undoes_a_bad_batch(server):
    env = server.env | {"EVERLEARN_URL": server.url}
    printed = subprocess.check_output([sys.executable, EXAMPLE], env=env, text=True, timeout=120)
    assert int(re.search(r"recall (\d+)%", printed)[1]) > 60
    assert re.search(r"Flagged P-\d+: risk \d+%, because amount", printed)
    labelled, assumed = re.search(r"Labelled (\d+) .* assumed (\d+)", printed).groups()
    assert int(labelled) + int(assumed) == 300
    before, bad, undone = re.findall(r"ROC area ([\d.]+), .* alerts (\d+)", printed)
    assert float(bad[0]) < 0.9 < min(float(before[0]), float(undone[0]))
    assert before[1] == undone[1] == "0" and "contradiction: " in printed
