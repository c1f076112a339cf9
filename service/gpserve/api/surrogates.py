"""Routes for surrogates."""

from fastapi import Response

from gpserve.api.routing import CurrentNode, IdempotencyKey, Name, new_router
from gpserve.schemas.surrogates import Definition, Surrogate, SurrogateChanges, SurrogateList
from gpserve.usecases import surrogates

router = new_router("/v1/surrogates", tag="Surrogates")


@router.post("", status_code=201)
def create_surrogate(
    node: CurrentNode, definition: Definition, response: Response, key: IdempotencyKey = None
) -> Surrogate:
    """Declare a simulator's inputs and outputs. Next, add its evaluations."""
    response.headers["Location"] = f"/v1/surrogates/{definition.name}"
    return surrogates.create(node, definition, key)


@router.get("")
def list_surrogates(node: CurrentNode) -> SurrogateList:
    """All surrogates, in order of name."""
    items = surrogates.get_all(node)
    return SurrogateList(total=len(items), items=items)


@router.get("/{name}")
def read_surrogate(node: CurrentNode, name: Name) -> Surrogate:
    """A surrogate's definition, how many evaluations it has, and which fit it serves."""
    return surrogates.get(node, name)


@router.patch("/{name}")
def change_surrogate(node: CurrentNode, name: Name, changes: SurrogateChanges) -> Surrogate:
    """Change names, units, distributions, bounds or the description; add outputs; or pin a fit.

    While a fit is pinned, later fits answer only when asked for with `?fit=`. So a refit can be
    reviewed before it goes live.
    """
    return surrogates.update(node, name, changes)


@router.delete("/{name}", status_code=204)
def delete_surrogate(node: CurrentNode, name: Name) -> None:
    """Delete a surrogate with all its evaluations and fits. This cannot be undone."""
    surrogates.delete(node, name)
