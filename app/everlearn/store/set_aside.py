"""The exemplars of journal entries that could not be learned, kept so that they can be resent."""

from sqlalchemy import Connection, delete, insert, select

from everlearn.store.tables import set_aside

column = set_aside.c


def put(connection: Connection, model_id: int, entry: int, exemplars: str) -> None:
    connection.execute(delete(set_aside).where(column.model_id == model_id, column.entry == entry))
    connection.execute(
        insert(set_aside).values(model_id=model_id, entry=entry, exemplars=exemplars)
    )


def every(connection: Connection, model_id: int) -> dict[int, str]:
    query = select(column.entry, column.exemplars).where(column.model_id == model_id)
    return {row.entry: row.exemplars for row in connection.execute(query.order_by(column.entry))}


def drop_before(connection: Connection, model_id: int, entry: int) -> None:
    connection.execute(delete(set_aside).where(column.model_id == model_id, column.entry < entry))
