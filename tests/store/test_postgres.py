"""PostgreSQL as it is found: shared with others, oddly set up, or restored from a dump."""

import subprocess
from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest
from sqlalchemy import make_url

from everlearn.options import Options
from everlearn.store.database import Unavailable
from everlearn.store.opening import open_database
from servers import STILL, blobs, eventually, free_port


def run(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def opened(url):
    return closing(open_database(Options(database=url)))


def test_two_installations_share_a_database_with_another_program(start_server, new_postgres):
    url = new_postgres()
    run(url, "CREATE SCHEMA other; CREATE TABLE alembic_version AS SELECT '0001' AS version_num")
    servers = [
        start_server(each, ready=False) for each in (url, f"{url}?options=-csearch_path%3Dother")
    ]
    for rows, server in enumerate(servers, 10):
        server.wait_until_ready()
        assert (
            server.model(name="m", **STILL).teach(*blobs(rows), timeout=20)["position"]["learned"]
            == rows
        )
    assert run(url, "SELECT * FROM alembic_version") == [("0001",)]


def test_the_url_is_read_as_libpq_reads_it(new_postgres):
    url = new_postgres()
    with psycopg.connect(url) as connection:
        hosts = (
            f"127.0.0.1:{free_port()},{quote(connection.info.host, safe='')}:{connection.info.port}"
        )
    several = f"{url.rpartition('@')[0] + '@' if '@' in url else 'postgresql://'}{hosts}/{make_url(url).database}"
    with opened(f"{several}?connect_timeout=17") as database:
        used = database.read(lambda c: c.connection.driver_connection.info.get_parameters())
        assert used["connect_timeout"] == "17"
    with pytest.raises(Unavailable, match="URL cannot be read") as refusal:
        opened("postgresql://me:secret%zz@127.0.0.1/db")
    assert "secret" not in str(refusal.value)


def test_a_database_that_cannot_be_used_is_refused_with_the_cause(new_postgres):
    for encoding in "SQL_ASCII", "LATIN1":
        with pytest.raises(Unavailable, match=f"{encoding}.*UTF8"):
            opened(new_postgres(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"))
    run(url := new_postgres(), "CREATE TABLE models (theirs text)")
    with pytest.raises(Unavailable, match=r"already exists.*schema of its own"):
        opened(url)


def test_replicas_serve_only_what_a_restored_database_holds(start_server, new_postgres):
    url, (x, y) = new_postgres(), blobs(60)
    pair = [start_server(url, ready=False) for _ in range(2)]
    for replica in pair:
        replica.wait_until_ready()
    here, there = (replica.model(name="m", **STILL) for replica in pair)
    here.teach(x, y)
    before = here.answers(x)
    dump = subprocess.check_output(["pg_dump", "--format=custom", url])
    for shift in range(5):
        here.teach(x + 20 + shift, 0 * y + 9)
    lost = pair[0].model(name="lost", **STILL)
    lost.teach(x, y)
    assert 9 in there.predict(x + 20) and lost.on(pair[1]).predict(x)
    restoring = ["pg_restore", "--clean", "--single-transaction", "--dbname", url]
    eventually(lambda: not subprocess.run(restoring, input=dump).returncode)  # it may deadlock

    def taught(model, *rows):
        return model.send("exemplars", *rows, key="k", wait="learned").is_success

    heir = pair[1].model(None, "heir")  # it gets the lost model's id
    eventually(lambda: taught(heir, ["text"], ["new"]))
    assert heir.on(pair[0]).predict(["text"]) == ["new"]
    assert [
        each["position"]["learned"] for each in pair[1].http.get("/v1/models").json()["models"]
    ] == [1, 60]
    assert there.answers(x) == before
    eventually(lambda: taught(here, x - 20, 0 * y + 7))
    for model in here, there:
        assert set(model.predict(x - 20)) == {7} and 9 not in model.predict(x + 20)
        assert model.status()["position"] == {"stored": 120, "learned": 120}
