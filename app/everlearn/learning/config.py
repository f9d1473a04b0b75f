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
    """The most consecutive rows of a class that share a fold. Neighbours in time are often
    alike, and would leak into each other's judging."""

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
    """A factor on `rate` for a regression, whose gradient does not saturate and can oscillate."""
    rehearsal_rate: float = 0.025
    warm_up: int = 300
    """Steps over which rehearsal's rate rises from zero, for weights that start afresh."""
    first_layer: float = 0.7
    """A factor on the first layer's rate."""
    first_layer_init: float = 128.0
    """With more inputs than this, the first layer's random weights start smaller in proportion.
    Training never removes them along directions that the data does not vary in."""
    fresh_init: float = 0.25
    """A further factor on those weights, when rehearsal starts afresh."""
    token_rate: float = 100.0
    gain_rate: float = 0.08
    gain_rows: int = 12
    """Held-out rows for each gain, below which gains move ever more slowly."""
    gain_range: tuple[float, float] = -3.0, 0.5
    """The least and the greatest logarithm of a field's gain."""
    damping: float = 0.15
    """Added to the second moments before whitening, as a share of their mean."""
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
    """A budget for each new row: the networks' weights times the rows trained on."""
    small_steps: int = 4
    """The most steps that are added because an entry is small, and so cheap."""
    first_steps: int = 32
    """Steps for a model's first rows. Later ones get their share of all rows so far."""
    recency: float = 3.0
    """The higher, the more that draws of recent rows favour the very newest."""
    recent_share: float = 0.8
    """The share of replay that goes to recent rows, when the world has wholly changed."""
    mass_power: float = 0.5
    """A row is drawn in proportion to this power of the number of rows it stands for."""
    crowd: float = 0.25
    """The share of recent rows that may be near-copies of one before it counts for less."""

    # Rehearsal
    rehearsal_due: float = 1 / 16
    """A spell is due when this share of the memory is new."""
    rehearsal_seconds: float = 5.0
    """The longest spell, as estimated from the network's size; no clock is read."""
    patience: int = 100
    """The fewest steps without progress that end a trial."""
    few_rows: int = 24
    """With this many held-out rows, what they say is half trusted."""
    evicted_worth: float = 0.04
    """The share of the loss by which a spell must win, if nearly all past rows are evicted.
    A fresh start must win by as much again."""
    priority_steps: int = 200
    """The most steps of oversampling after a merge of classes or a replaced label."""
    urgent_steps: int = 32
    """The same, taken at once, when a corrected or recurring input gets a new answer."""
    correction_worth: float = 32
    """New rows that a correction counts as, towards the next spell."""

    # Augmentation
    noise: float = 0.15
    """Its standard deviation, as a share of each column's spread."""
    embedding_noise: float = 0.45
    """The same in an encoder's vector, while a new class is trained on its first few rows."""
    shift_tolerance: float = 0.3
    """Lists are shifted only if that costs held-out rows less than this share of their skill."""

    # Calibration
    offset_prior: float = 4.0
    """The strength, in rows, of the prior that a class needs no offset."""
    optimism: float = 2.0
    """Weights are chosen on held-out rows, and so do better on them than on new ones. Answers
    are made less sure by this share, over the root of the number of those rows."""
    new_class_credit: float = 50.0
    """Rows credited to a class that has had no time to show its rate."""
    new_class_share: float = 0.6
    """A few-shot class may take other classes' right answers at this share of its own rate."""
    new_classes_share: float = 0.018
    """The most of those answers that all such classes may take together."""

    # Drift
    drift_rows: int = 400
    """The span of new rows over which averaged and latest weights are compared."""
    drift_cost: float = 0.003
    """How much lower the latest weights' loss must be for them to be served."""
    lost: tuple[float, float] = 0.2, 0.35
    """The error rates between which a moving world is taken to have become a new one."""
    kernel_cost: float = 0.01
    """How much the newest rows must lower the loss for them to correct answers."""
    least_factor: float = 0.1
    """The newest rows may cut a class's odds to no less than this share. A class that has
    stopped arriving may still be asked about."""
    alarm: float = 10.0
    """The CUSUM of surplus mistakes at which stale rows are looked for."""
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
