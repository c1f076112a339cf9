"""How a verb ends once it has a fit: the warnings, the verdict and the exit code."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import typer

from gpserve.cli.common import Exit

if TYPE_CHECKING:
    from gpserve.client import Client
    from gpserve.schemas.fits import Fit
    from gpserve.schemas.validation import Validation


def report(
    client: "Client",
    name: str,
    ended: "Fit",
    read: dict[str, Any],
    validate: bool,
    check: bool,
    as_json: bool,
) -> None:
    from gpserve.cli import printing

    ask = partial(client.validation, name, fit=ended.number)
    validation = validation_of(ended, ask if validate else None)
    surrogate, page = client.surrogate(name), client.page_url(name)
    if surrogate.default_fit:
        printing.note(f"Fit {surrogate.default_fit} is pinned, and so is still the one served.")
    elif (surrogate.served_fit or 0) < ended.number:
        printing.note(
            f"Fit {ended.number} lacks an output, so fit {surrogate.served_fit} is still the one "
            f"served. `gpserve pin {name} {ended.number}` serves it all the same."
        )
    found = {"surrogate": surrogate, "fit": ended, "validation": validation, "page": page}
    conclude(found | read, page, check, as_json)


def validation_of(ended: "Fit", validate: "Callable[[], Validation] | None") -> "Validation | None":
    from gpserve.cli import printing

    printing.fit_warnings(ended)
    if validate is None:
        return None
    with printing.console(stderr=True).status("Validating"):
        return validate()


def conclude(found: dict[str, Any], last_line: str, check: bool, as_json: bool) -> None:
    from gpserve.cli import printing
    from gpserve.cli.results import put_json

    validation = found["validation"]
    if as_json:
        put_json(found)
    else:
        if validation:
            printing.note("")
            printing.validation(validation)
        printing.say(f"\n{last_line}")
    if check and validation:
        require_good(validation, unfitted=len(validation.outputs) < len(found["fit"].outputs))


def require_good(validation: "Validation", *, unfitted: bool = False) -> None:
    if unfitted or any(each.verdict.code != "good" for each in validation.outputs.values()):
        raise typer.Exit(Exit.NOT_GOOD)
