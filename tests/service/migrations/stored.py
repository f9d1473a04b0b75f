"""Servers that start on a database from tests/fixtures/format-N/."""

import lzma
import sqlite3
import time
from contextlib import closing

from sqlalchemy import MetaData, NullPool, create_engine, insert, select, text

from everlearn.store.database import migrate
from servers import FIXTURES, Server

VERSION_TABLES = {1: "alembic_version", 2: "everlearn_version"}  # on PostgreSQL


def unpacked(format, name):
    return lzma.decompress((FIXTURES / f"format-{format}/{name}.xz").read_bytes())


def engine_of(server):
    url = server.database or f"sqlite:///{server.data}/everlearn.db"
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)


def tables_in(connection):
    (found := MetaData()).reflect(connection)
    return [table for table in found.sorted_tables if table.name not in VERSION_TABLES.values()]


def as_left_by(format, folder, url, **options):
    """A server, not yet started, whose database is as that format left it."""
    server = Server(folder, url, **options)
    server.data.mkdir()
    (file := server.data / "everlearn.db").write_bytes(unpacked(format, "everlearn.db"))
    with closing(sqlite3.connect(file)) as stored, stored:
        (revision,) = stored.execute("SELECT * FROM alembic_version").fetchone()
        for expiring in "receipts", "pending":
            stored.execute(f"UPDATE {expiring} SET created_at = ?", [time.time()])
    if url:
        source = create_engine(f"sqlite:///{file}", poolclass=NullPool)
        with source.connect() as old, engine_of(server).begin() as new:
            migrate(new, revision, VERSION_TABLES[format])
            for table in tables_in(new):
                if rows := old.execute(select(table)).mappings().all():
                    new.execute(insert(table), [dict(row) for row in rows])
            new.execute(text("SELECT setval('models_id_seq', (SELECT max(id) FROM models))"))
    return server
