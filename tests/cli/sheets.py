"""What the commands' tests share."""

import csv
import io
from pathlib import Path

from servers import ROOT, STILL

EXAMPLES = ROOT / "examples"
SMALL = STILL | {"network": {"hidden": [16]}}


def saved(text, name="rows.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))
