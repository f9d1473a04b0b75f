"""Format 1's features, kept so that `refit` can compute what an old first layer did with a row.

"Sums" are a layer's pre-activations. "Made-up" rows are synthetic ones, drawn from the old model's
statistics to stand for rows that it was taught and no longer remembers.
"""

import unicodedata
from collections.abc import Sequence
from datetime import date

import numpy as np
from scipy.sparse import csr_array, vstack

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import State, require
from everlearn.learning.features import hashing
from everlearn.learning.features.dates import AMOUNTS, YEAR, moment_of
from everlearn.learning.features.featurising import _salt
from everlearn.learning.features.fields import Field
from everlearn.learning.features.hashing import HASH_BITS, HASHES
from everlearn.learning.features.inputs import absent_as_zero
from everlearn.learning.network.embedding import FREE
from everlearn.service.model.schema import Schema
from everlearn.service.model.spec import Spec

MADE_UP = 512  # rows
MADE_UP_DATES = 2048


class OldNumbers:
    """Format 1's dense inputs: [1 | columns, scaled and bent by arcsinh | cosines of those]."""

    def __init__(self, old: State, weights: Array, spec: Spec, schema: Schema) -> None:
        self.centre, self.scale = old["scaler.centre"], old["scaler.scale"].astype(float)
        self.waved = old["wave_columns"]
        self.frequencies, self.phases = old["frequencies"], old["phases"]
        self.weights, width = weights, len(self.scale)
        require(len(weights) == 1 + width + len(self.waved), "the layers do not fit")
        self.is_bent = width <= 256

        # The first 64 number fields were each followed by a column of their arcsinh.
        fields = schema.fields.members
        doubled = [field for field in fields if field.kind == "number"][:64]
        own = sum(field.width for field in fields) + len(doubled)
        first = width - own if spec.text.encoder else schema.width or 0
        self.groups, columns = [first] * bool(first), list(range(first))
        self.strings: dict[Field, int] = {}  # where each string field's date columns start
        for field in fields:
            start = sum(self.groups)
            self.groups += [field.width] if field.width else [1] * AMOUNTS
            self.strings |= {} if field.width else {field: start}
            columns += [*range(start, start + field.width)] * (1 + (field in doubled))
        self.columns = np.array(columns[:width], np.int64)  # today's column for each old one
        self.is_arcsinh = np.diff(self.columns, prepend=-1) == 0

    def sums(self, values: Array, own: Array) -> Array:
        """What `values` add to the sums. `own` gives their old columns, in ascending order."""
        values = np.where(self.is_arcsinh[own], np.arcsinh(values), values)
        scaled = (values - self.centre[own]) / self.scale[own]
        bent = (
            1.5 * np.arcsinh(scaled.clip(-1e4, 1e4) / 1.5) if self.is_bent else scaled.clip(-8, 8)
        )
        waves = np.flatnonzero(np.isin(self.waved, own))
        angles = bent[:, own.searchsorted(self.waved[waves])] * self.frequencies[waves]
        inputs = absent_as_zero(np.hstack([bent, 0.8 * np.cos(angles + self.phases[waves])]))
        return inputs @ self.weights[1 + np.append(own, len(self.scale) + waves)]

    def made_up(self, own: Array, rng: np.random.Generator) -> Array:
        """Random values for one column, with its stored centre and scale."""
        own = np.resize(own, MADE_UP)
        bent = rng.standard_t(4, MADE_UP).clip(-9, 9)
        values = self.centre[own] + self.scale[own] * 1.5 * np.sinh(bent / 1.5)
        return np.where(self.is_arcsinh[own], np.sinh(values.clip(-80, 80)), values)


class OldTokens:
    """Format 1's embedding table. It had no unaccented spellings or character trigrams."""

    def __init__(self, old: State, units: int) -> None:
        self.table = old.get("table", np.zeros((1, units), np.float32))
        self.hashes = old.get("columns", np.full(1, FREE, np.int32))
        self.uses = old.get("uses", np.zeros(1, np.float32))
        self.lines = np.zeros(HASHES + 1, np.int32)
        self.lines[self.hashes] = np.arange(len(self.hashes))

    def select(self, field: Field, strings: Sequence[str]) -> csr_array:
        """Each string's weight on each line of the table. Unknown tokens go to line 0."""
        salts, parts = np.full(len(strings), _salt(field.name), np.uint64), []
        for start in range(0, len(strings), 64):
            texts = [_spelling(string) for string in strings[start : start + 64]]
            found = np.unique(hashing._hash_block(texts, list(range(len(texts))), salts))
            found = found[(found >> HASH_BITS) % hashing._KINDS < 2]
            kinds, shape = found >> HASH_BITS, (len(texts), len(self.table))
            places = kinds // hashing._KINDS, self.lines[found % HASHES]
            parts.append(csr_array((np.bincount(kinds)[kinds] ** -0.5, places), shape, np.float32))
        return vstack(parts, "csr")

    def sums(self, field: Field, strings: Sequence[str]) -> Array:
        return self.select(field, strings) @ self.table if strings else self.table[:0]

    def made_up(self, rng: np.random.Generator) -> csr_array | None:
        """Rows of tokens, each drawn as often as it was trained on."""
        if not self.uses.any():
            return None
        odds = self.uses.astype(float)
        hashes = rng.choice(self.hashes, 16 * MADE_UP, p=odds / odds.sum())
        parts = np.full(len(hashes), 0.35, np.float32), hashes, 16 * np.arange(MADE_UP + 1)
        return csr_array(parts, (MADE_UP, hashing.COLUMNS))

    def made_up_dates(self, field: Field, rng: np.random.Generator) -> list[str]:
        """Random dates and times from the years and hours that the field was taught, if any."""
        hours = [f"{hour:02}:00" for hour in range(24)]
        probes = [*hours, *(f"year{year}" for year in range(1800, 2200))]
        unknown = self.select(field, probes)[:, [0]].toarray()[:, 0]
        years = 1800 + np.flatnonzero(unknown[24:] == 0)
        days, times = [""] * MADE_UP_DATES, [""] * MADE_UP_DATES
        if len(years):
            firsts = rng.choice(years - 1970, len(days)).astype("M8[Y]").astype("M8[D]")
            days = (firsts + rng.integers(YEAR, size=len(days))).astype(str).tolist()
        if (known := np.array(hours)[unknown[:24] < 0.5]).size:  # most of the hour's tokens
            times = rng.choice(known, len(times)).tolist()
        return [text for pair in zip(days, times, strict=True) if (text := " ".join(pair).strip())]


def _spelling(string: str) -> str:
    """What format 1 hashed. A date or a time was first put into words."""
    if moment := moment_of(string):
        string = ""
        if not np.isnan(moment.days):
            day = date.fromordinal(int(moment.days))
            string += f"year{day.year} season{day.month % 12 // 3} month{day.month} "
            string += f"weekday{day.weekday()} weekend{day.weekday() >= 5} "
        if not np.isnan(hour := moment.hour):
            string += f"hour{hour} watch{(hour + 1) % 24 // 3} quarter{hour // 6}"
    words = unicodedata.normalize("NFKC", string).casefold()[: hashing.BLOCK].split()
    return f"\n{' '.join(words)} "
