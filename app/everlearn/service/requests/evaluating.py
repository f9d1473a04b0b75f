"""Judging the weights being served on labelled rows, which are neither learned nor kept."""

import asyncio
from collections.abc import Iterator
from typing import Any

import numpy as np

from everlearn.learning.evidence.evaluation import WEIGHTS, Marked, evaluate
from everlearn.limits import ANSWER_ITEMS
from everlearn.service.errors import TooLarge
from everlearn.service.live import LiveModel
from everlearn.service.model.checking import with_answers
from everlearn.service.model.rows import Rows
from everlearn.service.model.spec import Spec
from everlearn.service.model.view import View
from everlearn.service.requests.predicting import ROWS_AT_ONCE, check_taught, readable
from everlearn.service.service import Service


async def evaluation(service: Service, model: LiveModel, rows: Rows) -> dict[str, Any]:
    view = await model.current()
    check_taught(model, view)
    if (amounts := len(rows) * (view.schema.outputs or 0)) > ANSWER_ITEMS:
        raise TooLarge(
            f"The rows have {amounts:,} amounts, and the limit is {ANSWER_ITEMS:,}. Send fewer."
        )
    rows.inputs = await readable(service, model, view, rows.inputs)
    return await asyncio.to_thread(evaluated, view, model.spec, rows)


def evaluated(view: View, spec: Spec, rows: Rows) -> dict[str, Any]:
    """A label that the model does not know is one that it gets wrong, even with a closed list."""
    view.check_question(rows.inputs)
    schema, targets = with_answers(view.schema, rows.y, spec.model_copy(update={"classes": None}))
    sent = rows.weights
    weights = np.ones(len(rows)) if sent is None else sent.astype(float).clip(*WEIGHTS)

    def parts() -> Iterator[Marked]:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            said = view.forecast(rows.inputs[(part := slice(start, start + ROWS_AT_ONCE))])
            yield Marked(
                said, view.served.predictor.head.decided(said), targets[part], weights[part]
            )

    figures = evaluate(spec.task, parts(), schema.labels)
    unknown = [label for label in schema.numbers if label not in view.schema.numbers]
    about = {"task": spec.task, "position": view.served.position, "rows": len(rows)}
    return about | figures | ({} if schema.outputs else {"unknown_labels": unknown})
