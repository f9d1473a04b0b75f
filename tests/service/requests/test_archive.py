import io
import json
import lzma

import numpy as np
import pytest

from everlearn.service.model.state import FORMAT
from servers import FIXTURES, blobs, npz, refused

FORMAT_1 = FIXTURES / "format-1"
STILL = {"rehearsal": {"idle": False}, "memory": {"capacity": 100}}


def put(model, archive):
    return model.request("PUT", "archive", content=archive)


def lessons(kind):
    x, y = blobs(400)
    if kind == "records":
        return [
            {"size": a, "note": f"about {b}"} for a, b in zip(x[:, 0].tolist(), y, strict=True)
        ], y.tolist()
    return x, (y if kind == "numbers" else x[:, :2] * 1e3)


@pytest.mark.parametrize("kind", ["numbers", "records", "amounts"])
def test_an_imported_model_gives_the_same_answers_and_goes_on_learning(server, each_server, kind):
    x, y = lessons(kind)
    model = server.model("regression" if kind == "amounts" else "classification", **STILL)
    model.teach(x[:200], y[:200], wait="stored")
    archive, copy = model.request("GET", "archive").content, each_server.model(None)
    assert put(copy, archive).status_code == 201
    assert copy.answers(x[:20], explain=1) == model.answers(x[:20], explain=1)
    for each in (model, copy):
        assert each.teach(x[200:], y[200:])["position"]["learned"] == 400
    assert copy.status()["fingerprint"] == model.status()["fingerprint"]
    assert copy.memory() == model.memory()
    refused(put(copy, archive), 409, "exists")


@pytest.fixture(scope="module")
def archive(server):
    model = server.model(network={"hidden": [8]}, **STILL)
    model.teach(*blobs(60))
    return model.request("GET", "archive").content


def with_header(arrays, **changes):
    header = json.loads(arrays["header"].tobytes()) | changes
    return npz(**arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_a_bad_archive_is_refused_and_changes_nothing(server, archive):
    arrays, model = dict(np.load(io.BytesIO(archive))), server.model(None)
    flipped = bytearray(archive)
    flipped[archive.index(arrays["memory/x"].tobytes())] ^= 1
    for body, status, cause in [
        (archive[:-100], 400, "npz"),
        (bytes(flipped), 400, "CRC"),
        (npz(**arrays | {"header": np.array([{}])}), 400, "pickled"),
        (npz(x=np.zeros(3)), 422, "lacks 'header'"),
        (with_header(arrays, format=FORMAT + 1), 422, f"format is {FORMAT + 1}.*upgrade"),
        (with_header(arrays, format=1), 422, "could not be converted from format 1"),
        (with_header(arrays, spec='{"task": "regression"}'), 422, "cannot be imported"),
    ]:
        refused(put(model, body), status, cause)
    refused(model.request("GET"), 404)


@pytest.mark.parametrize("old", [None, "records", "amounts"])
def test_whatever_is_done_to_its_arrays_an_archive_is_refused_or_works(server, archive, old):
    x, y = blobs(70, seed=1)
    if old:
        archive = lzma.decompress((FORMAT_1 / f"{old}.npz.xz").read_bytes())
        x, y = (json.loads((FORMAT_1 / "recorded.json").read_text())[old][part] for part in "xy")
    arrays, rng = dict(np.load(io.BytesIO(archive))), np.random.default_rng(0)
    mutations = [
        lambda a: a.ravel()[:-1],
        lambda a: np.stack([a, a]),
        lambda a: a.astype("f2" if a.dtype.kind in "iu" else "i8"),
        lambda a: np.full_like(
            a, np.nan if a.dtype.kind == "f" else np.array(2**62).astype(a.dtype)
        ),
        lambda a: np.full_like(a, np.array(-3).astype(a.dtype)),
        lambda a: rng.permutation(a.ravel()).reshape(a.shape),
    ]
    statuses = set()
    for name, array in arrays.items():
        for choice in rng.choice(len(mutations), 1 if old else 2, replace=False):
            model = server.model(None)
            with np.errstate(all="ignore"):
                reply = put(model, npz(**arrays | {name: mutations[choice](array)}))
            statuses.add(reply.status_code)
            if reply.is_success:
                replies = [
                    model.send("exemplars", x, y, wait="learned"),
                    model.send("predictions", x[:1], explain=1),
                    model.request("GET", "quality"),
                ]
                assert [each.status_code for each in replies] == [200] * 3, (name, choice)
    assert statuses == {201, 422}
