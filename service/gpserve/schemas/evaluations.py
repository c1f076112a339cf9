"""Evaluations: the runs of a simulator."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from gpserve.schemas.base import (
    IF_SET,
    Answer,
    Request,
    Rows,
    RowsOfGradients,
    RowsWithGaps,
    examples,
)
from gpserve.schemas.wording import counted

Split = Literal["train", "test"]
LONGEST_LABEL = 500
Label = Annotated[str, Field(max_length=LONGEST_LABEL)]


class NewEvaluations(Request):
    """A batch of runs. A row is an array in declared order, or an object keyed by name."""

    model_config = examples({"x": [[0.0, 0.0, 0.0]], "y": [[9.16666667]], "labels": ["nominal"]})

    x: Rows
    y: RowsWithGaps
    """null marks an output that the run failed to give. A field's cell is a list."""
    y_std: RowsWithGaps | None = None
    """The known standard deviation of the noise on each value of `y`, in the same unit. For a
    field, one number or a list."""
    labels: Annotated[list[Label | None], Field(fail_fast=True)] | None = None
    """Your own name for each run."""
    fidelity: str | Annotated[list[str], Field(min_length=1, fail_fast=True)] | None = None
    """One for all runs, or one for each. By default that of the query, else the dearest."""
    gradients: RowsOfGradients | None = None
    """[rows][outputs][inputs], exact or not, with null wherever they are not known."""


class Added(Answer):
    added: int
    """Rows stored by this request, failed runs included."""
    total: int
    """Rows now in this split."""
    first_id: int
    """The id of the first row stored. The others follow it without a gap."""


class Evaluation(Answer):
    id: int
    split: Split
    x: list[float | int | str]
    y: list[float | list[float] | None]
    y_std: list[float | list[float | None] | None] | None
    label: str | None
    fidelity: Annotated[str | None, IF_SET] = None
    gradients: Annotated[list[list[float | None]] | None, IF_SET] = None
    withdrawn: bool
    restored_as: Annotated[int | None, IF_SET] = None
    """Only for a withdrawn row that was restored: the id that its run has now."""
    created_at: datetime


class EvaluationPage(Answer):
    total: int
    items: list[Evaluation]


class Changes(Answer):
    """How the training runs of today differ from those that a fit saw."""

    added: int
    withdrawn: int

    @property
    def remark(self) -> str | None:
        changes = [f"{counted(count, 'run')} {verb}" for verb, count in self if count]
        return f"{' and '.join(changes)} since this fit" if changes else None
