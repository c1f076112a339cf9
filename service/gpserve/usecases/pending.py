"""Suggested points, from their reservation until they are reported, released or expired."""

from collections.abc import Sequence

import numpy as np

from gpserve.errors import NotFoundError
from gpserve.runtime.node import Node
from gpserve.schemas.suggestions import Released, Suggestion, SuggestionPage, SuggestionState
from gpserve.storage import suggestions
from gpserve.storage.suggestions import Row
from gpserve_engine.design.matching import match


def settle(node: Node, name: str) -> None:
    """End the pending points that runs have reported, and those whose time is up.

    Whatever reads pending points calls this first, so that storing a run need not know of them.
    """
    with node.read(name) as (connection, before):
        if not (points := suggestions.in_state(connection, before, "pending")):
            return
        compared = min(point.evaluation_id for point in points)
        runs = suggestions.runs_after(connection, before, compared)
    reports = _reports(points, runs) if runs else {}
    newest = runs[-1].id if runs else compared
    changes: list[tuple[int, SuggestionState, int]] = []
    for index, point in enumerate(points):
        if index in reports:
            changes.append((point.id, "reported", runs[reports[index]].id))
        elif point.overdue or point.evaluation_id < newest:
            changes.append((point.id, "expired" if point.overdue else "pending", newest))
    if changes:
        with node.write(name) as (connection, _):
            suggestions.update_pending(connection, before, changes)


def _reports(points: Sequence[Row], runs: Sequence[Row]) -> dict[int, int]:
    ids, compared = [run.id for run in runs], [point.evaluation_id for point in points]
    return match(
        points=np.array([point.x for point in points]),
        tolerance=np.array([point.tolerance for point in points]),
        runs=np.array([run.x for run in runs]),
        eligible=np.searchsorted(ids, compared, side="right"),
    )


def page(
    node: Node, name: str, state: SuggestionState, *, offset: int = 0, limit: int | None = None
) -> SuggestionPage:
    settle(node, name)
    with node.read(name) as (connection, surrogate):
        rows = suggestions.in_state(connection, surrogate, state, offset, limit)
        return SuggestionPage(
            total=suggestions.count(connection, surrogate, state),
            inputs=list(surrogate.definition.input_names),
            items=[
                Suggestion(
                    **row._mapping, evaluation=row.evaluation_id if state == "reported" else None
                )
                for row in rows
            ],
        )


def release(node: Node, name: str, ids: Sequence[int] | None = None) -> Released:
    """Give up pending points, by default all. One that has already ended stays as it is."""
    settle(node, name)
    with node.write(name) as (connection, surrogate):
        if ids and max(ids) > suggestions.last_id(connection, surrogate):
            raise NotFoundError(f"Surrogate {name!r} has no suggestion with the id {max(ids)}.")
        return Released(released=suggestions.release(connection, surrogate, ids))
