"""What the service says about a table that it was sent."""

from pydantic import Field

from gpserve.schemas.base import Answer
from gpserve.schemas.evaluations import Added
from gpserve.schemas.predictions import Predictions


class LeftOut(Answer):
    ignored_columns: list[str] = Field(default_factory=list)
    """Only for a table: its columns that were not used."""
    notes: list[str] = Field(default_factory=list)
    """Only for a table: its lines that were not taken as rows, such as units or a total."""


class AddedRows(LeftOut, Added):
    pass


class PredictedRows(LeftOut, Predictions):
    pass


class TableColumn(Answer):
    name: str
    numeric: bool
    """Whether it is meant as numbers, and so could be an input or an output."""
    missing: int
    """Rows that give no value, as after a failed run. An input must have none."""
    constant: bool
    counter: bool
    """Whether it only numbers the rows, and so is no input."""
    problem: str | None
    """Why a numeric column cannot be read as it stands."""


class TablePreview(Answer):
    columns: list[TableColumn]
    """The columns that have a name."""
    total: int
    """The number of rows."""
    rows: list[list[str]]
    """The first rows as they are written, one cell for each of `columns`."""
    notes: list[str]
    """The lines that were not taken as rows, such as units or a total."""
