"""Convert each model from format 1, and add the tables and columns of format 2.

A snapshot is converted when it is restored, because most never are and each would grow fourfold.
"""

import logging
from contextlib import suppress

import msgspec
import sqlalchemy as sa
from alembic import op

from everlearn.service.errors import Damaged
from everlearn.service.migrations import format_1
from everlearn.service.model.packing import pack
from everlearn.service.model.schema import read_schema
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import read_stored
from everlearn.store.exemplars import live
from everlearn.store.receipts import hashed
from everlearn.store.server_values import ask_for_scrub

revision = "0002"
down_revision = "0001"

log = logging.getLogger("everlearn")


def table(name: str, *columns: str) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns))


server = table("server", "name", "value")
models = table("models", "id", "name", "spec", "schema", "settled")
checkpoints = table("checkpoints", "model_id", "state")
exemplars = table("exemplars", "model_id", "added", "removed", "marks")
pending = table("pending", "model_id", "number", "created_at", "answer", "form")
receipts = table("receipts", "model_id", "key")
snapshots = table("snapshots", "model_id", "entry", "size")


def upgrade() -> None:
    connection = op.get_bind()
    add_keys()
    add_parts()
    add_columns()
    count_snapshots(connection)
    stopped = server.update().where(server.c.name == "stopped_cleanly")
    connection.execute(stopped.values(name="shown", value="{}"))
    kept = sa.func.substr(exemplars.c.marks, 1, format_1.MARKS_KEPT)
    marks = kept.op("||")(sa.literal(format_1.NO_FOLD, sa.LargeBinary))
    connection.execute(exemplars.update().values(marks=sa.cast(marks, sa.LargeBinary)))
    if newest := connection.scalar(sa.select(sa.func.max(pending.c.created_at))):
        connection.execute(server.insert().values(name="clock", value=f"[{newest}, 0, 0]"))
    for id, name, spec, schema, _ in connection.execute(models.select().order_by("id")).all():
        log.info("Converting model %s from format 1", name)
        convert_checkpoint(connection, id, name)
        hash_keys(connection, id)
        form = read_schema(schema).form
        connection.execute(pending.update().where(pending.c.model_id == id).values(form=form))
        if read_spec(spec).task == "regression":
            convert_pending(connection, id)
    if connection.scalar(sa.select(sa.func.count()).select_from(models)):
        ask_for_scrub(connection)  # to overwrite the idempotency keys that were not hashed


def add_keys() -> None:
    op.create_table(
        "keys",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("models", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_keys"),
        sa.UniqueConstraint("name", name="uq_keys_name"),
        sa.UniqueConstraint("digest", name="uq_keys_digest"),
    )


def add_parts() -> None:
    owner = sa.ForeignKey("models.id", name="fk_parts_model_id", ondelete="CASCADE")
    op.create_table(
        "parts",
        sa.Column("model_id", sa.Integer, owner, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("model_id", "number", name="pk_parts"),
    )
    for name in "checkpoints", "snapshots":
        for column, end in ("first_part", "1"), ("last_part", "0"):
            op.add_column(
                name, sa.Column(column, sa.BigInteger, nullable=False, server_default=end)
            )


def add_columns() -> None:
    op.add_column("exemplars", sa.Column("checksum", sa.BigInteger))
    op.add_column("pending", sa.Column("form", sa.Text, nullable=False, server_default=""))
    op.add_column("pending", sa.Column("checksum", sa.BigInteger))
    for name, column in ("pending", "position"), ("snapshots", "size"), ("models", "assumed"):
        op.add_column(name, sa.Column(column, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("snapshots", sa.Column("exact_state", sa.LargeBinary))
    op.add_column("snapshots", sa.Column("summary", sa.Text, nullable=False, server_default="{}"))


def count_snapshots(connection: sa.Connection) -> None:
    row, entry = exemplars.c, snapshots.c.entry
    is_in = row.added <= entry, (row.removed == 0) | (row.removed > entry)
    size = sa.select(sa.func.count()).where(row.model_id == snapshots.c.model_id, *is_in)
    connection.execute(snapshots.update().values(size=size.scalar_subquery()))


def hash_keys(connection: sa.Connection, model_id: int) -> None:
    own = receipts.c.model_id == model_id
    if keys := connection.scalars(sa.select(receipts.c.key).where(own)).all():
        write = receipts.update().where(own, receipts.c.key == sa.bindparam("sent"))
        connection.execute(write, [{"sent": key, "key": hashed(key)} for key in keys])


def convert_checkpoint(connection: sa.Connection, model_id: int, name: str) -> None:
    """A damaged checkpoint is left unconverted, so that its model still reports the damage."""
    own = checkpoints.c.model_id == model_id
    packed = connection.scalar(sa.select(checkpoints.c.state).where(own))
    try:
        stored = format_1.upgraded(read_stored(packed or b""), live(connection, model_id))
    except (Damaged, ValueError) as error:
        log.error("Model %s is damaged (%s)", name, error)
    else:
        connection.execute(checkpoints.update().where(own).values(state=pack(stored)))
        # Any rehearsal that was owed was for the old network.
        connection.execute(models.update().where(models.c.id == model_id).values(settled=True))


def convert_pending(connection: sa.Connection, model_id: int) -> None:
    """Regression answers stored a margin, and now store the two ends of the interval."""
    own, number = pending.c.model_id == model_id, pending.c.number
    page = sa.select(number, pending.c.answer).where(own).order_by(number).limit(5000)
    write, last = pending.update().where(own, number == sa.bindparam("which")), 0
    while rows := connection.execute(page.where(number > last)).all():
        changes = []
        for which, answer in rows:
            with suppress(ValueError, TypeError):  # one damaged row must not stop the server
                said, margins = msgspec.msgpack.decode(answer)
                ends = [[y - margin, y + margin] for y, margin in zip(said, margins, strict=True)]
                changes.append({"which": which, "answer": msgspec.msgpack.encode((said, ends))})
        if changes:
            connection.execute(write, changes)
        last = rows[-1].number
