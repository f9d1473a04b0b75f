"""A model's spec: what its owner chose, with the defaults filled in."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from everlearn import limits
from everlearn.answers import Task
from everlearn.learning.config import Settings
from everlearn.service.errors import Invalid

Capacity = Annotated[int, Field(ge=0, le=limits.CAPACITY)]
Replay = Annotated[float, Field(ge=0, le=16)]
Days = Annotated[float, Field(gt=0, le=3650)]
PendingRows = Annotated[int, Field(ge=1, le=limits.PENDING_ROWS)]
Units = Annotated[int, Field(ge=1, le=limits.HIDDEN_UNITS)]


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


class MemorySpec(Strict):
    capacity: Capacity = 10_000
    """The most exemplars kept; 0 turns replay off."""
    policy: Literal["balanced", "reservoir"] = "balanced"
    """`balanced` protects rare classes; `reservoir` is a uniform sample of the stream."""


class RehearsalSpec(Strict):
    idle: bool = True
    """Whether to rehearse in quiet time."""
    replay: Replay = 1.0
    """Replay that each new exemplar buys, as a multiple of the usual amount."""


class NetworkSpec(Strict):
    hidden: Annotated[list[Units], Field(min_length=1, max_length=limits.HIDDEN_LAYERS)] | None = (
        None
    )
    """Widths of each member network's hidden layers; 64 and 64 when absent."""
    activation: Literal["relu", "sigmoid"] = "relu"
    init_scale: Annotated[float, Field(le=100)] = 1.0
    """Size of the random starting weights, as a multiple of the usual."""

    @field_validator("init_scale")
    @classmethod
    def _breaks_symmetry(cls, scale: float) -> float:
        if scale < 1e-6:
            raise ValueError(
                "must be above 0 (at least 1e-6), because hidden units that start equal stay "
                "equal, and a layer of them is worth one unit"
            )
        return scale


class TextSpec(Strict):
    encoder: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    """A pretrained sentence encoder that the operator allows; hashed n-grams when absent."""
    revision: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """The encoder's revision; recorded when the model is created, and never changed."""


class Assumption(Strict):
    y: JsonValue
    after_days: Days


class LateLabelSpec(Strict):
    days: Days = 180
    """How long a row predicted under an id waits for its label."""
    rows: PendingRows = 1_000_000
    """How many such rows are kept; the oldest go first."""
    assume: Assumption | None = None
    """The label that such a row is taught with, if no other has come in time."""

    @model_validator(mode="after")
    def _assumes_in_time(self) -> Self:
        if self.assume and self.assume.after_days >= self.days:
            raise ValueError(f"assume.after_days must be below days, {self.days:g}, when rows go")
        return self


class Pin(Strict):
    snapshot: Annotated[int, Field(ge=0, lt=2**53)]


Served = Literal["live", "if-better"] | Pin
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_LENGTH)]
Whole = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Classes = Annotated[
    list[Name] | list[bool] | list[Whole], Field(min_length=1, max_length=limits.CLASSES)
]


class Spec(Strict):
    task: Task
    classes: Classes | None = None
    """A closed list. Any other label is refused."""
    serving: Served = "live"
    """The weights that answer: the newest, a snapshot's, or the last to have proved better."""
    memory: MemorySpec = MemorySpec()
    rehearsal: RehearsalSpec = RehearsalSpec()
    network: NetworkSpec = NetworkSpec()
    text: TextSpec = TextSpec()
    late_labels: LateLabelSpec = LateLabelSpec()
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    reading: dict[str, JsonValue] = {}
    """How the columns of its files were read. The server only keeps this, for its clients."""

    @model_validator(mode="after")
    def _has_classes(self) -> Self:
        if self.classes and self.task == "regression":
            raise ValueError("a regression has no classes")
        return self

    @property
    def pinned_snapshot(self) -> int | None:
        return self.serving.snapshot if isinstance(self.serving, Pin) else None

    def settings(self) -> Settings:
        return Settings(
            task=self.task,
            capacity=self.memory.capacity,
            policy=self.memory.policy,
            replay=self.rehearsal.replay,
            idle=self.rehearsal.idle,
            hidden=tuple(self.network.hidden) if self.network.hidden else None,
            activation=self.network.activation,
            init_scale=self.network.init_scale,
            seed=self.seed,
        )

    def at_revision(self, revision: str | None) -> "Spec":
        return self.model_copy(update={"text": self.text.model_copy(update={"revision": revision})})

    def changed(self, change: "SpecChange", in_use: Iterable[Any]) -> "Spec":
        """The spec after a PATCH. New classes join those already listed, and those `in_use`."""
        spec = self.model_dump()
        for part, values in change.model_dump(exclude_none=True).items():
            if part == "classes":
                listed = [*(self.classes or ()), *in_use, *values]
                if len(set(map(type, listed))) > 1:
                    raise Invalid("classes: they must be of one type with those that it has.")
                spec[part] = list(dict.fromkeys(listed))
            else:
                spec[part] = values if part == "serving" else spec[part] | values
        if (late := change.late_labels) and "assume" in late.model_fields_set:  # null ends it
            spec["late_labels"]["assume"] = late.assume and late.assume.model_dump()
        if len(json.dumps(spec["reading"])) > limits.MIB:
            raise Invalid("reading would be over 1 MiB. Set the keys that are not needed to null.")
        try:
            return Spec.model_validate(spec)
        except ValidationError as error:
            if (first := error.errors()[0])["loc"][:1] == ("late_labels",):
                raise Invalid(
                    f"late_labels: {first['msg'].removeprefix('Value error, ')}."
                ) from None
            most = f"at most {limits.CLASSES:,}"
            raise Invalid(f"classes: a model has {most}, and a regression has none.") from None


class MemoryChange(Strict):
    capacity: Capacity | None = None


class RehearsalChange(Strict):
    idle: bool | None = None
    replay: Replay | None = None


class LateLabelChange(Strict):
    days: Days | None = None
    rows: PendingRows | None = None
    assume: Assumption | None = None


class SpecChange(Strict):
    """The parts of a spec that can change on a live model."""

    classes: Classes | None = None
    """Added to the closed list. A model that had none keeps the classes that it has."""
    serving: Served | None = None
    memory: MemoryChange | None = None
    rehearsal: RehearsalChange | None = None
    late_labels: LateLabelChange | None = None
    reading: dict[str, JsonValue] | None = None
    """Each key replaces the one that is kept."""


@lru_cache(limits.MODELS)
def read_spec(stored: str) -> Spec:
    return Spec.model_validate_json(stored)
