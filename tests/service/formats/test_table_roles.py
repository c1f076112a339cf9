"""The page's proposals and the command line's inputs, which one rule gives."""

import numpy as np
import pytest

from gpserve.cli import columns
from gpserve.errors import InvalidError
from gpserve.formats.tables.preview import preview
from harness.tables import LIMITS, files

RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.uniform(1, 2, (3, 30))
NOISE = RANDOM.normal(size=30)
ROW = np.arange(1, 31)
Y = np.sin(3 * A) + B
LEVELS = np.tile([1.0, 2.0, 4.0], 10), np.repeat([3.0, 5.0], 15)


def table(**named):
    rows = (",".join(map(str, row)) for row in zip(*named.values(), strict=True))
    return files("\n".join([",".join(named), *rows]))


def spoilt(values, cell):
    return [*values[:4], cell, *values[5:]]


# The columns before y, and a letter for the role of each: input, output, neither or unclear.
CASES = {
    "results before it": (
        {"a": A, "b": B, "c": C, "mass": A * B * C, "s": A / B**2},
        "iiioo",
    ),
    "a counter under any name": ({"ix": ROW, "a": A}, "-i"),
    "a counter that is the only input": ({"teeth": ROW}, "i"),
    "a load of 1, 2, 3 that is not first": ({"a": A, "load": ROW}, "ii"),
    "dotted ids": ({"Design": [f"0.{k}" for k in ROW], "a": A}, "-i"),
    "dotted ids, saved as numbers": ({"Design": [float(f"0.{k}") for k in ROW], "a": A}, "-i"),
    "a sweep in hundredths": ({"gap": ROW / 100, "a": A}, "ii"),
    "a sweep in tenths": ({"gap": ROW / 10, "a": A}, "ii"),
    "a sweep in halves": ({"h": 0.5 ** (ROW % 5 + 1), "a": A}, "ii"),
    "a counter with rows deleted": ({"ix": ROW + (ROW > 9), "a": A}, "?i"),
    "known noise and a label": ({"a": A, "y_std[y]": C / 100, "label": ROW * 7}, "i--"),
    "a derived input in a grid": ({"a": LEVELS[0], "area": LEVELS[0] ** 2, "b": LEVELS[1]}, "iii"),
    "the shares of a mixture": ({"a": A / 4, "b": B / 4, "c": 1 - A / 4 - B / 4}, "iii"),
    "a correlated input or a noisy result": ({"a": A, "b": A + NOISE / 9}, "i?"),
    "noise after a result": ({"a": A, "mass": 3 * A, "residual": NOISE}, "io?"),
    "a solver's history": ({"Iteration": ROW, "CL": 1 - 0.7**ROW}, "-?"),
}


@pytest.mark.parametrize("case", CASES)
def test_both_doors_tell_columns_apart_by_their_values(case):
    before, expected = CASES[case]
    content = table(**before, y=Y)
    letters = {"input": "i", "output": "o", "ignore": "-", None: "?"}

    proposed = "".join(letters[each.role] for each in preview(content.read(LIMITS)).columns)

    assert proposed == expected + "o"
    if "?" in expected:
        with pytest.raises(InvalidError, match="Name the inputs with --inputs"):
            columns.read(content, "s", [], ["y"], None)
    else:
        inputs = tuple(name for name, role in zip(before, expected, strict=True) if role == "i")
        assert columns.read(content, "s", [], ["y"], None)[0].input_names == inputs


@pytest.mark.parametrize("cell", ["abc", "diverged", "0.73-", "NaN", ""])
def test_one_bad_cell_changes_no_role_and_is_named(cell):
    content = table(a=A, b=spoilt(B, cell), c=C, y=spoilt(Y, "NaN"))

    b = preview(content.read(LIMITS)).columns[1]

    assert b.role == "input"
    assert "Line 6, column 'b'" in (b.problem or b.problem_as_input)
    with pytest.raises(InvalidError, match="Line 6, column 'b'"):
        columns.read(content, "s", [], ["y"], None)


def test_columns_after_the_outputs_are_inputs_only_if_nothing_speaks_against_it():
    definition, _, _ = columns.read(table(y=Y, a=A, b=B), "s", [], ["y"], None)

    assert definition.input_names == ("a", "b")
    with pytest.raises(InvalidError, match="Is 'a' an input"):
        columns.read(table(step=ROW, y=Y, a=A, b=B), "s", [], ["y"], None)


def test_what_is_passed_over_is_reported_with_its_reason():
    _, _, left_out = columns.read(table(ix=ROW, a=A, mass=A**3, y=Y), "s", [], ["y"], None)

    assert left_out["notes"] == [
        "ix is not taken as an input. It numbers the rows.",
        "mass is not taken as an input. It follows from the columns before it.",
    ]


def test_each_end_of_a_range_may_be_quoted():
    content = files('x,"f=1, g (1)","f=2, g (1)","f=3, g (1)"\n0.5,1,2,3\n0.7,2,3,4\n')

    definition, _, _ = columns.read(content, "s", [], ['"f=1, g (1)".."f=3, g (1)"'], None)

    assert definition.output_names == ("f=1, g (1)", "f=2, g (1)", "f=3, g (1)")
