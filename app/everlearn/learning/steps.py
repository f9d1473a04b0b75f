"""Long work is written as a generator that pauses after each step, so that it can take turns."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]


def finish(steps: Steps[T]) -> T:
    """Take every step at once."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
