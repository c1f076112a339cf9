"""Real servers and databases for the tests, and short ways to fill them."""

from harness.data import (
    TUTORIAL_OPTIONS,
    add,
    beam_rows,
    create,
    fit,
    predict,
    problem,
    start_slow_fit,
)
from harness.postgres import Postgres
from harness.processes import Process, eventually, has_ended

__all__ = [
    "TUTORIAL_OPTIONS",
    "Postgres",
    "Process",
    "add",
    "beam_rows",
    "create",
    "eventually",
    "fit",
    "has_ended",
    "predict",
    "problem",
    "start_slow_fit",
]
