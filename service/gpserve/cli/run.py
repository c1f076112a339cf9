"""The verb that drives a simulator. docs/driver.md describes it."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gpserve.cli.build import FitOptions, Validate
from gpserve.cli.common import (
    BUILD_PANEL,
    AsJson,
    Check,
    Decimal,
    Exit,
    Name,
    OneOutput,
    Seed,
    Url,
    connected,
)
from gpserve.cli.goals import Constraints, KeepRelations, Maximise, Minimise, Uncertain, read_goal
from gpserve.cli.inferences import (
    Discrepancy,
    Known,
    Measured,
    Std,
    Tables,
    Variance,
    read_measured,
)
from gpserve.cli.verdict import report

app = typer.Typer()


def _of_runs(about: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=about, rich_help_panel="Each run", **settings)


def _of_goal(about: str, **settings: Any) -> Any:
    return typer.Option(help=about, rich_help_panel="The goal", **settings)


@app.command(rich_help_panel=BUILD_PANEL)
def run(
    name: Name,
    command: Annotated[
        list[str],
        typer.Argument(
            metavar="-- COMMAND...",
            help="With {NAME} for each input. The last line that it prints holds the outputs.",
        ),
    ],
    budget: Annotated[
        int | None, typer.Option(min=1, help="The runs of the whole study, over any restarts.")
    ] = None,
    parallel: Annotated[int, typer.Option("--parallel", "-j", min=1, help="Runs at once.")] = 1,
    templates: Annotated[
        list[str] | None,
        _of_runs("A file or a folder to copy, filled in.", "--template", metavar="PATH[=TARGET]"),
    ] = None,
    literal: Annotated[
        list[str] | None, _of_runs("A {WORD} that is no misspelt placeholder.", metavar="WORD")
    ] = None,
    results: Annotated[
        str | None, _of_runs("The file in its folder that holds the outputs.", metavar="FILE")
    ] = None,
    decimal: Decimal = None,
    gradients: Annotated[bool, _of_runs("It gives gradients too.", "--gradients")] = False,
    timeout: Annotated[
        float | None, _of_runs("After which it is ended, and has failed.", metavar="SECONDS")
    ] = None,
    max_failures: Annotated[
        int | None, _of_runs("Stop after so many in a row.", min=1, show_default="8, and 2 a slot")
    ] = None,
    folder: Annotated[Path, _of_runs("Where the runs' folders go.")] = Path("gpserve-runs"),
    target_error: Annotated[
        float | None, _of_goal("Stop at this validated error, if every verdict is good.")
    ] = None,
    metric: Annotated[
        Literal["nrmse", "relative_l2", "rmse"], _of_goal("Of --target-error.")
    ] = "nrmse",
    minimise: Minimise = None,
    maximise: Maximise = None,
    constraints: Constraints = None,
    uncertain: Uncertain = None,
    measurements: Tables = None,
    measured: Measured = None,
    known: Known = None,
    std: Std = None,
    variance: Variance = None,
    discrepancy: Discrepancy = None,
    keep_relations: KeepRelations = False,
    strategy: Annotated[str | None, _of_goal("As for `gpserve suggest`.")] = None,
    output: OneOutput = None,
    threshold: Annotated[float | None, _of_goal("A limit to find the edge of.")] = None,
    fidelity: Annotated[str | None, _of_goal("That of all runs.")] = None,
    initial: Annotated[
        int | None, typer.Option(min=1, help="Successes before the first fit.", show_default="10+")
    ] = None,
    batch: Annotated[int, typer.Option(min=1, help="Runs between fits, unless runs are slow.")] = 5,
    seed: Seed = None,
    options: FitOptions = None,
    validate: Validate = True,
    check: Check = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Run a simulator here, at the points that the service suggests, and refit as runs end.

    After any interruption, the same command finishes the study.
    """
    from gpserve.cli.driver.program import Program
    from gpserve.cli.driver.results import Results
    from gpserve.cli.driver.runner import ProgramRunner
    from gpserve.cli.driver.terminal import drive
    from gpserve.cli.fitting import parse_options
    from gpserve.cli.printing import note
    from gpserve.cli.results import put_json
    from gpserve.client.connection import given
    from gpserve.client.plan import Plan
    from gpserve.client.runners import Ledger
    from gpserve.formats.tables.numbers import DECIMAL_MARKS

    if budget is None and target_error is None:
        raise typer.BadParameter("Give --budget, --target-error, or both.")
    if timeout is not None and not timeout > 0:
        raise typer.BadParameter("It must be above 0.", param_hint="--timeout")
    goal = read_goal(minimise, maximise, constraints, uncertain)
    goal |= given({"strategy": strategy, "output": output, "threshold": threshold, "seed": seed})
    goal |= given({"fidelity": fidelity, "keep_relations": keep_relations or None})
    with connected(url) as client:
        data = read_measured(client, name, measurements, measured, known, std, variance)
        goal |= given({"measurements": data, "discrepancy": discrepancy})
        fitting, ledger = parse_options(options or ()), Ledger(client, name)
        plan = Plan(
            goal, budget, target_error, metric, batch, initial, parallel, gradients, fitting
        )
        plan.check(ledger.definition)
        program = Program(ledger.definition, command, templates or (), results, literal or ())
        most_failures = max_failures or 8 + 2 * parallel
        mark = DECIMAL_MARKS.get(decimal or "")
        reader = Results(ledger.definition, gradients=gradients, decimal=mark)
        runner = ProgramRunner(ledger, budget, program, reader, folder, timeout, most_failures)
        learned = drive(runner, plan)
        made = {
            "runs": learned.runs,
            "failed": learned.failed,
            "stopped": learned.stopped,
            "folder": str(runner.study.path),
        }
        if learned.fit:
            report(client, name, learned.fit, made, validate or check, check, as_json)
        elif as_json:
            put_json(made)
        if learned.fit and "objectives" in goal:
            note(f"`gpserve optimum {name}`, with the same goal, gives the best design.")
        if check and not learned.fit:
            raise typer.Exit(Exit.NOT_GOOD)
