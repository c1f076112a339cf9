"""Create, read, change and delete surrogates."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from gpserve.errors import ConflictError, InvalidError
from gpserve.runtime.node import Node
from gpserve.schemas.rows import quoted
from gpserve.schemas.surrogates import Definition, Input, Output, Surrogate, SurrogateChanges
from gpserve.settings import Settings
from gpserve.storage import fits, receipts, surrogates


def check_size(definition: Definition, settings: Settings) -> None:
    settings.enforce("max_inputs", len(definition.inputs), "inputs", "Leave some out")
    settings.enforce("max_outputs", len(definition.outputs), "outputs", "Use several surrogates")


def create(node: Node, definition: Definition, key: str | None = None) -> Surrogate:
    check_size(definition, node.settings)
    with node.database.write() as connection:
        is_new = surrogates.insert(connection, definition)
        surrogate = surrogates.get(connection, definition.name, lock=True)

        def require_new() -> bool:
            if not is_new:
                raise ConflictError(
                    f"A surrogate named {definition.name!r} exists already. "
                    "Choose another name, or delete that one."
                )
            return True

        receipts.once(connection, surrogate, "create", key, definition.model_dump(), require_new)
        created = surrogates.describe(connection, surrogate.id)
    node.catalog.forget(definition.name)
    return created


def get(node: Node, name: str) -> Surrogate:
    with node.read(name) as (connection, surrogate):
        return surrogates.describe(connection, surrogate.id)


def get_definition(node: Node, name: str) -> Definition:
    with node.read(name) as (_, surrogate):
        return surrogate.definition


def get_all(node: Node) -> list[Surrogate]:
    with node.database.read() as connection:
        found = surrogates.describe_all(connection)
    node.catalog.forget()
    return found


def update(node: Node, name: str, changes: SurrogateChanges) -> Surrogate:
    with node.write(name) as (connection, surrogate):
        old = surrogate.definition
        definition = old.model_dump() | changes.model_dump(
            include={"description"}, exclude_unset=True
        )
        definition["inputs"] = _amended(old.inputs, changes.inputs, "input")
        definition["outputs"] = _amended(old.outputs, changes.outputs, "output")
        repinned = "default_fit" in changes.model_fields_set
        pin = changes.default_fit if repinned else surrogate.default_fit
        if pin is not None:
            fits.served(connection, surrogate, pin)  # refuses a fit that has no model
        surrogates.update(connection, surrogate.id, definition=definition, default_fit=pin)
        return surrogates.describe(connection, surrogate.id)


def _amended(
    variables: Sequence[Input | Output], changes: Sequence[Input | Output], kind: str
) -> list[dict[str, Any]]:
    by_name = {variable.name: variable.model_dump() for variable in variables}
    for change in changes:
        if change.name not in by_name:
            raise InvalidError(
                f"There is no {kind} named {change.name!r}; the {kind}s are "
                f"{quoted(list(by_name))}. They cannot be added to or renamed."
            )
        given = change.model_dump()
        by_name[change.name] |= {field: given.get(field) for field in change.model_fields_set}
        try:
            type(change).model_validate(by_name[change.name])
        except ValidationError as error:  # such as one new bound, and the other that it passes
            raise InvalidError(f"With this change, {error.errors()[0]['ctx']['error']}.") from error
    return list(by_name.values())


def delete(node: Node, name: str) -> None:
    """Delete a surrogate with its evaluations and fits. Its running jobs stop by themselves."""
    with node.write(name) as (connection, surrogate):
        surrogates.delete(connection, surrogate.id)
