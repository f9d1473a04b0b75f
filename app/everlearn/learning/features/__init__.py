"""Turns records and text into the arrays that a learner takes."""

from everlearn.learning.features.fields import BadRecord, Fields, Record
from everlearn.learning.features.records import featurise, text_of

__all__ = ["BadRecord", "Fields", "Record", "featurise", "text_of"]
