"""Bodies share one budget of memory, must keep coming, and may be gzipped."""

import gzip
import http.client
import io
import json
import select
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import numpy as np
import pytest

from everlearn import Client, limits
from everlearn.api import footprint
from everlearn.limits import KIB, MIB
from servers import Server, eventually, held_up, ok, refused

ROW = b'{"x":"a remark","y":"a"}'
GZIP, NPZ = {"Content-Encoding": "gzip"}, {"Content-Type": "application/x-npz"}
CHEAP = {"memory": {"capacity": 10}, "network": {"hidden": [4]}, "rehearsal": {"idle": False}}
TIGHT = """
from everlearn import limits
limits.BUDGET_BYTES, limits.SMALL_SHARE_BYTES = 8 * limits.MIB, limits.MIB // 2
"""
IMPATIENT_AND_CAPPED = """
import resource
from everlearn import limits
resource.setrlimit(resource.RLIMIT_DATA, (600 * limits.MIB,) * 2)
limits.READ_SECONDS = 0.3
"""


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    """It has a budget of 8 MiB, and never learns."""
    folder = tmp_path_factory.mktemp("tight")
    server = Server(folder, prelude=TIGHT + held_up(folder / "never")).start()
    yield server
    server.close()


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("capped"), prelude=IMPATIENT_AND_CAPPED).start()
    yield server
    server.close()


def teach(model, body, headers=None, **query):
    return model.request("POST", "exemplars", content=body, headers=headers, **query)


def begin(server, model, declared, sent):
    """An upload that has got only so far."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.putrequest("POST", f"{model.path}/exemplars")
    connection.putheader("Content-Length", declared)
    connection.endheaders(sent)
    return closing(connection)


def compressed(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def swelling(item, count):
    return b'{"y":"a","x":{"text":"a","more":[%s]}}' % b",".join([item] * count)


@pytest.mark.parametrize(
    "item",
    [
        *("{}", "[]", "1.5", "[1.5]", "[[[[1.5]]]]", '"ab"', '{"é":{"é":1.5}}', "9" * 18),
        f'"{"a" * 500}😀"',
        f'"{"a" * 500}\\ud83d\\ude00"',
        json.dumps({f"é{number}": 1.5 for number in range(43)}, ensure_ascii=False),
    ],
    ids=range(11),
)
def test_the_estimate_covers_json_of_any_shape(item):
    text = swelling(item.encode(), 1000)
    tracemalloc.start()
    try:
        parsed = msgspec.json.decode(text)
        taken, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(parsed["x"]["more"]) == 1000
    assert taken <= footprint.of_json(text, are_stored=False) <= 5 * taken


SWELLING = {
    "json": (swelling(b"{}", 100_000), None),
    "ndjson": (b"\n".join([swelling(b"[]", 1000)] * 100), {"Content-Type": "application/x-ndjson"}),
    "gzip": (gzip.compress(swelling(b"{}", 100_000)), GZIP),
    "rows": (b"[%s]" % b",".join([ROW] * 10_000), None),
    "answers": (b'{"x":[1],"y":[%s]}' % b",".join([b"1.5"] * 250_000), None),
    "npz": (compressed(x=np.zeros((1000, 1000)), y=np.zeros(1000)), NPZ),
    "widened": (compressed(x=np.zeros((1000, 1000), np.float16), y=np.zeros(1000)), NPZ),
}


@pytest.mark.parametrize("kind", SWELLING)
def test_rows_that_swell_past_the_budget_are_refused(tight, kind):
    model = tight.model(None)
    refused(teach(model, *SWELLING[kind]), 413, "Once parsed.*8 MiB.*several requests")
    refused(model.request("GET"), 404)


def test_a_full_budget_refuses_large_bodies_only_and_the_client_waits_its_turn(tight):
    model, large = tight.model(**CHEAP), ROW.ljust(MIB)
    client = Client(tight.url, key="").model(model.name)
    with ThreadPoolExecutor(1) as pool:
        with begin(tight, model, 4 * MIB, b" " * (4 * MIB - 10 * KIB)):
            eventually(lambda: is_refused_unsent(tight, model))
            for body, headers in (
                (large, None),
                (iter([large]), None),
                (gzip.compress(large), GZIP),
            ):
                reply = teach(model, body, headers)
                assert refused(reply, 429)["type"].endswith("busy") and reply.headers["retry-after"]
            # A client that asks to close the connection is heard out, and so sees the answer.
            refused(teach(model, ROW.ljust(30 * MIB), {"Connection": "close"}), 429)
            ok(teach(model, ROW))
            ok(teach(model, ROW.ljust(100 * KIB)))

            busy = refusals(tight)
            waiting = pool.submit(client.teach, ["a " * 5000] * 50, ["a"] * 50, wait="stored")
            eventually(lambda: refusals(tight) > busy)
        assert waiting.result().position.stored == 52


def is_refused_unsent(server, model):
    """Whether the budget is full, asked in a way that takes nothing from it."""
    with begin(server, model, MIB, b"") as upload:
        return select.select([upload.sock], [], [], 0.05)[0]


def refusals(server):
    lines = server.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if "_count" in line and '"429"' in line)


def test_neither_a_wait_nor_a_body_that_has_not_come_holds_the_budget(tight):
    model, large = tight.model(**CHEAP), ROW.ljust(MIB)
    with begin(tight, model, 60 * MIB, b"["), ThreadPoolExecutor(9) as pool:
        for stored in range(1, 10):
            pool.submit(teach, model, large, wait="learned")
            eventually(lambda n=stored: model.call("GET", timeout=0)["position"]["stored"] == n)
        ok(teach(model, large))
        model.call("DELETE")


def test_an_archive_may_need_more_than_the_budget(server, tight):
    model = server.model(**CHEAP | {"memory": {"capacity": 200}})
    model.teach(np.random.default_rng(0).random((200, 2000)), ["a", "b"] * 100)
    archive = model.request("GET", "archive").content
    assert footprint.ARCHIVE_COPIES * len(archive) > 8 * MIB
    reply = tight.model(None).request(
        "PUT", "archive", content=gzip.compress(archive), headers=GZIP
    )
    assert ok(reply)["memory"]["size"] == 200


def test_what_the_processs_limit_has_no_room_for_is_refused(capped):
    rows = b"[%s]" % b",".join([swelling(b"{}", 300_000)] * 11)
    refused(teach(capped.model(None), rows), 413, "limit on memory")
    archive = compressed(header=np.zeros(70 * MIB, np.uint8))
    refused(capped.model(None).request("PUT", "archive", content=archive), 413, "limit on memory")


@pytest.mark.parametrize(("declared", "trickles"), [(100, False), (MIB, True)])
def test_a_body_that_stalls_or_trickles_is_cut_off(capped, declared, trickles):
    model = capped.model(None)
    with begin(capped, model, declared, ROW.ljust(declared // 2)) as upload:
        while trickles and not select.select([upload.sock], [], [], 0.07)[0]:
            upload.send(b" ")
        reply = upload.getresponse()
        assert (reply.status, reply.will_close) == (408, True)
        assert json.load(reply)["type"] == "urn:everlearn:too-slow"
    refused(model.request("GET"), 404)


def test_gzip_is_the_same_body_within_the_same_limits(server):
    model, key = server.model(None), {"Idempotency-Key": "once"}
    spec = json.dumps(CHEAP | {"task": "classification"}).encode()
    ok(model.request("PUT", content=gzip.compress(spec), headers=GZIP))
    ok(teach(model, gzip.compress(ROW[:5]) + gzip.compress(ROW[5:]), GZIP | key))
    assert ok(teach(model, ROW, key))["position"]["stored"] == 1

    padded = gzip.compress(spec.ljust(limits.SMALL_BODY_BYTES + 1))
    refused(model.request("PUT", content=padded, headers=GZIP), 413, "limit")
    refused(teach(model, gzip.compress(b" " * MIB) * 1000, GZIP), 413, "limit")
    whole = gzip.compress(ROW)
    for damaged in (ROW, whole[:-1], whole[:10] + b"\xff" * 20, whole + b"more"):
        refused(teach(model, damaged, GZIP), 400, "not valid gzip")
    refused(teach(model, ROW, {"Content-Encoding": "br"}), 415, "gzip")
    assert model.status()["position"]["stored"] == 1


def test_only_routes_behind_the_key_take_large_bodies(server):
    refused(server.http.put("/a/b/c/archive", content=bytes(MIB)), 413, "limit")
