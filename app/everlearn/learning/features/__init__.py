"""Turns records and text into the arrays that a learner takes."""

from everlearn.learning.features.featurising import featurise, text_of
from everlearn.learning.features.fields import BadRecord, Fields, Record

__all__ = ["BadRecord", "Fields", "Record", "featurise", "text_of"]
