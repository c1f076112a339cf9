"""Fits that do not go live, and runs that were restored. The fit that is served stays so."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column(
        "fits", sa.Column("held_back", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("evaluations", sa.Column("restored_as", sa.Integer))
