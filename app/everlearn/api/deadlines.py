"""Time limits on receiving bodies. They share a timer, as one each slows a prediction by 5%."""

import asyncio
import time
from typing import Any

from starlette.types import Message, Receive

CHECK_SECONDS = 0.25


class Deadlines:
    def __init__(self) -> None:
        self._waiting: dict[asyncio.Task[Any], float] = {}
        self._is_watching = False

    async def receive_by(self, deadline: float, receive: Receive) -> Message | None:
        """The next message, or None if `time.monotonic()` passes the deadline first."""
        task = asyncio.current_task()
        assert task
        self._waiting[task] = deadline
        if not self._is_watching:
            self._check_later()
        try:
            return await receive()
        except asyncio.CancelledError:
            if task in self._waiting or task.uncancel():  # something else cancelled it
                raise
            return None
        finally:
            self._waiting.pop(task, None)

    def _check_later(self) -> None:
        self._is_watching = True
        asyncio.get_running_loop().call_later(CHECK_SECONDS, self._check)

    def _check(self) -> None:
        self._is_watching, now = False, time.monotonic()
        for task in [task for task, deadline in self._waiting.items() if deadline < now]:
            del self._waiting[task]
            task.cancel()
        if self._waiting:
            self._check_later()
