"""Fits a format-1 network to today's inputs, so that its pre-activations ("sums") barely change.

The first layer's sums add up over the fields, so each is fitted alone, by least squares. It is
fitted at remembered values and at made-up ones, which stand for the rows that were evicted.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from everlearn.learning.batch import Array, Features
from everlearn.learning.checkpoint import State, generator, within
from everlearn.learning.ensemble import Ensemble
from everlearn.learning.features import Fields, featurise, hashing
from everlearn.learning.features.dates import AMOUNTS, YEAR, moment_of
from everlearn.learning.features.fields import Field
from everlearn.learning.features.hashing import HASHES
from everlearn.learning.features.inputs import FAR, absent_as_zero
from everlearn.learning.features.scaling import LARGEST
from everlearn.learning.network.embedding import FREE, MOST_LINES, Embedding
from everlearn.service.migrations.old_inputs import MADE_UP, OldNumbers, OldTokens
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.schema import Schema
from everlearn.service.model.spec import Spec

RIDGE = 1e-4
KEEP = 20  # the ridge penalty on changing a later layer, in rows
TOLERANCE = 1e-3  # the share of a column's effect that a Fourier feature must explain
MOST_ADDED = 12  # Fourier features for each column
COSINES = np.array([(f, p * np.pi / 6) for f in [0, *np.geomspace(0.3, 100, 32)] for p in range(6)])
MOST_SPELLINGS = 1024


@dataclass
class Curve:
    """The new first-layer weights that reproduce one old column's effect."""

    linear: Array
    log: Array
    tokens: Array
    waves: Array
    cosines: Array
    """The frequency and the phase of each of the `waves`."""
    sums: Array
    """The pre-activations that these weights give at the fitted points."""


class Refit:
    """Sets up a new ensemble's input scaling and embedding table, and fits its layers to those."""

    def __init__(
        self,
        ensemble: Ensemble,
        layers: list[Array],
        old: State,
        spec: Spec,
        schema: Schema,
        sample: RawInputs | None,
    ) -> None:
        self.ensemble, self.inputs, self.rng = ensemble, ensemble.inputs, generator(0)
        self.old_layers, self.units = layers, layers[0].shape[1]
        self.numbers = OldNumbers(within(old, "student.inputs."), layers[0], spec, schema)
        self.tokens = OldTokens(within(old, "sparse."), self.units)
        self.records = () if sample is None else sample.records
        self.sample = None if sample is None else sample.features(schema.fields)
        dates = {f: self.tokens.made_up_dates(f, self.rng) for f in self.numbers.strings}
        self.dates = {field: strings for field, strings in dates.items() if strings}
        self.lines: dict[int, Array] = {}  # refitted lines of the embedding table, by hash
        self.date_sums: list[Array] = []  # old and new sums for each field's made-up dates
        self._lay_out()

    def rows(self) -> Features:
        """Remembered rows, or made-up ones if there are none. Their numbers are dense."""
        if self.sample is not None:
            return Features(self.inputs.values(self.sample), (), self.sample.tokens)
        values = np.full((MADE_UP, len(self.inputs.columns)), np.nan)
        for own in np.flatnonzero(~self.numbers.is_arcsinh)[:, None]:
            values[:, self.places[own[0]]] = self.numbers.made_up(own, self.rng)
        return Features(values, (), self.tokens.made_up(self.rng))

    def layers(self, rows: Features) -> list[Array]:
        values = rows.numbers[: 0 if self.sample is None else None]
        layers = [self._first_layer(values)]
        for field in self.numbers.strings:
            self._fit_bare_spellings(field)
        embedding = self.ensemble.embedding = self._embedding()

        # The first layer's sums, before and after: of remembered rows, then with made-up dates.
        every = np.arange(len(self.places))
        before = self.old_layers[0][0] + self.numbers.sums(rows.numbers[:, self.places], every)
        dateless = before.copy()
        for field in self.numbers.strings if self.records else ():
            sent = [field.name in record for record in self.records]
            before[sent] += (sums := self.tokens.sums(field, self._strings(field)))
            dateless[sent] += 0 if field in self.dates else sums
        before, after = before[: len(values)], self.inputs(values) @ layers[0]
        if self.sample is not None and rows.tokens is not None:
            after += embedding.select(rows.tokens, self.ensemble.gains.of_tokens).sums()[0]
        if self.dates:
            old, new = sum(self.date_sums) + np.resize(dateless, self.date_sums[0].shape[1:])
            before, after = np.vstack([before, old]), np.vstack([after, new])

        # Later layers absorb what the first could not fit, such as hour-by-weekday effects.
        for layer in self.old_layers[1:]:
            given, before = self._activated(after), self._activated(before) @ layer
            ridge = (KEEP * np.vdot(given, given) / max(given.size, 1) + 1e-9) * np.eye(len(layer))
            change = np.linalg.solve(given.T @ given + ridge, given.T @ (before - given @ layer))
            layers.append((layer + change).astype(np.float32))
            after = given @ layers[-1]
        return layers

    def _lay_out(self) -> None:
        """Choose the input columns (the old ones, and new ones for dates) and set their scales."""
        inputs, old = self.inputs, self.numbers
        amounts = {
            old.strings[field] + part: column
            for field, strings in self.dates.items()
            for part, column in enumerate(_amounts(strings).T)
            if not np.isnan(column).any()
        }
        inputs.columns = np.union1d(old.columns, np.array(list(amounts), np.int64))
        self.places = places = inputs.columns.searchsorted(old.columns)
        width, groups = len(inputs.columns), np.array(old.groups, np.int64)
        firsts = (groups.cumsum() - groups).repeat(groups)[inputs.columns]
        is_single = groups.repeat(groups)[inputs.columns] == 1
        is_single[places[old.waved]] = True
        inputs.logged = np.flatnonzero(is_single | old.is_bent)
        inputs.fields = np.where(is_single, np.arange(width), inputs.columns.searchsorted(firsts))

        scales, plain = np.ones((2, width)), ~old.is_arcsinh
        scales[:, places[plain]] = old.centre[plain], old.scale[plain]
        # The range of evicted rows is unknown, so the bounds are those at which format 1 clipped.
        inputs.bounds = (scales[0] + [[-1e4], [1e4]] * scales[1]).clip(-LARGEST, LARGEST)
        for column, each in amounts.items():
            place, least = inputs.columns.searchsorted(column), YEAR if each.max() > 1 else 0.1
            scales[:, place] = each.mean(), max(each.std(), least)
            inputs.bounds[:, place] = each.min(), each.max()
        for scaler, own in (inputs.scaler, slice(None)), (inputs.log_scaler, inputs.logged):
            scaler.last = scales[:, own].copy()
            scaler.centre, scaler.scale = scaler.last.copy()
        # Scales are estimated differently now. Update them first, or they would spoil the fit.
        if self.sample is not None and len(self.sample) >= 32 and width:
            for _ in range(2):
                inputs.follow(self.sample[self.rng.permutation(len(self.sample))])
            unlogged = np.setdiff1d(np.arange(width), inputs.logged)
            inputs.scaler.centre[unlogged] = scales[0, unlogged]

    def _first_layer(self, values: Array) -> Array:
        inputs, old, places = self.inputs, self.old_layers[0], self.places
        # A column without a logarithm has only changed its scale.
        linear = np.zeros((len(inputs.columns), self.units))
        ratios = inputs.scaler.scale[places] / self.numbers.scale
        linear[places] = old[1 : 1 + len(places)] * ratios[:, None]
        curves = {
            place: self._fit_column(place, values[:, place])
            for place in np.intersect1d(inputs.logged, places)
        }
        curves |= dict(map(self._fit_dates, self.dates))
        logs, waves = np.zeros((len(inputs.logged), self.units)), []
        for place, curve in curves.items():
            log = inputs.logged.searchsorted(place)
            linear[place], logs[log] = curve.linear, curve.log
            waves.append(curve.waves)
            inputs.waved = np.append(inputs.waved, np.full(len(curve.waves), log))
            inputs.frequencies = np.append(inputs.frequencies, np.float32(curve.cosines[:, 0]))
            inputs.phases = np.append(inputs.phases, np.float32(curve.cosines[:, 1]))
        return np.vstack([old[0], linear, logs, *waves], dtype=np.float32)

    def _fit_column(self, place: int, values: Array) -> Curve:
        old, own = self.numbers, np.flatnonzero(self.places == place)
        points = np.append(values[~np.isnan(values)], old.made_up(own, self.rng))
        start = np.column_stack([old.frequencies, old.phases])[old.waved == own[0]]
        wanted, no_tokens = old.sums(points[:, None], own), np.zeros((len(points), 0))
        return self._fit(place, points, MADE_UP, no_tokens, wanted, start)

    def _fit_dates(self, field: Field) -> tuple[int, Curve]:
        """Fit a date field's tokens together with its day number or, failing that, time of day."""
        made_up = len(self.dates[field])
        strings = [*filter(moment_of, self._strings(field)), *self.dates[field]]
        amounts, (hashes, tokens) = _amounts(strings), _tokens(field, strings)
        part = int(np.isnan(amounts[-1, 0]))
        place = int(self.inputs.columns.searchsorted(self.numbers.strings[field] + part))
        wanted = self.tokens.sums(field, strings)
        curve = self._fit(place, amounts[:, part], made_up, tokens.toarray(), wanted, COSINES[:0])
        self.lines |= zip(hashes.tolist(), curve.tokens, strict=True)
        self.date_sums.append(np.stack([wanted[-made_up:], curve.sums[-made_up:]]))
        return place, curve

    def _fit(
        self, place: int, points: Array, made_up: int, tokens: Array, wanted: Array, start: Array
    ) -> Curve:
        """Ridge regression with forward selection of cosines. The made-up points come last."""
        inputs, known = self.inputs, len(points) - made_up
        points = points.clip(*inputs.bounds[:, place])[:, None]
        linear = inputs.scaler(points, np.array([place])).clip(-FAR, FAR)
        near = inputs.log_scaler(points, inputs.logged.searchsorted([place]))
        logs, cosines = 1.5 * np.arcsinh(near.clip(-1e4, 1e4) / 1.5), np.vstack([start, COSINES])
        waves = np.cos(logs * cosines[:, 0] + cosines[:, 1])
        design = absent_as_zero(np.hstack([linear, logs, tokens, waves]))
        weights = np.repeat([1, (known / 10 + 50) / made_up], [known, made_up])[:, None]
        weights /= weights.sum()
        moments = design.T @ (weights * design) + RIDGE * np.eye(design.shape[1])
        effects, total = design.T @ (weights * wanted), np.vdot(wanted, weights * wanted)

        fixed = 2 + tokens.shape[1]
        chosen = list(range(fixed + len(start)))
        for added in range(MOST_ADDED + 1):
            inverse = np.linalg.inv(moments[np.ix_(chosen, chosen)])
            found, shared = inverse @ effects[chosen], moments[:, chosen]
            novelty = moments.diagonal() - (shared @ inverse * shared).sum(axis=1)
            gains = ((effects - shared @ found) ** 2).sum(axis=1) / np.maximum(novelty, RIDGE)
            if added == MOST_ADDED or gains.max() <= TOLERANCE * total:
                break
            chosen.append(int(gains.argmax()))
        cosines, sums = cosines[np.array(chosen)[fixed:] - fixed], design[:, chosen] @ found
        return Curve(found[0], found[1], found[2:fixed], found[fixed:], cosines, sums)

    def _fit_bare_spellings(self, field: Field) -> None:
        """Fit embeddings for the tokens of unaccented spellings, which format 1 lacked.

        They dilute an accented string's old tokens, so are fitted to restore its old sums.
        """
        counts = Counter(s for s in self._strings(field) if len(hashing._spellings(s)) > 1)
        if not (strings := [string for string, _ in counts.most_common(MOST_SPELLINGS)]):
            return
        old, (hashes, tokens) = self.tokens, _tokens(field, strings)
        lost = old.sums(field, strings) - tokens @ old.table[old.lines[hashes]]
        new = np.flatnonzero(old.lines[hashes] == 0)
        new = new[np.argsort(-tokens.sum(axis=0)[new], kind="stable")[: 4 * MOST_SPELLINGS]]
        tokens = tokens[:, new]
        kernel = (tokens @ tokens.T).toarray() + np.diag([1 / counts[s] for s in strings])
        lines = tokens.T @ np.linalg.solve(kernel, lost)
        self.lines |= zip(hashes[new].tolist(), lines, strict=True)

    def _embedding(self) -> Embedding:
        """The table of refitted and old lines, with token counts taken from the sampled rows."""
        old, tuning = self.tokens, self.ensemble.tuning
        kept = np.flatnonzero((old.hashes != FREE) & ~np.isin(old.hashes, list(self.lines)))
        kept = kept[np.argsort(-old.uses[kept], kind="stable")]
        hashes = np.array([FREE, *self.lines, *old.hashes[kept]][:MOST_LINES], np.int32)
        table = np.vstack([old.table[0], *self.lines.values(), old.table[kept]], dtype=np.float32)
        counts = np.linspace(1, 0, len(hashes), endpoint=False)  # evicts the least used first
        embedding = Embedding(tuning.members, self.units, tuning)
        if self.sample is not None and self.sample.tokens is not None:
            counts += np.bincount(self.sample.tokens.indices % HASHES, None, FREE + 1)[hashes]
            embedding.rows = len(self.sample)
        embedding.table, embedding.hashes = np.tile(table[:MOST_LINES], tuning.members), hashes
        embedding.counts = (counts * (hashes != FREE)).astype(np.float32)
        embedding.verify()
        return embedding

    def _strings(self, field: Field) -> list[str]:
        return [record[field.name] for record in self.records if field.name in record]

    def _activated(self, sums: Array) -> Array:
        is_relu = self.ensemble.settings.activation == "relu"
        return np.insert(np.maximum(sums, 0) if is_relu else expit(sums), 0, 1, axis=1)


def _tokens(field: Field, strings: list[str]) -> tuple[Array, csr_array]:
    """The hashes that some strings have today, and each string's weight on each."""
    tokens = featurise(Fields((field,)), [{field.name: string} for string in strings], None).tokens
    assert tokens is not None
    hashes, columns = np.unique(tokens.indices % HASHES, return_inverse=True)
    return hashes, csr_array((tokens.data, columns, tokens.indptr), (len(strings), len(hashes)))


def _amounts(dates: list[str]) -> Array:
    return np.array([moment[:AMOUNTS] for moment in map(moment_of, dates) if moment])
