"""A definition after changes to it."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from gpserve.errors import InvalidError
from gpserve.schemas.rows import quoted
from gpserve.schemas.surrogates import Definition, SurrogateChanges
from gpserve.schemas.variables import Input, InputChange, Output, OutputChange


def changed(old: Definition, changes: SurrogateChanges) -> Definition:
    given = changes.model_dump(include={"description", "costs", "correlations"}, exclude_unset=True)
    fields = old.model_dump()
    new_names = {each.name: each.new_name for each in changes.inputs if each.new_name}
    for pair in fields.get("correlations", ()):
        pair["inputs"] = [new_names.get(name, name) for name in pair["inputs"]]
    fields |= given
    fields["inputs"] = _amended(old.inputs, changes.inputs, "input")
    fields["outputs"] = _amended(old.outputs, changes.outputs, "output") + changes.add_outputs
    try:
        return Definition.model_validate(fields)
    except ValidationError as error:  # such as a name that is taken, or bounds that cross
        raise InvalidError(f"With this change, {error.errors()[0]['ctx']['error']}.") from error


def _amended(
    variables: Sequence[Input | Output], changes: Sequence[InputChange | OutputChange], kind: str
) -> list[Any]:
    by_name = {variable.name: dict(variable) for variable in variables}
    for change in changes:
        if change.name not in by_name:
            raise InvalidError(
                f"There is no {kind} named {change.name!r}; the {kind}s are "
                f"{quoted(list(by_name))}."
            )
        given = {field: getattr(change, field) for field in change.model_fields_set - {"new_name"}}
        _keep_meaning(change.name, by_name[change.name], given)
        by_name[change.name] |= given | {"name": change.new_name or change.name}
    return list(by_name.values())


def _keep_meaning(name: str, old: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuse a change after which the stored rows would say something else."""
    for field in ("type", "period", "size", "coordinates"):
        if field in given and given[field] != old[field]:
            raise InvalidError(
                f"The {field} of {name!r} cannot change, since stored runs would change their "
                "meaning. Make a new surrogate, and send it the runs."
            )
    levels = old.get("levels")
    if levels and (given.get("levels", levels) or [])[: len(levels)] != levels:
        raise InvalidError(
            f"The levels of {name!r} can only be added to. Give {quoted(levels)} first, in that "
            "order, and then the new ones."
        )
