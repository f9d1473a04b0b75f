"""The Open Inference Protocol, through NVIDIA's client and as plain JSON."""

import json
import re

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from servers import SMALL, blobs, ok

X, Y = blobs(60, width=3)


@pytest.fixture(scope="module")
def triton(server):
    with InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


@pytest.fixture(scope="module")
def numbers(server):
    model = server.model(**SMALL)
    model.teach(X, Y)
    return model


def infer(triton, model, arrays, **options):
    tensors = [
        InferInput(name, list(a.shape), np_to_triton_dtype(a.dtype)).set_data_from_numpy(a)
        for name, a in arrays.items()
    ]
    result = triton.infer(model.name, tensors, **options)
    names = [output["name"] for output in result.get_response()["outputs"]]
    return {name: result.as_numpy(name).tolist() for name in names}


def signature(triton, model, side):
    tensors = triton.get_model_metadata(model.name)[side]
    return {each["name"]: (each["datatype"], *each["shape"]) for each in tensors}


def column(answers, key):
    return [answer[key] for answer in answers]


def test_health_and_readiness(server, triton, numbers):
    assert triton.is_server_live() and triton.is_server_ready()
    assert triton.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert triton.is_model_ready(numbers.name)
    assert not triton.is_model_ready(server.model().name) and not triton.is_model_ready("absent")
    with pytest.raises(InferenceServerException, match="no model named"):
        triton.get_model_metadata("absent")
    with pytest.raises(InferenceServerException, match="no versions"):
        infer(triton, numbers, {"x": X}, model_version="1")


def test_lists(triton, numbers):
    assert signature(triton, numbers, "inputs") == {"x": ("FP32", -1, 3)}
    many = np.tile(X, (100, 1))  # past the limit for small bodies
    said, answers = infer(triton, numbers, {"x": many}), numbers.answers(many)
    assert said.keys() == (outputs := signature(triton, numbers, "outputs")).keys()
    assert outputs["y"] == ("INT64", -1)
    assert (said["y"], said["confidence"]) == (column(answers, "y"), column(answers, "confidence"))
    assert said["top_p"][0] == column(answers[0]["probabilities"], "p")

    wanted = [InferRequestedOutput("y", binary_data=False), InferRequestedOutput("abstain")]
    options = {"parameters": {"precision": 0.9}, "request_compression_algorithm": "gzip"}
    said = infer(triton, numbers, {"input-0": X[0].astype(float)}, outputs=wanted, **options)
    (answer,) = numbers.answers(X[:1], precision=0.9)
    assert said == {"y": [answer["y"]], "abstain": [answer["abstain"]]}


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_text(server, triton, task):
    model, texts = server.model(task, **SMALL), ["naïve café", "密码", "lost card"]
    model.teach(texts, ["é", "b", "b"] if task == "classification" else [["é", "b"], [], ["b"]])
    assert signature(triton, model, "inputs") == {"x": ("BYTES", -1)}
    said = infer(triton, model, {"x": np.array(texts, object)})
    read = json.loads if task == "multilabel" else bytes.decode
    assert list(map(read, said["y"])) == model.predict(texts)
    assert said["confidence"] == column(model.answers(texts), "confidence")


def test_records_with_missing_values(server, triton):
    records = [
        {"size": 1.5, "city": "Oslo", "new": True, "at": [1, 2], "tags": ["a", "b"]},
        {"new": False, "tags": ["b"]},
    ]
    model = server.model("regression", **SMALL)
    model.teach(records, [[1, 10], [5, 20]])
    assert signature(triton, model, "inputs") == {
        "size": ("FP64", -1),
        "city": ("BYTES", -1),
        "new": ("BOOL", -1),
        "at": ("FP64", -1, 2),
        "tags": ("BYTES", -1, -1),
    }
    arrays = {
        "size": np.array([[1.5], [np.nan]], np.float32),
        "city": np.array(["Oslo", ""], object),
        "new": np.array([True, False]),
        "at": np.array([[1, 2], [np.nan, np.nan]]),
        "tags": np.array([["a", "b"], ["b", ""]], object),
    }
    said = infer(triton, model, arrays, parameters={"quantiles": "0.5"})
    answers = model.answers(records)
    assert (said["y"], said["interval"]) == (column(answers, "y"), column(answers, "interval"))
    assert np.shape(said["quantiles"]) == (2, 2, 1)
    assert signature(triton, model, "outputs")["interval"] == ("FP64", -1, 2, 2)
    with pytest.raises(InferenceServerException, match="same number of rows"):
        infer(triton, model, arrays | {"new": np.array([True])})


@pytest.mark.parametrize("data", [X[:2].tolist(), X[:2].ravel().tolist()])
def test_plain_json_nested_or_flat(server, numbers, data):
    x = {"name": "x", "shape": [2, 3], "datatype": "FP32", "data": data}
    body = {"id": "42", "inputs": [x], "outputs": [{"name": "y"}]}
    y = {"name": "y", "datatype": "INT64", "shape": [2], "data": numbers.predict(X[:2])}
    reply = server.http.post(f"/v2/models/{numbers.name}/infer", json=body)
    assert ok(reply) == {"model_name": numbers.name, "id": "42", "outputs": [y]}


def test_every_error_has_the_protocols_shape(server, numbers):
    def check(reply, status, cause):
        assert reply.status_code == status and list(reply.json()) == ["error"], reply.text
        assert re.search(cause, reply.json()["error"]), reply.text

    def post(changes, binary=b"", **request):
        x = {"name": "x", "shape": [1, 3], "datatype": "FP32", "data": [1, 2, 3]} | changes
        text = json.dumps({"inputs": [x]} | request).encode()
        headers = {"Inference-Header-Content-Length": str(len(text))}
        return server.http.post(url, content=text + binary, headers=headers)

    def raw(size, **changes):
        return {"data": None, "parameters": {"binary_data_size": size}} | changes

    url = f"/v2/models/{numbers.name}/infer"
    check(post({"data": [1, 2]}), 422, "has 2 values")
    check(post({"data": [1, 2], "shape": [1, 2]}), 422, "takes 3")
    check(post({"data": [1, 2, "3"]}), 422, "not FP32")
    check(post({"data": [[1, 2], [3]]}), 422, "different lengths")
    check(post({"data": [1, 2, 1e39]}), 422, "finite")
    check(post({"data": [1, 2, 10**400]}), 422, "too large|out of range")
    check(post({"data": None}), 422, "needs either")
    check(post({"datatype": "BF16"}), 422, "must be of")
    check(post({"shape": [0, 3], "data": []}), 422, "no rows")
    check(post({"shape": [10**9, 3]}), 413, "100,000 rows")
    check(post({"shape": [1, 2**62, 2**62]}), 422, "cannot hold")
    check(post(raw(12), bytes(8)), 422, "only 8")
    check(post(raw(8), bytes(8)), 422, "need 12")
    check(post(raw(12), bytes(13)), 400, "no input")
    check(post(raw(4, datatype="BYTES"), b"\xff" * 4), 422, "too few bytes")
    check(post(raw(5, datatype="BYTES", shape=[1]), b"\1\0\0\0\xff"), 422, "UTF-8")
    check(post({}, outputs=[{"name": "z"}]), 422, "no output")
    check(post({}, parameters={"top": -1}), 422, "top")
    check(server.http.post(url, content=b"{"), 400, "not valid JSON")
    check(server.http.post(url, content=b"{}", headers={"Content-Encoding": "br"}), 415, "gzip")
    check(server.http.post(url, headers={"Origin": "https://elsewhere.example"}), 403, "sites")
    check(server.http.get(url), 405, "Not Allowed")
    check(server.http.get(f"/v2/models/{server.model().name}"), 409, "learned nothing")
