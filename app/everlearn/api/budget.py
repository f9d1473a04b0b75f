"""The memory that the bodies of all requests share."""

import sys
import threading
from math import inf
from pathlib import Path

from everlearn import limits
from everlearn.service.errors import Busy, TooLarge


class Budget:
    """Its methods may be called from any thread."""

    def __init__(self) -> None:
        self._large: dict[object, int] = {}
        self._small: dict[object, int] = {}
        self._most_room = 0.0
        self._lock = threading.Lock()

    def reserve(self, owner: object, held: int, coming: int, declared: int) -> None:
        """Set a body's share to the bytes it has `held` plus those `coming`, or raise.

        A refused body loses its share at once, so that when several compete, one still fits.
        """
        need = min(held + coming, limits.BUDGET_BYTES)  # a larger archive gets the whole budget
        is_small = max(need, declared) <= limits.SMALL_SHARE_BYTES
        with self._lock:
            self._small.pop(owner, None)
            self._large.pop(owner, None)
            if is_small and sum(self._small.values()) + need <= limits.RESERVE_BYTES:
                self._small[owner] = need
                return
            others, room = sum(self._large.values()), _room()
            self._most_room = max(self._most_room, room)
            if others + need <= limits.BUDGET_BYTES and others + coming <= room:
                self._large[owner] = need
                return
        if held + coming > self._most_room and not is_small:  # so waiting would not help
            raise TooLarge(
                f"Reading this body takes {(held + coming) // limits.MIB:,} MiB or more, which the "
                "server's limit on memory does not leave. Send less, or raise that limit."
            )
        raise Busy(
            "The server has no memory to spare for this body now, and nothing in it was stored. "
            "Send it again in a moment, or send less."
        )

    def release(self, owner: object) -> None:
        with self._lock:
            self._small.pop(owner, None)
            self._large.pop(owner, None)


def _room() -> float:
    """The bytes that `ulimit` leaves for large bodies. Beyond them, any allocation could fail."""
    if sys.platform != "linux":
        return inf
    import resource

    room = inf
    for kind, column in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            pages = int(Path("/proc/self/statm").read_bytes().split()[column])
            room = min(room, limit - pages * resource.getpagesize())
    return room - limits.RESERVE_BYTES
