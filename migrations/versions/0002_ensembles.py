"""Convert each model from format 1, and add the table of parts.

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
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import read_stored
from everlearn.store.database import Unavailable
from everlearn.store.exemplars import live

revision = "0002"
down_revision = "0001"

log = logging.getLogger("everlearn")


def table(name: str, *columns: str) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns))


server = table("server", "name", "value")
models = table("models", "id", "name", "spec", "settled")
checkpoints = table("checkpoints", "model_id", "state")
exemplars = table("exemplars", "marks")
pending = table("pending", "model_id", "number", "answer")
# One would go on writing format 1. Newer replicas have no such connections until this is done.
OLD_REPLICAS = sa.text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    "AND application_name LIKE 'everlearn %' AND application_name <> 'everlearn starting'"
)


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql" and connection.scalar(OLD_REPLICAS):
        raise Unavailable("an older Everlearn is using it. Stop every replica before upgrading")
    add_parts()
    stopped = server.update().where(server.c.name == "stopped_cleanly")
    connection.execute(stopped.values(name="shown", value="{}"))
    kept = sa.func.substr(exemplars.c.marks, 1, format_1.MARKS_KEPT)
    marks = kept.op("||")(sa.literal(format_1.NO_FOLD, sa.LargeBinary))
    connection.execute(exemplars.update().values(marks=sa.cast(marks, sa.LargeBinary)))
    for id, name, spec, _ in connection.execute(models.select().order_by(models.c.id)).all():
        log.info("Converting model %s from format 1", name)
        convert_checkpoint(connection, id, name)
        if read_spec(spec).task == "regression":
            convert_pending(connection, id)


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


def convert_checkpoint(connection: sa.Connection, model_id: int, name: str) -> None:
    """One that is damaged is left as it is, and so goes on being reported."""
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
    """Each amount's margin becomes the two ends of its interval."""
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
