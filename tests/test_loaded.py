"""Exported models in process, and exports without the memory."""

import datetime
import json
import lzma
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import everlearn
import tiny_encoder
from everlearn.service.encoder import Encoders
from servers import FIXTURES, SMALL, blobs, npz

FORMAT_1 = FIXTURES / "format-1"
X, Y = blobs(1100)
FRAME = pd.DataFrame(
    {
        "size": np.where(Y == 0, np.nan, X[:, 0]),
        "note": [f"about {y}" for y in Y],
        "day": [datetime.datetime(2024, 1, 1 + y) for y in Y],
        "place": [{"floor": int(y)} for y in Y],
    }
)


@pytest.fixture(scope="module")
def client(server):
    with everlearn.Client(server.url) as connected:
        yield connected


@pytest.mark.parametrize(
    ("task", "x", "y"),
    [
        ("classification", X, Y),
        ("regression", FRAME, X[:, :2]),
        ("multilabel", FRAME["note"].tolist(), [["a", "b"][:y] for y in Y]),
    ],
)
def test_it_gives_the_servers_answers(server, client, tmp_path, task, x, y):
    model = client.model(server.model(task, **SMALL).name)
    model.teach(x[:100], y[:100])
    model.export(tmp_path / "m.npz")
    loaded = everlearn.load(tmp_path / "m.npz")
    assert (loaded.task, loaded.left_out) == (task, None)
    assert loaded.predictions(x, top=2) == model.predictions(x, top=2)
    asked = {"x": x[:2], "ids": [7, "b"], "explain": 2, "reasons": 2}
    asked |= {"classification": {"precision": 0.9}, "regression": {"quantiles": [0.9, 0.2]}}.get(
        task, {}
    )
    assert loaded.predictions(**asked) == model.predictions(**asked)
    one = x.iloc[1].to_dict() if x is FRAME else x[1]
    assert loaded.predict(one) == model.predict(one) and loaded.predict([]) == []


@pytest.fixture(scope="module")
def private(server, client, tmp_path_factory):
    """A model with a correction, and its exports with and without the memory."""
    raw, folder = server.model("regression", **SMALL), tmp_path_factory.mktemp("exports")
    records = [{"note": f"confidential {n}", "size": n + 0.123} for n in range(60)]
    raw.teach(records[:50], [n * 1.0137 for n in range(50)], [f"customer-{n}" for n in range(50)])
    for record in records[50:]:
        raw.teach([record], [record["size"] * 1.0137])
    raw.call("POST", "corrections", {"id": "customer-3", "y": 987.654})
    model = client.model(raw.name)
    assert model.export(folder / "whole.npz") == {}
    done = server.command("export", raw.name, folder / "bare.npz", "--no-memory")
    assert "Left out 60 exemplars, with 1 correction." in done.stdout
    return model, records, folder / "whole.npz", folder / "bare.npz"


def test_an_export_without_the_memory_holds_no_row(private):
    _, records, whole, bare = private
    newest_y = np.float64(records[-1]["size"] * 1.0137).tobytes()
    for secret in (b"confidential", b"customer-", b"59.123", newest_y, np.float64(987.654).data):
        assert secret in whole.read_bytes() and secret not in bare.read_bytes()
    with np.load(whole) as kept, np.load(bare) as left:
        newest = [name for name in kept if name.startswith("learner/recent.") and kept[name].ndim]
        assert any(kept[name].any() for name in newest)
        assert not any(left[name].any() for name in newest)


def test_it_lacks_the_corrections_but_loads_imports_and_learns(server, client, private):
    _, records, whole, bare = private
    loaded = everlearn.load(bare)
    assert loaded.left_out == {"exemplars": 60, "corrections": 1}
    assert everlearn.load(whole).predict(records[3]) == pytest.approx(987.654)
    assert loaded.predict(records[3]) < 900
    with pytest.raises(everlearn.Conflict, match="needs the memory"):
        loaded.predictions(records[3], explain=1)
    copy = client.import_model(server.model(None).name, bare)
    assert copy.predictions(records) == loaded.predictions(records)
    copy.change(rehearsal={"idle": True})
    copy.teach(records[:5], [1, 2, 3, 4, 5], wait="settled")
    assert (copy.status().memory.size, copy.status().set_aside) == (5, [])


def test_pinned_weights_answer(server, client, tmp_path):
    raw = server.model(**SMALL)
    raw.teach(X[:50], Y[:50])
    raw.call("PATCH", json={"serving": {"snapshot": raw.call("POST", "snapshots")["id"]}})
    raw.teach(X[:100], 3 - Y[:100])
    model = client.model(raw.name)
    for memory in True, False:
        model.export(tmp_path / "m.npz", memory=memory)
        assert everlearn.load(tmp_path / "m.npz").predictions(X[:9]) == model.predictions(X[:9])


def test_format_1_loads_with_no_server_library(tmp_path):
    then = json.loads((FORMAT_1 / "recorded.json").read_text())["records"]
    (file := tmp_path / "m.npz").write_bytes(
        lzma.decompress((FORMAT_1 / "records.npz.xz").read_bytes())
    )
    program = f"""
import json, sys, everlearn
print(json.dumps(everlearn.load(sys.argv[1]).predict({then["x"]!r})))
assert not {{"fastapi", "starlette", "sqlalchemy", "httpx"}} & sys.modules.keys()
"""
    printed = subprocess.check_output([sys.executable, "-c", program, file])
    assert json.loads(printed) == [answer["y"] for answer in then["answers"]]


def test_an_encoder_is_opened_only_if_the_caller_allows_it(start_server, tmp_path, monkeypatch):
    folder, texts = str(tiny_encoder.FIXTURES / "saved"), ["lost my card", "a new card"]
    server, file = start_server(env={"EVERLEARN_ENCODERS": folder}), tmp_path / "m.npz"
    with everlearn.Client(server.url) as client:
        model = client.model("m", "classification", text={"encoder": folder}, **SMALL)
        model.teach(texts, ["lost", "new"])
        model.export(file)
        assert everlearn.load(file, encoder=folder).predictions(texts) == model.predictions(texts)
    monkeypatch.delenv("EVERLEARN_ENCODERS", raising=False)
    monkeypatch.setattr(Encoders, "open", lambda *_: pytest.fail("it was opened"))
    with pytest.raises(everlearn.Invalid, match="pass it as encoder="):
        everlearn.load(file)


def test_bad_files_and_inputs_name_their_cause(server, private, tmp_path):
    _, records, whole, _ = private
    np.savez(tmp_path / "pickled.npz", header=np.array([{}], object))
    (tmp_path / "other.npz").write_bytes(npz(x=X))
    (tmp_path / "cut.npz").write_bytes(whole.read_bytes()[:1000])
    for name, cause in ("pickled", "never pickled"), ("other", "lacks"), ("cut", "not a usable"):
        with pytest.raises(everlearn.Invalid, match=f"{name}.npz: .*{cause}"):
            everlearn.load(tmp_path / f"{name}.npz")
    loaded = everlearn.load(whole)
    for bad, cause in ({"size": "big"}, "first taught"), ({"size": np.inf}, "infinite"):
        with pytest.raises(everlearn.Invalid, match=f"Row 1201: .*{cause}"):
            loaded.predict([*records * 20, bad])
    with pytest.raises(everlearn.Invalid, match="takes records"):
        loaded.predict(X)
    (tmp_path / "new.npz").write_bytes(server.model().request("GET", "archive", memory=0).content)
    with pytest.raises(everlearn.NotTaught):
        everlearn.load(tmp_path / "new.npz").predict("anything")
