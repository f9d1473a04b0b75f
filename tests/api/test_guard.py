import stat

import pytest

from servers import ok, refused


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
        {"Host": "localhost.elsewhere.example"},
    ],
)
def test_web_pages_cannot_use_a_keyless_server(server, headers):
    model = server.model(None)
    refused(model.request("POST", "exemplars", {"x": [1], "y": "a"}, headers=headers), 403)
    refused(model.request("GET"), 404)


def test_its_own_pages_can(server):
    for headers in (
        {"Origin": server.url},
        {"Sec-Fetch-Site": "same-origin"},
        {"Host": "[::1]:80"},
    ):
        ok(server.http.get("/v1/models", headers=headers))


def test_beyond_loopback_a_key_is_made_kept_and_required(start_server, database):
    server = start_server(database(), host="0.0.0.0")
    key = server.command("key").stdout.strip()
    assert "everlearn key" in server.log and len(key) > 30 and key not in server.log
    server.restart()
    for headers in ({}, bearer("wrong"), {"Authorization": "Bearer"}, {"Authorization": key}):
        for path in ("/v1/models", "/metrics", "/v1/nothing"):
            refused(server.http.get(path, headers=headers), 401, "Bearer")
    ok(server.http.get("/v1/models", headers=bearer(key) | {"Host": "models.example"}))


def test_the_data_is_private_to_its_owner(server):
    server.model()
    for path in (server.data, *server.data.glob("*.db"), *server.data.glob("*-wal")):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def test_the_read_key_reads_figures_and_predicts_and_nothing_else(start_server):
    server = start_server(env={"EVERLEARN_API_KEY": "full", "EVERLEARN_READ_KEY": "read"})
    server.http.headers.update(bearer("full"))
    model = server.model(name="m")
    model.teach(["a private remark", "another"], ["a", "b"])
    server.http.headers.update(bearer("read"))

    allowed = []
    for path, operations in ok(server.http.get("/openapi.json"))["paths"].items():
        for method in operations:
            url = path.format(name="m", id=1, label="a")
            reply = server.http.request(method, url, json={"x": "a remark"})
            assert "private" not in reply.text
            if reply.status_code != 403:
                allowed.append(f"{method} {url.removeprefix('/v1/models')}")
    figures = ["/health", "/metrics", "", "/m", "/m/quality", "/m/uploads"]
    figures += ["/m/snapshots", "/m/snapshots/1"]
    asking = ["post /m/predictions", "post /m/evaluations"]
    assert sorted(allowed) == sorted([*asking, *(f"get {f}" for f in figures)])
    (answer,) = model.answers(["a remark"], explain=2)
    assert "novelty" in answer and "similar" not in answer
    refused(model.send("predictions", ["a remark"], ids=["t"]), 403, "ids")
