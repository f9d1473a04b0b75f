"""The reasons for an answer: leave out each likely field or word, and see what changes."""

import numpy as np

from everlearn.answers import Reason
from everlearn.learning.batch import Array
from everlearn.learning.reasons import Cause, likely_causes
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.schema import DECIMALS
from everlearn.service.model.view import View

SPARE = 2  # causes that are measured beyond those wanted, since their ranking is a guess
VARIANTS_AT_ONCE = 1024


def pieces(inputs: RawInputs, count: int) -> list[RawInputs]:
    return inputs.pieces(max(1, VARIANTS_AT_ONCE // (count + SPARE)))


def varied(view: View, inputs: RawInputs, count: int) -> tuple[list[list[Cause]], RawInputs]:
    """Each row's likely causes, and the row without each of them."""
    predictor, fields = view.served.predictor, view.served.schema.fields
    causes = likely_causes(
        predictor, inputs.features(fields), fields, inputs.records, count + SPARE
    )
    if inputs.vectors is None:
        pairs = zip(inputs.records, causes, strict=True)
        return causes, RawInputs(
            None, [each.taken_from(record) for record, its in pairs for each in its]
        )
    vectors = inputs.vectors.astype(np.float32).repeat(len(causes[0]), axis=0)
    vectors[np.arange(len(vectors)), [int(each.field) for its in causes for each in its]] = np.nan
    return causes, RawInputs(vectors)


def measured(
    view: View, inputs: RawInputs, causes: list[list[Cause]], variants: RawInputs, count: int
) -> list[list[Reason]]:
    rows = np.arange(len(causes)).repeat(list(map(len, causes)))
    whole, without = view.forecast(inputs).values[rows], view.forecast(variants).values
    effects: Array = whole - without.astype(float)
    if view.schema.outputs is None:
        each, chosen = np.arange(len(rows)), whole.argmax(axis=1)
        effects = effects[each, chosen].round(DECIMALS)
        sizes = effects
    else:
        sizes = np.abs(effects / (np.abs(whole) + 1e-30) if effects.shape[1] > 1 else effects).sum(
            1
        )
        effects = effects if view.schema.y_is_list else effects[:, 0]
    flat = [cause for its in causes for cause in its]
    found: list[list[Reason]] = [[] for _ in causes]
    for number in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 0)].tolist():
        if len(reasons := found[rows[number]]) < count:
            field, word = flat[number]
            name = field if isinstance(field, str) else f"x[{field}]"
            effect = effects[number].tolist()
            reasons.append(Reason(field=name, word=word, effect=effect))
    return found
