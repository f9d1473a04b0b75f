"""Choosing the kind of database from the operator's options."""

from contextlib import closing
from importlib.util import find_spec

from everlearn.options import Options
from everlearn.store import server_values
from everlearn.store.database import Database, Unavailable
from everlearn.store.sqlite import Sqlite
from everlearn.store.sqlite.files import beside_server


def open_database(options: Options) -> Database:
    """Open it, creating and migrating it as needed."""
    if path := options.sqlite_path:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            return Sqlite(path)
        except OSError as error:
            raise Unavailable(f"{path.parent} cannot be written to ({error.strerror})") from error
    if not (options.database and options.database.startswith(("postgresql://", "postgres://"))):
        raise Unavailable("its URL must start with sqlite:/// or postgresql://")
    if find_spec("psycopg") is None:
        raise Unavailable("PostgreSQL needs Everlearn installed with its `postgres` extra")
    from everlearn.store.postgres import Postgres

    return Postgres(options.database)


def read_api_key(options: Options) -> str | None:
    if path := options.sqlite_path:
        with beside_server(path) as connection:
            return server_values.get(connection, server_values.API_KEY)
    with closing(open_database(options)) as database:
        return database.read(server_values.get, server_values.API_KEY)
