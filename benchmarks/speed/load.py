"""Many connections from one process, each sending its next request when the last is answered."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import uvloop

from benchmarks.server import Body


def request(method: str, path: str, body: Body | None = None) -> bytes:
    content, kind = body or Body()
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"
    return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content


class Sender(asyncio.Protocol):
    """Every answer is expected to be one small JSON object with status 200."""

    def __init__(self, requests: Iterator[bytes], finished: asyncio.Future[None]) -> None:
        self._requests, self._finished, self._received = requests, finished, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._send_next()

    def data_received(self, data: bytes) -> None:
        self._received += data
        if not self._received.endswith(b"}"):
            return
        if self._received.startswith(b"HTTP/1.1 200"):
            self._received = b""
            self._send_next()
        else:
            self._finished.set_exception(RuntimeError(self._received.decode()))

    def _send_next(self) -> None:
        if message := next(self._requests, None):
            self._transport.write(message)
        else:
            self._transport.close()
            self._finished.set_result(None)


def seconds_for(port: int, requests: Sequence[bytes], total: int, connections: int) -> float:
    async def run() -> float:
        loop, queue = asyncio.get_running_loop(), islice(cycle(requests), total)
        futures, start = [loop.create_future() for _ in range(connections)], time.perf_counter()
        for future in futures:
            await loop.create_connection(lambda f=future: Sender(queue, f), "127.0.0.1", port)
        await asyncio.gather(*futures)
        return time.perf_counter() - start

    return uvloop.run(run())
