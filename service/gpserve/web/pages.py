"""What each page shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, log10
from typing import Any, get_args

from anyio import to_thread

from gpserve.errors import NotFoundError
from gpserve.runtime.catalog import Served
from gpserve.runtime.node import Node
from gpserve.schemas.evaluations import Split
from gpserve.schemas.fits import Kernel
from gpserve.schemas.surrogates import Input
from gpserve.tasks.figures.views import default_nominal, spans_decades
from gpserve.usecases import evaluations, fits, surrogates
from gpserve_engine.diagnostics.sections import ranked_inputs

ROWS_A_PAGE = 10
FITS_SHOWN = 20


@dataclass(frozen=True)
class Slider:
    input: Input
    column: int
    lower: float
    upper: float
    value: float
    log: bool


def index(node: Node) -> dict[str, Any]:
    return {"surrogates": surrogates.get_all(node)}


async def surrogate(
    node: Node, name: str, number: int | None, output: str | None, split: Split, offset: int
) -> dict[str, Any]:
    context = await to_thread.run_sync(_stored, node, name, number, split, offset)
    context |= {"output": None, "sliders": [], "kernels": get_args(Kernel)}
    if context["fit"] is not None:
        served = await node.catalog.served(name, context["fit"].number)
        declared = {each.name: each for each in served.definition.outputs}
        if output is not None and output not in declared:
            raise NotFoundError(f"{name} has no output named {output[:200]!r}.")
        # Another fit may lack the output that was shown before the user switched to it.
        shown = output if output in served.fitted.models else served.fitted.output_names[0]
        assert shown is not None
        context["output"] = declared[shown]
        context["sliders"] = await node.compute(partial(_sliders, served, shown), brief=True)
    return context


def _stored(node: Node, name: str, number: int | None, split: Split, offset: int) -> dict[str, Any]:
    found = surrogates.get(node, name)
    number = number or found.served_fit
    rows = evaluations.page(node, name, split, offset=offset, limit=ROWS_A_PAGE)
    columns = zip(*([*row.x, *row.y] for row in rows.items), strict=True)
    return {
        "surrogate": found,
        "fit": None if number is None else fits.get_served(node, name, number),
        "fits": fits.page(node, name, limit=FITS_SHOWN),
        "rows": rows,
        "digits": [_digits_to_tell_apart(column) for column in columns],
        "split": split,
        "offset": offset,
        "page_size": ROWS_A_PAGE,
    }


def _digits_to_tell_apart(column: Sequence[float | None]) -> int:
    """Six, or more for values such as timestamps, which differ little for their size."""
    sizes = [abs(value) for value in column if value is not None] or [0.0]
    spread = max(sizes) - min(sizes)
    return min(max(6, 3 + ceil(log10(max(sizes) / spread))), 15) if spread else 6


def _sliders(served: Served, output: str) -> list[Slider]:
    """One for each input: the most influential first, and last those that never varied."""
    model, inputs = served.fitted.model(output), served.definition.inputs
    nominal, ranked = default_nominal(served.definition, model).tolist(), ranked_inputs(model)
    lower, upper = model.support.lower.tolist(), model.support.upper.tolist()
    return [
        Slider(inputs[j], j, lower[j], upper[j], nominal[j], spans_decades(model.runs.x[:, j]))
        for j in dict.fromkeys([*ranked, *range(len(inputs))])
    ]
