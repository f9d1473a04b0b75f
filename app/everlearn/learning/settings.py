"""What a model's owner may choose about how it learns."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Settings:
    task: Literal["classification", "regression"]
    capacity: int = 10_000
    policy: Literal["balanced", "reservoir"] = "balanced"
    replay: float = 1.0
    """Replay that each new exemplar buys, as a multiple of the usual amount."""
    idle: bool = True
    """Whether to rehearse in quiet time."""
    hidden: tuple[int, ...] | None = None
    """Widths of the hidden layers; None sizes them from the input."""
    activation: Literal["relu", "sigmoid"] = "relu"
    init_scale: float = 1.0
    seed: int = 0
