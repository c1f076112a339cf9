"""What is refused before any work is done, by a service and in the calling process alike."""

from gpserve.errors import InvalidError
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.rows import quoted
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Limits
from gpserve.tasks.fits import most_model_bytes


def check_size(definition: Definition, settings: Limits) -> None:
    settings.enforce("max_inputs", len(definition.inputs), "inputs", "Leave some out")
    settings.enforce("max_outputs", len(definition.outputs), "outputs", "Use several surrogates")
    levels = sum(len(each.levels or ()) for each in definition.inputs)
    settings.enforce("max_levels", levels, "levels of all inputs together", "Merge rare levels")
    settings.enforce("max_fidelities", len(definition.fidelities or ()), "fidelities", "Use fewer")
    for each in definition.outputs:
        what = f"values of the field {each.name!r}"
        settings.enforce("max_field_size", each.width, what, "Use a coarser mesh")
    what = "values of all outputs together"
    settings.enforce("max_run_values", definition.width, what, "Use several surrogates")


def check_stored_size(definition: Definition, rows: int, settings: Limits) -> None:
    remedy = "Start another surrogate"
    settings.enforce("max_stored_rows", rows, "stored rows", remedy)
    settings.enforce("max_stored_values", rows * definition.width, "stored values", remedy)


def check_fit_size(
    definition: Definition, request: FitRequest, rows: int, with_gradients: int, settings: Limits
) -> None:
    """Refuse training rows whose model could not be fitted, kept or served."""
    inputs, outputs = len(definition.inputs), len(definition.outputs)
    settings.enforce("max_fit_rows", rows, "training rows", "Withdraw some")
    remedy = "Use fewer rows, or share the outputs among several surrogates"
    what = f"values ({rows:,} rows x {inputs} inputs x {outputs} outputs)"
    settings.enforce("max_fit_values", rows * inputs * outputs, what, remedy)
    sizes = [each.size for each in definition.outputs if each.size]
    what = f"values of fields ({rows:,} rows x {sum(sizes):,})"
    settings.enforce("max_fit_field_values", rows * sum(sizes), what, remedy)
    nbytes = 0
    for output in definition.outputs:
        if output.size or request.for_output(output.name).approximation == "none":
            what = f"training rows of {output.name!r}, whose fit is exact,"
            settings.enforce("max_exact_rows", rows, what, "Use fewer rows")
        nbytes += most_model_bytes(definition, request, output.name, rows, with_gradients)
    what = f"bytes of memory, needed to serve {outputs} outputs of {rows:,} rows,"
    settings.enforce("model_cache_bytes", nbytes, what, remedy)


def check_named_outputs(definition: Definition, request: FitRequest) -> None:
    if unknown := request.outputs.keys() - definition.output_names:
        raise InvalidError(
            f"outputs names {min(unknown)[:200]!r}, which is not an output. "
            f"The outputs are {quoted(definition.output_names)}."
        )
