"""One model: teaching it, asking it, and putting it right."""

import io
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from everlearn import limits
from everlearn.answers import (
    Change,
    Erased,
    Exemplar,
    Label,
    Labelled,
    Page,
    Prediction,
    Predictions,
    RestorePreview,
    Review,
    Snapshot,
    Snapshots,
    Status,
    Taught,
    Undone,
    Unlabelled,
    Upload,
    Uploads,
    Wait,
)
from everlearn.client import batches, paths, rows
from everlearn.client.connection import NPZ, Connection
from everlearn.client.errors import EverlearnError, Invalid
from everlearn.client.paths import segment
from everlearn.client.sending import Accepted, Sender, check_learned

T = TypeVar("T")
Outcome = dict[str, Any]


class Model:
    """Get one from `Client.model`.

    `x` is one input (a text, a record, or a flat list of numbers) or many: a list, a NumPy array,
    or a pandas or Polars frame. `y` and `ids` follow it, by position.
    """

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self.name = connection, name
        self.path = f"/v1/models/{segment(name)}"
        self._sender = Sender(connection, self.path)

    def __repr__(self) -> str:
        return f"<Model {self.name} at {self._connection.url}>"

    def teach(
        self, x: Any, y: Any, ids: Any = None, *, weights: Any = None, wait: Wait = "learned"
    ) -> Taught:
        """Store exemplars and, by default, wait until predictions reflect them.

        A row with a weight counts as that many rows.
        """
        given = rows.weighted(rows.exemplars(x, y, ids), weights)
        parts = self._store(Taught, "exemplars", given, wait, create=False)
        if not parts:
            return Taught(accepted=0, position=self.status(wait).position)
        return Taught(accepted=sum(part.accepted for part in parts), position=parts[-1].position)

    def label(self, ids: Any, y: Any, *, weights: Any = None, wait: Wait = "learned") -> Labelled:
        """Teach the right answers for rows that were predicted with ids."""
        parts = self._store(Labelled, "labels", rows.weighted(rows.labels(ids, y), weights), wait)
        return Labelled(
            accepted=sum(part.accepted for part in parts),
            corrected=sum(part.corrected for part in parts),
            unchanged=sum(part.unchanged for part in parts),
            missing=[id for part in parts for id in part.missing],
            position=(parts[-1] if parts else self.status(wait)).position,
            retired=[id for part in parts for id in part.retired],
        )

    def predict(self, x: Any, ids: Any = None) -> Any:
        """The answer for one input, or a list of answers for many."""
        asked, said = rows.questions(x, ids), []
        for batch in batches.batches(asked, limits.ANSWER_ITEMS // limits.OUTPUTS):
            # Arrays come back faster, and whoever sends them has NumPy loaded.
            reply = self._sender.send("predictions", batch, {"Accept": batch.media_type}, top=0)
            if reply.headers["content-type"] == NPZ:
                import numpy as np

                said += np.load(io.BytesIO(reply.content))["y"].tolist()
            else:
                said += [row.y for row in self._connection.decode(Predictions, reply).predictions]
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
        traffic: bool = True,
    ) -> list[Prediction]:
        """Each answer with its confidence and `top` probabilities, or its interval.

        `explain` adds a novelty score and that many similar exemplars, and `reasons` that many
        of the fields and words that moved the answer. `quantiles` are levels, such as 0.9. With a
        `precision`, answers `abstain` unless they are sure enough to be right that often.
        With `traffic=False`, the rows raise and clear no alert about fields or inputs.
        """
        levels = ",".join(map(str, quantiles))
        extras = {"reasons": reasons or None, "quantiles": levels or None, "precision": precision}
        extras["traffic"] = None if traffic else "false"
        items = max(top, limits.OUTPUTS) * (1 + len(quantiles) + max(reasons, 0)) + max(explain, 0)
        found = []
        for batch in batches.batches(rows.questions(x, ids), max(limits.ANSWER_ITEMS // items, 1)):
            reply = self._sender.send("predictions", batch, {}, top=top, explain=explain, **extras)
            found += self._connection.decode(Predictions, reply).predictions
        return found

    def status(self, wait: Wait = "stored") -> Status:
        return self._call(Status, "GET", "", wait=wait, waits=wait != "stored")

    def quality(self) -> dict[str, Any]:
        """Figures over time, overall and by class."""
        return self._call(Outcome, "GET", "/quality")

    def evaluate(self, x: Any, y: Any, *, weights: Any = None) -> dict[str, Any]:
        """The quality figures for these rows, which are neither learned nor kept."""
        given, status = rows.weighted(rows.exemplars(x, y, None), weights), self.status()
        most = min(limits.ROWS, limits.ANSWER_ITEMS // (status.outputs or 1))
        if (first := next(batches.batches(given, most), None)) is None:
            raise Invalid("There are no rows to evaluate.")
        if first.rows == len(given):
            return self._connection.decode(Outcome, self._sender.send("evaluations", first, {}))
        from everlearn.client.evaluation import evaluated  # it loads NumPy

        return evaluated(status, given, self.predictions)

    def uploads(self) -> list[Upload]:
        """The recent ones, newest first. `undo` takes one's `first` and `last`."""
        return self._call(Uploads, "GET", "/uploads").uploads

    def review(self, limit: int = 20) -> list[Unlabelled]:
        """Rows that were predicted with an id and have no label, those worth labelling first."""
        return self._call(Review, "GET", "/review", limit=limit).rows

    def suspects(self, limit: int = 20) -> list[Exemplar]:
        """Exemplars whose labels look wrong, likeliest first, each with a `suggestion`."""
        return self._call(Page, "GET", "/exemplars", suspect=True, limit=limit).exemplars

    def exemplars(
        self, y: Label | None = None, *, words: str | None = None, corrected: bool | None = None
    ) -> Iterator[Exemplar]:
        """What the memory holds: all, or one class, or those whose id or text has these words."""
        page = Page([], "")
        only = {"y": None if y is None else paths.spelled(y), "q": words, "corrected": corrected}
        while page.cursor is not None:
            page = self._call(Page, "GET", "/exemplars", cursor=page.cursor, limit=1000, **only)
            yield from page.exemplars

    def exemplar(self, id: str | int | None = None, *, position: int | None = None) -> Exemplar:
        """One that the memory holds."""
        route, by = paths.exemplar(id, position)
        return self._call(Exemplar, "GET", route, by=by)

    def set_aside(self) -> list[Exemplar]:
        """Exemplars that were stored but could not be learned."""
        never_held = {"count": 1, "dormant": False, "held_out": False}
        found = self._call(Outcome, "GET", "/set-aside")["exemplars"]
        return [msgspec.convert(never_held | row, Exemplar) for row in found]

    def correct(
        self,
        id: str | int | None = None,
        y: Any = None,
        *,
        x: Any = None,
        position: int | None = None,
    ) -> Outcome:
        """Make one input get this answer. Name it by `x`, or by an id that was taught or predicted.

        An exemplar without an id may be named by its position.
        """
        if position is not None:
            x = self.exemplar(id, position=position).x
        (change,) = self.correct_many(None if x is None else [x], [y], None if id is None else [id])
        named = position if id is None else str(id)
        return {"corrected": named, "y": y, "before": change.before, "after": change.after}

    def correct_many(self, x: Any = None, y: Any = None, ids: Any = None) -> list[Change]:
        """Like `correct`, for many inputs or ids."""
        return self._sender.correct(rows.corrections(x, y, ids))

    def erase(self, id: str | int | None = None, *, position: int | None = None) -> Outcome:
        """Remove an exemplar from every place that holds it."""
        route, by = paths.exemplar(id, position)
        return self._once("DELETE", route, by=by)

    def erase_many(self, ids: Iterable[str | int]) -> Erased:
        """Erase many ids at the cost of one. Those that are not held are `missing`."""
        if isinstance(ids, str | bytes):
            raise Invalid("ids must be a list. For one id, use `erase`.")
        ids, whole = list(ids), Erased([], [])
        for start in range(0, len(ids), limits.ERASURE_IDS):
            body = {"ids": ids[start : start + limits.ERASURE_IDS]}
            try:
                part = self._call(Erased, "POST", "/erasures", body, repeatable=False, waits=True)
            except EverlearnError as error:
                error.row = error.row and error.row + start
                error.reason += f" The first {start:,} ids were erased." if start else ""
                raise
            whole = Erased(whole.erased + part.erased, whole.missing + part.missing, part.note)
        return whole

    def rename_class(self, label: Label, to: Label) -> Outcome:
        """If `to` is a class already, the two are merged."""
        return self._once("PATCH", f"/classes/{segment(label)}", {"y": to})

    def retire_class(self, label: Label) -> Outcome:
        return self._once("DELETE", f"/classes/{segment(label)}")

    def rebuild(self) -> Outcome:
        """Train new weights from the memory alone."""
        return self._once("POST", "/rebuild")

    def undo(self, first: int, last: int) -> Undone:
        """Take back what the rows at these positions taught, ends included."""
        body = {"from": first, "to": last}
        return self._call(Undone, "POST", "/undo", body, repeatable=False, waits=True)

    def serve(self, weights: int | Literal["live", "if-better"]) -> Status:
        """Answer from a snapshot's weights, the newest, or the last to have proved better."""
        return self.change(serving=weights if isinstance(weights, str) else {"snapshot": weights})

    def snapshot(self, note: str = "") -> int:
        """Keep the weights and memory as they are, and return the snapshot's id."""
        return self._once("POST", "/snapshots", {"note": note})["id"]

    def snapshots(self) -> list[Snapshot]:
        return self._call(Snapshots, "GET", "/snapshots").snapshots

    def preview_restore(self, snapshot: int) -> RestorePreview:
        """What `restore` would reverse and reinstate. Nothing changes."""
        return self._call(RestorePreview, "GET", f"/snapshots/{segment(snapshot)}")

    def restore(self, snapshot: int) -> Outcome:
        """Restoring the answer's `undo` reverses this."""
        return self._once("POST", f"/snapshots/{segment(snapshot)}/restore")

    def delete_snapshot(self, snapshot: int) -> None:
        self._call(Outcome, "DELETE", f"/snapshots/{segment(snapshot)}", repeatable=False)

    def change(self, **settings: Any) -> Status:
        """Change what can change on a live model, such as `memory={"capacity": 500}`."""
        return self._call(Status, "PATCH", "", settings, waits=True)

    def export(self, file: str | os.PathLike[str], *, memory: bool = True) -> dict[str, int]:
        """Write the model to a file, which is replaced only once the new one is complete.

        Without the `memory`, it says how many `exemplars` and `corrections` were left out.
        """
        reply = self._connection.request("GET", f"{self.path}/archive", memory=memory and None)
        partial = Path(f"{os.fspath(file)}.{uuid.uuid4().hex[:8]}.partial")
        try:
            partial.write_bytes(reply.content)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
        counts = re.findall(r"(\w+)=(\d+)", reply.headers.get("everlearn-left-out", ""))
        return {name: int(count) for name, count in counts}

    def delete(self) -> None:
        """Remove the model with its memory and snapshots."""
        self._call(Outcome, "DELETE", "", repeatable=False)

    def _store(
        self, kind: type[Accepted], route: str, given: rows.Columns, wait: Wait, **query: Any
    ) -> list[Accepted]:
        parts = self._sender.store(kind, route, given, wait, **query)
        if len(parts) > 1 and wait != "stored":  # the server has checked only the last batch
            first = parts[0].position.stored - parts[0].accepted
            check_learned(self.status(), first, parts[-1].position.stored)
        return parts

    def _call(self, kind: type[T], method: str, route: str, json: Any = None, **options: Any) -> T:
        return self._connection.call(kind, method, self.path + route, json, **options)

    def _once(self, method: str, route: str, json: Any = None, **query: Any) -> Outcome:
        """For changes that would do something else, or fail, the second time."""
        return self._call(Outcome, method, route, json, repeatable=False, waits=True, **query)
