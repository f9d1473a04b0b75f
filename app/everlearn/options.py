"""How the operator has set up a server."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEFAULT_DATA = Path("everlearn-data")
SQLITE_FILE = "everlearn.db"


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 8000
    data: Path = DEFAULT_DATA
    database: str | None = None
    api_key: str | None = None
    read_key: str | None = None
    encoders: tuple[str, ...] | None = None
    """The pretrained encoders that models may name; None allows the default one."""
    workers: int | None = None
    """The most processes that train at once; None for one to each core."""

    @classmethod
    def with_environment(cls, **chosen: Any) -> "Options":
        """Keys come only from the environment, because command lines are visible to other users."""
        encoders = os.environ.get("EVERLEARN_ENCODERS")
        return cls(
            api_key=os.environ.get("EVERLEARN_API_KEY", "").strip() or None,
            read_key=os.environ.get("EVERLEARN_READ_KEY", "").strip() or None,
            encoders=None
            if encoders is None
            else tuple(filter(None, map(str.strip, encoders.split(",")))),
            **chosen,
        )

    @property
    def sqlite_path(self) -> Path | None:
        """None when the database is not SQLite."""
        if not self.database:
            return self.data / SQLITE_FILE
        scheme, _, path = self.database.partition(":///")
        return Path(path) if scheme == "sqlite" else None


def cores() -> int:
    """How many cores this process may use, within any container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # no control group, or no quota in it
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count or 1, math.ceil(quota / period))
    return count or 1
