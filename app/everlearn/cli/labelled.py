"""A file's rows that can be judged, a chunk at a time, so that the file need not fit in memory."""

from collections.abc import Iterator

from everlearn.cli.reading.plan import Chunk, Plan
from everlearn.cli.terminal import BadInput, counted


def labelled_chunks(plan: Plan) -> Iterator[Chunk]:
    """The rows that have an input and an answer. Afterwards the plan's notes count the others."""
    kept = 0
    for batch in plan.chunks():
        if (chunk := batch.labelled()).x:
            kept += len(chunk.x)
            yield chunk
    if not kept:
        raise BadInput("No row has both an input and an answer.")
    if left_out := plan.rows - kept:
        plan.table.notes["unlabelled"] = f"Left out {counted(left_out)} with no answer or no input."
