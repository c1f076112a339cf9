"""What a person sees of a study as it goes, and how it is interrupted."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from gpserve.cli import printing
from gpserve.cli.common import fail
from gpserve.cli.driver.runner import ProgramRunner
from gpserve.client import NoServiceError
from gpserve.client.loop import Loop
from gpserve.client.plan import Learned, Plan
from gpserve.client.refits import FEWEST_RUNS
from gpserve.schemas.wording import counted

_REMINDER_SECONDS = 60
_WHY = {
    "budget": "The budget is spent; a larger one adds runs.",
    "target_error": "The target is met.",
    "stalled": "More runs have stopped helping.",
    "exhausted": "No point is left to suggest, clear of the runs, pending points and failures.",
}


def drive(runner: ProgramRunner, plan: Plan) -> Learned:
    """Run the loop, through any outage of the service. Ends the command if the program is wrong."""
    client, console, reminded = runner.ledger.client, printing.console(stderr=True), -float("inf")
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("", total=plan.budget)

    def show(text: str | None = None) -> None:
        ended, ledger = max(runner.spent - len(runner.running), 0), runner.ledger
        state = f"{len(runner.running)} running, {ledger.failed} failed"
        bar.update(task, completed=ended, description=state)
        if text:
            console.print(f"[{ended}/{plan.budget or '?'}] {text}", soft_wrap=True)

    def show_round(state: Learned) -> None:
        error = "" if state.error is None else f", with an error of {state.error:.3g}"
        if state.fit:
            show(f"Fit {state.fit.number} has {counted(state.fit.rows, 'run')}{error}.")

    def wait_out(trouble: str) -> None:
        nonlocal reminded
        if runner.is_stopping:
            raise NoServiceError(trouble)
        if time.monotonic() - reminded > _REMINDER_SECONDS:
            reminded = time.monotonic()
            show(f"Waiting for the service ({trouble}). Runs go on, and none is lost.")

    printing.note(f"Each run has a folder in {runner.study.path}")
    if unused := runner.program.unused:
        printing.note(f"With no placeholder, {printing.names(unused)} is only in inputs.json.")
    runner.on_change, retries = show, client.retries
    client.retries, client.on_retry = sys.maxsize, wait_out
    with _interruptible(), bar:
        learned = Loop(runner, plan, show_round).run()
    client.retries, client.on_retry = retries, None
    _conclude(runner, learned)
    return learned


def _conclude(runner: ProgramRunner, learned: Learned) -> None:
    stored = f"Stored {counted(learned.runs, 'run')}, of which {learned.failed:,} failed."
    printing.note(f"{stored} {_WHY.get(learned.stopped or '', '')}".strip())
    if unreadable := sorted(each.name for each in runner.unreadable):
        printing.note(
            f"The results of {printing.names(unreadable)} could not be read, and are not stored. "
            "Mend them or --results, and the same command reads them without running them again."
        )
    if not runner.has_worked and runner.ended:
        fail(
            f"No run gave a result, so none is stored as failed. See {runner.study.path}. "
            "If the outputs are in a file, give --results: the runs need not be made again. "
            "If the points were to blame, raise --budget or --max-failures."
        )
    if learned.stopped == "failing":
        fail(
            f"Too many runs in a row gave no result: see {runner.study.path}. If their points "
            "were not to blame, `gpserve withdraw` them; if they were, raise --max-failures."
        )
    if not learned.fit:
        printing.note(f"There is no fit, which takes {FEWEST_RUNS} runs that succeeded.")


@contextmanager
def _interruptible() -> Iterator[None]:
    """A scheduler's SIGTERM and a closed terminal do as Ctrl-C does, unless they are ignored."""
    code = 128 + signal.SIGINT

    def interrupt(number: int, _: Any) -> None:
        nonlocal code
        code = 128 + number
        raise KeyboardInterrupt

    wanted = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
    wanted = [each for each in wanted if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, interrupt) for each in [signal.SIGINT, *wanted]}
    try:
        yield
    except KeyboardInterrupt:
        printing.note("Interrupted. No finished run is lost, and the same command carries on.")
        raise typer.Exit(code) from None
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
