"""Everything that the client raises."""


class EverlearnError(Exception):
    """Raised as it is for a fault in the server; its subclasses cover the rest."""

    def __init__(
        self, reason: str, row: int | None = None, status: int | None = None, kind: str = ""
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.row = row
        """The row at fault in the caller's whole input, counting from 1."""
        self.status = status
        """The HTTP status, if the server answered."""
        self.kind = kind
        """The server's stable name for the problem, such as `journal-full`."""
        self.stored: int | None = None
        """When teaching or labelling: how many of the first rows were stored before this."""
        self.applied: bool | None = False
        """Whether the last request took effect; None if there is no telling."""
        self.in_doubt = 0
        """How many rows after the `stored` ones may be stored too, as their answer was lost."""

    def __str__(self) -> str:
        text = self.reason if self.row is None else f"Row {self.row}: {self.reason}"
        if self.stored is None:
            return text
        if not self.stored and not self.in_doubt:
            return f"{text} No row was stored."
        doubt = f", and the next {self.in_doubt:,} may have been" if self.in_doubt else ""
        return f"{text} The first {self.stored:,} rows were stored{doubt}."


class Invalid(EverlearnError, ValueError):
    """The input is wrong or too large, so sending it again would not help."""


class NotAllowed(EverlearnError):
    """The key is missing, wrong or only for reading."""


class NotFound(EverlearnError, LookupError):
    """There is no such model, exemplar, class or snapshot."""


class Conflict(EverlearnError):
    """The request does not suit the model as it is."""


class NotTaught(Conflict):
    """The model has learned nothing yet, so it cannot predict."""


class Unavailable(EverlearnError):
    """The server could not be reached, or stayed too busy."""


class Unfinished(EverlearnError, TimeoutError):
    """The wait ran out. The work is durable and will still be done, so do not ask for it again."""
