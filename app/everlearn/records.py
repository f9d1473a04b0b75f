"""How a record's names and text are normalised. The server and the command line must agree."""

from typing import Any

LONGEST_NAME = 200
LONGEST_TEXT = 100_000  # characters that a model reads of one string


def flattened(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` becomes `{"a.b": 1}`. A record with no object in it comes back itself."""
    if not prefix and dict not in map(type, record.values()):
        return record
    if len(prefix) > LONGEST_NAME:  # which also bounds the depth
        raise ValueError(
            f"the nested names {prefix[:40]!r}... come to over {LONGEST_NAME} characters"
        )
    flat: dict[str, Any] = {}
    for key, value in record.items():
        name = prefix + key
        parts = flattened(value, f"{name}.") if isinstance(value, dict) else {name: value}
        if twice := parts.keys() & flat.keys():
            raise ValueError(f"field {min(twice)!r:.100} is given both nested and by its full name")
        flat |= parts
    return flat


def shortened(record: dict[str, Any]) -> dict[str, Any]:
    """With each string cut to what a model reads. If none is too long, the record itself."""
    if not any(type(v) is str and len(v) > LONGEST_TEXT for v in record.values()):
        return record
    return {name: v[:LONGEST_TEXT] if type(v) is str else v for name, v in record.items()}
