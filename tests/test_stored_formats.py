"""What each format version stored still opens, whole, and gives its recorded answers."""

import json
import lzma
from contextlib import closing
from pathlib import Path

import pytest

from everlearn.service.model.state import FORMAT
from servers import Server, ok

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = ["numbers", "records", "amounts"]


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def folder(request):
    return FIXTURES / f"format-{request.param}"


@pytest.fixture(scope="module")
def recorded(folder):
    return json.loads((folder / "recorded.json").read_text())


@pytest.fixture(scope="module")
def opened(folder, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("stored"))
    server.data.mkdir()
    (server.data / "everlearn.db").write_bytes(
        lzma.decompress((folder / "everlearn.db.xz").read_bytes())
    )
    with closing(server.start()):
        yield server


def assert_answers(model, x, expected):
    """Close rather than equal, because processors round differently."""
    for answer, then in zip(model.answers(x), expected, strict=True):
        assert answer["y"] == (
            pytest.approx(then["y"], rel=1e-3) if "interval" in then else then["y"]
        )
        assert answer.get("confidence", 0) == pytest.approx(then.get("confidence", 0), abs=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_the_database(opened, recorded, name):
    model, then = opened.model(None, name), recorded[name]
    assert_answers(model, then["x"], then["answers"])
    assert model.memory() == then["memory"]
    late = model.call("POST", "labels", {"id": "p1", "y": then["y"][0]}, wait="learned")
    assert late["position"] == {"stored": 71, "learned": 71}
    assert model.call("POST", f"snapshots/{then['snapshot']}/restore")["undone"] == 41
    assert_answers(model, then["x"], then["answers_then"])


def test_its_journal_and_keys(opened, recorded):
    model, then = opened.model(None, "journal"), recorded["journal"]
    assert model.teach(then["x"], then["y"], key="first")["position"]["stored"] == 20
    assert [row["x"] for row in model.memory()] == then["x"]


@pytest.mark.parametrize("name", MODELS)
def test_the_archives(each_server, folder, recorded, name):
    model, then = each_server.model(None), recorded[name]
    archive = lzma.decompress((folder / f"{name}.npz.xz").read_bytes())
    ok(model.request("PUT", "archive", content=archive))
    assert_answers(model, then["x"], then["answers"])
    assert model.memory() == then["memory"]
    assert model.teach(then["x"], then["y"])["position"]["learned"] == 73
