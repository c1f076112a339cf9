"""Say how far a fit can be trusted."""

from typing import Any

from gpserve.errors import ConflictError
from gpserve.schemas.validation import Source
from gpserve.tasks.validation import leave_one_out, score_test_split
from gpserve.usecases.analyses import Analysis
from gpserve.usecases.subjects import Subject
from gpserve_engine.diagnostics.verdict import FEWEST_ROWS, prefer_test

Report = dict[str, Any]  # as `tasks.validation` writes it: "scores", and "points" to plot

# Refits of more rows take minutes, and should neither hold up figures nor share their time limit.
_QUICK_ROWS = 1_000


async def validate(subject: Subject, output: str | None = None) -> dict[str, Any]:
    """`schemas.validation.Validation`, as plain data."""
    outputs, tests = subject.outputs(output), subject.surrogate.evaluations.test
    values = 2 * len(outputs) * (subject.fit.rows + tests)
    subject.node.settings.enforce("max_answer_values", values, "values", "Ask for one output")
    steps = [_leave_one_out(subject, name) for name in outputs]
    steps += [_test(name) for name in outputs if tests]
    scores = [report and report["scores"] async for report in subject.results(steps)]
    left_out, tested = scores[: len(outputs)], scores[len(outputs) :] or [None] * len(outputs)
    found = dict(zip(outputs, map(_conclude, left_out, tested), strict=True))
    return {"fit": subject.fit.number, "outputs": found}


async def held_out(subject: Subject, output: str, source: Source | None) -> tuple[Source, Report]:
    """The report from `source`; by default from the test split, if it is large enough."""
    if source != "leave_one_out" and subject.surrogate.evaluations.test:
        [report] = [each async for each in subject.results([_test(output)])]
        if report and (source or _independent_rows(report["scores"]) >= FEWEST_ROWS):
            return "test", report
    if source == "test":
        raise ConflictError(
            f"The test split has no run of {output!r}. "
            "Add some with ?split=test, or leave out source."
        )
    [report] = [each async for each in subject.results([_leave_one_out(subject, output)])]
    return "leave_one_out", report


def _leave_one_out(subject: Subject, output: str) -> Analysis:
    parameters = {
        "output": output,
        "options": subject.request.model_dump(exclude_unset=True),
        "last_tuned_row": subject.last_tuned_row,
    }
    return Analysis(
        leave_one_out,
        parameters,
        rows=("seen",),
        queue="studies" if subject.fit.rows > _QUICK_ROWS else "analyses",
        key=f"{subject.fit.number} {output}",  # so that new units do not throw the refits away
    )


def _test(output: str) -> Analysis:
    return Analysis(score_test_split, {"output": output}, ("test",))


def _conclude(left_out: dict[str, Any], test: dict[str, Any] | None) -> dict[str, Any]:
    scores = {"leave_one_out": left_out, "test": test}
    basis, verdict = "leave_one_out", left_out["verdict"]
    if test and prefer_test(
        verdict["code"], left_out["count"], test["verdict"]["code"], _independent_rows(test)
    ):
        basis, verdict = "test", test["verdict"]
    return {"verdict": verdict, "based_on": basis, **scores}


def _independent_rows(test: dict[str, Any]) -> int:
    """The size of a test set; or 0, if it repeats too much of the training runs to count."""
    count: int = test["count"]
    return count if test["seen_in_training"] <= count / 10 else 0
