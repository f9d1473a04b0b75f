"""Bad input is refused with its cause and changes nothing; input at each limit works."""

import io
import json
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy

from everlearn import limits
from servers import npz, ok, refused

GOOD = '{"x":[1,2],"y":"a"}'
X, Y = np.zeros((2, 2)), np.array(["a", "b"])


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def claiming(shape):
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return zipped({"x.npy": file.getvalue()})


BAD_JSON = [
    (b"", 400, "not valid JSON"),
    (b"\xff\xfe", 400, "not valid JSON"),
    (f"[{GOOD},{GOOD},{{", 400, "Row 3: .*not valid JSON"),
    ('{"x":[NaN,2],"y":"a"}', 400, "not valid JSON"),
    ('{"x":' + "[" * 100_000, 400, "not valid JSON"),
    ("[]", 422, "no rows"),
    ("null", 422, "A row is an object"),
    ('{"x":[1,2]}', 422, "Row 1: y is missing"),
    (f'[{GOOD},{{"x":[1,2],"y":"a","wieght":2}}]', 422, "Row 2: .*wieght"),
    (f'[{GOOD},{{"x":[1],"y":"a"}}]', 422, "Row 2: x has 1 numbers"),
    (f'[{GOOD},{{"x":"text","y":"a"}}]', 422, "Row 2: x must be a list in every row"),
    (f'[{GOOD},{{"x":[1,1e39],"y":"a"}}]', 422, r"Row 2: x\[1\]"),
    ('{"x":[1,true],"y":"a"}', 422, r"x\[1\]"),
    ('{"x":[1,"2"],"y":"a"}', 422, r"x\[1\]"),
    ('{"x":[1,1e999],"y":"a"}', 422, "out of range"),
    ('{"x":[1,2,3],"y":"a"}', 422, "takes 2"),
    ('{"x":[1,2],"y":null}', 422, "y must be"),
    ('{"x":[1,2],"y":""}', 422, "y must have"),
    ('{"x":[1,2],"y":1}', 422, "labels are strings"),
    (b'{"x":[1,2],"y":"\xff"}', 422, "y must be"),
    ('{"x":[1,2],"y":"a","id":"a\\u0000"}', 422, "id must be"),
    ('{"x":[1,2],"y":"a","id":true}', 422, "id must be"),
]
BAD_NPZ = [
    (b"PK not a zip", 400, "npz"),
    (npz(x=X, y=np.array([{}, {}])), 400, "never pickled"),
    (npz(x=X.astype(complex), y=Y), 400, "complex"),
    (claiming((10**6, 10**6)), 400, "header claims"),
    (claiming((10**12, 0)), 400, "header claims"),
    (zipped({"x.npy": b""}, zipfile.ZIP_BZIP2), 400, "compressed"),
    (zipped({str(i): b"" for i in range(25_000)}, zipfile.ZIP_STORED), 400, "too many members"),
    (npz(x=X), 422, "must hold x and y"),
    (npz(x=X, y=Y, weight=Y), 422, "weight"),
    (npz(x=X, y=Y[:1]), 422, "same number of rows"),
    (npz(x=X[0], y=Y), 422, "2-D"),
    (npz(x=X + [[0], [np.nan]], y=Y), 422, r"Row 2: x\[0\] must be a finite"),  # noqa: RUF005
    (npz(x=X, y=np.array(["\ud800", "b"])), 422, "Unicode"),
]


@pytest.fixture(scope="module")
def model(server):
    model = server.model(rehearsal={"idle": False})
    model.teach([[0, 1], [1, 0]], ["a", "b"])
    before = model.status()
    yield model
    after = model.status("learned")
    assert all(after[name] == before[name] for name in ("position", "fingerprint", "classes"))


def post(model, body, kind="json"):
    return model.request(
        "POST", "exemplars", content=body, headers={"Content-Type": f"application/{kind}"}
    )


@pytest.mark.parametrize(("body", "status", "cause"), BAD_JSON, ids=range(len(BAD_JSON)))
def test_bad_json(model, body, status, cause):
    refused(post(model, body), status, cause)


@pytest.mark.parametrize(("body", "status", "cause"), BAD_NPZ, ids=range(len(BAD_NPZ)))
def test_bad_npz(model, body, status, cause):
    refused(post(model, body, "x-npz"), status, cause)


def test_bad_lines_and_types(model):
    refused(post(model, f"{GOOD}\n{GOOD}\n{{oops}}\n", "x-ndjson"), 400, "Row 3")
    refused(post(model, GOOD, "xml"), 415, "application/json")


@pytest.mark.parametrize(
    ("path", "methods"),
    [
        ("/v1/models/m", "DELETE, GET, HEAD, PATCH, PUT"),
        ("/v1/models/m/exemplars", "GET, HEAD, POST"),
        ("/v1/models/m/classes/a/b", "DELETE, PATCH"),
        ("/static-offline-docs/swagger-ui.css", "GET, HEAD"),
    ],
)
def test_a_wrong_method_is_told_every_right_one(server, path, methods):
    reply = server.http.options(path)
    refused(reply, 405)
    assert reply.headers["allow"] == methods


CAPPED = """
import resource
from everlearn import limits
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
limits.MODELS = 8
"""


def test_each_limit_is_refused_within_a_gigabyte_and_just_below_it_works(start_server):
    server = start_server(prelude=CAPPED)
    cheap = {"memory": {"capacity": 10}, "network": {"hidden": [4]}, "rehearsal": {"idle": False}}
    model, wide, classes = (server.model(**cheap) for _ in range(3))

    padded = GOOD.encode().ljust(limits.BODY_BYTES)
    ok(post(model, padded))
    refused(post(model, padded + b" "), 413, "limit")
    refused(post(model, iter([padded, b" "])), 413, "limit")
    too_long = b" " * (limits.SMALL_BODY_BYTES + 1)
    refused(server.http.put("/v1/models/archive", content=too_long), 413, "limit")
    refused(post(model, zipped({"x.npy": bytes(limits.NPZ_BYTES + 1)}), "x-npz"), 413, "expand")

    ok(post(model, f"[{','.join([GOOD] * limits.ROWS)}]"))
    refused(post(model, f"[{','.join([GOOD] * (limits.ROWS + 1))}]"), 413, "100,000 rows")
    refused(post(model, b"{}\n" * (limits.BODY_BYTES // 3), "x-ndjson"), 413, "100,000 rows")
    refused(post(model, b'{"x":[' + b"1," * 30_000_000 + b'1],"y":"a"}'), 413, "1 MiB")
    many = np.zeros((limits.ROWS + 1, 2))
    refused(model.send("exemplars", many, many[:, 0]), 413, "100,000 rows")

    refused(wide.send("exemplars", [[0] * (limits.WIDTH + 1)], ["a"]), 422, "16,384")
    wide.teach([[0] * limits.WIDTH], ["a" * limits.NAME_LENGTH], ["i" * limits.NAME_LENGTH])
    too_much = {"memory": {"capacity": limits.MEMORY_NUMBERS // limits.WIDTH + 1}}
    refused(wide.request("PATCH", json=too_much), 422, "65,536 or less")

    classes.teach(np.arange(limits.CLASSES)[:, None], np.arange(limits.CLASSES))
    refused(classes.send("exemplars", [[0]], [-1]), 422, "class 1,001")
    refused(classes.send("predictions", np.zeros((1001, 1)), top=1000), 413, "1,000,000")

    amounts = server.model("regression", **cheap)
    refused(amounts.send("exemplars", [[0]], [[1] * (limits.OUTPUTS + 1)]), 422, "256")
    refused(post(amounts, json.dumps({"x": [0], "y": 10**400})), 422, "y must")
    amounts.teach([[0]], [[1] * limits.OUTPUTS])

    for _ in range(4):
        server.model()
    refused(server.model(None).request("PUT", json={"task": "regression"}), 409, "8 models")
    assert model.status("learned")["position"]["learned"] == limits.ROWS + 1
