"""What the server answers, as typed objects. `msgspec.to_builtins` turns one into a dict."""

from typing import Any, Literal

from msgspec import Struct

Label = str | int | bool
Task = Literal["classification", "multilabel", "regression"]
Wait = Literal["stored", "learned", "settled"]


class Position(Struct):
    stored: int
    learned: int


class Taught(Struct):
    accepted: int
    position: Position


class Labelled(Struct):
    accepted: int
    corrected: int
    unchanged: int
    missing: list[str]
    position: Position
    retired: list[str] = []


class Erased(Struct):
    erased: list[str]
    missing: list[str]
    note: str = ""


class Exemplar(Struct):
    x: Any
    y: Any
    id: str | None
    position: int
    count: int = 1
    dormant: bool = False
    held_out: bool = False
    similarity: float | None = None
    corrected: bool = False
    weight: float = 1
    suggestion: Any = None
    """For a suspect, the answer that looks right."""


class Change(Struct):
    """The model's answers on each side of a correction."""

    before: Any
    after: Any


class Probability(Struct, gc=False):
    y: Label
    p: float


class Quantile(Struct, gc=False):
    q: float
    y: Any


class Reason(Struct, omit_defaults=True, repr_omit_defaults=True):
    field: str
    effect: Any
    """What it adds to the answer's probability, or to each amount."""
    word: str | None = None


class Prediction(Struct, omit_defaults=True, repr_omit_defaults=True):
    y: Any
    confidence: float | None = None
    probabilities: list[Probability] = []
    interval: list[Any] | None = None
    id: str | None = None
    novelty: float | None = None
    similar: list[Exemplar] = []
    quantiles: list[Quantile] = []
    reasons: list[Reason] = []
    abstain: bool | None = None


class Unlabelled(Prediction, kw_only=True):
    x: Any


class Undone(Struct):
    undone: int
    removed: int
    relabelled: int
    woken: int
    rebuilt: bool
    undo: int
    """The snapshot whose restoring reverses it."""


class Snapshot(Struct):
    id: int
    kind: str
    note: str
    created_at: float
    position: int
    predates_erasure: bool
    exemplars: int | None = None
    classes: int | None = None
    quality: dict[str, Any] | None = None
    alerts: list[str] = []
    """The kinds that stood then."""
    includes: dict[str, int] | None = None
    """How many rows, corrections, renames and so on stood then."""


class RestorePreview(Snapshot, kw_only=True):
    """A snapshot, and what restoring it now would do."""

    reversed: dict[str, int]
    reinstated: dict[str, int]
    classes_lost: list[Label]
    classes_regained: list[Label]


class Upload(Struct, rename={"first": "from", "last": "to"}):
    first: int
    last: int
    when: float
    until: float
    rows: int
    kind: str
    sender: str | None
    agreement: float | None
    """The share of its rows that the model answered rightly before it learned them."""
    usual: float | None
    suspect: bool
    undone: bool
    undone_rows: int


class Alert(Struct):
    kind: str
    subject: str
    detail: str
    since: float


class Memory(Struct):
    size: int
    capacity: int


class Field(Struct):
    name: str
    kind: str
    width: int


class Status(Struct):
    name: str
    spec: dict[str, Any]
    position: Position
    memory: Memory
    settled: bool
    rows_per_second: float
    created_at: float
    fingerprint: str | None
    fields: list[Field]
    width: int | None
    classes: list[Label]
    outputs: int | None
    quality: dict[str, Any] | None
    set_aside: list[dict[str, Any]]
    fault: str | None
    retired: int = 0
    discarded_steps: int = 0
    erased_since_rebuild: bool = False
    pinned_at: int | None = None
    alerts: list[Alert] = []
    """The gravest first."""

    @property
    def task(self) -> Task:
        return self.spec["task"]

    @property
    def allowed(self) -> list[Label] | None:
        """The closed list of classes, if it has one."""
        return self.spec.get("classes")
