"""The C file as a source FMU of FMI 2.0, for co-simulation and model exchange."""

import hashlib
import io
import re
import zipfile
from importlib.resources import files
from uuid import UUID

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from gpserve.errors import TooLargeError
from gpserve.fitted import FittedSurrogate
from gpserve.formats.export.c_file import c_source, identifier
from gpserve.formats.export.fmu_variables import one_line, variables_of
from gpserve.schemas.surrogates import Definition
from gpserve.settings import VERSION

MOST_VALUES = 100_000  # FMI 2.0 has no arrays, so each takes two variables


def write(definition: Definition, fitted: FittedSurrogate, fit: int) -> bytes:
    if fitted.width > MOST_VALUES:
        raise TooLargeError(
            f"The outputs have {fitted.width:,} values, and an FMU takes at most {MOST_VALUES:,}. "
            "Export C or ONNX."
        )
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as file:
        for name, text in _members(definition, fitted, fit).items():
            # With no time stamps, the same model gives the same bytes.
            file.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, compresslevel=1)
    return out.getvalue()


def _members(definition: Definition, fitted: FittedSurrogate, fit: int) -> dict[str, str]:
    source = c_source(definition, fitted, "model", fit)
    inputs, outputs = variables_of(definition, fitted)
    # From structured names, an importer can gather a field's values in one port.
    is_structured = all(name.isascii() and name.isidentifier() for name in definition.names)
    digest = hashlib.sha256(f"{source}{inputs}".encode()).digest()
    facts = {
        "guid": f"{{{UUID(bytes=digest[:16])}}}",
        # It names a file and a build target too, which "aux" or "all" alone could not.
        "identifier": f"{identifier(definition.name)}_fmu",
        "about": {
            "modelName": definition.name,
            "description": one_line(definition.description),
            "version": fit,
            "generationTool": f"gpserve {VERSION}",
            "variableNamingConvention": "structured" if is_structured else "flat",
        },
        "units": sorted({str(unit) for each in inputs + outputs if (unit := each.real["unit"])}),
        "inputs": inputs,
        "outputs": outputs,
    }
    folder = files(__package__) / "fmu"
    return {
        "modelDescription.xml": _templates.get_template("modelDescription.xml").render(facts),
        "sources/variables.h": _templates.get_template("variables.h.jinja").render(facts),
        "sources/model.c": source,
        **{f"sources/{name}": (folder / name).read_text() for name in ("fmu.c", "absent.c")},
    }


def _log_message(text: str) -> str:
    """The inside of a C string. To an FMI logger, a single # would start a value reference."""
    as_bytes = text.replace("#", "##").encode()
    return re.sub(rb"[^\w ',]", lambda found: b"\\%03o" % ord(found[0]), as_bytes).decode()


_templates = Environment(
    loader=PackageLoader(__package__, "fmu"),
    autoescape=select_autoescape(["xml"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters["log_message"] = _log_message
