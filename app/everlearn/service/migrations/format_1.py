"""Converts a format-1 model, which had one network, to an ensemble of copies of that network."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import log_softmax, ndtri, softmax
from threadpoolctl import threadpool_limits

from everlearn.learning.batch import Array, Features, Sample
from everlearn.learning.checkpoint import State, generator, grown, require, within
from everlearn.learning.ensemble import Ensemble
from everlearn.learning.features.hashing import SOURCES
from everlearn.learning.heads.classification import Classification
from everlearn.learning.heads.regression import Regression
from everlearn.learning.learner import Learner
from everlearn.learning.memory.marks import new_marks
from everlearn.learning.network.optimiser import Optimiser
from everlearn.learning.steps import finish
from everlearn.service.errors import Damaged
from everlearn.service.migrations.refit import Refit
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.model.spec import Spec, read_spec
from everlearn.service.model.state import FORMAT, Stored
from everlearn.store.types import ExemplarRow

SAMPLE_ROWS, SAMPLE_BYTES = 2048, 8 << 20
WARM_STEPS = 4
SOFTNESS = {"relu": 0.02, "sigmoid": 0.2}  # format 1's label smoothing, by activation
STIFFNESS = 30  # the L2 penalty on each class's calibration offset, in rows
MARKS_KEPT, NO_FOLD = 19, new_marks(1).tobytes()[19:]
"""An old row keeps its first 19 bytes of marks. The rest get their defaults, so it has no fold."""


def upgraded_rows(memory: Iterable[ExemplarRow]) -> list[ExemplarRow]:
    return [row._replace(marks=row.marks[:MARKS_KEPT] + NO_FOLD) for row in memory]


def upgraded(stored: Stored, memory: Iterable[ExemplarRow]) -> Stored:
    """The same state in the current format. `memory` is read only if the state is in format 1."""
    if stored.header.format != 1:
        return stored
    try:
        spec, schema = read_spec(stored.header.spec), read_schema(stored.header.schema)
        with threadpool_limits(1), np.errstate(all="ignore"):  # more threads round differently
            state = _learner(spec, schema, stored.learner, memory).state() if stored.learner else {}
        Learner.load(spec.settings(), state)
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise Damaged(f"it could not be converted from format 1: {error}") from error
    return Stored(replace(stored.header, format=FORMAT), state, stored.quality)


def _learner(spec: Spec, schema: Schema, old: State, memory: Iterable[ExemplarRow]) -> Learner:
    require(all(np.isfinite(array).all() for array in old.values()), "a number is not finite")
    learner, seen = Learner(spec.settings()), int(old["memory.seen"])
    sample = _sample(memory, min(seen, spec.memory.capacity), schema)
    ensemble, head = learner.ensemble, learner.ensemble.head
    layers, choice = _served(old)
    if isinstance(head, Classification):
        head.make_room(np.array([layers[-1].shape[1] - 1]))
        head.counts = old["student.head.usual"]
        head.ages = np.where(head.counts > 0, float(seen), 0)
    elif isinstance(head, Regression):
        _carry_amounts(head, within(old, "student.head."))

    refit = Refit(ensemble, layers, old, spec, schema, sample)
    rows = refit.rows()
    _fill(ensemble, refit.layers(rows), rows)
    ensemble.optimiser.steps = max(int(old["student.steps"]), 1)
    if isinstance(head, Classification) and head.can_answer:
        outputs = ensemble.predictor().run(rows).outputs[0]
        _calibrate(head, outputs, _prior(old, choice), SOFTNESS[spec.network.activation])

    learner.memory.seen = learner.memory.sent = seen
    learner.memory.repeated = int(old["memory.repeated"])
    learner.replay.newest[:] = np.resize(old["replay.newest"], len(learner.replay.newest))
    learner.replay.arrived = int(old["replay.arrived"])
    learner.retirement.widen(head.outputs)
    learner.retirement.retired = old["retirement.retired"]
    learner.retirement.usual = float(old["retirement.usual"])
    learner.discarded_steps = int(old["tutor.discarded"])
    return learner


def _sample(memory: Iterable[ExemplarRow], most_held: int, schema: Schema) -> RawInputs | None:
    """Evenly spaced rows of the memory, up to `SAMPLE_ROWS` and about `SAMPLE_BYTES`."""
    rows = [row.x for row in islice(memory, 0, None, most_held // SAMPLE_ROWS + 1)]
    rows = rows[:: sum(map(len, rows)) // SAMPLE_BYTES + 1]
    return RawInputs.from_stored(rows, schema.takes_records) if rows else None


def _served(old: State) -> tuple[list[Array], int]:
    """The weights that format 1 served, and its choice of class prior (0 is the long-run one).

    It blended the latest weights with their average, and chose whichever blend had least regret.
    """
    regrets, blends = old["student.blend.regrets"], np.linspace(0, 1, 5)
    costs = 0.003 * (blends[:, None] + np.log([1, 4, 4, 4, 32, 32, 32])[: regrets.shape[1]])
    blend, choice = divmod(int((regrets + costs).argmin()), regrets.shape[1])
    movement = np.float32(blends[blend] * old["student.blend.trust"])
    slow, fast = (within(old, f"student.{name}.layers.") for name in ("average", "network"))
    depths = map(str, range(len(slow)))
    return [slow[depth] + movement * (fast[depth] - slow[depth]) for depth in depths], choice


def _fill(ensemble: Ensemble, layers: list[Array], rows: Features) -> None:
    """Copy the layers to each member of the ensemble, and warm up the optimiser."""
    layers[-1] = grown(layers[-1], len(layers[-1]) + layers[0].shape[1])  # the linear path
    ensemble.layers = ensemble.average = [np.stack([w] * ensemble.tuning.members) for w in layers]
    ensemble.optimiser = Optimiser(ensemble.layers, ensemble.tuning)
    ensemble.gains.widen(SOURCES + 1 + 2 * len(ensemble.inputs.columns))

    # A cold optimiser's first step is huge. Random targets make its next ones small instead.
    head, rng = ensemble.head, generator(0)
    rows = rows[rng.integers(len(rows), size=WARM_STEPS * ensemble.tuning.batch)]
    targets: Array = rng.integers(head.outputs, size=len(rows))
    if isinstance(head, Regression):
        targets = rng.normal(head.scaler.centre, head.scaler.scale, (len(rows), head.outputs))
    ones = np.ones(len(rows), np.float32)
    finish(ensemble.training(Sample(rows, targets, -ones, ones, ones, ones), WARM_STEPS, 0, 0, rng))
    # The first steps are halved, since a small memory holds little of what these weights know.
    ensemble.optimiser.energies *= 4


def _carry_amounts(head: Regression, old: State) -> None:
    """Copy the targets' scales, and set the intervals' widths from the old model's errors."""
    head.make_room(old["misses"].T)
    head.scaler.centre, head.scaler.scale = old["scaler.centre"], old["scaler.scale"]
    head.scaler.last = old["scaler.last"]
    head.signed[:] = True  # an evicted row may have been negative
    misses, count = np.sort(old["misses"]), np.minimum(old["missed"], old["misses"].shape[1])
    margins = misses[np.arange(len(count)), -np.maximum((count + 1) // 10, 1)]
    widths = margins / head.scaler.scale / ndtri(0.95)
    head.uncertainty.table *= np.where(count < 9, np.maximum(widths, 1), widths)


def _prior(old: State, choice: int) -> Array:
    """The class prior that format 1 applied to its predictions."""

    def shares(counts: Array) -> Array:
        return counts / (counts.sum() + 1e-30)

    counts = old["student.head.usual"]
    prior = shares(counts + min(50, 0.003 * counts.sum()) * np.exp(-counts / 100) * (counts > 0))
    if not choice:
        return prior
    sway, span = divmod(choice - 1, 3)
    ratios = shares(old["student.head.lately"][span] * (prior > 0)) / (prior + 1e-12)
    ratios = np.maximum(ratios, ratios**2 @ prior / (4, 32)[sway] + 1e-9)
    return shares(prior * ratios ** (old["student.blend.trust"] * old["student.blend.nearness"]))


def _calibrate(head: Classification, outputs: Array, prior: Array, softness: float) -> None:
    """Fit the temperature and class offsets that best reproduce format 1's probabilities.

    Format 1 undid label smoothing by subtracting it, which today's head cannot do.
    """
    logits = outputs + np.log(prior + 1e-30)
    wanted = np.maximum((soft := softmax(logits, axis=1)) - softness * prior, soft / 100)
    wanted /= wanted.sum(axis=1, keepdims=True)
    units = (STIFFNESS + wanted.sum(axis=0)) ** -0.5  # rescaling speeds up the search

    def objective(point: Array) -> tuple[float, Array]:
        sharpness, offsets = point[0], point[1:] * units
        logs = log_softmax(sharpness * logits + offsets, axis=1)
        error = np.exp(logs) - wanted
        loss = STIFFNESS * offsets @ offsets / 2 - np.vdot(wanted, logs)
        by_offsets = error.sum(axis=0) + STIFFNESS * offsets
        return loss, np.append(np.vdot(error, logits), by_offsets * units)

    start, bounds = np.append(1, 0 * units), [(1, 4), *[(None, None)] * head.outputs]
    found = minimize(objective, start, jac=True, bounds=bounds, options={"maxfun": 40}).x
    offsets = found[1:] * units + found[0] * np.log(prior + 1e-30) - np.log(head.prior() + 1e-30)
    head.sharpness, head.offsets = float(found[0]), (offsets - offsets @ prior) * (prior > 0)
