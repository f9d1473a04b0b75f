"""An exported model in the caller's own process, with no server and no database."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from everlearn import limits
from everlearn.answers import Label, Prediction, Reason, Task
from everlearn.client import rows
from everlearn.client.errors import Conflict, Invalid, NotTaught
from everlearn.learning.features import text_of
from everlearn.options import Options
from everlearn.service import archives, npz
from everlearn.service.encoder import DEFAULT_ALLOWED, Encoder, EncoderError, Encoders
from everlearn.service.errors import Problem, from_pydantic
from everlearn.service.model.predictions import Answer, PredictionOptions
from everlearn.service.model.reasons import measured, pieces, varied
from everlearn.service.model.rows import RawInputs, X
from everlearn.service.model.spec import TextSpec
from everlearn.service.model.state import State
from everlearn.service.worker import looks

ROWS_AT_ONCE = 1024  # so that a large frame needs little more memory than its answers

_decode = msgspec.json.Decoder(X).decode


def load(
    file: str | os.PathLike[str], *, encoder: str | os.PathLike[str] | None = None
) -> "LoadedModel":
    """Read a file that `Model.export` wrote. Nothing in it is unpickled or run.

    `encoder` is the folder or hub name of the model's pretrained encoder. It is needed unless
    that is the default one or is in EVERLEARN_ENCODERS, so that a file cannot choose a download.
    """
    try:
        arrays = npz.read(Path(file).read_bytes(), limits.ARCHIVE_BYTES, lambda size: None)
        state, left_out = archives.checked_state(arrays), archives.left_out(arrays)
        return LoadedModel(state, _encoder(state.spec.text, encoder), left_out)
    except (Problem, EncoderError) as error:
        raise Invalid(f"{file}: {str(error).replace('The body', 'It')}") from None


class LoadedModel:
    """Get one from `everlearn.load`. It takes `x` as the client's `Model` does, and never learns.

    Ids come back in the predictions, but no row is kept for a late label.
    """

    def __init__(
        self, state: State, encoder: Encoder | None, left_out: dict[str, int] | None
    ) -> None:
        self._state, self._view, self._encoder = state, state.view(), encoder
        self.task: Task = state.spec.task
        self.classes: list[Label] = list(state.schema.numbers)
        self.left_out = left_out
        """How many `exemplars` and `corrections` the export left out; None if it is whole."""

    def __repr__(self) -> str:
        return f"<LoadedModel for {self.task} at position {self._state.progress.learned:,}>"

    def predict(self, x: Any, ids: Any = None) -> Any:
        """The answer for one input, or a list of answers for many."""
        asked = rows.questions(x, ids)
        parts = (Answer.of(self._view, inputs, 0).as_json() for inputs in self._inputs(asked))
        said = [row.y for part in parts for row in part.predictions]
        return said[0] if asked.single else said

    def predictions(
        self,
        x: Any,
        ids: Any = None,
        *,
        top: int = 5,
        explain: int = 0,
        reasons: int = 0,
        quantiles: Sequence[float] = (),
        precision: float | None = None,
    ) -> list[Prediction]:
        """Whole answers, with the options of the client's `Model.predictions`."""
        if min(top, explain, reasons) < 0:
            raise Invalid("top, explain and reasons must be 0 or more.")
        try:
            options = PredictionOptions(
                quantiles=",".join(map(str, quantiles)), precision=precision
            )
            options.check(self.task)
        except ValidationError as error:
            raise Invalid(from_pydantic(error.errors()).reason) from None
        except Problem as problem:
            raise Invalid(problem.reason) from None
        if explain and self.left_out:
            raise Conflict("explain needs the memory, which this export left out.")
        asked, found = rows.questions(x, ids), []
        for inputs in self._inputs(asked):
            answer = Answer.of(self._view, inputs, top, options.levels)
            answer.add_abstentions(options.precision)
            if reasons:
                answer.extras["reasons"] = list(self._reasons(inputs, reasons))
            if explain:
                novelty, similar = looks.explanation(self._state, inputs, explain, True)
                answer.add_novelty(novelty)
                answer.extras["similar"] = similar
            sent = msgspec.json.encode(answer.as_json().predictions)
            found += msgspec.json.decode(sent, type=list[Prediction])  # as the client would
        for prediction, id in zip(found, asked.parts.get("id", ()), strict=False):
            prediction.id = None if id is None else str(id)
        return found

    def _reasons(self, inputs: RawInputs, count: int) -> Iterator[list[Reason]]:
        for some in pieces(inputs, count):
            causes, variants = varied(self._view, some, count)
            yield from measured(self._view, some, causes, self._embedded(variants), count)

    def _embedded(self, inputs: RawInputs) -> RawInputs:
        if self._encoder:
            texts = [text_of(self._view.schema.fields, record) for record in inputs.records]
            inputs.embeddings = self._encoder.encode(texts)
        return inputs

    def _inputs(self, asked: rows.Columns) -> Iterator[RawInputs]:
        if self._view.predictor is None:
            raise NotTaught("The model had learned nothing when it was exported.")
        for start in range(0, len(asked), ROWS_AT_ONCE):
            x = asked.parts["x"][start : start + ROWS_AT_ONCE]
            try:
                inputs = as_inputs(x, start)
                self._view.check_question(inputs)
            except Problem as problem:
                raise Invalid(problem.reason, problem.row and problem.row + start) from None
            yield self._embedded(inputs)


def as_inputs(x: Any, start: int = 0) -> RawInputs:
    """Rows as a server would read them from the client. `start` rows came before them."""
    return (
        RawInputs.from_array(x)
        if rows.is_array(x)
        else RawInputs.from_values([*_as_sent(x, start)])
    )


def _as_sent(values: list[Any], start: int) -> Iterator[X]:
    """Through JSON, so that dates, decimals and missing values mean what they do to a server."""
    for row, value in enumerate(values, start + 1):
        try:
            yield _decode(rows.encode(rows.plain(value)))
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise Invalid(f"x cannot be read: {error}.", row) from None


def _encoder(text: TextSpec, chosen: str | os.PathLike[str] | None) -> Encoder | None:
    if text.encoder is None:
        return None
    allowed = Options.with_environment().encoders
    if chosen is None and text.encoder not in (DEFAULT_ALLOWED if allowed is None else allowed):
        raise EncoderError(
            f"it needs the encoder {text.encoder!r}. If you trust that, pass it as encoder=."
        )
    name = os.fspath(chosen or text.encoder)
    return Encoders([name]).open(name, text.revision)
