"""Alembic runs this file, in the transaction that `gpserve.storage.migrate` has opened."""

from alembic import context

from gpserve.storage.database import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
