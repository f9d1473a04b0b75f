"""Writes tests/fixtures/format-N/ for the current format. Never run it again after a release."""

import json
import lzma
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from everlearn.service.model.state import FORMAT
from servers import FIXTURES, Server, blobs, ok

SMALL = {"memory": {"capacity": 60}, "network": {"hidden": [8]}, "rehearsal": {"idle": False}}
POINTS, CLASSES = blobs(120, classes=3, width=3)
NUMBERS, NOTES = POINTS.astype(float).round(2).tolist(), ["refund it", "配送が遅い", "reset it"]
RECORDS = [
    {"amount": a, "note": NOTES[y], "at": f"2026-03-{1 + i % 28:02}T10:00", "seen": b > 0}
    | {"tags": ["new", "eu"][: i % 3]}
    for i, ((a, b, _), y) in enumerate(zip(NUMBERS, CLASSES.tolist(), strict=True))
]
LETTERS = ["abc"[y] for y in CLASSES]
TEXTS = [f"{NOTES[y]} {'now' if i % 2 else 'later'} {i % 7}" for i, y in enumerate(CLASSES)]


def with_a_past(model, x, y):
    """Ids, weights, a snapshot, pending rows, a late label, evictions, a repeat and an erasure."""
    rows = [{"id": f"r{i}", "x": x[i], "y": y[i], "weight": 1 + i % 3} for i in range(30)]
    model.call("POST", "exemplars", rows, wait="learned")
    snapshot = model.call("POST", "snapshots", {"note": "early"})["id"]
    early = model.answers(x[110:113])
    model.answers(x[110:113], ids=["p0", "p1", "p2"])
    model.teach(x[30:80], y[30:80], key="second")
    model.teach([x[80]] * 2, [y[80]] * 2)
    model.call("POST", "labels", {"id": "p0", "y": y[110]}, wait="learned")
    model.call("POST", "erasures", {"ids": ["r0"]})
    return {
        "x": x[113:],
        "y": y[113:],
        "keyed": {"x": x[30:80], "y": y[30:80], "key": "second"},
        "late": {"id": "p1", "y": y[111]},
        "snapshot": {"id": snapshot, "x": x[110:113], "answers": early},
    }


def numbers(server):
    """Its classes have swapped labels, so that some exemplars are retired."""
    spec = SMALL | {"memory": {"capacity": 300}}
    model, (x, y) = server.model(name="numbers", **spec), blobs(1500, classes=3, seed=1, width=3)
    before = with_a_past(model, NUMBERS, CLASSES.tolist())
    for start in range(0, len(y), 50):
        rows = slice(start, start + 50)
        model.teach(x[rows], y[rows] if start < 600 else (y[rows] + 1) % 3)
        if model.status()["retired"]:
            return before | {"y": [(label + 1) % 3 for label in before["y"]]}
    raise AssertionError("no exemplar was retired")


def records(server):
    """With corrections, an undone upload, and classes that were renamed, merged and retired."""
    model = server.model(name="records", reading={"target": "team"}, **SMALL)
    before = with_a_past(model, RECORDS, LETTERS)
    last = model.teach(RECORDS[81:89], ["wrong"] * 8)["position"]["stored"]
    model.call("POST", "undo", {"from": last - 7, "to": last})
    model.teach(RECORDS[89:92], ["old", "alias", "gone"])
    model.call("PATCH", "classes/old", {"y": "new"})
    model.call("PATCH", "classes/alias", {"y": "a"})
    model.call("DELETE", "classes/gone")
    model.call("POST", "corrections", [{"x": RECORDS[-1], "y": "new"}, {"id": "p2", "y": "new"}])
    return before


def amounts(server):
    """Two outputs, of which one is sometimes missing, served by a champion with a challenger."""
    model = server.model("regression", "amounts", serving="if-better", **SMALL)
    y = [[a + b, None if i % 9 == 8 else 1e6 * c] for i, (a, b, c) in enumerate(NUMBERS)]
    before = with_a_past(model, NUMBERS, y)
    model.call("POST", "corrections", {"x": NUMBERS[-1], "y": [1.5, 2.5]})
    del before["snapshot"]["answers"]  # they were the champion's, which a restore replaces
    return before


def labels(server):
    """Several labels for a text, after rehearsal."""
    model = server.model("multilabel", "labels", **SMALL | {"rehearsal": {"idle": True}})
    y = [[letter, *["urgent"][: i % 2]] for i, letter in enumerate(LETTERS)]
    before = with_a_past(model, TEXTS, y)
    model.status("settled")
    del before["snapshot"]["answers"]  # rehearsal may have come between the snapshot and them
    return before


def pinned(server):
    model = server.model(name="pinned", classes=list("abcd"), **SMALL)
    before = with_a_past(model, NUMBERS, LETTERS)
    model.call("PATCH", json={"serving": {"snapshot": before["snapshot"]["id"]}})
    return before


def journal(server):
    """One model with a checkpoint and entries after it, and one that has only entries."""
    recorded = {}
    for name in ("ahead", "blank"):
        model = server.model(name=name, **SMALL)
        model.teach(RECORDS[:20], LETTERS[:20], key="first")
        if name == "ahead":
            model.call("PATCH", json={})
        model.teach(RECORDS[20:40], LETTERS[20:40], [f"r{i}" for i in range(20, 40)])
        model.call("POST", "corrections", {"id": "r20", "y": LETTERS[21]})
        recorded[name] = {"x": RECORDS[:20], "y": LETTERS[:20], "memory": model.memory()}
    return recorded


def write(folder, server):
    def save(name, content):
        (folder / f"{name}.xz").write_bytes(lzma.compress(content))

    server.http.headers["Authorization"] = f"Bearer {server.env['EVERLEARN_API_KEY']}"
    wanted = {"name": "reader", "models": ["numbers"], "role": "read"}
    recorded = {"key": ok(server.http.post("/v1/keys", json=wanted)), "models": {}}
    for make in (numbers, records, amounts, labels, pinned):
        then, model = make(server), server.model(None, make.__name__)
        model.call("PATCH", json={})  # which writes a checkpoint
        then |= {"answers": model.answers(then["x"]), "memory": model.memory()}
        then |= {route: model.call("GET", route) for route in ("quality", "uploads", "snapshots")}
        recorded["models"][model.name] = then | {"status": model.status()}
        save(f"{model.name}.npz", model.request("GET", "archive").content)

    twin = server.model(None)
    save(
        "bare.npz",
        bare := server.model(None, "labels").request("GET", "archive", memory=False).content,
    )
    ok(twin.request("PUT", "archive", content=bare))
    recorded["bare"] = twin.answers(recorded["models"]["labels"]["x"])
    twin.call("DELETE")

    recorded["journal"] = journal(server)
    server.kill()
    kinds = server.sql("SELECT kind, count(DISTINCT model_id) FROM journal GROUP BY kind")
    assert {("Teach", 2), ("Corrections", 2)} <= set(kinds), kinds
    with closing(sqlite3.connect(server.data / "everlearn.db")) as connection:
        connection.execute("VACUUM INTO ?", [str(copy := server.data / "copy.db")])
    save("everlearn.db", copy.read_bytes())
    save("recorded.json", json.dumps(recorded).encode())


if __name__ == "__main__":
    target = FIXTURES / f"format-{FORMAT}"
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        running = Server(Path(scratch), env={"EVERLEARN_API_KEY": "owner"})
        with closing(running.start()):
            write(target, running)
