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

ONE_WORKER = {
    "EVERLEARN_WORKERS": "1"
}  # or a shared server would keep starting and retiring spares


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
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def database(engine, request):
    """Gives the --database value for a new, empty database of each kind."""
    return request.getfixturevalue("new_postgres") if engine == "postgres" else lambda: None


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One SQLite server for every test that only needs models of its own."""
    running = Server(tmp_path_factory.mktemp("server"), env=ONE_WORKER).start()
    yield running
    running.close()


@pytest.fixture(scope="session")
def postgres_server(new_postgres, tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("server"), new_postgres(), env=ONE_WORKER).start()
    yield running
    running.close()


@pytest.fixture(scope="session")
def each_server(engine, request):
    """Like `server`, once on each kind of database."""
    return request.getfixturevalue("postgres_server" if engine == "postgres" else "server")


@pytest.fixture(autouse=True)
def delete_new_models(request):
    """A model that a test left in a shared server would go on rehearsing beside later tests."""
    shared = {"server", "each_server"} & set(request.fixturenames)
    before = {running: running.names() for running in map(request.getfixturevalue, shared)}
    yield
    for running, names in before.items():
        for name in running.names() - names:
            running.model(None, name).call("DELETE")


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
