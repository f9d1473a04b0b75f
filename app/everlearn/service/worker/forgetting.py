"""Which classes a model has forgotten, whether its rows have one each or several."""

from everlearn.learning.batch import Array
from everlearn.learning.evidence import label_audit, report
from everlearn.service.model.state import State


def recalls(state: State, most: int) -> tuple[Array, Array]:
    """Each class's recall on about `most` held-out rows, and how many of them are its own."""
    if state.quality.has_sets:
        return label_audit.audit_labels(state.learner, most, len(state.quality.seen))
    return report.audit(state.learner, most)[1:]


def lost(state: State) -> list[int]:
    """The classes that retirement has taken away."""
    if state.quality.has_sets:
        return label_audit.lost_labels(state.learner, state.quality, max(state.progress.learned, 1))
    return report.lost_classes(state.learner, state.quality)


def still_replayed(state: State, number: int) -> int:
    if state.quality.has_sets:
        return label_audit.still_replayed(state.learner, number)
    return int(state.learner.table.class_sizes[number])
