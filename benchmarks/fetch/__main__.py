"""python -m benchmarks.fetch DATA [NAME ...] fetches the sets that DATA does not have yet."""

import argparse
import gzip
import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.fetch import arrays, tables

SETS = arrays.SETS | tables.SETS
MEASURED = Path(__file__).with_name("measured.json")
"""The digests of the copies that the docs' figures come from."""


def lines_of(frame: pd.DataFrame) -> bytes:
    lines, keeps_nulls = [], frame.attrs.get("keeps_nulls")
    for row in json.loads(frame.to_json(orient="records")):
        y, split = row.pop("y"), row.pop("split", "train")
        x = {field: value for field, value in row.items() if keeps_nulls or value is not None}
        lines.append(json.dumps({"x": x, "y": y, "split": split}) + "\n")
    return "".join(lines).encode()


def fetch(name: str, path: Path) -> None:
    """The file appears only when it is whole, so a run that is cut short can be run again."""
    content, unfinished = SETS[name](), path.with_suffix(".part")
    if name in arrays.SETS:
        with unfinished.open("wb") as file:
            np.savez_compressed(file, **content)
    else:
        unfinished.write_bytes(gzip.compress(lines_of(content), 6))
    unfinished.replace(path)


def digests(path: Path) -> list[str]:
    """Of the rows in their order, and in any order. How a number is written makes no difference."""
    if path.suffix == ".npz":
        with np.load(path) as file:
            parts = [(file[f"x{s}"], file[f"y{s}"]) for s in ("", "_test") if f"x{s}" in file]
        rows = [row.tobytes() for part in parts for row in np.column_stack(part).astype("<f4")]
    else:
        with gzip.open(path) as file:
            rows = [json.dumps(json.loads(line, parse_int=float)).encode() for line in file]
    return [hashlib.sha256(b"".join(each)).hexdigest()[:16] for each in (rows, sorted(rows))]


def likeness(name: str, path: Path) -> str:
    found, measured = digests(path), json.loads(MEASURED.read_text())[name]
    if found == measured:
        return "the same as the copy that was measured"
    if found[1] == measured[1]:
        return "the rows that were measured, in another order"
    return "differs from the copy that was measured"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The sets: {', '.join(SETS)}")
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("names", nargs="*", help="all of them by default")
    options, failed = parser.parse_args(), []
    if unknown := [name for name in options.names if name not in SETS]:
        parser.error(f"there is no set {unknown[0]}; --help lists them")
    options.data.mkdir(parents=True, exist_ok=True)
    for name in options.names or SETS:
        path = options.data / f"{name}.{'npz' if name in arrays.SETS else 'jsonl.gz'}"
        try:
            if not path.exists():
                fetch(name, path)
            print(f"{name}: {likeness(name, path)}", flush=True)
        except Exception as error:  # a source can fail in any way, and the others must go on
            print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"Not fetched: {' '.join(failed)}. Run the command again to retry only those.")


if __name__ == "__main__":
    main()
