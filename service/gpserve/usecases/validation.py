"""Say how far a fit can be trusted."""

from typing import Any

from gpserve.errors import ConflictError
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.validation import (
    HeldOutTest,
    LeaveOneOut,
    OutputValidation,
    Scores,
    Source,
    Validation,
)
from gpserve.tasks.validation import (
    LeaveOneOutParameters,
    Report,
    ScoreParameters,
    leave_one_out,
    score_test_split,
)
from gpserve.usecases.context import Analysis, FitContext
from gpserve_engine.diagnostics.verdict import FEWEST_ROWS, prefer_test


async def validate(
    context: FitContext, output: str | None = None, pointwise: bool = True
) -> Validation:
    outputs, tests = context.outputs(output), context.surrogate.evaluations.dearest.test
    values = 2 * len(outputs) * (context.fit.rows + tests)
    if pointwise:
        values += 6 * sum(context.surrogate.definition.output(name).size or 0 for name in outputs)
    context.limits.enforce("max_answer_values", values, "values", "Ask for one output")
    # One list, so that the progress that is reported is that of them all.
    steps: list[Analysis[Any, Any]] = [_leave_one_out(context, name) for name in outputs]
    steps += [_test(context, name) for name in outputs if tests]
    scores = [report and report.scores for report in await context.results(steps)]
    if not pointwise:
        scores = [each and each.model_copy(update={"pointwise": None}) for each in scores]
    left_out, tested = scores[: len(outputs)], scores[len(outputs) :] or [None] * len(outputs)
    found = dict(zip(outputs, map(_conclude, left_out, tested), strict=True))
    return Validation(fit=context.fit.number, outputs=found)


async def held_out(
    context: FitContext, output: str, source: Source | None
) -> tuple[Source, Report[Scores]]:
    """The report from `source`; by default from the test split, if it is large enough."""
    if source != "leave_one_out" and context.surrogate.evaluations.dearest.test:
        [tested] = await context.results([_test(context, output)])
        if tested and (source or _independent_rows(tested.scores) >= FEWEST_ROWS):
            return "test", tested
    if source == "test":
        definition = context.surrogate.definition
        level = f" at the fidelity {definition.fidelities[-1]!r}" if definition.fidelities else ""
        raise ConflictError(
            f"The test split has no run of {output!r}{level}. "
            "Add some with ?split=test, or leave out source."
        )
    [left_out] = await context.results([_leave_one_out(context, output)])
    return "leave_one_out", left_out


def _leave_one_out(
    context: FitContext, output: str
) -> Analysis[LeaveOneOutParameters, Report[LeaveOneOut]]:
    options = FitRequest(**context.request.for_output(output).model_dump(exclude_unset=True))
    return Analysis(
        leave_one_out,
        LeaveOneOutParameters(
            output=output, options=options, last_tuned_row=context.last_tuned_row
        ),
        rows=("seen",),
        models=[output],
        queue=context.queue_for_refits,
        key=f"{context.fit.number} {output}",  # so that new units do not throw the refits away
    )


def require_scorable(context: FitContext, output: str) -> None:
    """A worker reads the whole test split of a field, which may be far larger than any fit."""
    surrogate = context.surrogate
    values = surrogate.evaluations.test * (surrogate.definition.output(output).size or 0)
    what = f"values of {output!r} in the test split"
    context.limits.enforce("max_fit_field_values", values, what, "Withdraw some test runs")


def _test(
    context: FitContext, output: str
) -> Analysis[ScoreParameters, Report[HeldOutTest] | None]:
    require_scorable(context, output)
    return Analysis(score_test_split, ScoreParameters(output=output), ("test",), [output])


def _conclude(left_out: LeaveOneOut, test: HeldOutTest | None) -> OutputValidation:
    basis: Source = "leave_one_out"
    verdict = left_out.verdict
    if test and prefer_test(
        verdict.code, left_out.count, test.verdict.code, _independent_rows(test)
    ):
        basis, verdict = "test", test.verdict
    return OutputValidation(verdict=verdict, based_on=basis, leave_one_out=left_out, test=test)


def _independent_rows(test: HeldOutTest) -> int:
    """The size of a test set; or 0, if it repeats too much of the training runs to count."""
    return test.count if test.seen_in_training <= test.count / 10 else 0
