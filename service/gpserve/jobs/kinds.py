"""The kinds of job: what each reads from the database, and what it writes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from gpserve.errors import InvalidError
from gpserve.jobs.child import Call, Threads
from gpserve.jobs.queue import Queue
from gpserve.schemas.fits import FitRequest
from gpserve.settings import MIB, Settings
from gpserve.storage import analyses, definitions, evaluations, fits, jobs, model_format, surrogates
from gpserve.storage.evaluations import Selection
from gpserve.storage.jobs import Claim
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.tasks import File, Work
from gpserve.tasks.fits import FitResult, fit_surrogate, joined, most_model_bytes
from gpserve_engine.threads import useful_blas_threads

_PROCESS_BYTES = 256 * MIB
_WORKING_COPIES = 4  # of its model and its rows, at a fit's peak
_FIELDS_PER_TURN = 2  # the runs of one field can take hundreds of megabytes

Results = Mapping[int, File]  # by the index of the call
Change = Callable[[sa.Connection], object]
Step = dict[str, Any]  # a "task", its "parameters", and the "models", "fields" and "rows" it reads


@dataclass(frozen=True)
class Plan:
    """How to run one job: as calls that are independent of each other, and share their `work`."""

    work: Work
    calls: Sequence[Call]
    models: Callable[[Sequence[str] | None], bytes | None]  # of a call's outputs
    time_limit_setting: str
    conclude: Callable[[Results], Change]  # what is slow it does at once, outside the transaction
    # If set, it stores results as they come, and the job may end its turn before its last call.
    keep: Callable[[sa.Connection, Results], None] | None = None
    fraction: Callable[[float], float] = lambda calls: calls  # of the job, when so many are done
    threads: Threads = field(default_factory=Threads)  # of each process
    nbytes: int = _PROCESS_BYTES  # about the most that each takes


def plan(connection: sa.Connection, claim: Claim, settings: Settings, queue: Queue) -> Plan:
    if claim.job.table_name == "fits":
        return _plan_fit(connection, claim, settings)
    return _plan_analysis(connection, claim, settings, queue)


def _sized(plan: Plan, connection: sa.Connection, fit_id: int, settings: Settings) -> Plan:
    """A plan whose calls make, or use, the models of this fit.

    Processes use cores better than threads do, which get the cores that are left.
    """
    fit, definition = fits.row(connection, fit_id), plan.work.definition
    seen = Selection(surrogates.get_by_id(connection, fit.surrogate_id), "train", fit.revision)
    request, rows = FitRequest.model_validate(fit.options), fit.row_count
    with_gradients = evaluations.count_with_gradients(connection, seen)
    named = {name for call in plan.calls for name in call.outputs or definition.output_names}
    outputs = named.intersection(definition.output_names)  # the task will refuse any other
    sizes = (most_model_bytes(definition, request, name, rows, with_gradients) for name in outputs)
    given = sum(each.x.nbytes + each.y.nbytes for each in plan.work.rows.values())
    nbytes = _PROCESS_BYTES + _WORKING_COPIES * (max(sizes, default=0) + given)
    processes = max(min(len(plan.calls), settings.job_memory_bytes // nbytes), 1)
    cores = max(settings.fit_threads // processes, 1)
    threads = Threads(blas=useful_blas_threads(rows, cores), own=cores)
    return replace(plan, threads=threads, nbytes=nbytes)


def _models(
    connection: sa.Connection, fit_id: int | None
) -> Callable[[Sequence[str] | None], bytes | None]:
    if fit_id is None:
        return lambda outputs: None
    return model_format.selector(fits.load_model(connection, fit_id))


def _plan_fit(connection: sa.Connection, claim: Claim, settings: Settings) -> Plan:
    row = fits.row(connection, claim.job.id)
    surrogate = surrogates.get_by_id(connection, row.surrogate_id)
    seen = evaluations.load(connection, Selection(surrogate, "train", row.revision))
    request, names = FitRequest.model_validate(row.options), surrogate.definition.output_names
    source = fits.get(connection, surrogate, request.from_fit).id if request.from_fit else None

    # Many rows were not checked in the request. Each output's fit checks its own options, but
    # does not know those of a source, nor that the request names it and so must have it.
    to_check = request if request.outputs else None
    if request.from_fit:
        to_check = fits.tuning_request(connection, surrogate, request.from_fit)

    def call(name: str) -> Call:
        options = request if source else request.for_output(name)
        return Call(fit_surrogate.name, options.model_dump(exclude_unset=True), [name])

    def conclude(results: Results) -> Change:
        return partial(_save_fit, claim, joined([results[k] for k in range(len(names))]))

    plan = Plan(
        work=Work(surrogate.definition, {"seen": seen}, to_check=to_check),
        calls=list(map(call, names)),
        models=_models(connection, source),
        time_limit_setting="fit_time_limit",
        conclude=conclude,
        fraction=lambda calls: calls / len(names),
    )
    return _sized(plan, connection, row.id, settings)


def _save_fit(claim: Claim, result: FitResult, connection: sa.Connection) -> None:
    outputs = {name: each.model_dump() for name, each in result.outputs.items()}
    if result.error is not None:
        jobs.fail(connection, claim, InvalidError(result.error), outputs=outputs)
    elif jobs.succeed(connection, claim, outputs=outputs):
        fits.save_model(connection, claim.job.id, result.content)
        fits.hold_back_if_poorer(connection, claim.job.id)


def _plan_analysis(
    connection: sa.Connection, claim: Claim, settings: Settings, queue: Queue
) -> Plan:
    row = analyses.row(connection, claim.job.id)
    surrogate = surrogates.get_by_id(connection, row.surrogate_id)
    if row.task == analyses.SERIES:
        return _plan_series(connection, claim, settings, queue, row, surrogate)

    def conclude(results: Results) -> Change:
        return partial(jobs.succeed, claim=claim, **_columns(results[0]))

    steps = [row.request | {"task": row.task}]
    return _plan_steps(connection, settings, row, surrogate, steps, conclude)


def _plan_series(
    connection: sa.Connection,
    claim: Claim,
    settings: Settings,
    queue: Queue,
    row: sa.Row[Any],
    surrogate: StoredSurrogate,
) -> Plan:
    """Many analyses of one fit, which read it once. Each result is kept as if it had run alone."""
    known = analyses.states(connection, surrogate, [step["key"] for step in row.request["steps"]])
    steps = [step for step in row.request["steps"] if step["key"] not in known]
    fields, turn = set[str](), list[Step]()
    for step in steps:
        fields.update(set(step["fields"] or ()).intersection(surrogate.definition.field_names))
        if turn and len(fields) > _FIELDS_PER_TURN:
            break
        turn.append(step)

    def keep(connection: sa.Connection, results: Results) -> None:
        if jobs.holds_with_owner(connection, claim):
            for index, result in results.items():
                key, task = steps[index]["key"], steps[index]["task"]
                analyses.keep(connection, surrogate, key, task=task, **_columns(result))

    def conclude(results: Results, connection: sa.Connection) -> None:
        if not (left := [step for index, step in enumerate(steps) if index not in results]):
            jobs.succeed(connection, claim, **_columns(File(b"{}", "application/json")))
        elif jobs.release(connection, claim, request=row.request | {"steps": left}):
            queue.enqueue(connection, row.queue, claim.job)

    plan = _plan_steps(connection, settings, row, surrogate, turn, lambda r: partial(conclude, r))
    return replace(
        plan, keep=keep, fraction=lambda calls: 1 - (len(steps) - calls) / row.request["count"]
    )


def _plan_steps(
    connection: sa.Connection,
    settings: Settings,
    row: sa.Row[Any],
    surrogate: StoredSurrogate,
    steps: Sequence[Step],
    conclude: Callable[[Results], Change],
) -> Plan:
    fit_id = row.request["fit_id"]
    fit = None if fit_id is None else fits.describe(connection, fit_id)
    row_sets = {name: fixed for step in steps for name, fixed in step["rows"].items()}
    named = [step.get("fields") for step in steps]
    fields = None if None in named else {name for each in named for name in each or ()}
    rows = {
        name: evaluations.load(connection, Selection(surrogate, split, revision), fields)
        for name, (split, revision) in row_sets.items()
    }
    reads_models = fit is not None and any(step["models"] != [] for step in steps)
    definition = definitions.read(connection, surrogate.id, row.request["definition"])
    plan = Plan(
        work=Work(definition, rows, fit, id=row.id),
        calls=[Call(step["task"], step["parameters"], step["models"]) for step in steps],
        models=_models(connection, fit_id if reads_models else None),
        time_limit_setting="fit_time_limit" if row.queue == "studies" else "analysis_time_limit",
        conclude=conclude,
    )
    return _sized(plan, connection, fit_id, settings) if reads_models else plan


def _columns(result: File) -> dict[str, Any]:
    return {"content": result.content, "media_type": result.media_type, "size": len(result.content)}
