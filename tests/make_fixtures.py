"""Writes tests/fixtures/format-N/ for the current format. Never run it again after a release."""

import json
import lzma
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from everlearn.service.model.state import FORMAT
from servers import Server, blobs

SMALL = {"memory": {"capacity": 40}, "network": {"hidden": [8]}, "rehearsal": {"idle": False}}


def lessons():
    x, y = blobs(80, classes=3, width=3)
    numbers = x.astype(float).round(2).tolist()
    notes = ["refund the invoice", "配送が遅い", "reset my password"]
    records = [
        {"amount": a, "note": notes[label], "at": f"2026-03-{1 + i % 28:02}T10:00", "seen": b > 0}
        for i, ((a, b, _), label) in enumerate(zip(numbers, y.tolist(), strict=True))
    ]
    return {
        "numbers": ("classification", numbers, y.tolist()),
        "records": ("classification", records, ["abc"[label] for label in y]),
        "amounts": ("regression", numbers, [[a + b, 1e6 * c] for a, b, c in numbers]),
    }


def write(folder, server):
    recorded = {}
    for name, (task, x, y) in lessons().items():
        model = server.model(task, name, **SMALL)
        model.teach(x[:30], y[:30], [f"r{i}" for i in range(30)])
        snapshot = model.call("POST", "snapshots")["id"]
        then = model.answers(x[-3:], ids=["p1", "p2", "p3"])
        model.teach(x[30:70], y[30:70])
        (folder / f"{name}.npz.xz").write_bytes(
            lzma.compress(model.request("GET", "archive").content)
        )
        recorded[name] = {"x": x[-3:], "y": y[-3:], "answers": model.answers(x[-3:])}
        recorded[name] |= {"memory": model.memory(), "snapshot": snapshot, "answers_then": then}

    # One more model, whose exemplars are still in its journal.
    _, x, y = lessons()["records"]
    server.model(name="journal", **SMALL).teach(x[:20], y[:20], key="first")
    recorded["journal"] = {"x": x[:20], "y": y[:20]}
    server.kill()
    with closing(sqlite3.connect(server.data / "everlearn.db")) as connection:
        connection.execute("VACUUM INTO ?", [str(copy := server.data / "copy.db")])
    (folder / "everlearn.db.xz").write_bytes(lzma.compress(copy.read_bytes()))
    (folder / "recorded.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    target = Path(__file__).parent / "fixtures" / f"format-{FORMAT}"
    target.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Server(Path(scratch)).start()) as running,
    ):
        write(target, running)
