"""What the server answers. It encodes these types, and the client decodes them.

A client ignores keys that it does not know, so a newer server may add some. Give a new key a
default, for the sake of older servers. `msgspec.to_builtins` turns any of these into a dict.
"""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

Label = str | int | bool
Task = Literal["classification", "multilabel", "regression"]
Wait = Literal["stored", "learned", "settled"]
Role = Literal["read", "teach", "manage"]
UploadKind = Literal["exemplars", "labels", "assumed", "corrections"]
AlertKind = Literal["fault", "set-aside", "contradiction", "class", "quality", "fields", "inputs"]
ALERT_KINDS: tuple[AlertKind, ...] = get_args(AlertKind)
"""The gravest first."""


def _one_of(kinds: Any) -> Meta:
    """Lists today's kinds in the OpenAPI document, while a client still accepts later ones."""
    return Meta(extra_json_schema={"enum": sorted(get_args(kinds))})


class ProblemDocument(Struct, omit_defaults=True):
    type: str
    title: str
    status: int
    detail: str
    row: int | None = None
    """The row at fault, counting from 1."""


# Teaching


class Position(Struct):
    stored: int
    learned: int


class Taught(Struct, kw_only=True):
    accepted: int
    created: bool = False
    """Whether the request created the model."""
    position: Position


class Labelled(Struct, kw_only=True):
    accepted: int
    """New and changed labels, each of which is taught."""
    corrected: int
    unchanged: int
    missing: list[str]
    """Ids that are not held: never predicted, expired, erased or damaged."""
    retired: list[str] = []
    """Ids whose label names a retired class, and so was not taught."""
    position: Position


class Change(Struct):
    """The model's answers on each side of a correction."""

    before: Any
    """None if the model had learned nothing."""
    after: Any


class Corrected(Struct):
    corrections: list[Change]


# The memory


class Exemplar(Struct, omit_defaults=True):
    id: str | None
    position: int
    x: Any
    y: Any
    count: int
    """How many times it was sent."""
    dormant: bool
    """Retired as no longer true: not replayed, and first in line for eviction."""
    held_out: bool
    """One of the networks is never trained on it, and so can be judged by it."""
    corrected: bool = False
    """A person's correction, which overrules the networks and is kept before all else."""
    weight: float = 1
    similarity: float | None = None
    """In an explanation: how like the input it is."""
    suggestion: Any = None
    """For a suspect: the answer that looks right."""


class Page(Struct):
    exemplars: list[Exemplar]
    cursor: str | None
    """Pass it back for the next page; None on the last."""


class Erased(Struct):
    erased: list[str]
    missing: list[str]
    """Nothing was held under these ids, in any file."""
    note: str = ""


# Predicting


class Probability(Struct, gc=False):
    y: Label
    p: float


class Quantile(Struct, gc=False):
    q: float
    y: float | list[float]


class Reason(Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    field: str
    word: str | None = None
    effect: float | list[float]
    """What it adds to the answer's probability, or to each amount."""


class Prediction(Struct, omit_defaults=True, repr_omit_defaults=True):
    y: Any
    confidence: float | None = None
    """With several labels, the probability that none is wrong or missing."""
    probabilities: list[Probability] = []
    interval: list[Any] | None = None
    """The 90% interval as [low, high], or a list of those for several outputs."""
    quantiles: list[Quantile] = []
    abstain: bool | None = None
    reasons: list[Reason] = []
    id: str | None = None
    novelty: float | None = None
    similar: list[Exemplar] = []


class Predictions(Struct):
    predictions: list[Prediction]
    position: int
    """How many exemplars the weights had learned."""


class Unlabelled(Struct):
    """A row that was predicted with an id and has no label, with the model's answer now."""

    id: str
    x: Any
    y: Any
    confidence: float | None
    probabilities: list[Probability]
    interval: list[Any] | None


class Review(Struct):
    rows: list[Unlabelled]
    waiting: int
    """How many unlabelled rows were ranked."""


# Uploads and snapshots


class Upload(Struct, rename={"first": "from", "last": "to"}):
    first: int
    last: int
    when: float
    until: float
    rows: int
    kind: Annotated[str, _one_of(UploadKind)]
    sender: str | None
    agreement: float | None
    """The share of its rows that the model answered rightly before it learned them."""
    usual: float | None
    suspect: bool
    """Whether the agreement is far below the usual."""
    undone: bool
    undone_rows: int


class Uploads(Struct):
    uploads: list[Upload]


class Undone(Struct):
    undone: int
    """Positions that had not been undone before."""
    removed: int
    """Exemplars. Rows that were repeats, or have been evicted, have none to remove."""
    relabelled: int
    """Exemplars that got back the label which one of the rows had replaced."""
    woken: int
    """Exemplars that the rows had retired."""
    rebuilt: bool
    """Whether the weights are new. If much has been evicted, the old ones are rehearsed instead."""
    undo: int
    """The snapshot whose restoring reverses this."""


class Snapshot(Struct):
    id: int
    kind: str
    """`requested`, `automatic`, `before-restore` or `before-undo`."""
    note: str
    created_at: float
    position: int
    predates_erasure: bool
    """Whether its weights still carry the influence of an exemplar that was erased."""
    exemplars: int | None = None
    classes: int | None = None
    quality: dict[str, Any] | None = None
    alerts: list[str] = []
    """The kinds of alert that the model had then."""
    includes: dict[str, int] | None = None
    """How many rows, corrections, renames and so on it includes, leaving out any undone."""


class Snapshots(Struct):
    snapshots: list[Snapshot]


class RestorePreview(Snapshot, kw_only=True):
    """A snapshot, and what restoring it now would do."""

    reversed: dict[str, int]
    reinstated: dict[str, int]
    classes_lost: list[Label]
    classes_regained: list[Label]


class Restored(Struct):
    restored: int
    undo: int | None
    """The snapshot whose restoring reverses this; None if the model was too damaged to open."""
    undone: int
    brought_back: int
    reversed: dict[str, int]
    """How many rows, corrections, renames, merges, retirements, rebuilds and pending_rows."""
    reinstated: dict[str, int]
    """The same counts, for what an earlier restore had reversed and this one brings back."""
    left_out: int
    """The snapshot's exemplars that are damaged."""


# A model's status


class Alert(Struct, frozen=True):
    # Checkpoints hold alerts too, so never rename a field.
    kind: Annotated[str, _one_of(AlertKind)]
    subject: str
    """With the kind, it identifies the alert for as long as that lasts."""
    detail: str
    since: float


class MemoryUse(Struct):
    size: int
    capacity: int


class Field(Struct):
    name: str
    kind: str
    width: int


class Status(Struct, kw_only=True):
    name: str
    spec: dict[str, Any]
    created_at: float
    position: Position
    rows_per_second: float
    """Learned over the last few seconds."""
    settled: bool
    memory: MemoryUse
    fingerprint: str | None
    """A hash of the weights being served; None before the first are learned, and in lists."""
    pinned_at: int | None = None
    """The position of the weights being served, unless they are the learning ones."""
    width: int | None
    fields: list[Field]
    classes: list[Label]
    outputs: int | None
    quality: dict[str, Any] | None
    """The recent figures."""
    retired: int = 0
    discarded_steps: int = 0
    erased_since_rebuild: bool = False
    set_aside: list[dict[str, Any]]
    """Each failed `entry` of the journal, with its `first` and `last` positions and its `error`."""
    fault: str | None
    alerts: list[Alert] = []
    """The gravest first."""

    @property
    def task(self) -> Task:
        return self.spec["task"]

    @property
    def allowed(self) -> list[Label] | None:
        """The closed list of classes, if the model has one."""
        return self.spec.get("classes")


class Models(Struct):
    models: list[Status]


# Scoped keys


class Key(Struct):
    id: str
    name: str
    models: list[str]
    role: Role
    created_at: float


class NewKey(Key):
    key: str
    """The secret, which the server cannot show again."""

    def __repr__(self) -> str:
        return f"<NewKey {self.name}>"  # notebooks and logs must not keep the secret


class Keys(Struct):
    keys: list[Key]
