"""Runs the migrations on the connection that the server passes in, inside its transaction."""

from alembic import context

from everlearn.store.tables import metadata

context.configure(**context.config.attributes, target_metadata=metadata)
context.run_migrations()
