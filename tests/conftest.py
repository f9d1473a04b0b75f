"""Fixtures that start real servers. Tests that take `database` run on SQLite and PostgreSQL."""

import os
import uuid
from itertools import count

import pytest
from hypothesis import settings
from sqlalchemy import create_engine, make_url
from threadpoolctl import threadpool_limits

from servers import Server, skip_or_fail

threadpool_limits(1)  # as in the server; more threads only slow small matrices down
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def new_postgres():
    """Makes an empty PostgreSQL database and returns its URL."""
    address = os.environ.get("TEST_POSTGRES_URL")
    if not address:
        skip_or_fail("set TEST_POSTGRES_URL to a PostgreSQL on which databases may be created")
    url, names = make_url(address), []
    admin = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")

    def run(statement):
        with admin.connect() as connection:
            connection.exec_driver_sql(statement)

    def create(options=""):
        names.append(f"everlearn_test_{uuid.uuid4().hex}")
        run(f"CREATE DATABASE {names[-1]} {options}")
        return url.set(database=names[-1]).render_as_string(hide_password=False)

    yield create
    for name in names:
        run(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def database(request):
    """Gives the --database value for a new, empty database of each kind."""
    return request.getfixturevalue("new_postgres") if request.param == "postgres" else lambda: None


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One SQLite server for every test that only needs models of its own."""
    running = Server(tmp_path_factory.mktemp("server")).start()
    yield running
    running.close()


@pytest.fixture(scope="session")
def each_server(database, request, tmp_path_factory):
    """Like `server`, once on each kind of database."""
    if url := database():
        running = Server(tmp_path_factory.mktemp("server"), url).start()
        yield running
        running.close()
    else:
        yield request.getfixturevalue("server")


@pytest.fixture
def start_server(tmp_path):
    """Starts servers of the test's own, which it may kill; takes `Server`'s options."""
    started, numbers = [], count()

    def start(database=None, ready=True, **options):
        running = Server(tmp_path / f"server-{next(numbers)}", database, **options)
        started.append(running)
        running.launch()
        if ready:
            running.wait_until_ready()
        return running

    yield start
    for running in started:
        running.close()
