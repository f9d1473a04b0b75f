"""Turns a learner's parts into named arrays and back, checking what comes back."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from everlearn.learning.batch import Array

State = Mapping[str, Array]


class Saved:
    """A part whose state is the attributes named in `SAVED`: arrays, numbers, lists or parts."""

    SAVED: ClassVar[tuple[str, ...]] = ()


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(f"the saved model is damaged: {problem}")


def entry(state: State, name: str, dimensions: int) -> Array:
    require(name in state and state[name].ndim == dimensions, f"{name} is missing or misshapen")
    return state[name]


def flatten(part: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    if isinstance(part, Saved):
        for key in part.SAVED:
            yield from flatten(getattr(part, key), f"{name}{key}.")
    elif isinstance(part, list):
        for number, item in enumerate(part):
            yield from flatten(item, f"{name}{number}.")
    elif isinstance(part, np.random.Generator):
        inner = part.bit_generator.state
        words = [*inner["state"]["state"].tolist(), inner["has_uint32"], inner["uinteger"]]
        yield name[:-1], np.array(words, np.uint64)
    else:
        yield name[:-1], np.asarray(part)


def restore(blank: Any, state: State, name: str = "") -> Any:
    """Fill `blank`, which already has the right shapes, with copies from `state`."""
    if isinstance(blank, Saved):
        for key in blank.SAVED:
            setattr(blank, key, restore(getattr(blank, key), state, f"{name}{key}."))
        return blank
    if isinstance(blank, list):
        return [restore(item, state, f"{name}{number}.") for number, item in enumerate(blank)]

    name, expected = next(flatten(blank, name))
    found = entry(state, name, expected.ndim)
    require(found.shape == expected.shape, f"{name} has the wrong shape")
    require(found.dtype == expected.dtype, f"{name} has the wrong type")
    require(np.isfinite(found).all(), f"{name} is not finite")
    if found.dtype.kind == "i":
        require(((found >= 0) & (found < 2**62)).all(), f"{name} is out of range")
    if isinstance(blank, np.random.Generator):
        require(found[4] < 2 and found[5] < 2**32, f"{name} is out of range")
        spare = {"has_uint32": int(found[4]), "uinteger": int(found[5])}
        blank.bit_generator.state = {
            **blank.bit_generator.state,
            "state": {"state": found[:4]},
            **spare,
        }
        return blank
    return found.copy() if isinstance(blank, np.ndarray) else found.item()


def generator(seed: int) -> np.random.Generator:
    """A source of chance whose whole state `flatten` can save."""
    return np.random.Generator(np.random.SFC64(seed))
