"""What the service says about a table that it was sent."""

from typing import Annotated, Literal

from pydantic import Field

from gpserve.schemas.base import IF_SET, Answer
from gpserve.schemas.evaluations import Added
from gpserve.schemas.predictions import Predictions

Role = Literal["input", "output", "fidelity", "gradient", "ignore"]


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


class TableField(Answer):
    """The columns that make up one output."""

    size: int
    coordinates: dict[str, list[float]] | None
    """As the headers give them, or the columns of a long table."""
    columns: str | None
    """Their range, as the option `field` takes it. null in a long table."""


class TableColumn(Answer):
    """A column, or all the columns of a field."""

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
    type: Annotated[Literal["integer", "categorical"] | None, IF_SET] = None
    """What its values suggest that it is as an input, unless that is continuous."""
    whole: Annotated[bool | None, IF_SET] = None
    """True if it holds whole numbers only, and so could be an integer input."""
    levels: Annotated[list[str] | None, IF_SET] = None
    """Set if it could be a categorical input. Those of the fidelity come cheapest first."""
    field: Annotated[TableField | None, IF_SET] = None


class TablePreview(Answer):
    columns: list[TableColumn]
    """The columns that have a name."""
    total: int
    """The number of runs."""
    rows: list[list[str]]
    """The first runs as they are written, one cell for each of `columns`."""
    notes: list[str]
    """The lines that were not taken as rows, such as units or a total."""
    over: Annotated[list[str] | None, IF_SET] = None
    """Only for a long table: its columns of coordinates."""
