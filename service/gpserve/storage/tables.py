"""The tables. A change here needs a migration; a test compares the two.

Times are seconds since 1970 on the database's clock (`database.now`). On SQLite, DBOS keeps its
own tables in the same file without a prefix, so their names are not available here.
"""

from typing import Any

import sqlalchemy as sa

from gpserve.storage.records import COLUMNS

metadata = sa.MetaData()

ACTIVE = ("queued", "running")
DELETED = "deleted"  # the state of a fit whose row is kept only for its number and its options

_Json = sa.JSON(none_as_null=True)
# SQLite counts a key up by itself only if its type is spelt INTEGER.
_Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _owner(**options: Any) -> sa.Column[int]:
    owner = sa.ForeignKey("surrogates.id", ondelete="CASCADE")
    return sa.Column("surrogate_id", _Key, owner, nullable=False, **options)


def _job_columns() -> list[sa.Column[Any]]:
    """What the workers need of anything that they run."""
    return [
        sa.Column("id", _Key, primary_key=True),
        _owner(),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("progress", sa.Double, nullable=False, server_default="0"),
        sa.Column("stage", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("error_status", sa.Integer),
        sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
        # Only the attempt that holds the claim may report progress or a result.
        sa.Column("claim", sa.Text),
        sa.Column("seconds", sa.Double),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("ended_at", sa.Double),
    ]


# Ids are never used twice (`sqlite_autoincrement`), so a cached model or a job in flight cannot
# be taken for one of a surrogate that was deleted and made again.
surrogates = sa.Table(
    "surrogates",
    metadata,
    sa.Column("id", _Key, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("definition", _Json, nullable=False),  # its outline; see `definitions`
    sa.Column("default_fit", sa.Integer),
    # Counts the changes to the evaluations: each batch added and each row withdrawn.
    sa.Column("revision", sa.Integer, nullable=False, server_default="0"),
    sa.Column("created_at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)

coordinates = sa.Table(
    "coordinates",
    metadata,
    _owner(primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("axes", _Json, nullable=False),
)

# The runs with the ids from `first_id` to `last_id`; see `blocks`.
evaluation_blocks = sa.Table(
    "evaluation_blocks",
    metadata,
    _owner(primary_key=True),
    sa.Column("last_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("first_id", sa.Integer, nullable=False),
    sa.Column("first_revision", sa.Integer, nullable=False),  # in which the first was added
    sa.Column("train", sa.Integer, nullable=False),  # how many are in each split, and not withdrawn
    sa.Column("test", sa.Integer, nullable=False),
    *(sa.Column(name, sa.LargeBinary) for name in COLUMNS),  # null if it is blank
)

field_values = sa.Table(
    "field_values",
    metadata,
    _owner(primary_key=True),
    sa.Column("output", sa.Integer, primary_key=True, autoincrement=False),  # its index
    sa.Column("evaluation_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("y", sa.LargeBinary),  # little-endian float64
    sa.Column("y_std", sa.LargeBinary),
)

fits = sa.Table(
    "fits",
    metadata,
    *_job_columns(),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("row_count", sa.Integer, nullable=False),
    sa.Column("options", _Json, nullable=False),
    sa.Column("outputs", _Json),  # what the fit reports for each output
    # Whether it lacked an output of the fit that it would have replaced.
    sa.Column("held_back", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("new_names", _Json),  # of the variables renamed since its models were stored
    sa.UniqueConstraint("surrogate_id", "number"),
    sqlite_autoincrement=True,
)

# The fitted models of each fit that succeeded, in `model_format`.
models = sa.Table(
    "models",
    metadata,
    sa.Column("fit_id", _Key, sa.ForeignKey("fits.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# Slow work other than a fit, and its result. Any ended row may be deleted and computed again.
analyses = sa.Table(
    "analyses",
    metadata,
    *_job_columns(),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("queue", sa.Text, nullable=False),
    sa.Column("task", sa.Text, nullable=False),
    sa.Column("request", _Json, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("media_type", sa.Text),
    sa.Column("content", sa.LargeBinary),
    sa.UniqueConstraint("surrogate_id", "key"),
    sqlite_autoincrement=True,
)

# Requests for suggestions. They are answered in order, each knowing the points given before it.
suggestion_requests = sa.Table(
    "suggestion_requests",
    metadata,
    _owner(primary_key=True),
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("parameters", _Json, nullable=False),
    sa.Column("answer", _Json),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("ix_suggestion_requests_state", "surrogate_id", "state"),
)

# Points that were suggested. They are pending until reported, released or expired.
suggestions = sa.Table(
    "suggestions",
    metadata,
    _owner(primary_key=True),
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("request_id", sa.Integer, nullable=False),
    sa.Column("x", _Json, nullable=False),
    sa.Column("tolerance", _Json, nullable=False),  # by input: how far a report may be from `x`
    sa.Column("state", sa.Text, nullable=False),
    # The evaluation that reported it; until then, the last one that is known not to.
    sa.Column("evaluation_id", sa.Integer, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("fidelity", sa.Integer),  # its index, if the surrogate has fidelities
    sa.Index("ix_suggestions_state", "surrogate_id", "state"),
)

# The answer to each request that carried an Idempotency-Key, kept as long as its surrogate.
receipts = sa.Table(
    "receipts",
    metadata,
    _owner(primary_key=True),
    sa.Column("operation", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("answer", _Json, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("machine", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)
