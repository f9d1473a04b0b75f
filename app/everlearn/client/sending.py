"""Sends rows to one model in batches. An error names its row, and how many rows were stored."""

import uuid
from typing import Any, TypeVar

import httpx

from everlearn.answers import Change, Corrected, Labelled, Status, Taught, Wait
from everlearn.client.batches import EncodedBatch, batches
from everlearn.client.connection import Connection
from everlearn.client.errors import EverlearnError
from everlearn.client.rows import Columns

Accepted = TypeVar("Accepted", Taught, Labelled)


class Sender:
    def __init__(self, connection: Connection, path: str) -> None:
        self._connection, self._path = connection, path

    def send(
        self, route: str, batch: EncodedBatch, headers: dict[str, str], **options: Any
    ) -> httpx.Response:
        path, headers = f"{self._path}/{route}", headers | {"Content-Type": batch.media_type}
        try:
            return self._connection.request("POST", path, batch.body, headers, **options)
        except EverlearnError as error:
            error.row = error.row and error.row + batch.start
            raise

    def store(
        self, kind: type[Accepted], route: str, given: Columns, wait: Wait, **query: Any
    ) -> list[Accepted]:
        """Only the last batch waits, so that the server learns while the others are sent."""
        answers: list[Accepted] = []
        stored = sending = 0
        try:
            for batch in batches(given):
                sending, key = batch.rows, {"Idempotency-Key": uuid.uuid4().hex}
                waits = wait != "stored" and stored + sending == len(given)
                reply = self.send(
                    route, batch, key, wait=wait if waits else None, waits=waits, **query
                )
                answers.append(self._connection.decode(kind, reply))
                stored += sending
        except EverlearnError as error:
            _note_progress(error, stored, sending)
            raise
        return answers

    def correct(self, given: Columns) -> list[Change]:
        changes: list[Change] = []
        for batch in batches(given):
            try:
                reply = self.send("corrections", batch, {}, waits=True)
            except EverlearnError as error:
                _note_progress(error, batch.start, batch.rows)
                raise
            changes += self._connection.decode(Corrected, reply).corrections
        return changes


def _note_progress(error: EverlearnError, stored: int, sending: int) -> None:
    error.stored = stored + (sending if error.applied else 0)
    error.in_doubt = sending if error.applied is None else 0


def check_learned(status: Status, after: int, through: int) -> None:
    """Raise if any exemplar between these positions was set aside."""
    for failure in status.set_aside:
        if after < failure["last"] and failure["first"] <= through:
            raise EverlearnError(
                f"Exemplars {failure['first']} to {failure['last']} were stored, but learning "
                f"failed ({failure['error']}). The model's set-aside list gives them back.",
                kind="set-aside",
            )
