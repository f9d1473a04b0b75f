"""The database's tables. `migrations/` creates them; a test keeps the two equal."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
    }
)


def required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def model_table(name: str, *parts: Any) -> Table:
    """A table whose rows belong to one model, and go when it goes."""
    owner = Column(
        "model_id", Integer, ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
    )
    return Table(name, metadata, owner, *parts)


def part_range() -> tuple[Column[Any], ...]:
    """The rows of `parts` that hold a state's large arrays. By default there are none."""
    ends = {"first_part": "1", "last_part": "0"}
    return tuple(required(name, BigInteger, server_default=end) for name, end in ends.items())


server = Table("server", metadata, Column("name", Text, primary_key=True), required("value", Text))

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    required("name", Text, unique=True),
    required("digest", LargeBinary, unique=True),
    required("models", Text),  # names and not ids, as a model may be created after the key
    required("role", Text),
    required("created_at", Double),
)

models = Table(
    "models",
    metadata,
    Column("id", Integer, primary_key=True),
    required("name", Text, unique=True),
    required("spec", Text),
    required("schema", Text),  # includes the journal's changes, so may be ahead of the learner's
    required("created_at", Double),
    required("epoch", BigInteger),  # goes up when a replica takes over the training
    required("entries", BigInteger),  # the number of the last journal entry
    required("stored", BigInteger),  # how many exemplars it has been sent
    required("asked", BigInteger),  # the number of the last pending row
    required("journal_rows", BigInteger),
    required("journal_bytes", BigInteger),
    required("checkpointed", BigInteger),  # the last entry that the checkpoint includes
    required("settled", Boolean),  # whether the checkpoint has finished its rehearsal
    required("summary", Text),  # the checkpoint's headline figures
    required("undone", Text),  # the ranges of positions that restores have undone
    Column("fault", Text),  # why it cannot learn, if it cannot
    required("assumed", BigInteger, server_default="0"),  # labels are assumed up to this row
    sqlite_autoincrement=True,  # a re-created name must not inherit its old id
)

journal = model_table(
    "journal",
    required("entry", BigInteger, primary_key=True),
    required("kind", Text),
    required("rows", Integer),
    required("stored", BigInteger),  # the model's position after this entry
    required("created_at", Double),
    Column("schema", Text),  # only where the entry changes it
    required("payload", LargeBinary),
)

checkpoints = model_table(
    "checkpoints", required("schema", Text), required("state", LargeBinary), *part_range()
)

parts = model_table(
    "parts", required("number", BigInteger, primary_key=True), required("data", LargeBinary)
)

# A row is in the memory from entry `added` until entry `removed` (0 while it still is).
# Rows that have left are kept only while a snapshot includes them.
exemplars = model_table(
    "exemplars",
    required("removed", BigInteger, primary_key=True),
    required("slot", Integer, primary_key=True),
    required("added", BigInteger),
    required("position", BigInteger),
    Column("id", Text),
    required("marks", LargeBinary),
    required("y", LargeBinary),
    required("x", LargeBinary),
    Column("checksum", BigInteger),  # null in rows that format 1 wrote
)

snapshots = model_table(
    "snapshots",
    required("entry", BigInteger, primary_key=True),
    required("kind", Text),
    required("note", Text),
    required("created_at", Double),
    required("position", BigInteger),
    required("predates_erasure", Boolean),
    required("state", LargeBinary),
    *part_range(),
    required("size", BigInteger, server_default="0"),  # how many exemplars it has
    Column("exact_state", LargeBinary),  # `state` with traces of recent rows; an erasure drops it
    required("summary", Text, server_default="{}"),
)

receipts = model_table(
    "receipts",
    required("key", Text, primary_key=True),  # hashed, because it may be an id that is erased
    required("digest", LargeBinary),
    required("created_at", Double),
    required("accepted", Integer),
    required("created", Boolean),
    required("stored", BigInteger),
    required("learned", BigInteger),
    Index("ix_receipts_stored", "model_id", "stored"),
)

pending = model_table(
    "pending",
    required("id", Text, primary_key=True),
    required("number", BigInteger),
    required("created_at", Double),
    required("labels", Text),  # the last few, each with the position at which it was taught
    required("answer", LargeBinary),
    required("x", LargeBinary),
    required("form", Text, server_default=""),  # `PendingRow` explains this and `position`
    Column("checksum", BigInteger),
    required("position", BigInteger, server_default="0"),
    Index("ix_pending_number", "model_id", "number"),
    Index("ix_pending_created_at", "model_id", "created_at"),
)

# Stored because the replica that answers a command may not be the one that ran it.
outcomes = model_table(
    "outcomes",
    required("entry", BigInteger, primary_key=True),
    required("created_at", Double),
    required("outcome", Text),
)

set_aside = model_table(
    "set_aside", required("entry", BigInteger, primary_key=True), required("exemplars", Text)
)
