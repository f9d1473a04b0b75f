"""A model as named plain arrays, some of which are JSON. It needs no database."""

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise

import msgspec
import numpy as np

from everlearn import limits
from everlearn.learning.batch import Array, Batch
from everlearn.learning.checkpoint import within
from everlearn.service.errors import Damaged, Invalid, Problem
from everlearn.service.migrations import format_1
from everlearn.service.model.checking import admit, check_capacity
from everlearn.service.model.exemplars import columns_of
from everlearn.service.model.rows import Rows
from everlearn.service.model.state import FORMAT, Header, State, Stored
from everlearn.service.worker import quality
from everlearn.store.types import ExemplarRow

BYTE_COLUMNS = ("id", "marks", "y", "x")
LEFT_OUT = ("exemplars", "corrections")


class Versioned(msgspec.Struct):
    format: int


def without_memory(stored: Stored, exemplars: int) -> dict[str, Array]:
    """An archive of the weights and figures alone, which holds no single row's values."""
    state = State.load(stored)
    state.progress.set_aside = []  # an error may quote a row
    counts = zip(LEFT_OUT, (exemplars, len(stored.corrected)), strict=True)
    arrays = arrays_of(state.stored(for_snapshot=True), [])
    return arrays | {f"left_out/{name}": np.array(count) for name, count in counts}


def left_out(arrays: Mapping[str, Array]) -> dict[str, int] | None:
    """How many exemplars an archive lacks, and how many of them are corrections; None if whole."""
    if not (found := within(arrays, "left_out/")):
        return None
    try:
        return {name: int(found[name]) for name in LEFT_OUT}
    except (KeyError, TypeError, ValueError, OverflowError):
        raise Invalid("The archive's note of what it left out is damaged.") from None


def arrays_of(stored: Stored, memory: Sequence[ExemplarRow]) -> dict[str, Array]:
    arrays = {"header": np.frombuffer(msgspec.json.encode(stored.header), np.uint8)}
    arrays |= {f"learner/{name}": array for name, array in stored.learner.items()}
    arrays |= {f"quality/{name}": array for name, array in stored.quality.items()}
    arrays["memory/slot"] = np.array([row.slot for row in memory], np.int64)
    arrays["memory/position"] = np.array([row.position for row in memory], np.int64)
    for name in BYTE_COLUMNS:
        values = [(row.id or "").encode() if name == "id" else getattr(row, name) for row in memory]
        arrays[f"memory/{name}"] = np.frombuffer(b"".join(values), np.uint8)
        arrays[f"memory/{name}_ends"] = np.cumsum([len(value) for value in values], dtype=np.int64)
    return arrays


def _memory(arrays: Mapping[str, Array]) -> list[ExemplarRow]:
    def column(name: str) -> list[bytes]:
        data, ends = arrays[f"memory/{name}"].tobytes(), arrays[f"memory/{name}_ends"]
        if len(ends) > limits.CAPACITY or (np.diff(ends, prepend=0) < 0).any():
            raise ValueError(f"the memory's {name} column is inconsistent")
        return [data[start:end] for start, end in pairwise([0, *ends.tolist()])]

    ids, *others = map(column, BYTE_COLUMNS)
    numbers = (arrays[f"memory/{name}"].tolist() for name in ("slot", "position"))
    rows = zip(*numbers, [id.decode() or None for id in ids], *others, strict=True)
    return list(map(ExemplarRow._make, rows))


def checked_state(arrays: Mapping[str, Array]) -> State:
    def part(prefix: str) -> dict[str, Array]:
        names = [name for name in arrays if name.startswith(prefix)]
        return {name.removeprefix(prefix): arrays[name].copy() for name in names}

    try:
        text = arrays["header"].tobytes()
        if (version := msgspec.json.decode(text, type=Versioned).format) > FORMAT:
            raise ValueError(
                f"its format is {version}, and this Everlearn reads {FORMAT}; upgrade it"
            )
        header, memory = msgspec.json.decode(text, type=Header), _memory(arrays)
        stored = format_1.upgraded(Stored(header, part("learner/"), part("quality/")), memory)
        memory = format_1.upgraded_rows(memory) if version == 1 else memory
        trial = State.load(copy.deepcopy(stored), memory)
        if version > 1 or trial.schema.width:  # format 1 put no such limit on records
            check_capacity(trial.schema, trial.spec)
        _try_out(trial, memory)
        del trial
        return State.load(stored, memory)
    except KeyError as error:
        raise Invalid(f"This is not a whole Everlearn archive: it lacks {error}.") from None
    except Exception as error:  # whatever stops it here would have stopped the trainer
        reason = error if isinstance(error, Damaged | Problem | ValueError) else repr(error)
        raise Invalid(f"The archive cannot be imported: {reason}") from None


def _try_out(state: State, memory: Sequence[ExemplarRow]) -> None:
    """Check that a state holds only what could have been taught, and that it works."""
    schema, progress = state.schema, state.progress
    if not (0 <= progress.entry < 2**53 and 0 <= progress.learned < 2**53):
        raise ValueError("its position is out of range")
    if len(schema.labels) > limits.CLASSES or (schema.width or 0) > limits.WIDTH:
        raise ValueError("it is over the limit on classes or width")
    if len(schema.serials) != len(schema.labels) or len(schema.numbers_by_serial) < len(
        schema.numbers
    ):
        raise ValueError("its classes are inconsistent")
    if memory:
        inputs, targets, _ = columns_of(memory, schema)
        if admit(schema, Rows(inputs, schema.answers(targets)), state.spec)[0] != schema:
            raise ValueError("its memory does not fit its schema")
        if not all(row.id is None or row.id.isprintable() for row in memory):
            raise ValueError("an id has a control character")
        features = inputs[:1].features(schema.fields)
        raw = [memory[0].x] if schema.takes_records else None
        # Under an id that no row can have, because a repeat would not be trained on.
        state.learner.learn(
            Batch(features, targets[:1], np.array([progress.learned + 1]), ["\n"], raw)
        )
    state.view()
    quality.report(state)
