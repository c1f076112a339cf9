"""Levels, integers, fidelities and gradients in a table: read, proposed, and written back."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpserve.cli import columns
from gpserve.errors import ConflictError, InvalidError
from gpserve.formats.tables.listings import run_columns
from gpserve.formats.tables.preview import preview
from gpserve.formats.tables.records import read_points, read_runs
from gpserve.formats.tables.writer import write_csv
from gpserve.schemas.rows import Dataset
from harness.tables import LIMITS, define, files, workbook

NAN = np.nan
RANDOM = np.random.default_rng(0)
A, B = RANDOM.uniform(1, 2, (2, 40))
MATERIAL = RANDOM.choice(["steel", "none", "Ti 64"], 40)
Y = A * B + (MATERIAL == "steel")


def choice(*levels):
    return define([{"name": "m", "levels": list(levels)}], ["y"])


def table(**named):
    return files(pd.DataFrame(named).to_csv(index=False))


@pytest.mark.parametrize(
    ("levels", "content"),
    [
        (["steel", "Ti 64"], "m,y\nTI  64,1\nsteel ,2\n"),
        (["a", "A"], "m,y\nA,1\na,2\n"),
        (["4", "0.50"], "m;y\n0,5;1\n4,0;2\n"),
        (["1", "0"], workbook(s=[["m", "y"], [0, 1], [1, 2]])),
        (["1.10", "1.1"], "m,y\n1.1,1\n1.10,2\n"),
        (["NA", "none"], "m,y\nnone,1\nNA,2\n"),
        (["average", "poor"], "m,y\npoor,1\naverage,2\n"),
        (["#4", "#5"], "m,y\n#5,1\n#4,2\n"),
    ],
    ids=range(8),
)
def test_a_level_is_found_however_it_is_spelled(levels, content):
    batch, _ = read_runs(files(content), choice(*levels), LIMITS)

    assert_array_equal(np.c_[batch.x, batch.y], [[1, 1], [0, 2]])


def test_a_value_that_cannot_be_run_is_named():
    ribs = define([{"name": "n", "type": "integer"}], ["y"])

    with pytest.raises(
        InvalidError, match="Line 3, column 'm': 'c' is not one of the levels 'a', "
    ):
        read_runs(files("m,y\na,1\nc,2\n"), choice("a", "b"), LIMITS)
    with pytest.raises(InvalidError, match=r"Line 3, column 'n': '2.5' is not a whole number"):
        read_runs(files("n,y\n3.0,1\n2.5,2\n"), ribs, LIMITS)


def test_a_numbered_level_is_no_comment_but_a_run_that_is_commented_out_is():
    content = "m,y\n" + "#4,1\nplain,2\n#6,3\n" * 2 + "#plain,4\n"

    definition, batch, _ = columns.read(files(content), "s", ["m"], ["y"], None)

    assert definition.inputs[0].levels == ["#4", "#6", "plain"]
    assert_array_equal(batch.y[:, 0], [1, 2, 3] * 2)
    with pytest.raises(InvalidError, match="Line 4, column 'm': '#6' is not one of the levels"):
        read_runs(files(content), choice("#4", "plain"), LIMITS)
    assert len(read_runs(files(content), choice("4", "6", "plain"), LIMITS)[0].x) == 2


def test_rows_of_nothing_but_levels_are_neither_units_nor_a_footer():
    inputs = [{"name": "m", "levels": ["oak", "ash"]}, {"name": "cut", "levels": ["wet", "dry"]}]
    definition = define(inputs, ["y"])
    content = files("m,cut,y\noak,wet,\nash,wet,3\noak,dry,4\nash,dry,NaN\n")

    declared, _ = read_runs(content, definition, LIMITS)
    _, new, _ = columns.read(content, "s", ["m,cut"], ["y"], None)
    points, _ = read_points(files("m,cut\noak,dry\nash,wet\n"), definition.inputs, LIMITS)

    assert_array_equal(np.c_[declared.y, new.y].T, [[NAN, 3, 4, NAN]] * 2)
    assert_array_equal(points, [[0, 1], [1, 0]])


def test_a_column_fidelity_counts_only_where_fidelities_are_declared():
    levels = define(["a"], ["y"], fidelities=["coarse", "fine"])
    content = "a,Fidelity,y\n1,fine,2\n1,coarse,3\n"

    assert_array_equal(read_runs(files(content), levels, LIMITS)[0].fidelity, [1, 0])
    assert read_runs(files(content), define(["a"], ["y"]), LIMITS)[1]["ignored_columns"]
    own = define(["fidelity"], ["y"], fidelities=["1", "2"])
    assert read_runs(files("fidelity,y\n1,2\n"), own, LIMITS)[0].fidelity is None
    with pytest.raises(InvalidError, match=r"Line 2, .*'medium' is not one of the fidelities"):
        read_runs(files(content.replace("fine", "medium")), levels, LIMITS)
    with pytest.raises(InvalidError, match="'mesh' holds the names of fidelities"):
        read_runs(files(content.replace("Fidelity", "mesh")), levels, LIMITS)


@pytest.mark.parametrize(
    ("option", "expected"),
    [(None, [[NAN, 5], [NAN, NAN]]), (True, [[NAN, 5], [6, 7]]), (False, None)],
)
def test_gradients_spelled_otherwise_are_taken_only_on_request(option, expected):
    content = "a,b_d,y,tip_d,d(y)/d(b_d),dtip_d/da,dtip_d_db_d,d(y)/d(a)\n1,2,3,4,5,6,7,\n"

    batch, _ = read_runs(
        files(content, gradients=option), define(["a", "b_d"], ["y", "tip_d"]), LIMITS
    )

    assert_array_equal(batch.gradients, expected and [expected])


def test_runs_of_every_kind_are_written_safely_and_read_back():
    inputs = [{"name": "m", "levels": ["=1+1", "007", "7"]}, {"name": "n", "type": "integer"}]
    axes = {"x [m]": [0.0, 0.0, 1e-7], "-y": [1.0, 1.0, -2.5]}  # two nodes at one place
    outputs = [{"name": "@u2", "coordinates": axes}, "y", {"name": "v", "size": 2}]
    definition = define(inputs, outputs, fidelities=["-lo", "hi"])
    x, (y, y_std) = np.array([[0, 3], [2, -1], [1, 0.0]]), RANDOM.random((2, 3, 6))
    y[1, :3], y_std[:, 3] = NAN, NAN
    gradients = np.full((3, 3, 2), NAN)
    gradients[1:, 1, 1] = 0.25, -4
    runs = Dataset(np.arange(3), x, y, y_std, ["a", None, "+b"], np.array([1, 0, 1]), gradients)

    written = write_csv(run_columns(definition, runs))
    batch, left_out = read_runs(files(written), definition, LIMITS)

    assert written.splitlines()[1].startswith("0,'=1+1,3,hi,")
    assert not any(name[0] in "=+-@" for name in pd.read_csv(io.StringIO(written)))
    for part, values in vars(batch).items():
        assert_array_equal(values, getattr(runs, part), err_msg=part)
    assert left_out == {"ignored_columns": ["id"], "notes": []}


TEXTS = {
    "material": (MATERIAL, True),
    "Name": ([f"DP {k}" for k in range(40)], False),
    "interface": (["NO_ID"] * 40, False),
    "label": (MATERIAL, False),
    "day": (np.repeat(["2026-03-04", "2026-03-05"], 20), False),
    "seen": (["ok"] * 25 + [f"mesh {k} was bad" for k in range(15)], False),
    "regime": (np.where(A > 1.5, "turbulent", "laminar"), False),
    "outcome": (["crashed"] * 2 + ["fine"] * 38, False),
}


@pytest.mark.parametrize("name", TEXTS)
def test_both_doors_take_a_text_column_as_an_input_only_if_it_was_chosen(name):
    cells, is_input = TEXTS[name]
    content = table(a=A, b=B, **{name: cells}, y=np.r_[NAN, NAN, Y[2:]])

    column = preview(content.read(LIMITS)).columns[2]
    definition, _, _ = columns.read(content, "s", [], ["y"], None)

    assert (column.role, column.type) == (
        ("input", "categorical") if is_input else ("ignore", None)
    )
    assert [each.levels for each in definition.inputs[2:]] == [
        ["Ti 64", "none", "steel"]
    ] * is_input


def test_a_verdict_in_the_first_column_is_no_input_but_a_decisive_choice_is():
    verdict = table(check=np.where(A * B > 2.5, "fail", "pass"), a=A, b=B, y=A * B)
    is_steel = MATERIAL == "steel"
    decisive = table(m=MATERIAL, a=A, modulus=70 + 140 * is_steel, y=A + 9 * is_steel)

    assert columns.read(verdict, "s", [], ["y"], None)[0].input_names == ("a", "b")
    assert columns.read(decisive, "s", [], ["y"], None)[0].input_names[0] == "m"


def test_a_name_for_each_repeated_point_is_no_input():
    content = table(point=list("abcdefgh" * 5), a=np.tile(A[:8], 5), y=Y)

    assert columns.read(content, "s", [], ["y"], None)[0].input_names == ("a",)


def test_a_result_that_follows_from_a_choice_is_no_input():
    content = table(m=MATERIAL, a=A, mass=A + 5 * (MATERIAL == "none"), y=Y)

    assert columns.read(content, "s", [], ["y"], None)[0].input_names == ("m", "a")


def test_choices_may_be_the_only_inputs_unless_numbers_follow_the_output():
    assert columns.read(table(m=MATERIAL, y=Y), "s", [], ["y"], None)[0].input_names == ("m",)
    with pytest.raises(InvalidError, match="Is 'a' an input"):
        columns.read(table(m=MATERIAL, y=Y, a=A), "s", [], ["y"], None)


def test_few_numbers_with_one_word_are_a_fault_unless_called_categorical():
    content = table(alloy=["6061", "7075"] * 19 + ["Ti64", "6061"], a=A, y=Y)
    kinds = columns.Kinds(categorical=["alloy"])

    with pytest.raises(InvalidError, match="Line 40, column 'alloy': 'Ti64' is not a number"):
        columns.read(content, "s", [], ["y"], None)
    assert preview(content.read(LIMITS)).columns[0].type is None
    declared = columns.read(content, "s", [], ["y"], None, kinds)[0].inputs[0]
    assert declared.levels == ["6061", "7075", "Ti64"]


def test_counts_are_proposed_as_integers_and_round_loads_are_not():
    content = table(a=A, ribs=np.tile([4, 5, 6, 7], 10), load=np.repeat([10, 20], 20), y=Y)

    _, ribs, load, _ = preview(content.read(LIMITS)).columns
    known, _, left_out = columns.read(content, "s", [], ["y"], None)

    assert (ribs.type, load.type, load.whole, load.levels) == ("integer", None, True, ["10", "20"])
    assert left_out["notes"][0].startswith("Only whole numbers are in 'ribs'.")
    with pytest.raises(ConflictError, match="other kinds"):
        columns.read(content, "s", [], ["y"], known, columns.Kinds(integer=["ribs"]))


@pytest.mark.parametrize(
    ("counts", "order"),
    [
        ({"fine": 30, "coarse": 10}, ["coarse", "fine"]),
        ({"LES": 5, "panel": 25, "RANS": 10}, ["panel", "RANS", "LES"]),
        ({"COARSE": 1, "coarse": 29, "fine": 10}, ["coarse", "fine"]),
        ({"LES": 19, "RANS": 21}, None),
        ({"LES": 9, "RANS": 30, "RNAS": 1}, None),
    ],
)
def test_the_order_of_fidelities_is_found_or_asked_for(counts, order):
    content = table(a=A, y=Y, fidelity=np.repeat(list(counts), list(counts.values())))

    column = preview(content.read(LIMITS)).columns[-1]

    assert column.role == (order and "fidelity")
    if order:
        assert column.levels == columns.read(content, "s", [], ["y"], None)[0].fidelities == order
    else:
        with pytest.raises(InvalidError, match="--fidelities"):
            columns.read(content, "s", [], ["y"], None)


def test_runs_that_each_fidelity_numbers_afresh_have_no_input_of_that():
    content = table(run=[*range(30), *range(10)], fidelity=["low"] * 30 + ["high"] * 10, a=A, y=Y)

    assert columns.read(content, "s", [], ["y"], None)[0].input_names == ("a",)


def test_gradients_are_not_proposed_as_outputs():
    content = table(a=A, b=B, y=Y, dy_da=B, **{"d(y)/d(b)": A})

    roles = [each.role for each in preview(content.read(LIMITS)).columns]

    assert roles == ["input", "input", "output", "gradient", "gradient"]
