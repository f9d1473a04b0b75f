"""How the operator has set up a server."""

import os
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
