"""Models in format 2, and tasks under stable names. No table changes."""

import logging

import sqlalchemy as sa
from alembic import op

from gpserve.errors import InvalidError
from gpserve.storage.model_format_1 import convert

revision = "0002"
down_revision = "0001"

log = logging.getLogger("gpserve.storage.migrations")

_models = sa.table("models", sa.column("fit_id"), sa.column("content", sa.LargeBinary))
_analyses = sa.table(
    "analyses", *map(sa.column, ("id", "state", "task")), sa.column("request", sa.JSON)
)

_TASK_NAMES = {
    "validation:leave_one_out": "leave_one_out",
    "validation:score_test_split": "test_scores",
    "validation:measure_learning_curve": "learning_curve",
    "statistics:describe_output": "statistics",
    "statistics:analyse_output": "sensitivity",
    "samples:draw_samples": "samples",
    "suggestions:choose": "suggestions",
    "figures:sample_paths": "figure.sample_paths",
    "figures:kernels": "figure.kernels",
    "figures:likelihood": "figure.likelihood",
    "figures:length_scales": "figure.length_scales",
    "figures:predictions": "figure.predictions",
    "figures:calibration": "figure.calibration",
    "figures:convergence": "figure.convergence",
    "figures:cross_sections": "figure.cross_sections",
    "figures:uncertainty_map": "figure.uncertainty_map",
    "uq_figures:draw_statistics": "figure.statistics",
    "uq_figures:draw_sensitivity": "figure.sensitivity",
    "uq_figures:draw_suggestions": "figure.suggestions",
}
_POINTS = ("ids", "y", "mean", "std", "edges", "counts")


def upgrade() -> None:
    _convert_models(op.get_bind())
    _convert_analyses(op.get_bind())


def _convert_models(connection: sa.Connection) -> None:
    """One at a time, since together they may not fit in memory."""
    for fit_id in connection.scalars(sa.select(_models.c.fit_id)).all():
        own = _models.c.fit_id == fit_id
        try:
            content = convert(connection.scalars(sa.select(_models.c.content).where(own)).one())
        except InvalidError:
            log.warning("A damaged model was left as it is", extra={"fit_id": fit_id})
        else:
            connection.execute(sa.update(_models).where(own).values(content=content))


def _convert_analyses(connection: sa.Connection) -> None:
    """Results keep their shape, so only an analysis that has yet to run needs a new request."""
    for old, new in _TASK_NAMES.items():
        connection.execute(sa.update(_analyses).where(_analyses.c.task == old).values(task=new))
    active = _analyses.c.state.in_(("queued", "running"))
    for row in connection.execute(sa.select(_analyses.c.id, _analyses.c.task).where(active)).all():
        own = _analyses.c.id == row.id
        request = connection.scalars(sa.select(_analyses.c.request).where(own)).one()
        request["models"] = None  # those of all outputs
        if row.task in ("figure.predictions", "figure.calibration"):
            parameters = request["parameters"]
            parameters["points"] = {name: parameters.pop(name) for name in _POINTS}
        connection.execute(sa.update(_analyses).where(own).values(request=request))
