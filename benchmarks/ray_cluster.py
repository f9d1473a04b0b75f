"""python -m benchmarks.ray_cluster: stream into two Ray nodes on loopback, and kill one.

It needs the `ray` extra, psutil, and EVERLEARN_DATABASE set to an empty PostgreSQL database.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import yaml

from benchmarks.server import body_of
from benchmarks.speed.measure import seconds, stream
from everlearn import Client

MODELS, REQUESTS, ROWS = 4, 40, 100
URL, KEY = "http://127.0.0.1:8000", "trial"
# Even with usage reports off, Ray asks the clouds' metadata addresses where it is running,
# unless it finds this file.
HOME = tempfile.TemporaryDirectory()
Path(HOME.name, "ray_bootstrap_config.yaml").write_text("{}")
ENVIRONMENT = os.environ | {
    "HOME": HOME.name,
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "EVERLEARN_API_KEY": KEY,
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
}


def node(stack: ExitStack, address: str, *options: str) -> subprocess.Popen[bytes]:
    command = ["ray", "start", "--block", "--num-cpus=1", f"--node-ip-address={address}", *options]
    process = subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    stack.callback(kill_node, process)
    return process


def kill_node(process: subprocess.Popen[bytes]) -> None:
    with suppress(psutil.NoSuchProcess):
        top = psutil.Process(process.pid)
        for each in [top, *top.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def ray(*command: str) -> str:
    for _ in range(20):  # until the head node answers
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
        if done.returncode == 0:
            return done.stdout
        time.sleep(2)
    raise RuntimeError(done.stderr)


def configure(**changes: object) -> None:
    config = yaml.safe_load(Path("deploy/ray-serve.yaml").read_text())
    config["proxy_location"] = "HeadOnly"  # the nodes share this machine's ports
    config["http_options"]["host"] = "127.0.0.1"
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(config | changes, file)
        ray("serve", "deploy", file.name)


def deploy() -> None:
    configure()
    for _ in range(60):
        if "RUNNING: 2" in (status := ray("serve", "status")):
            return
    raise RuntimeError(status)


def answer_at_a_stop() -> int:
    """The status of a request that is waiting for long work when Ray stops its replica."""
    headers, body = {"Authorization": f"Bearer {KEY}"}, body_of(*stream("narrow", 50_000))
    with (
        httpx.Client(base_url=URL, headers=headers, timeout=600, trust_env=False) as http,
        ThreadPoolExecutor() as pool,
    ):
        spec = {"task": "classification", "network": {"hidden": [1024, 1024]}}
        http.put("/v1/models/slow", json=spec).raise_for_status()
        http.post(
            "/v1/models/slow/exemplars", content=body.content, headers={"Content-Type": body.kind}
        ).raise_for_status()
        waiting = pool.submit(http.get, "/v1/models/slow?wait=settled&timeout=600")
        configure(applications=[])
        return waiting.result().status_code


with ExitStack() as stack:
    node(stack, "127.0.0.2", "--head")
    ray("serve", "status")
    worker = node(stack, "127.0.0.3", "--address=127.0.0.2:6379", "--dashboard-agent-listen-port=0")
    deploy()
    print("without the key:", httpx.get(f"{URL}/v1/models", trust_env=False).status_code)
    client, (x, y) = Client(URL, key=KEY), stream("narrow", REQUESTS * ROWS)
    models, longest = [client.model(f"m{i}", task="classification") for i in range(MODELS)], 0.0
    for number, rows in enumerate(np.split(np.arange(len(y)), REQUESTS)):
        if number == REQUESTS // 2:
            kill_node(worker)
        longest = max(longest, *(seconds(model.teach, x[rows], y[rows]) for model in models))
    print(
        f"sent {len(y)} rows to each model; learned:",
        [m.status("settled").position.learned for m in models],
    )
    print(f"the longest wait for a request to be learned was {longest:.1f} s")
    print("a request that was waiting when Ray stopped its replica got:", answer_at_a_stop())
