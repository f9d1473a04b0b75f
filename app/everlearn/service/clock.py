"""The time by which things expire. A clock that is briefly wrong must delete nothing.

Beside the system's clock runs a trusted one, which counts uptime. It adopts a small difference at
once, and a jump only after it has lasted. Downtime looks like a jump, and so delays expiry.
"""

import time

import msgspec

from everlearn import limits


class Clock:
    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()  # from uptime to the trusted time
        self._doubted_since = time.monotonic()
        self._jump = 0.0  # the least that the two clocks have differed by, since the doubt began

    def latest(self) -> float:
        """The latest that it may be now. Date things by this."""
        return max(time.time(), time.monotonic() + self._offset)

    def earliest(self) -> float:
        """The earliest that it may be now. Expire things by this."""
        return min(time.time(), time.monotonic() + self._offset)

    def resume(self, saved: str) -> None:
        """Go on from what `check` returned before a restart."""
        trusted, doubted_for, self._jump = msgspec.json.decode(saved)
        uptime = time.monotonic()
        self._offset, self._doubted_since = trusted - uptime, uptime - doubted_for

    def check(self) -> str:
        """Compare the two clocks, and return what to save."""
        uptime = time.monotonic()
        jump = time.time() - uptime - self._offset
        if abs(jump) <= limits.CLOCK_JUMP_SECONDS:
            self._offset, self._jump = self._offset + jump, 0
        elif jump * self._jump <= 0:
            self._doubted_since, self._jump = uptime, jump
        else:
            self._jump = min(self._jump, jump, key=abs)
            if uptime - self._doubted_since >= limits.CLOCK_DOUBT_SECONDS:
                self._offset, self._jump = self._offset + self._jump, 0
        state = uptime + self._offset, uptime - self._doubted_since, self._jump
        return msgspec.json.encode(state).decode()


clock = Clock()
