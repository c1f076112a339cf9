"""The two kinds of job: what each reads from the database, and what it writes back."""

from collections.abc import Callable
from dataclasses import dataclass

import sqlalchemy as sa

from gpserve.errors import InvalidError
from gpserve.jobs.child import Call
from gpserve.settings import Settings
from gpserve.storage import analyses, definitions, evaluations, fits, jobs, model_format, surrogates
from gpserve.storage.evaluations import Selection
from gpserve.storage.jobs import Claim
from gpserve.tasks import File, Work
from gpserve.tasks.fits import FitResult, fit_surrogate

# Below about this many rows, a second thread costs linear algebra more than it saves.
_ROWS_PER_THREAD = 1_500


@dataclass(frozen=True)
class Plan:
    """How to run one job."""

    call: Call
    time_limit_setting: str
    save: Callable[[sa.Connection, Claim, File], None]
    threads: int = 1


def plan(connection: sa.Connection, claim: Claim, settings: Settings) -> Plan:
    if claim.job.table_name == "fits":
        return _plan_fit(connection, claim.job.id, settings)
    return _plan_analysis(connection, claim.job.id)


def _plan_fit(connection: sa.Connection, fit_id: int, settings: Settings) -> Plan:
    row = fits.row(connection, fit_id)
    surrogate = surrogates.get_by_id(connection, row.surrogate_id)
    seen = evaluations.load(connection, Selection(surrogate, "train", row.revision))
    model = None
    if source := row.options.get("from_fit"):
        model = fits.load_model(connection, fits.get(connection, surrogate, source).id)
    work = Work(surrogate.definition, {"seen": seen}, model=model)
    threads = min(max(1, len(seen) // _ROWS_PER_THREAD), settings.fit_threads)
    return Plan(Call(fit_surrogate.name, row.options, work), "fit_time_limit", _save_fit, threads)


def _save_fit(connection: sa.Connection, claim: Claim, result: File) -> None:
    assert isinstance(result, FitResult)
    outputs = {name: each.model_dump() for name, each in result.outputs.items()}
    report = {"outputs": outputs, "seconds": result.seconds}
    if result.error is not None:
        jobs.fail(connection, claim, InvalidError(result.error), **report)
    elif jobs.succeed(connection, claim, **report):
        fits.save_model(connection, claim.job.id, result.content)
        fits.hold_back_if_poorer(connection, claim.job.id)


def _plan_analysis(connection: sa.Connection, analysis_id: int) -> Plan:
    row = analyses.row(connection, analysis_id)
    surrogate = surrogates.get_by_id(connection, row.surrogate_id)
    fit_id, fields = row.request["fit_id"], row.request.get("fields")
    work = Work(
        definition=definitions.read(connection, surrogate.id, row.request["definition"]),
        rows={
            name: evaluations.load(connection, Selection(surrogate, split, revision), fields)
            for name, (split, revision) in row.request["rows"].items()
        },
        fit=None if fit_id is None else fits.describe(connection, fit_id),
        model=None if fit_id is None else _models(connection, fit_id, row.request["models"]),
    )
    limit = "fit_time_limit" if row.queue == "studies" else "analysis_time_limit"
    return Plan(Call(row.task, row.request["parameters"], work), limit, _save_analysis)


def _models(connection: sa.Connection, fit_id: int, outputs: list[str] | None) -> bytes | None:
    """The models of these outputs, or with None of all."""
    if outputs == []:
        return None
    content = fits.load_model(connection, fit_id)
    return content if outputs is None else model_format.select(content, outputs)


def _save_analysis(connection: sa.Connection, claim: Claim, result: File) -> None:
    content, media_type = result.content, result.media_type
    jobs.succeed(connection, claim, content=content, media_type=media_type, size=len(content))
