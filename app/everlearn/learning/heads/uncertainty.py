"""How far a regression's answer may be off, and what lies beyond the inputs it was taught.

This is normalised conformal prediction. A ridge regression predicts the size of each held-out
row's error from its inputs, and quantiles are taken of the errors divided by those sizes.
Everything is in units of the scaled targets.
"""

from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from everlearn.learning.batch import Array, rows_of
from everlearn.learning.checkpoint import Part, State, require, shape_of
from everlearn.learning.features.hashing import HASH_BITS, SKETCH_WIDTH, SOURCES, sketch
from everlearn.learning.heads.base import HeldOut, Pass

LEVELS = np.linspace(0.005, 0.995, 199)
MOST_COLUMNS = 64  # of the inputs, and of the outputs, that the size of an error may depend on
PENALTIES = np.logspace(-2, 5, 8)
PLAIN = 8  # a trend is extrapolated by its share of the variance, raised to this power
FEWEST = 10  # held-out rows


class Uncertainty(Part):
    STORED: ClassVar = {
        "size_weights": "size_weights",
        "quantiles": "table",
        "stretch": "stretch",
        "trends": "trends",
        "column_effects": "column_effects",
        "token_effects": "token_effects",
        "usual_columns": "usual_columns",
    }

    def __init__(self, outputs: int, columns: int = 0) -> None:
        self.table = np.tile(ndtri(LEVELS)[:, None], outputs)
        self.stretch = 0.0  # the log of a factor on all intervals, learned from new rows
        self._resize(columns)

    def quantiles(self, expected: Array, through: Pass, levels: Array) -> Array:
        """Quantiles of each answer's error: (rows, outputs, levels)."""
        sizes = np.exp((self._design(expected, through) @ self.size_weights).clip(-20, 8))
        usual = sizes[..., None] * self.table[LEVELS.searchsorted(levels - 1e-9)].T
        # No held-out row tells of a field that is always sent and now is not, or of a value
        # beyond all that were taught. They add as much doubt as the field usually moves answers.
        width = len(self.trends)
        strange = np.isnan(through.values[:, :width]) * self.usual_columns
        strange = strange + through.inputs.beyond(through.values)[:, :width].clip(-1e3, 1e3) ** 2
        doubt = strange @ self.column_effects
        if through.tokens is not None:
            doubt += ~_sources_sent(through.tokens) @ self.token_effects
        extra = np.sqrt(doubt)[..., None] * ndtri(levels)
        return np.copysign(np.hypot(usual, extra), usual + extra) * np.exp(self.stretch)

    def trend(self, through: Pass) -> Array:
        """What linear extrapolation adds to the answers for inputs beyond the taught range."""
        beyond = through.inputs.beyond(through.values)[:, : len(self.trends)]
        return (beyond.clip(-1e3, 1e3) @ self.trends).astype(np.float32)

    def adapt(self, missed: Array, wanted: float) -> None:
        """Adaptive conformal inference: widen when new rows miss more often than they should."""
        self.stretch += 3 * float(np.sum(missed - wanted)) / (len(missed) + 500)
        self.stretch = min(max(self.stretch, -1.0), 3.0)

    def fit(self, held: HeldOut, expected: Array, targets: Array) -> None:
        if len(targets) < FEWEST:
            return
        through, weights = held.through, held.sample.weights * held.sample.shares
        self._resize(through.values.shape[1])
        design, errors = self._design(expected, through), targets - expected
        taught = ~np.isnan(errors)
        unseen = np.log(_mean(np.abs(errors)) + 1e-9)
        for _ in range(3):  # the last round's estimate keeps the log of a tiny error finite
            logs = np.log(np.abs(errors) + np.exp(unseen) / 4)
            self.size_weights, unseen = _ridge(design, np.where(taught, logs, _mean(logs)), weights)
        for output, rows in enumerate(taught.T):
            if rows.sum() >= FEWEST:
                ratios = (errors / np.exp(unseen))[rows, output]
                self.table[:, output] = np.quantile(
                    ratios, LEVELS, weights=weights[rows], method="inverted_cdf"
                )
        self._fit_trends(design, np.where(taught, targets, expected), weights)
        self._fit_effects(held)

    def _fit_trends(self, design: Array, targets: Array, weights: Array) -> None:
        """Each column's slope, shrunk to zero unless it explains far more than is left over."""
        width = min(len(self.trends), MOST_COLUMNS)
        design = design[:, : 1 + SKETCH_WIDTH + width]
        slopes, unseen = _ridge(design, targets, weights)
        slopes = slopes[len(slopes) - width :]
        explained = slopes**2 * design[:, len(design.T) - width :].var(axis=0)[:, None]
        plainness = explained / (explained + np.mean((targets - unseen) ** 2, axis=0) + 1e-12)
        self.trends[:width] = slopes * plainness**PLAIN

    def _fit_effects(self, held: HeldOut) -> None:
        """Blank one field in each row, and take the mean square change in its answer."""
        values, tokens = held.through.values.copy(), held.through.tokens
        fields = held.through.inputs.fields
        sources = np.zeros(0, np.int64)
        if tokens is not None:
            sources = np.flatnonzero(_sources_sent(tokens).mean(axis=0) > 0.95)
        self.usual_columns = np.isnan(values).mean(axis=0) < 0.05
        names = np.concatenate([sources, SOURCES + np.unique(fields)])
        blanked = np.resize(names, len(values))
        values[blanked[:, None] == SOURCES + fields] = np.nan
        if tokens is not None:
            tokens = tokens.copy()
            tokens.data *= tokens.indices >> HASH_BITS != blanked[rows_of(tokens)]
        effects = np.zeros((SOURCES + len(fields), len(self.table.T)))
        np.add.at(effects, blanked, (held.answer(values, tokens) - held.outputs) ** 2)
        effects /= np.maximum(np.bincount(blanked, minlength=len(effects)), 1)[:, None]
        self.token_effects = effects[:SOURCES].astype(np.float32)
        self.column_effects = effects[SOURCES + fields] / np.bincount(fields)[fields, None]

    def _design(self, expected: Array, through: Pass) -> Array:
        """[1 | a sketch of the tokens | columns | their sizes | answers | their squares]"""
        rows, width = len(expected), min(len(self.trends), MOST_COLUMNS)
        tokens = (
            np.zeros((rows, SKETCH_WIDTH)) if through.tokens is None else sketch(through.tokens)
        )
        columns = through.given[0][:, 1 : 1 + width]
        answers = 3 * np.arcsinh(expected[:, :MOST_COLUMNS].clip(-8, 8))
        parts = np.ones((rows, 1)), tokens, columns, np.abs(columns), answers, answers**2 / 6
        return np.hstack(parts)

    def _resize(self, columns: int) -> None:
        outputs = self.table.shape[1]
        terms = 1 + SKETCH_WIDTH + 2 * (min(columns, MOST_COLUMNS) + min(outputs, MOST_COLUMNS))
        self.size_weights = np.zeros((terms, outputs))
        self.trends, self.column_effects = np.zeros((2, columns, outputs))
        self.token_effects = np.zeros((SOURCES, outputs), np.float32)
        self.usual_columns = np.zeros(columns, bool)

    def prepare(self, state: State) -> None:
        self._resize(*shape_of(state, "usual_columns", 1))

    def verify(self) -> None:
        effects = self.column_effects, self.token_effects
        require(all((part >= 0).all() for part in effects), "a field's effect is negative")


def _mean(values: Array) -> Array:
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _sources_sent(tokens: csr_array) -> Array:
    sent = np.zeros((tokens.shape[0], SOURCES), bool)
    sent[rows_of(tokens), tokens.indices >> HASH_BITS] = True
    return sent


def _ridge(design: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """Coefficients, and each row's leave-one-out prediction, at the penalty that does best.

    The design's first column is ones, and is not penalised.
    """
    weights = weights.astype(float)[:, None] / weights.mean()
    centre, level = ((weights * part).mean(axis=0) for part in (design, targets))
    centred = design - centre
    energies, axes = np.linalg.eigh(centred.T @ (weights * centred))
    turned = centred @ axes
    moments, squares = turned.T @ (weights * (targets - level)), weights * turned**2

    def fit(penalty: float) -> tuple[float, Array, Array]:
        solution = moments / (energies + penalty)[:, None]
        leverage = (squares @ (1 / (energies + penalty)))[:, None] + weights / len(weights)
        errors = (targets - level - turned @ solution) / np.maximum(1 - leverage, 1e-3)
        return float((weights * errors**2).sum()), axes @ solution, targets - errors

    _, coefficients, unseen = min(map(fit, PENALTIES), key=lambda found: found[0])
    coefficients[0] = level - centre[1:] @ coefficients[1:]
    return coefficients, unseen
