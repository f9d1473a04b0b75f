"""One head for each task. It owns the task's targets, loss, calibration and answers."""

from everlearn.learning.heads.base import Head
from everlearn.learning.heads.classification import Classification
from everlearn.learning.heads.multilabel import Multilabel
from everlearn.learning.heads.regression import Regression

__all__ = ["HEADS", "Classification", "Head", "Multilabel", "Regression"]

HEADS: dict[str, type[Head]] = {
    "classification": Classification,
    "multilabel": Multilabel,
    "regression": Regression,
}
