"""The predictor as one C99 file, which needs only libm, allocates nothing and keeps no state."""

import json
import re
from collections.abc import Iterator
from textwrap import wrap
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from gpserve.fitted import FittedSurrogate
from gpserve.formats.export.c_loops import Program, Tables, indented
from gpserve.formats.export.predictor import describe
from gpserve.schemas.surrogates import Definition, Input, Output, spans
from gpserve.settings import VERSION

# In all the code below, `$` stands for the prefix.
_HEAD = """
#include <math.h>

#define $_INPUTS {inputs}
#define $_OUTPUTS {outputs}
#define $_WORK {work} /* doubles, and nearly all the stack that a call takes */

#ifdef __cplusplus
extern "C" {{
#endif

/* The means, and the standard deviations of a new evaluation, at one point. */
void $_predict(const double *x, double *mean, double *std);

/* The same means, without the work that only the standard deviations need. */
void $_mean(const double *x, double *mean);

/* Either, in $_WORK doubles that the caller gives in place of the stack. `std` may be null. */
void $_predict_in(const double *x, double *mean, double *std, double *work);

#ifdef __cplusplus
}}
#endif

#if defined __FAST_MATH__ || defined __ASSOCIATIVE_MATH__ || defined _M_FP_FAST \\
    || (defined __FINITE_MATH_ONLY__ && __FINITE_MATH_ONLY__)
#error "Fast math would undo the compensated sums and the test for NaN. Compile without it."
#endif

/* Four sums do not wait for each other. */
static double $_dot(const double *a, const double *b, int n)
{{
    double s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    const int whole = n - n % 4;
    for (int k = 0; k < whole; k += 4) {{
        s0 += a[k] * b[k];
        s1 += a[k + 1] * b[k + 1];
        s2 += a[k + 2] * b[k + 2];
        s3 += a[k + 3] * b[k + 3];
    }}
    for (int k = whole; k < n; k++)
        s0 += a[k] * b[k];
    return (s0 + s1) + (s2 + s3);
}}

/* Forward substitution, with the rows of a lower triangle one after another. */
static void $_solve(const double *row, const double *b, double *solved, int n)
{{
    for (int i = 0; i < n; i++) {{
        solved[i] = (b[i] - $_dot(row, solved, i)) / row[i];
        row += i + 1;
    }}
}}
"""
_PART = """
static void $_part{number}(const double *x, double *mean, double *std, double *w)
{{
    (void)x, (void)mean, (void)std;
{body}
}}
"""
_CALL = "$_part{number}(x, mean + {start}, std ? std + {start} : std, work);"
_TAIL = """
void $_predict_in(const double *x, double *mean, double *std, double *work)
{{
{calls}
}}

void $_predict(const double *x, double *mean, double *std)
{{
    double work[$_WORK];
    $_predict_in(x, mean, std, work);
}}

void $_mean(const double *x, double *mean)
{{
    $_predict(x, mean, 0);
}}
"""


def write(definition: Definition, fitted: FittedSurrogate, fit: int) -> bytes:
    return c_source(definition, fitted, identifier(definition.name), fit).encode()


def identifier(name: str) -> str:
    """`3d-beam` gives `_3d_beam`. Every use adds a suffix, so it is never a keyword."""
    return re.sub(r"[^A-Za-z0-9]|^(?=[0-9])", "_", name)


def c_source(definition: Definition, fitted: FittedSurrogate, prefix: str, fit: int) -> str:
    """All the names that it defines begin with `prefix`, which is an `identifier`."""
    tables, outputs = Tables(), describe(fitted)
    places = spans({name: each[0].size for name, each in zip(fitted.models, outputs, strict=True)})
    bodies, calls, work = list[str](), [], 0
    for (mean, std), place in zip(outputs, places.values(), strict=True):
        program = Program(mean, std, tables)
        work = max(work, program.work)
        for lines in program.parts():
            calls.append(_CALL.format(number=len(bodies), start=place.start))
            bodies.append(_PART.format(number=len(bodies), body="\n".join(indented(lines))))
    code = [
        _HEAD.format(inputs=len(fitted.input_names), outputs=fitted.width, work=work),
        *(_table(k, each) for k, each in enumerate(tables.values)),
        *bodies,
        _TAIL.format(calls="\n".join(indented(calls))),
    ]
    about = "".join(
        f" * {each}".rstrip() + "\n" for each in _about(definition, fitted, fit, places)
    )
    return "".join([f"/*\n{about} */\n", *(each.replace("$", prefix) for each in code)])


def _about(
    definition: Definition, fitted: FittedSurrogate, fit: int, places: dict[str, slice]
) -> Iterator[str]:
    yield f"Fit {fit} of the surrogate {_quoted(definition.name)}, written by gpserve {VERSION}."
    yield from map(_quoted, wrap(definition.description or "", 90))
    yield ""
    for j, (each, fitted_as) in enumerate(
        zip(definition.inputs, fitted.model().runs.types, strict=True)
    ):
        yield f"x[{j}]: {_titled(each)}"
        yield from (f"    {k} for {_quoted(level)}" for k, level in enumerate(fitted_as.levels))
    for name, span in places.items():
        last = f" to {span.stop - 1}" * (span.stop - span.start > 1)
        yield f"mean[{span.start}{last}], and std: {_titled(definition.output(name))}"
    yield ""
    yield "All results are NaN if an input is not finite, or is not the index of a level."


def _titled(variable: Input | Output) -> str:
    return _quoted(variable.name) + (f" in {_quoted(variable.unit)}" if variable.unit else "")


def _quoted(text: str) -> str:
    """As one line of ASCII, in which nothing opens or closes a comment, or makes a trigraph."""
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", json.dumps(text))


def _table(number: int, values: NDArray[Any]) -> str:
    """In the fewest digits that give the same doubles. Zeros fill the last line."""
    lines = np.nan_to_num(np.pad(values, (0, -len(values) % 4))).reshape(-1, 4)
    text = orjson.dumps(lines, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].replace(b"],[", b",\n")
    kind = "double" if values.dtype == float else "long"
    return f"\nstatic const {kind} $_table{number}[] = {{\n{text.decode()}\n}};\n"
