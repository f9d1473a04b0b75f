"""Turns a learner's parts into named arrays and back. Loading trusts nothing in them."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from everlearn.learning.batch import Array

State = Mapping[str, Array]


class Part:
    """Something that can be saved. It names the attributes that hold its state, which are arrays,
    numbers, other parts, or lists of those."""

    STORED: ClassVar[dict[str, str]] = {}
    """Each stored key, and the attribute that it holds. Files keep the keys, so never edit one."""

    def prepare(self, state: State) -> None:
        """Before it is restored: grow to the size of the stored arrays, so that shapes match."""

    def verify(self) -> None:
        """After it is restored: `require` whatever shapes and types alone do not ensure."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(f"the saved model is damaged: {problem}")


def shape_of(state: State, key: str, dimensions: int) -> tuple[int, ...]:
    require(key in state and state[key].ndim == dimensions, f"{key} is missing or misshapen")
    return state[key].shape


def within(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def flatten(part: Any, prefix: str = "") -> Iterator[tuple[str, Array]]:
    if isinstance(part, Part):
        for key, attribute in part.STORED.items():
            yield from flatten(getattr(part, attribute), f"{prefix}{key}.")
    elif isinstance(part, list):
        for number, item in enumerate(part):
            yield from flatten(item, f"{prefix}{number}.")
    elif isinstance(part, np.random.Generator):
        inner = part.bit_generator.state
        words = [*inner["state"]["state"].tolist(), inner["has_uint32"], inner["uinteger"]]
        yield prefix[:-1], np.array(words, np.uint64)
    elif part is not None:
        yield prefix[:-1], np.asarray(part)


def restore(blank: Any, state: State, prefix: str = "") -> Any:
    """Fill `blank` with copies from `state`. ValueError if they do not fit it."""
    if isinstance(blank, Part):
        blank.prepare(within(state, prefix))
        for key, attribute in blank.STORED.items():
            setattr(blank, attribute, restore(getattr(blank, attribute), state, f"{prefix}{key}."))
        blank.verify()
        return blank
    if isinstance(blank, list):
        return [restore(item, state, f"{prefix}{number}.") for number, item in enumerate(blank)]
    if blank is None:
        return None

    key, expected = next(flatten(blank, prefix))
    require(shape_of(state, key, expected.ndim) == expected.shape, f"{key} has the wrong shape")
    found = state[key]
    require(found.dtype == expected.dtype, f"{key} has the wrong type")
    require(np.isfinite(found).all(), f"{key} is not finite")
    if found.dtype.kind == "i":
        require(((found >= 0) & (found < 2**62)).all(), f"{key} is out of range")
    if isinstance(blank, np.random.Generator):
        require(found[4] < 2 and found[5] < 2**32, f"{key} is out of range")
        words = {"state": {"state": found[:4]}, "has_uint32": found[4], "uinteger": found[5]}
        blank.bit_generator.state = {**blank.bit_generator.state, **words}
        return blank
    return found.copy() if isinstance(blank, np.ndarray) else found.item()


def generator(seed: int) -> np.random.Generator:
    """A random generator whose whole state `flatten` can save."""
    return np.random.Generator(np.random.SFC64(seed))


def grown(array: Array, size: int, fill: float = 0, axis: int = 0) -> Array:
    """A copy that is `size` long on one axis."""
    more = *array.shape[:axis], size - array.shape[axis], *array.shape[axis + 1 :]
    return np.concatenate([array, np.full(more, fill, array.dtype)], axis)
