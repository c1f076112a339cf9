"""What the service says about a table that it was sent."""

from typing import Literal

from pydantic import Field

from gpserve.schemas.base import Answer
from gpserve.schemas.evaluations import Added
from gpserve.schemas.predictions import Predictions

Role = Literal["input", "output", "ignore"]


class LeftOut(Answer):
    ignored_columns: list[str] = Field(default_factory=list)
    """Only for a table: its columns that were not used."""
    notes: list[str] = Field(default_factory=list)
    """Only for a table: its lines that were not taken as rows, such as units or a total,
    and whether it repeats runs that were stored before."""


class AddedRows(LeftOut, Added):
    pass


class PredictedRows(LeftOut, Predictions):
    pass


class TableColumn(Answer):
    name: str
    unit: str | None
    """As the table states it, in a row of units or a legend."""
    role: Role | None
    """What its values suggest. null where they leave it open."""
    reason: str
    """Why, where that is not plain."""
    numeric: bool
    """Whether it is meant as numbers, and so could be an input or an output."""
    missing: int
    """Rows that give no value, as after a failed run. An input must have none."""
    constant: bool
    counter: bool
    """Whether it only numbers the rows, and so is no input."""
    problem: str | None
    """Why a numeric column cannot be read as it stands."""
    problem_as_input: str | None
    """Why it cannot be an input: its first row with no value."""


class TablePreview(Answer):
    columns: list[TableColumn]
    """The columns that have a name."""
    total: int
    """The number of rows."""
    rows: list[list[str]]
    """The first rows as they are written, one cell for each of `columns`."""
    notes: list[str]
    """The lines that were not taken as rows, such as units or a total."""
