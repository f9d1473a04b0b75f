"""Counts hidden units that have stopped being of use."""

import numpy as np

from everlearn.learning.batch import Array


def idle_units(units: Array, activation: str) -> dict[str, int]:
    """From one layer's values for some rows: how many units are always off, or always extreme."""
    relu = activation == "relu"
    idle = units <= 0 if relu else np.abs(units - 0.5) > 0.49
    count = int(idle.all(axis=0).sum()) if len(units) else 0
    return {"width": units.shape[1], "dead": count * relu, "saturated": count * (not relu)}
