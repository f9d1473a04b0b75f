"""Test servers are forked from a process that has done their imports, which take over a second."""

import multiprocessing
import os
import signal
import subprocess
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # `serve` sets this too late for a NumPy that is preloaded

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "everlearn.cli",
        "everlearn.api.uvicorn_serve",
        "everlearn.store.postgres",
        "everlearn.store.sqlite",
        "alembic.command",
        "sqlalchemy.dialects.postgresql",
        "sqlalchemy.dialects.sqlite",
        "psycopg",
    ]
)


class Forked:
    """Stands in for `subprocess.Popen([python, "-c", program, *words])`, writing to `log`."""

    def __init__(self, program, words, env, log):
        log.touch()
        self._process = CONTEXT.Process(target=_run, args=(program, words, env, log), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(program, words, env, log):
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    # Only these are dropped, because the imports set others, which turn telemetry off.
    for name in [name for name in os.environ if name.startswith("EVERLEARN_")]:
        del os.environ[name]
    os.environ.update(env)
    sys.argv = ["everlearn", *words]
    exec(program, {"__name__": "__main__"})
