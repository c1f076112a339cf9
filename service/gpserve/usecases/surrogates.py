"""Create, read, change and delete surrogates."""

import sqlalchemy as sa

from gpserve.errors import ConflictError
from gpserve.runtime.node import Node
from gpserve.schemas.changes import changed
from gpserve.schemas.surrogates import Definition, Surrogate, SurrogateChanges
from gpserve.storage import fits, receipts, suggestions, surrogates, variables
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.tasks.inputs import check_correlations
from gpserve.usecases.limits import check_size


def create(node: Node, definition: Definition, key: str | None = None) -> Surrogate:
    check_size(definition, node.settings)
    check_correlations(definition)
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
        old, new = surrogate.definition, changed(surrogate.definition, changes)
        if _extent(new) != _extent(old):  # limits that were lowered since bar no other change
            check_size(new, node.settings)
        check_correlations(new)
        if new.names != old.names:
            _follow_variables(connection, surrogate, new)
        repinned = "default_fit" in changes.model_fields_set
        pin = changes.default_fit if repinned else surrogate.default_fit
        if pin is not None:
            fits.served(connection, surrogate, pin)  # refuses a fit that has no model
        surrogates.redefine(connection, surrogate.id, new)
        surrogates.update(connection, surrogate.id, default_fit=pin)
        return surrogates.describe(connection, surrogate.id)


def _extent(definition: Definition) -> list[object]:
    return [definition.names, *(each.levels for each in definition.inputs)]


def _follow_variables(
    connection: sa.Connection, surrogate: StoredSurrogate, new: Definition
) -> None:
    """Rewrite what is stored, after variables were renamed or outputs added."""
    for fit in fits.rows(connection, surrogate, active=True):
        raise ConflictError(
            f"Fit {fit.number} is {fit.state}, so no variable can be renamed or added now. "
            "Wait for it, or cancel it."
        )
    old = surrogate.definition.names
    if new_names := {was: now for was, now in zip(old, new.names, strict=False) if was != now}:
        variables.rename(connection, surrogate, new_names)
        refuse_open_suggestions(connection, surrogate, "A variable was renamed")
    if added := new.names[len(old) :]:
        variables.add_outputs(connection, surrogate, added)


def refuse_open_suggestions(
    connection: sa.Connection, surrogate: StoredSurrogate, event: str, fit: int | None = None
) -> None:
    """End the open requests for points, or those that use `fit`. They would hold up later ones."""
    error = {"status": ConflictError.status, "detail": f"{event} meanwhile. Ask again."}
    for request in suggestions.open_requests(connection, surrogate):
        if fit in (None, request.parameters["fit"]):
            suggestions.end_request(connection, surrogate, request.id, "failed", error)


def delete(node: Node, name: str) -> None:
    """Delete a surrogate with its evaluations and fits. Its running jobs stop by themselves."""
    with node.write(name) as (connection, surrogate):
        surrogates.delete(connection, surrogate.id)
