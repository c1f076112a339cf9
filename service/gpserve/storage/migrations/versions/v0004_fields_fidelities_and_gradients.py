"""A run's fidelity, gradients and fields, and a field's coordinates. No stored row changes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _owner() -> sa.Column[Any]:
    key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    owner = sa.ForeignKey("surrogates.id", ondelete="CASCADE")
    return sa.Column("surrogate_id", key, owner, primary_key=True)


def upgrade() -> None:
    op.add_column("evaluations", sa.Column("fidelity", sa.Integer))
    op.add_column("evaluations", sa.Column("gradients", sa.JSON))
    op.add_column("suggestions", sa.Column("fidelity", sa.Integer))
    op.create_table(
        "field_values",
        _owner(),
        sa.Column("output", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("evaluation_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("y", sa.LargeBinary),
        sa.Column("y_std", sa.LargeBinary),
    )
    op.create_table(
        "coordinates",
        _owner(),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("axes", sa.JSON, nullable=False),
    )
