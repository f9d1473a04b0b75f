"""`everlearn evaluate`: a model's figures on a file."""

from typing import Any

from everlearn.cli.labelled import labelled_chunks
from everlearn.cli.reading.plan import Plan
from everlearn.cli.terminal import progress
from everlearn.client import rows
from everlearn.client.evaluation import Evaluation
from everlearn.client.model import Model


def evaluate(model: Model, plan: Plan) -> dict[str, Any]:
    evaluation = Evaluation(model.status(), model.predictions)
    with progress("Evaluating", plan.rows) as advance:
        for chunk in labelled_chunks(plan):
            with plan.naming_lines(chunk):
                if len(chunk.x) == plan.rows:  # the server marks a whole file faster
                    return model.evaluate(chunk.x, chunk.y, weights=chunk.weights)
                evaluation.add(rows.weighted(rows.exemplars(chunk.x, chunk.y, None), chunk.weights))
            advance(len(chunk.x))
    return evaluation.figures()
