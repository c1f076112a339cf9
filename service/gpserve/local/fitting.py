"""Fit in the calling process, with no service."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpserve.client.batches import to_batch
from gpserve.client.resources import FitError, listed
from gpserve.client.rows import Rows
from gpserve.errors import InvalidError
from gpserve.formats.archive import Archive, ArchivedFit
from gpserve.local.calls import Call, perform
from gpserve.local.declaring import Variables, declare, find_fidelities
from gpserve.local.requests import as_request
from gpserve.local.surrogate import LocalSurrogate
from gpserve.schemas.base import to_json
from gpserve.schemas.batches import checked
from gpserve.schemas.correlations import Correlation
from gpserve.schemas.evaluations import Split
from gpserve.schemas.fits import FitRequest, Options
from gpserve.schemas.rows import Batch
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Limits
from gpserve.tasks import Work
from gpserve.tasks.fits import check_rows, fit_surrogate, joined
from gpserve.tasks.inputs import check_correlations
from gpserve.usecases.limits import check_fit_size, check_named_outputs, check_size


def fit(
    x: Rows,
    y: Any = None,
    *,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    y_std: Rows | float | None = None,
    labels: Sequence[str | None] | None = None,
    fidelity: str | Sequence[str] | None = None,
    gradients: Rows | None = None,
    test: tuple[Rows, Rows] | Rows | None = None,
    name: str = "surrogate",
    description: str | None = None,
    fidelities: Sequence[str] | None = None,
    costs: Sequence[float] | None = None,
    correlations: Sequence[Mapping[str, Any] | Correlation] | None = None,
    **options: Any,
) -> LocalSurrogate:
    """Fit arrays or data frames. With no `options`, everything is chosen from the data.

    >>> model = gpserve.fit(x, y)
    >>> model = gpserve.fit(frame, outputs=["stress"], inputs={"angle": {"period": 360}})

    The arguments are those of the client's `create`, `add` and `fit`. NaN in `y` is a failed run.
    As a list, `inputs` and `outputs` say which variables there are; as a dict by name, they add to
    what the data tell. An output may hold options of its own. `test` holds runs to validate with,
    as (x, y) or as one data frame.
    """
    if outputs is None and _is_names(y):
        y, outputs = None, y
    _require_same_order(x, y, y_std, labels, fidelity, gradients)
    fidelities = find_fidelities(x, fidelity) if fidelities is None else listed(fidelities)
    given, results = declare(x, y, inputs, outputs, bool(fidelities))
    own = {
        each["name"]: {key: each.pop(key) for key in Options.model_fields if key in each}
        for each in results
    }
    definition = as_request(
        Definition,
        name=name,
        description=description,
        inputs=given,
        outputs=results,
        fidelities=fidelities,
        costs=costs,
        correlations=correlations,
    )
    if np.isscalar(y_std):
        y_std = np.full((len(to_batch(definition, x, y).x), definition.width), y_std)
    runs = to_batch(definition, x, y, y_std, labels, fidelity, gradients)
    batches: dict[Split, Batch] = {"train": checked(runs, definition)}
    if test is not None:
        batches["test"] = _test_batch(definition, *(test if isinstance(test, tuple) else (test,)))
    if own := {output: each for output, each in own.items() if each}:
        options["outputs"] = own
    model = fit_batches(definition, batches, options)
    for output, report in model.report.outputs.items():
        if report.error:
            warnings.warn(f"{output!r} was not fitted: {report.error}", stacklevel=2)
    return model


def _is_names(y: object) -> bool:
    is_listed = isinstance(y, list | tuple) and bool(y) and all(isinstance(n, str) for n in y)
    return is_listed or isinstance(y, str)


def _require_same_order(*parts: Any) -> None:
    """Rows are paired by position, though pandas would pair these by their labels."""
    columns = (part.values() if isinstance(part, Mapping) else [part] for part in parts)
    indexes = [each.index for some in columns for each in some if hasattr(each, "iloc")]
    for other in indexes[1:]:
        if not other.equals(indexes[0]) and set(other) == set(indexes[0]):
            raise InvalidError(
                "Two indexes hold the same labels in different orders, so which rows belong "
                "together? To pair them by label, give y.loc[x.index]; by position, y.to_numpy()."
            )


def _test_batch(definition: Definition, *parts: Any) -> Batch:
    try:
        _require_same_order(*parts)
        return checked(to_batch(definition, *parts), definition)
    except (InvalidError, TypeError) as error:
        raise InvalidError(f"In test, which is a tuple (x, y) or one frame: {error}") from error


def fit_batches(
    definition: Definition,
    batches: Mapping[Split, Batch],
    options: Mapping[str, Any],
    on_progress: Callable[[float, str], object] = lambda fraction, output: None,
) -> LocalSurrogate:
    """What a service does from the creation of a surrogate to the end of its first fit.

    The batches have been `checked`.
    """
    limits, request, started = Limits(), as_request(FitRequest, **options), time.time()
    if request.from_fit:
        raise InvalidError("from_fit needs a service, which keeps the earlier fits.")
    check_size(definition, limits)
    check_correlations(definition)
    check_named_outputs(definition, request)
    archive = Archive.of_runs(definition, batches, started)
    ids = archive.ids("train")
    with_gradients = int(archive.runs["has_gradients"][ids - 1].sum())
    check_fit_size(definition, request, len(ids), with_gradients, limits)
    seen = archive.rows(ids)
    check_rows(definition, request, seen)

    done = dict.fromkeys(definition.output_names, 0.0)

    def call(output: str) -> Call:
        def progress(fraction: float, stage: str | None = None, /) -> None:
            done[output] = fraction
            on_progress(sum(done.values()) / len(done), output)

        parameters = to_json(request.for_output(output).model_dump(exclude_unset=True))
        work = Work(definition, {"seen": seen}, outputs=[output], progress=progress)
        return Call(fit_surrogate, parameters, work)

    clock = time.perf_counter()
    result = joined(perform(list(map(call, done)), len(ids)))
    if result.error:
        raise FitError(result.error)
    ended = ArchivedFit(
        number=1,
        state="succeeded",
        revision=archive.manifest.revision,
        row_count=len(ids),
        options=request.model_dump(exclude_unset=True),
        outputs={output: each.model_dump() for output, each in result.outputs.items()},
        progress=1,
        error=None,
        seconds=time.perf_counter() - clock,
        created_at=started,
        started_at=started,
        ended_at=time.time(),
    )
    return LocalSurrogate(replace(archive, fits=[ended], models={1: result.content}), 1, limits)
