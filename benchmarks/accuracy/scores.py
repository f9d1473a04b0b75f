"""Keeps each score in a file as it comes, so that a long run can be stopped and resumed."""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path


class Scores:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.known = json.loads(path.read_text()) if path.exists() else {}

    def of(self, name: str, measure: Callable[[int], float], seeds: Iterable[int]) -> list[float]:
        keys = {seed: f"{name} | {seed}" for seed in seeds}
        for seed, key in keys.items():
            if key not in self.known:
                self.known[key] = measure(seed)
                self.path.write_text(json.dumps(self.known, indent=0))
                print(f"{key}: {self.known[key]:.1f}", file=sys.stderr)
        return [self.known[key] for key in keys.values()]


def write_table(page: Path, name: str, rows: list[list[str]]) -> None:
    """Replace what stands between a page's two `<!-- name -->` marks."""
    mark = f"<!-- {name} -->\n"
    before, _, after = page.read_text().split(mark)
    lines = [
        "| " + " | ".join(row) + " |\n" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])
    ]
    page.write_text(mark.join([before, "".join(["\n", *lines, "\n"]), after]))
