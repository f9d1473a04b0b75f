"""Keys that are limited to some models and a role."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from everlearn.service.model.entries import Trickle, read_entry
from everlearn.service.trainer.backlog import Backlog
from everlearn.store.types import JournalRow
from servers import HOLDS_UP, Model, Server, in_workers, ok, refused

STILL = {"rehearsal": {"idle": False}, "network": {"hidden": [4]}}
OPERATOR = {"EVERLEARN_API_KEY": "full"}
FEW_KEYS = "from everlearn import limits; limits.KEYS = 20\n"
OTHER_PROTOCOLS = [
    ("get", "/v2/models/{name}"),
    ("get", "/v2/models/{name}/ready"),
    ("post", "/v2/models/{name}/infer"),
    ("get", "/v1/models/{name}/label-studio/health"),
    *(("post", f"/v1/models/{{name}}/label-studio/{r}") for r in ("setup", "predict", "webhook")),
]
READ = {"get /v1", "get /v1/quality", "get /v1/snapshots", "post /v1/predictions"}
READ |= {"post /v1/evaluations", "get /v2", "get /v2/ready", "post /v2/infer"}
READ |= {"get /v1/uploads", "get /v1/snapshots/{id}"}
TEACH = READ | {"post /v1/exemplars", "post /v1/labels", "post /v1/corrections", "get /v1/review"}
TEACH |= {f"{method} {path.replace('/models/{name}', '')}" for method, path in OTHER_PROTOCOLS}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    """While this file is absent, the server learns nothing."""
    (file := tmp_path_factory.mktemp("keys") / "go").touch()
    return file


@pytest.fixture(scope="module")
def keyed(go):
    prelude = FEW_KEYS + in_workers(HOLDS_UP.format(go=str(go)))
    running = Server(go.parent, env=OPERATOR, prelude=prelude).start()
    running.http.headers.update(bearer("full"))
    running.model(name="neighbour", **STILL).teach(["their secret", "more"], ["a", "b"])
    yield running
    running.close()


def make(server, role, *models, name=None):
    wanted = {"name": name or uuid.uuid4().hex, "models": models, "role": role}
    return ok(server.http.post("/v1/keys", json=wanted))


def holding(server, key):
    return httpx.Client(
        base_url=server.url, headers=bearer(key["key"]), trust_env=False, verify=False
    )


@pytest.mark.parametrize("role", ["read", "teach", "manage"])
def test_a_role_reaches_its_routes_on_its_models_and_nothing_else(keyed, role):
    paths = ok(keyed.http.get("/openapi.json"))["paths"]
    routes = [(method, path) for path in paths for method in paths[path]] + OTHER_PROTOCOLS
    routes += [("get", "/v1/models/{name}/added-later"), ("get", "/v1/later"), ("get", "/v2/later")]
    reached, own = set(), set()
    with holding(keyed, make(keyed, role, "mine")) as http:
        for method, path in routes:
            mine, taken, free = (
                http.request(method, path.format(name=name, id=1, label="a"))
                for name in ("mine", "neighbour", "mine2")
            )
            route = f"{method} {path.replace('/models/{name}', '')}"
            assert "neighbour" not in mine.text
            if "{name}" in path:
                own.add(route)
                assert (taken.status_code, taken.text) == (403, free.text)
            if mine.status_code != 403:
                reached.add(route)
    allowed = own & {"read": READ, "teach": TEACH, "manage": own}[role]
    assert reached == allowed | {"get /health", "get /metrics", "get /v1/models"}


def test_lists_metrics_and_explanations_show_only_what_a_key_may_see(keyed):
    name = keyed.model(**STILL).name
    with holding(keyed, make(keyed, "teach", name)) as http:
        (model := Model(http, name)).teach(["one", "two"], ["a", "b"])
        assert [each["name"] for each in ok(http.get("/v1/models"))["models"]] == [name]
        figures = [line for line in http.get("/metrics").text.splitlines() if line[0] != "#"]
        assert figures and all(f'model="{name}"' in line for line in figures)
        assert "similar" not in model.answers(["one"], ["an id"], explain=1)[0]
    with holding(keyed, make(keyed, "read", name)) as http:
        refused(Model(http, name).send("predictions", ["one"], ids=["t"]), 403, "ids")
    with holding(keyed, make(keyed, "manage", name)) as http:
        assert Model(http, name).answers(["one"], explain=1)[0]["similar"]
    assert "neighbour" in keyed.http.get("/metrics").text


def test_other_protocols_need_a_key_and_only_label_studio_may_send_it_as_a_password(keyed):
    key, health = make(keyed, "teach", "mine")["key"], "/v1/models/mine/label-studio/health"
    with httpx.Client(base_url=keyed.url, trust_env=False, verify=False) as http:
        for method, path in [*OTHER_PROTOCOLS, ("get", "/v2")]:
            assert http.request(method, path.format(name="neighbour")).status_code == 401
        assert list(http.get("/v2").json()) == ["error"]
        ok(http.get("/v2/health/live")), ok(http.get("/v2/health/ready"))
        ok(http.get(health, auth=("anyone", key)))
        refused(http.get(health, auth=("anyone", "evl_" + "x" * 43)), 401)
        refused(http.get(health, headers={"Authorization": "Basic a"}), 401)
        refused(http.get("/v1/models", auth=("anyone", key)), 401)


def test_the_command_makes_lists_and_revokes_and_no_file_holds_the_key(keyed):
    made = keyed.command(
        "keys", "create", "desk", "--model", "b", "--model", "a", "--role", "teach"
    )
    key = made.stdout.strip()
    ok(keyed.http.get("/v1/models", headers=bearer(key)))
    assert "desk teach a, b" in " ".join(keyed.command("keys", "list").stdout.split())
    assert key not in keyed.http.get("/v1/keys").text + keyed.log
    assert key.encode() not in keyed.files()
    assert keyed.command("keys", "revoke", "desk").returncode == 0
    refused(keyed.http.get("/v1/models", headers=bearer(key)), 401)


def test_rows_are_journalled_under_the_name_of_the_key_that_sent_them(keyed, go):
    model = keyed.model(**STILL)
    model.teach([[0], [1]], ["a", "b"])
    clients = {n: holding(keyed, make(keyed, "teach", model.name, name=n)) for n in ("am", "pm")}
    late = Model(clients["am"], model.name)
    late.answers([[2]], ["am late"])

    def teach(number):
        name = ("am", "pm")[number % 2]
        Model(clients[name], model.name).teach([[number]], "a", [f"{name} {number}"], wait="stored")

    go.unlink()
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(teach, range(40)))
        late.call("POST", "labels", {"id": "am late", "y": "b"})
        late.request("POST", "corrections", {"id": "am fix", "x": [3], "y": "b"}, timeout=0)
        query = "SELECT payload FROM journal JOIN models ON id = model_id WHERE name = :name"
        entries = [read_entry(payload) for (payload,) in keyed.sql(query, name=model.name)]
    finally:
        go.touch()
    senders = {id: entry.sender for entry in entries for id in entry.ids or ()}
    assert len(senders) == 42 and all(id[:2] == sender for id, sender in senders.items())


def test_a_run_of_trickles_ends_where_the_sender_changes():
    rows = []
    for entry, sender in enumerate([None, None, "a", "a", "a", "b", None], 1):
        draft = Trickle(np.zeros(1), np.zeros((1, 1)), sender=sender).draft()
        rows.append(JournalRow(entry, draft.kind, 1, entry, 0, None, draft.payload))

    async def read(*_):
        return rows

    model = SimpleNamespace(id=1, entries=len(rows), database=SimpleNamespace(read_async=read))
    units = asyncio.run(Backlog(model, 0).next())
    assert [(unit.read().sender, unit.rows) for unit in units] == [(None, 2), ("a", 3), ("b", 1)]


def test_bad_requests_for_keys(keyed):
    good = {"name": "twice", "models": ["m"], "role": "read"}
    for change in {"models": []}, {"models": ["*"]}, {"role": "admin"}, {"name": ""}:
        refused(keyed.http.post("/v1/keys", json=good | change), 422, next(iter(change)))
    ok(keyed.http.post("/v1/keys", json=good))
    refused(keyed.http.post("/v1/keys", json=good), 409, "named twice")
    refused(keyed.http.delete("/v1/keys/absent"), 404)
    room = 20 - len(ok(keyed.http.get("/v1/keys"))["keys"])
    filling = [make(keyed, "read", "m") for _ in range(room)]
    refused(keyed.http.post("/v1/keys", json=good | {"name": "over"}), 409, "limit")
    for key in filling:
        ok(keyed.http.delete(f"/v1/keys/{key['id']}"))


def test_a_keyless_server_neither_makes_nor_takes_scoped_keys(server):
    wanted = {"name": "desk", "models": ["m"], "role": "read"}
    refused(server.http.post("/v1/keys", json=wanted), 409, "protect nothing")
    refused(server.http.get("/v1/models", headers=bearer("evl_" + "x" * 43)), 401, "limit nothing")
    ok(server.http.get("/v1/models", headers=bearer("any other")))


def test_replicas_ask_for_keys_once_there_are_any_and_revoke_together(start_server, new_postgres):
    first = start_server(url := new_postgres(), env=OPERATOR)
    first.http.headers.update(bearer("full"))
    key = make(first, "read", "m")
    second = start_server(url)  # on loopback, with no key set
    refused(second.http.get("/v1/models"), 401)
    ok(second.http.get("/v1/models", headers=bearer(key["key"])))
    ok(first.http.delete(f"/v1/keys/{key['id']}"))
    refused(second.http.get("/v1/models", headers=bearer(key["key"])), 401)


def test_the_teach_command_goes_on_with_a_key_that_may_only_teach(keyed, tmp_path, monkeypatch):
    model, file = keyed.model(**STILL), tmp_path / "rows.csv"
    file.write_text("size,y\n1.5,a\n2.5,b\n")
    monkeypatch.setitem(keyed.env, "EVERLEARN_API_KEY", make(keyed, "teach", model.name)["key"])
    done = keyed.command("teach", model.name, file, "--target", "y")
    assert "Taught 2 rows" in done.stdout and "is not kept" in done.stderr
