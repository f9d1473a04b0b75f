"""Finds the fields and words that are likeliest to have moved an answer, by gradient times input.

That is only a first-order guess, and costs one backward pass however many parts a row has. The
caller measures the few best exactly, by asking again without each (occlusion).
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array, Features, rows_of
from everlearn.learning.features import Fields, Record, dates, featurise
from everlearn.learning.features.featurising import SOURCES_EACH, layout
from everlearn.learning.features.hashing import HASH_BITS, SOURCES
from everlearn.learning.network.layers import backward
from everlearn.learning.predictor import Predictor

WORD = re.compile(r"([\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+(?:['\u2019]\w+)?)")


class Cause(NamedTuple):
    field: str | int
    """A name, or a place in a list of numbers."""
    word: str | None = None
    """One word of a text, or one tag."""

    def taken_from(self, record: Record) -> Record:
        assert isinstance(self.field, str)
        value = record[self.field]
        left: Any = None
        if self.word is not None and isinstance(value, list):
            left = [tag for tag in value if tag != self.word]
        elif self.word is not None:
            gone, pieces = self.word.casefold(), WORD.split(value)
            left = "".join(piece for piece in pieces if piece.casefold() != gone)
        return record | {self.field: left}


def likely_causes(
    predictor: Predictor, features: Features, fields: Fields, records: Sequence[Record], count: int
) -> list[list[Cause]]:
    """Up to `count` for each row. A list of numbers has no `records`."""
    through = predictor.run(features)
    output_weights = predictor.head.output_weights(said := predictor.answer(through)).astype(
        np.float32
    )
    error = np.broadcast_to(output_weights, through.outputs.shape)
    delta = backward(predictor.layers, predictor.activation, through.given, error)[0]
    by_input = through.given[0] * (delta @ predictor.layers[0].mT).sum(axis=0)
    inputs = predictor.inputs
    columns = inputs.columns[
        np.r_[: len(inputs.columns), inputs.logged, inputs.logged[inputs.waved]]
    ]
    strength = np.abs if said.intervals is not None else np.positive
    if not records:
        effects = strength(_summed(by_input[:, 1:], columns, sum(features.groups)))
        return [list(map(Cause, row)) for row in np.argsort(-effects)[:, :count].tolist()]

    places = layout(fields, features.embedded)[1]
    owners = np.searchsorted([column for column, _ in places.values()], columns, "right")
    by_field = _summed(by_input[:, 1:], owners, 1 + len(places))[:, 1:]  # the embedding is first
    if (tokens := features.tokens) is not None:
        owners = np.zeros(SOURCES, np.intp)
        for number, field in enumerate(fields.members):
            if not field.width:
                owners[(places[field.name][1] + np.arange(SOURCES_EACH)) % SOURCES] = number
        rows, its_field = rows_of(tokens), owners[tokens.indices >> HASH_BITS]
        np.add.at(by_field, (rows, its_field), _token_effects(predictor, tokens, rows, delta))

    causes = [_causes(fields, record) for record in records]
    numbers = {name: number for number, name in enumerate(places)}
    by_word = iter(_word_effects(predictor, fields, causes, delta))
    found = []
    for its_causes, its_fields in zip(causes, by_field.tolist(), strict=True):
        guesses = [
            its_fields[numbers[str(field)]] if word is None else next(by_word)
            for field, word in its_causes
        ]
        found.append([its_causes[n] for n in np.argsort(-strength(guesses))[:count]])
    return found


def _causes(fields: Fields, record: Record) -> list[Cause]:
    causes: list[Cause] = []
    for name, value in record.items():
        if value is not None and (field := fields.by_name.get(name)):
            words = value if field.kind == "tags" else _words(value)
            causes += [Cause(name, word) for word in dict.fromkeys(words)] or [Cause(name)]
    return causes


def _words(value: Any) -> list[str]:
    """None for a value that is best named as a whole: a number, a date, a category, an address."""
    if not isinstance(value, str) or dates.moment_of(value):
        return []
    words = list({word.casefold(): word for word in WORD.findall(value)}.values())
    return words if len(words) > 1 and (len(value.split()) > 1 or not value.isascii()) else []


def _word_effects(
    predictor: Predictor, fields: Fields, causes: list[list[Cause]], delta: Array
) -> list[float]:
    """Of each cause that is a word, from the tokens that it has when it stands alone."""
    words = [(row, c) for row, its in enumerate(causes) for c in its if c.word is not None]
    if not words:
        return []
    distinct = {cause: n for n, cause in enumerate(dict.fromkeys(cause for _, cause in words))}
    alone = [
        {str(name): [word] if fields.by_name[str(name)].kind == "tags" else word}
        for name, word in distinct
    ]
    tokens = featurise(fields, alone, None).tokens
    assert tokens is not None
    rows, which = np.array([(row, distinct[cause]) for row, cause in words]).T
    sums, effects = predictor.embedding.select(tokens, predictor.token_gains).sums(), []
    for part in (slice(start, start + 4096) for start in range(0, len(rows), 4096)):
        effects.append(np.einsum("kij,kij->i", sums[:, which[part]], delta[:, rows[part]]))
    return (np.concatenate(effects) / np.sqrt(np.bincount(rows)[rows])).tolist()


def _token_effects(predictor: Predictor, tokens: csr_array, rows: Array, delta: Array) -> Array:
    selected = predictor.embedding.select(tokens, predictor.token_gains).matrix
    deltas, effects = delta.swapaxes(0, 1).reshape(tokens.shape[0], -1), [np.zeros(0)]
    for part in (slice(start, start + 4096) for start in range(0, len(rows), 4096)):
        lines = predictor.embedding.table[selected.indices[part]]
        effects.append(selected.data[part] * np.einsum("ij,ij->i", lines, deltas[rows[part]]))
    return np.concatenate(effects)


def _summed(values: Array, groups: Array, count: int) -> Array:
    """Each row's values, added up within the groups of their columns."""
    members = np.ones(len(groups)), groups, np.arange(len(groups) + 1)
    return values @ csr_array(members, shape=(len(groups), count))
