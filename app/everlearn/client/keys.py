"""Scoped keys, as the server describes them."""

from typing import Literal

from msgspec import Struct

Role = Literal["read", "teach", "manage"]


class Key(Struct):
    id: str
    name: str
    models: list[str]
    role: Role
    created_at: float


class NewKey(Key):
    key: str
    """The secret, which the server cannot show again."""

    def __repr__(self) -> str:
        return f"<NewKey {self.name}>"  # notebooks and logs must not keep the secret
