"""Real servers and databases for the tests, and short ways to fill them."""

from harness.data import TUTORIAL_OPTIONS, add, beam_rows, create, fit, predict, problem
from harness.postgres import Postgres
from harness.processes import Process, eventually

__all__ = [
    "TUTORIAL_OPTIONS",
    "Postgres",
    "Process",
    "add",
    "beam_rows",
    "create",
    "eventually",
    "fit",
    "predict",
    "problem",
]
