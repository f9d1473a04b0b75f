"""The commands that run on the server's machine."""

import sqlite3
from contextlib import closing

from servers import STILL, Server, blobs, ok


def refuses_to_start(server):
    assert server.process.wait(60) == 1
    assert "Traceback" not in server.log
    return server.log


def test_a_second_server_on_the_same_file_says_why_it_will_not_start(server, start_server):
    second = start_server(env={"EVERLEARN_DATA": str(server.data)}, ready=False)
    assert "another Everlearn server" in refuses_to_start(second)


def test_a_port_in_use_is_named(server):
    second = server.command("serve", "--port", server.port, "--data", server.data / "other")
    assert second.returncode == 1 and "another --port" in second.stderr
    assert not (server.data / "other").exists()


AS_ANOTHER_USER = """
import os, everlearn.api.uvicorn_serve, everlearn.cli
if os.geteuid() == 0:  # root may write anywhere
    os.seteuid(65534)
"""


def test_a_folder_or_file_that_cannot_be_used_is_named(start_server, tmp_path):
    (locked := tmp_path / "locked").mkdir(0o555)
    (junk := tmp_path / "junk.db").write_text("not a database" * 100)
    with closing(sqlite3.connect(newer := tmp_path / "newer.db")) as connection, connection:
        connection.execute("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    (empty := tmp_path / "empty.db").touch()
    cases = {
        "cannot be written to": {
            "env": {"EVERLEARN_DATA": str(locked)},
            "prelude": AS_ANOTHER_USER,
        },
        "not a database": {"database": f"sqlite:///{junk}"},
        "is empty": {"database": f"sqlite:///{empty}"},
        "newer Everlearn": {"database": f"sqlite:///{newer}"},
        "must start with": {"database": "mysql://"},
    }
    servers = {cause: start_server(ready=False, **options) for cause, options in cases.items()}
    for cause, server in servers.items():
        assert cause in refuses_to_start(server)
    assert empty.read_bytes() == b""


def test_a_backup_of_a_running_server_opens_whole(start_server, tmp_path):
    server, restored = start_server(), Server(tmp_path / "restored")
    model = server.model(**STILL)
    model.teach(*blobs(300))
    restored.data.mkdir()
    assert server.command("backup", restored.data / "everlearn.db").returncode == 0
    again = server.command("backup", restored.data / "everlearn.db")
    assert again.returncode == 1 and "exists" in again.stderr
    try:
        status = ok(restored.start().http.get(model.path))
    finally:
        restored.close()
    assert status["fingerprint"] == model.status()["fingerprint"]
