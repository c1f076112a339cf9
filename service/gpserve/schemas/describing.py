"""A variable, or what a verdict rests on, in a few words."""

from gpserve.schemas.validation import Source
from gpserve.schemas.variables import Input, Output
from gpserve.schemas.wording import counted, names

_MOST_LEVELS = 20


def kind_of(variable: Input | Output) -> str | None:
    """None for a plain number."""
    if isinstance(variable, Output):
        axes = f" over {names(list(variable.coordinates))}" if variable.coordinates else ""
        return f"{counted(variable.width, 'value')}{axes}" if variable.is_field else None
    if variable.levels:
        return f"{counted(len(variable.levels), 'level')}: {names(variable.levels, _MOST_LEVELS)}"
    if variable.period:
        return f"period {variable.period:g}"
    return "integer" if variable.type == "integer" else None


def distribution_of(variable: Input) -> str | None:
    if variable.distribution is None:
        return None
    parameters = variable.distribution.model_dump(exclude_none=True)
    kind = parameters.pop("type")
    return f"{kind}({', '.join(f'{name}={value}' for name, value in parameters.items())})"


def basis_of(source: Source, count: int) -> str:
    return counted(count, "test run") if source == "test" else f"{count:,} runs, each left out"
