"""python -m benchmarks.accuracy DATA writes the tables of two pages of the manual."""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.accuracy.ablation import ablate
from benchmarks.accuracy.comparison import compare
from benchmarks.accuracy.scores import Scores

PARTS = {"peers": compare, "mechanisms": ablate}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder of data sets")
parser.add_argument("--only", choices=PARTS)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--scores", type=Path, required=True, help="a file to keep scores in")
options = parser.parse_args()

threadpool_limits(1)
scores, docs = Scores(options.scores), Path(__file__).parents[2] / "docs"
for part in [options.only] if options.only else PARTS:
    PARTS[part](options.data, scores, range(options.seeds), docs)
