"""What stands around the application: uvicorn, nginx and Ray Serve."""

import asyncio
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import httpx
import pytest

from proxy import nginx
from servers import ROOT, eventually, free_port, refused

NEVER_PREDICTS = """
import asyncio, sys
from everlearn.api import uvicorn_serve
from everlearn.service.requests import predicting
async def never(*_):
    print("predicting", file=sys.stderr)
    await asyncio.Event().wait()
uvicorn_serve.GRACE_SECONDS, predicting.predict = 0.1, never
"""
WITHOUT_UVLOOP = """
import socket, sys
sys.modules["uvloop"] = None
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol as Protocol
made = Protocol.connection_made
def telling(self, transport):
    setting = transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    print("no delay:", bool(setting), file=sys.stderr)
    made(self, transport)
Protocol.connection_made = telling
"""


def test_a_request_that_outlasts_sigterm_is_told_to_try_again(start_server):
    server = start_server(prelude=NEVER_PREDICTS)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(server.model().send, "predictions", [[1]])
        eventually(lambda: "predicting" in server.log)
        server.stop()
    refused(reply.result(), 503, "stopped before it could answer")
    assert "retry-after" in reply.result().headers
    assert "Stopped" in server.log and "Traceback" not in server.log


def test_answers_are_not_delayed_without_uvloop(start_server):
    log = start_server(prelude=WITHOUT_UVLOOP).log
    assert set(re.findall(r"no delay: (\w+)", log)) == {"True"}


def test_nginx_logs_failures_without_their_ids(server, tmp_path):
    site = (ROOT / "deploy/nginx.conf").read_text()
    site = re.sub(r"(?m)^resolver .*", "", site)

    def ask(port):
        with nginx(tmp_path, site.replace("replica:8000 resolve", f"127.0.0.1:{port}")) as url:
            return httpx.delete(f"{url}/v1/models/none/exemplars/ada-lovelace", trust_env=False)

    refused(ask(server.port), 404, "no model")
    assert ask(free_port()).status_code == 502
    log = (tmp_path / "nginx.log").read_text()
    assert "DELETE got 502" in log and "lovelace" not in log


@pytest.fixture
def replica(monkeypatch):
    """The class that Ray would run, with stand-ins for Ray and for the service."""
    monkeypatch.setitem(sys.modules, "ray", Mock())
    replica = runpy.run_module("everlearn.api.ray_serve")["Everlearn"]()
    replica.app = Mock(**{"state.service.fault": None})
    return replica


def test_rays_health_check_fails_with_the_services_fault(replica):
    asyncio.run(replica.check_health())
    replica.app.state.service.fault = "The trainer has stopped."
    with pytest.raises(RuntimeError, match="trainer has stopped"):
        asyncio.run(replica.check_health())


def test_waits_end_once_ray_stops_checking(replica):
    end_waits = replica.app.state.service.end_waits

    async def run():
        loop = asyncio.get_running_loop()

        async def skip(seconds):
            loop.time = Mock(return_value=loop.time() + seconds)
            for _ in range(2):  # one turn of the loop finds what is due, and the next has run it
                await asyncio.sleep(0)

        for _ in range(10):
            await replica.check_health()
            await skip(2)
        end_waits.assert_not_called()
        await skip(5)
        end_waits.assert_called_once()

    asyncio.run(run())
