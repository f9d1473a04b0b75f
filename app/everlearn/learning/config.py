"""What a model's owner chooses, and the numbers that were tuned on everyone's behalf."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Tuning:
    """Every tuned number. An ablation switches a mechanism off by setting one of them."""

    # The ensemble
    members: int = 4
    """Each is never trained on one fold of the rows."""
    hidden: tuple[int, ...] = (64, 64)
    fold_run: int = 256
    """Consecutive rows of a class that share a fold, since neighbours in time are often alike."""

    # Inputs
    numeric_features: int = 112
    """Extra inputs shared among the number columns: a logarithm each, then Fourier features."""
    frequencies: tuple[float, float] = 0.4, 4.0
    scale_slack: float = 1.4
    """The factor by which a scale may be wrong before it moves."""

    # One step
    batch: int = 128
    rate: float = 0.06
    rehearsal_rate: float = 0.03
    token_rate: float = 30.0
    gain_rate: float = 0.08
    gain_range: tuple[float, float] = -3.0, 0.5
    """Of a field's log gain."""
    damping: float = 0.4
    """Of whitening, as a share of the mean second moment."""
    max_norm: float = 2.0
    dropout: float = 0.2
    token_dropout: float = 0.6
    smoothing: float = 0.02
    averaging: tuple[float, float] = 0.005, 0.12
    """The moving average's pace each step, without drift and with it."""

    # Replay beside new rows
    replay: float = 3.0
    """Remembered rows for each new one, unless `replay_work` allows fewer."""
    replay_work: float = 400_000
    """Weights times rows."""
    small_steps: int = 4
    """The most steps that are added because an entry is small, and so cheap."""
    first_steps: int = 32
    """Steps for rows that are all that is known."""
    recency: float = 7.0
    """The higher, the more that draws of recent rows favour the very newest."""
    recent_share: float = 2.0
    """Of replay, for each unit of error rate on new rows while they drift."""
    mass_power: float = 0.5
    """A row is drawn in proportion to this power of the number of rows it stands for."""

    # Rehearsal
    rehearsal_due: float = 1 / 16
    """The share of the memory that must be new."""
    rehearsal_seconds: float = 5.0
    """As estimated from the network's size; no clock is read."""
    patience: int = 100
    """The fewest steps without progress that end a trial."""
    few_rows: int = 24
    """Held-out rows that say too little to overrule training."""
    stress_steps: int = 200

    # Augmentation
    noise: float = 0.15
    drop1: float = 0
    drop0: float = 0
    shift_tolerance: float = 0.3
    """The share of what is known about held-out rows that shifting them may cost."""

    # Calibration
    offset_prior: float = 4.0
    """Rows' worth of belief that a class needs no offset."""
    new_class_credit: float = 50.0
    """Rows credited to a class that has had no time to show its rate."""

    # Drift
    drift_rows: int = 400
    """New rows over which the ways of answering are compared."""
    drift_cost: float = 0.003
    """In loss: what following the newest rows must gain before it is done."""
    kernel_cost: float = 0.01
    window: int = 256
    """The newest rows, which may correct the networks' answers."""
    ard_online: int = 1
    prob_avg: int = 0

    def __deepcopy__(self, _: object) -> "Tuning":
        return self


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
    """Widths of each member's hidden layers."""
    activation: Literal["relu", "sigmoid"] = "relu"
    init_scale: float = 1.0
    seed: int = 0
    tuning: Tuning = Tuning()
