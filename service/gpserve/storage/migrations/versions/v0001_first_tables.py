"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _required(name: str, *arguments: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *arguments, nullable=False, **options)


def _owner(**options: Any) -> sa.Column[Any]:
    owner = sa.ForeignKey("surrogates.id", ondelete="CASCADE")
    return _required("surrogate_id", _Key, owner, **options)


def _job_columns() -> list[sa.Column[Any]]:
    return [
        _required("id", _Key, primary_key=True),
        _owner(),
        _required("state", sa.Text, index=True),
        _required("progress", sa.Double, server_default="0"),
        sa.Column("stage", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("error_status", sa.Integer),
        _required("attempts", sa.Integer, server_default="0"),
        sa.Column("claim", sa.Text),
        sa.Column("seconds", sa.Double),
        _required("created_at", sa.Double),
        sa.Column("started_at", sa.Double),
        sa.Column("ended_at", sa.Double),
    ]


def upgrade() -> None:
    op.create_table(
        "surrogates",
        _required("id", _Key, primary_key=True),
        _required("name", sa.Text, unique=True),
        _required("definition", sa.JSON),
        sa.Column("default_fit", sa.Integer),
        _required("revision", sa.Integer, server_default="0"),
        _required("created_at", sa.Double),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "evaluations",
        _owner(primary_key=True),
        _required("id", sa.Integer, primary_key=True, autoincrement=False),
        _required("split", sa.Text),
        _required("added_in", sa.Integer),
        sa.Column("withdrawn_in", sa.Integer),
        _required("x", sa.JSON),
        _required("y", sa.JSON),
        sa.Column("y_std", sa.JSON),
        sa.Column("label", sa.JSON),
        _required("created_at", sa.Double),
        sa.Index("ix_evaluations_split", "surrogate_id", "split", "withdrawn_in", "added_in"),
    )
    op.create_table(
        "fits",
        *_job_columns(),
        _required("number", sa.Integer),
        _required("revision", sa.Integer),
        _required("row_count", sa.Integer),
        _required("options", sa.JSON),
        sa.Column("outputs", sa.JSON),
        sa.UniqueConstraint("surrogate_id", "number"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "models",
        _required("fit_id", _Key, sa.ForeignKey("fits.id", ondelete="CASCADE"), primary_key=True),
        _required("content", sa.LargeBinary),
    )
    op.create_table(
        "analyses",
        *_job_columns(),
        _required("key", sa.Text),
        _required("queue", sa.Text),
        _required("task", sa.Text),
        _required("request", sa.JSON),
        _required("size", sa.BigInteger, server_default="0"),
        sa.Column("media_type", sa.Text),
        sa.Column("content", sa.LargeBinary),
        sa.UniqueConstraint("surrogate_id", "key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "suggestion_requests",
        _owner(primary_key=True),
        _required("id", sa.Integer, primary_key=True, autoincrement=False),
        _required("state", sa.Text),
        _required("parameters", sa.JSON),
        sa.Column("answer", sa.JSON),
        _required("created_at", sa.Double),
        sa.Index("ix_suggestion_requests_state", "surrogate_id", "state"),
    )
    op.create_table(
        "suggestions",
        _owner(primary_key=True),
        _required("id", sa.Integer, primary_key=True, autoincrement=False),
        _required("request_id", sa.Integer),
        _required("x", sa.JSON),
        _required("tolerance", sa.JSON),
        _required("state", sa.Text),
        _required("evaluation_id", sa.Integer),
        _required("created_at", sa.Double),
        _required("expires_at", sa.Double),
        sa.Index("ix_suggestions_state", "surrogate_id", "state"),
    )
    op.create_table(
        "receipts",
        _owner(primary_key=True),
        _required("operation", sa.Text, primary_key=True),
        _required("key", sa.Text, primary_key=True),
        _required("fingerprint", sa.Text),
        _required("answer", sa.JSON),
    )
    op.create_table(
        "workers",
        _required("id", sa.Text, primary_key=True),
        _required("machine", sa.Text),
        _required("pid", sa.Integer),
        _required("expires_at", sa.Double),
    )
