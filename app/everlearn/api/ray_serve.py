"""The same application as a Ray Serve deployment. `deploy/ray-serve.yaml` configures it."""

import asyncio
import os
from typing import Any

from fastapi import FastAPI
from ray import serve

from everlearn.options import Options

CHECK_SECONDS = 2
SILENCE_SECONDS = 3 * CHECK_SECONDS


def build_app() -> FastAPI:
    from everlearn.api.app import create_app

    # Ray decides where to listen, so assume the worst: that makes a key required.
    options = Options.with_environment(host="0.0.0.0", database=os.getenv("EVERLEARN_DATABASE"))
    if options.sqlite_path:
        raise ValueError("Replicas share PostgreSQL: set EVERLEARN_DATABASE to its URL.")
    return create_app(options)


class Everlearn:
    """Ray's hooks. Everything else is in the application."""

    app: FastAPI  # set by `serve.ingress`
    _silence: asyncio.TimerHandle | None = None

    async def check_health(self) -> None:
        """Fails when /health does, so that Ray replaces the replica."""
        service = self.app.state.service
        # Ray has no hook for the start of a stop: `__del__` runs only once every request has
        # ended, and a replica with one still waiting is killed. But a stop does end these checks,
        # so when they fall silent, the waiting requests are answered.
        if self._silence:
            self._silence.cancel()
        self._silence = asyncio.get_running_loop().call_later(SILENCE_SECONDS, service.end_waits)
        if fault := service.fault:
            raise RuntimeError(fault)


_configured = serve.deployment(name="Everlearn", health_check_period_s=CHECK_SECONDS)
deployment: Any = _configured(serve.ingress(build_app)(Everlearn)).bind()
