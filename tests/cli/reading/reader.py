"""Reads a file as `teach` would, for a new model or a made-up one."""

from types import SimpleNamespace

from everlearn.answers import Field
from everlearn.cli.reading import plan
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.known import KnownModel


def model(classes=(), width=None, task="classification", reading=None, **kinds):
    fields, spec = (
        [Field(name, kind, 1) for name, kind in kinds.items()],
        {"reading": reading or {}},
    )
    return SimpleNamespace(
        fields=fields, classes=list(classes), width=width, task=task, outputs=None, spec=spec
    )


def exemplars(path, status=None, task=None, targets=("y",), **options):
    with plan.read(path, Choices(targets, **options), KnownModel(None, status), task) as planned:
        return [pair for each in planned.chunks() for pair in zip(each.x, each.y, strict=True)]
