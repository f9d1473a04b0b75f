"""What a model's owner chooses, and the numbers that were tuned on everyone's behalf."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Tuning:
    """An ablation switches a mechanism off by setting one of these."""

    # The ensemble
    members: int = 4
    """Each is never trained on one fold of the rows."""
    hidden: tuple[int, ...] = (64, 64)
    fold_run: int = 256
    """The longest run of a class's rows in one fold. Neighbours in time are often alike."""

    # Inputs
    numeric_features: int = 112
    """Extra inputs shared among the number columns: a logarithm each, then Fourier features."""
    frequencies: tuple[float, float] = 0.4, 4.0
    scale_slack: float = 1.4
    """The factor by which a scale may be wrong before it moves."""

    # One step
    batch: int = 128
    rate: float = 0.08
    amounts_rate: float = 0.5
    """Its share for a regression, whose gradient does not saturate and so can oscillate."""
    rehearsal_rate: float = 0.025
    warm_up: int = 300
    """Steps over which rehearsal's rate rises from zero, for weights that start afresh."""
    first_layer: float = 0.7
    """Its share of the rate."""
    first_layer_init: float = 128.0
    """Inputs beyond which it starts ever smaller, since what is random in it stays as noise."""
    fresh_init: float = 0.25
    """A further share of that, when rehearsal starts afresh."""
    token_rate: float = 100.0
    gain_rate: float = 0.08
    gain_rows: int = 12
    """Held-out rows for each gain, below which gains move ever more slowly."""
    gain_range: tuple[float, float] = -3.0, 0.5
    """Of a field's log gain."""
    damping: float = 0.15
    """Of whitening, as a share of the mean second moment."""
    max_norm: float = 1.8
    token_dropout: float = 0.6
    smoothing: float = 0.005
    """Label smoothing for each class, up to 20 of them."""
    averaging: tuple[float, float] = 0.005, 0.12
    """The moving average's pace each step, without drift and with it."""

    # Replay beside new rows
    replay: float = 3.0
    """Remembered rows for each new one, unless `replay_work` allows fewer."""
    replay_work: float = 500_000
    """Weights times rows."""
    small_steps: int = 4
    """The most steps that are added because an entry is small, and so cheap."""
    first_steps: int = 32
    """Steps for rows that are all that is known."""
    recency: float = 3.0
    """The higher, the more that draws of recent rows favour the very newest."""
    recent_share: float = 0.8
    """Of replay, once old rows have gone stale."""
    mass_power: float = 0.5
    """A row is drawn in proportion to this power of the number of rows it stands for."""
    crowd: float = 0.25
    """The share of recent rows that may be near-copies of one before it counts for less."""

    # Rehearsal
    rehearsal_due: float = 1 / 16
    """The share of the memory that must be new."""
    rehearsal_seconds: float = 5.0
    """As estimated from the network's size; no clock is read."""
    patience: int = 100
    """The fewest steps without progress that end a trial."""
    few_rows: int = 24
    """Held-out rows that say too little to overrule training."""
    evicted_worth: float = 0.04
    """The share of the loss by which a spell must win, if nearly all past rows are evicted.
    A fresh start must win by as much again."""
    stress_steps: int = 200
    """The most that follow a merge, or in quiet time a replaced label."""
    urgent_steps: int = 32
    """The most that follow at once when a corrected or recurring input gets a new answer."""
    correction_worth: float = 32
    """New rows that a correction counts as, towards the next spell."""

    # Augmentation
    noise: float = 0.15
    """In spreads of each column."""
    embedding_noise: float = 0.45
    """The same in an encoder's vector, while a new class is trained on its first few rows."""
    shift_tolerance: float = 0.3
    """The share of what is known about held-out rows that shifting them may cost."""

    # Calibration
    offset_prior: float = 4.0
    """Rows' worth of belief that a class needs no offset."""
    optimism: float = 2.0
    """Weights are chosen on held-out rows, and so do better on them than on new ones. Answers
    are made less sure by this share, over the root of the number of those rows."""
    new_class_credit: float = 50.0
    """Rows credited to a class that has had no time to show its rate."""
    new_class_share: float = 0.6
    """Of that rate: how many of other classes' right answers a class of a few rows may take."""
    new_classes_share: float = 0.018
    """The most of those answers that all such classes may take together."""

    # Drift
    drift_rows: int = 400
    """New rows over which the ways of answering are compared."""
    drift_cost: float = 0.003
    """In loss: what the latest weights must gain before they are served."""
    lost: tuple[float, float] = 0.2, 0.35
    """The error rates between which a moving world is taken to have become a new one."""
    kernel_cost: float = 0.01
    """The same, for letting the newest rows correct answers."""
    least_factor: float = 0.1
    """On the odds of a class that has stopped arriving, which may still be asked about."""
    alarm: float = 10.0
    """Mistakes beyond the usual that call for an inquiry into stale rows."""
    bad_batch_rows: int = 4096
    """The newest rows, among which a run of wrong labels is looked for."""
    window: int = 256
    """The newest rows, which may correct the networks' answers."""

    def __deepcopy__(self, _: object) -> "Tuning":
        return self


@dataclass(frozen=True)
class Settings:
    task: Literal["classification", "multilabel", "regression"]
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
