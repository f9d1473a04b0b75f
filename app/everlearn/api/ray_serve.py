"""The same application as a Ray Serve deployment. `deploy/ray-serve.yaml` configures it."""

import os
from typing import Any

from fastapi import FastAPI
from ray import serve

from everlearn.options import Options


def build_app() -> FastAPI:
    from everlearn.api.app import create_app

    # Ray decides where to listen, so assume the worst: that makes a key required.
    options = Options.with_environment(host="0.0.0.0", database=os.getenv("EVERLEARN_DATABASE"))
    if options.sqlite_path:
        raise ValueError("Replicas share PostgreSQL: set EVERLEARN_DATABASE to its URL.")
    return create_app(options)


class Everlearn:
    """Ray needs a class; everything is in the application."""


deployment: Any = serve.deployment(name="Everlearn")(serve.ingress(build_app)(Everlearn)).bind()
