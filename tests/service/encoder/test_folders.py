"""What an encoder's files mean: the reference library's vectors or a refusal, under a revision."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from everlearn.service.encoder import EncoderError, Encoders
from hub import COMMIT, Hub
from tiny_encoder import (
    FIXTURES,
    MODEL,
    POOLING,
    TEXTS,
    TOKENIZER,
    TRANSFORMER,
    VARIANTS,
    build,
    edit,
    flags,
    modules,
)

REFERENCE = json.loads((FIXTURES / "reference.json").read_text())
RELEASED = json.loads((FIXTURES / "release-0.1.0.json").read_text())  # never record it again


def load(folder, revision=None):
    return Encoders([str(folder)]).open(str(folder), revision)


def assert_close(vectors, expected):
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def to_onnx(folder, change=lambda graph: None, **saving):
    """Replaces the folder's weights with a graph."""
    import onnx

    from everlearn.service.encoder.bert import bert_graph

    config, weights = json.loads((folder / "config.json").read_text()), folder / "model.safetensors"
    model = onnx.load_from_string(bert_graph(config, weights))
    change(model.graph)
    (folder / "onnx").mkdir()
    onnx.save(model, folder / "onnx/model.onnx", **saving)
    weights.unlink()
    return folder


def to_external(folder):
    return to_onnx(folder, save_as_external_data=True, location="any.name", size_threshold=200)


def to_external_constants(folder):
    from onnx import helper

    def move_into_nodes(graph):
        for tensor in graph.initializer:
            graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
        graph.ClearField("initializer")

    saving = {"all_tensors_to_one_file": False, "convert_attribute": True, "size_threshold": 200}
    return to_onnx(folder, move_into_nodes, save_as_external_data=True, **saving)


def to_external_branches(folder):
    from onnx import TensorProto, helper

    def move_into_branches(graph):
        branch = helper.make_graph(graph.node, "branch", [], graph.output, graph.initializer)
        for part in ("node", "initializer"):
            graph.ClearField(part)
        graph.output[0].name = "states"
        graph.initializer.append(helper.make_tensor("yes", TensorProto.BOOL, [], [True]))
        either = {"then_branch": branch, "else_branch": branch}
        graph.node.append(helper.make_node("If", ["yes"], ["states"], **either))

    saving = {"location": "any.name", "size_threshold": 200}
    return to_onnx(folder, move_into_branches, save_as_external_data=True, **saving)


def overwrite_end(path):
    with path.open("r+b") as file:
        file.seek(-64, os.SEEK_END)
        file.write(bytes(64))


@pytest.mark.parametrize("variant", VARIANTS)
def test_vectors_are_those_of_sentence_transformers(tmp_path, variant):
    folder = build(tmp_path / "encoder", VARIANTS[variant])
    encoder = load(folder)
    assert_close(encoder.encode(TEXTS), REFERENCE[variant])
    assert_close(load(folder, encoder.revision).encode(TEXTS), REFERENCE[variant])


@pytest.mark.parametrize(
    "convert", [to_onnx, to_external, to_external_constants, to_external_branches]
)
def test_a_graph_may_take_the_place_of_weights(tmp_path, convert):
    folder = convert(build(tmp_path / "encoder", {}))
    assert_close(load(folder).encode(TEXTS), REFERENCE["as saved"])


def test_a_text_may_be_longer_than_a_batch(tmp_path, monkeypatch):
    monkeypatch.setattr("everlearn.service.encoder.vectors.TOKENS_AT_ONCE", 8)
    assert_close(load(build(tmp_path / "encoder", {})).encode(TEXTS), REFERENCE["as saved"])


@pytest.mark.parametrize("variant", RELEASED)
def test_a_revision_that_the_first_release_stored_keeps_its_vectors(tmp_path, variant):
    folder, stored = build(tmp_path / "encoder", VARIANTS[variant]), RELEASED[variant]
    encoders = Encoders([name := str(folder)])
    assert encoders.open(name, None).revision != stored["revision"]
    assert_close(encoders.open(name, stored["revision"]).encode(TEXTS), stored["vectors"])
    edit(folder, {"modules.json": modules("2_LSTM")})  # which only a new model is refused for
    assert_close(load(folder, stored["revision"]).encode(TEXTS), stored["vectors"])


def test_a_folder_of_four_files_is_read_as_in_the_first_release(tmp_path):
    absent = dict.fromkeys(["modules.json", MODEL, TOKENIZER, TRANSFORMER])
    encoder = load(build(tmp_path / "encoder", VARIANTS["first token flag"] | absent))
    assert encoder.revision == RELEASED["first token flag"]["revision"]
    assert_close(encoder.encode(TEXTS), RELEASED["first token flag"]["vectors"])


def test_a_revision_is_worked_out_alike_in_every_release(tmp_path):
    revision = load(build(tmp_path / "encoder", VARIANTS["layers"])).revision
    assert revision == "d4b66a0aef088ad8713123f5275539ed2bc9631d0804366d7aa53318900d2411+full"


@pytest.mark.parametrize(
    "change",
    [
        {"modules.json": modules("2_Dense")},
        {"2_Dense/config.json": {"bias": False}},
        {TRANSFORMER: {"max_seq_length": 6}},
        {TOKENIZER: {"model_max_length": 6}},
        {MODEL: {"truncate_dim": 2}},
        "4_Dense/model.safetensors",
        "onnx/any.name",
    ],
    ids=str,
)
def test_whatever_changes_the_vectors_changes_the_revision(tmp_path, change):
    folder = to_external(build(tmp_path / "encoder", VARIANTS["layers"]))
    running = load(folder)
    overwrite_end(folder / change) if isinstance(change, str) else edit(folder, change)
    assert_close(running.encode(TEXTS), REFERENCE["layers"])
    with pytest.raises(EncoderError, match="taught with revision"):
        load(folder, running.revision)


def test_external_weights_count_though_the_other_files_are_basic(tmp_path):
    folder = to_external(build(tmp_path / "encoder", {TRANSFORMER: {"max_seq_length": 256}}))
    running = load(folder)
    before = running.encode(TEXTS)
    assert_close(load(folder, running.revision).encode(TEXTS), before)
    weights = folder / "onnx/any.name"
    weights.write_bytes(np.fromfile(weights, np.float32)[::-1].tobytes())
    assert np.array_equal(running.encode(TEXTS), before)
    with pytest.raises(EncoderError, match="taught with revision"):
        load(folder, running.revision)


DENSE = {"modules.json": modules("2_Dense")}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"tokenizer.json": None}, "no tokenizer.json; an encoder needs"),
        ({"modules.json": modules("2_LayerNorm")}, "models.LayerNorm"),
        ({"modules.json": modules()[:1]}, "must start with"),
        ({"modules.json": [*modules(), {"path": "2_Dense", "type": "own.Dense"}]}, "own.Dense"),
        ({"modules.json": [*modules(), modules("2_Dense")[2] | {"path": ".."}]}, "outside"),
        (DENSE | {"2_Dense/model.safetensors": None}, "no 2_Dense/model.safetensors"),
        (DENSE | {"2_Dense/config.json": {"activation_function": "torch.nn.GELU"}}, "GELU"),
        (DENSE | {"2_Dense/config.json": {"use_residual": True}}, "use_residual"),
        ({POOLING: {"pooling_mode": "median"}}, "1_Pooling/config.json.*median"),
        (flags("median_tokens"), "pooling_mode_median_tokens"),
        ({TRANSFORMER: {"processing_kwargs": {"text": {"max_length": 4}}}}, "processing_kwargs"),
        ({TRANSFORMER: {"max_seq_length": 0}}, "max_seq_length"),
        ({MODEL: {"model_type": "SparseEncoder"}}, "SparseEncoder"),
        ({MODEL: {"default_prompt_name": "lost"}}, "no prompt named 'lost'"),
        ({TOKENIZER: {"truncation_side": "left"}}, "truncation_side"),
        ({TOKENIZER: {"do_lower_case": True}}, "disagree about lowercase"),
        ({"config.json": {"model_type": "mpnet"}}, "export others to ONNX"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(tmp_path, changes, cause):
    with pytest.raises(EncoderError, match=cause):
        load(build(tmp_path / "encoder", changes))


def test_a_graph_that_is_not_from_tokens_to_their_states_is_refused(tmp_path):
    from onnx import TensorProto, helper

    def add_input(graph):
        graph.input.append(helper.make_tensor_value_info("task", TensorProto.INT64, [1]))

    def pool(graph):
        states, graph.output[0].name = graph.output[0].name, "pooled"
        graph.node.append(helper.make_node("ReduceMax", [states], ["pooled"], axes=[1], keepdims=0))

    for change, cause in (add_input, r"takes \['task'\]"), (pool, "a vector for each token"):
        with pytest.raises(EncoderError, match=cause):
            load(to_onnx(build(tmp_path / change.__name__, {}), change))


@pytest.fixture
def hub(tmp_path):
    with Hub(build(tmp_path / "published", VARIANTS["layers"])) as running:
        yield running
        running.shutdown()


# The first assertion comes before any loading, so that a failing test reports to nobody.
PROGRAM = """
import json, os, sys
from everlearn.service.encoder import Encoders
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
revision, texts = json.load(sys.stdin)
encoder = Encoders(["tiny/encoder"]).open("tiny/encoder", revision)
print(json.dumps({"revision": encoder.revision, "vectors": encoder.encode(texts).tolist()}))
"""


@pytest.fixture
def from_hub(hub, tmp_path):
    """Loads in a new process, as the libraries read their settings once."""

    def run(revision=None, offline=False):
        env = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        env |= {"HOME": str(tmp_path / "home"), "HF_HOME": str(tmp_path / "cache")}
        env |= {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": str(int(offline))}
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM],
            input=json.dumps([revision, TEXTS]),
            env=env,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise EncoderError(done.stderr.splitlines()[-1])
        return json.loads(done.stdout)

    return run


def test_loading_an_encoder_reports_to_nobody(hub, from_hub, tmp_path):
    (home := tmp_path / "home").mkdir()
    from_hub()
    assert not list(home.iterdir())  # where onnxruntime keeps a device's id and unsent events
    for path, agent in hub.requests:
        assert path.startswith(("/tiny/encoder/resolve/", "/api/models/tiny/encoder/tree/"))
        assert "agent/" not in agent


def test_a_hub_model_comes_whole_and_then_loads_offline(hub, from_hub):
    to_external(hub.folder)
    first = from_hub()
    assert first["revision"] == f"{COMMIT}+full"
    assert_close(first["vectors"], REFERENCE["layers"])
    assert from_hub(first["revision"], offline=True) == first


def test_a_setting_that_cannot_be_downloaded_is_not_taken_for_absent(hub, from_hub):
    hub.withheld.add("modules.json")
    with pytest.raises(EncoderError, match="could not be loaded"):
        from_hub()


def test_the_first_releases_download_serves_its_models_offline_but_no_new_one(from_hub, tmp_path):
    repository = tmp_path / "cache/hub/models--tiny--encoder"
    absent = dict.fromkeys(["modules.json", MODEL, TOKENIZER, TRANSFORMER])
    build(repository / "snapshots" / COMMIT, VARIANTS["layers"] | absent)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    assert_close(from_hub(COMMIT, offline=True)["vectors"], RELEASED["layers"]["vectors"])
    with pytest.raises(EncoderError, match=f"hf download tiny/encoder --revision {COMMIT}"):
        from_hub(offline=True)
