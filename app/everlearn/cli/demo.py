"""`everlearn demo`: a server of its own, on which one model forgets and another does not."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Option

from everlearn.options import Options

HOST = "127.0.0.1"
STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def demo(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    stay: Annotated[
        bool, Option("--stay/--exit", help="Whether to keep serving once the stream has ended.")
    ] = True,
) -> None:
    """Watch a model without replay forget, beside one that does not. It leaves nothing behind."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from everlearn.cli.demo_race import race

    for each in STOP_SIGNALS:
        signal.signal(each, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _temporary_server(port) as url:
        typer.echo(f"Watch it live at {url}\n")
        race(url, paced=stay)
        if stay:
            typer.echo(f"\nTry both models at {url}\nCtrl-C stops the server and deletes its data.")
            while True:
                time.sleep(60)


@contextmanager
def _temporary_server(port: int) -> Iterator[str]:
    """It runs in this process, so that it cannot outlive it, and reads no EVERLEARN_ variable."""
    from everlearn.api.app import create_app
    from everlearn.api.uvicorn_serve import Server

    logging.getLogger("everlearn").setLevel(logging.ERROR)  # the demo provokes alerts on purpose
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        sys.exit(f"Cannot listen on port {port}: {error.strerror}. Without --port, any will do.")
    with listener, TemporaryDirectory(prefix="everlearn-demo-") as folder:
        options = Options(host=HOST, port=listener.getsockname()[1], data=Path(folder))
        server = Server(create_app(options))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            while not server.started:
                thread.join(0.02)
                if not thread.is_alive():
                    sys.exit("The demo's server did not start.")
            yield f"http://{HOST}:{options.port}"
        finally:
            for each in STOP_SIGNALS:  # a second Ctrl-C would cut the tidying short
                signal.signal(each, signal.SIG_IGN)
            server.should_exit = True
            thread.join()
