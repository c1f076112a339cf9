"""Fields from wide and long tables: the right value at the right point, or a named fault."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpserve.cli import columns
from gpserve.errors import InvalidError, TooLargeError
from gpserve.formats.tables.preview import preview
from gpserve.formats.tables.records import read_runs
from harness.tables import LIMITS, define, files, workbook

TIME = np.array([0, 0.25, 0.5, 1, 2, 4, 8, 16])
LOAD = np.array([1.5, 3.5, 2.5])
U = np.outer(LOAD, 1 + TIME) + 0.5
CURVE = define(["load"], [{"name": "u", "coordinates": {"time": TIME.tolist()}}])
SIZED = define(["load"], [{"name": "u", "size": 8}])
INPUTS = pd.DataFrame({"run": [1, 2, 3], "load": LOAD})
LONG = INPUTS.merge(pd.DataFrame({"time": TIME}), how="cross").assign(u=U.ravel())
SHUFFLED = LONG.sample(frac=1, random_state=0)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def wide(headers, values=U):
    return pd.concat([INPUTS[["load"]], pd.DataFrame(values, columns=list(headers))], axis=1)


def named(form, numbers=TIME):
    return wide(map(form.format, numbers))


def backwards(frame):
    return frame.iloc[:, ::-1]


FORMS = {
    "coordinates": [csv(wide(TIME))],
    "coordinates, backwards": [csv(backwards(wide(TIME)))],
    "rounded coordinates": [csv(backwards(named("u({:.3f})", TIME + 0.001)))],
    "decimal commas": [csv(backwards(wide(TIME)), sep=";").replace(".", ",")],
    "indexes": [csv(backwards(named("u{}", range(8))))],
    "indexes from 1": [csv(named("U_{} (mm)", range(1, 9)))],
    "another name": [csv(named("step{}", range(8)))],
    "assigned": [csv(backwards(named("u @ time={}, k=2")))],
    "interleaved": [
        csv(named("u[{}]", range(8)).assign(**{f"v[{k}]": 0 for k in range(8)}).iloc[
            :, [0, *np.arange(1, 17).reshape(2, 8).T.ravel()]
        ])
    ],
    "xlsx": [workbook(runs=[["load", *TIME.tolist()], *np.c_[LOAD, U].tolist()])],
    "a file of any names": [csv(INPUTS), csv(pd.DataFrame(U, columns=list("abcdefgh")))],
    "a file of coordinates": [csv(INPUTS), csv(backwards(pd.DataFrame(U, columns=TIME)))],
    "a bare file": [csv(INPUTS), csv(pd.DataFrame(U), header=False, sep=" ")],
    "long": [csv(SHUFFLED)],
    "long with no ids": [csv(LONG.drop(columns="run").sort_values("time", kind="stable"))],
    "long with a row counter": [csv(LONG.assign(id=range(24)))],
    "long with inputs given once": [csv(LONG.assign(load=LONG.load.where(LONG.time == 0)))],
    "long beside inputs": [csv(INPUTS), csv(SHUFFLED.drop(columns="load"))],
    "long beside inputs with no ids": [csv(INPUTS[["load"]]), csv(SHUFFLED.drop(columns="load"))],
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_each_value_is_read_at_its_point(form):
    batch, _ = read_runs(files(*FORMS[form]), CURVE, LIMITS)

    assert_array_equal(np.c_[batch.x, batch.y], np.c_[LOAD, U])


def test_a_range_names_columns_that_nothing_else_tells():
    content = csv(wide("abcdefgh").assign(mass=1))

    batch, left_out = read_runs(files(content, fields={"u": "a..h"}), SIZED, LIMITS)

    assert_array_equal(batch.y, U)
    assert left_out == {"ignored_columns": ["mass"], "notes": []}
    with pytest.raises(InvalidError, match=r"Name them u\[0\] to u\[7\], or .* field=u=FIRST"):
        read_runs(files(content), SIZED, LIMITS)


def test_a_long_map_with_two_fields_a_scalar_and_a_failed_run():
    x, y = np.array([[0, 1, 0, 1, 0, 1], [0, 0, 5, 5, 9, 9]], float)
    mesh = {"coordinates": {"x": x.tolist(), "y": y.tolist()}}
    definition = define(["load"], [{"name": "T", **mesh}, "mass", {"name": "p", **mesh}])
    rows = [
        f"r{k},{k},{b},{a},{k + a + b},{k * a - b},{2 * k},{k * a * b + k}"
        for k in (1, 2)
        for a, b in zip(x, y, strict=True)
    ]
    content = "\n".join(["case,load,y,x,T,p,mass,residual", *rows[::-1], "r3,3,,,,,,"])

    batch, left_out = read_runs(files(content), definition, LIMITS)

    assert_array_equal(batch.x[:, 0], [2, 1, 3])
    assert_array_equal(batch.y[:2], [np.r_[k + x + y, 2 * k, k * x - y] for k in (2, 1)])
    assert np.isnan(batch.y[2]).all()
    assert left_out["notes"] == ["Left out, as changing within a run: 'residual'."]


def test_the_one_row_of_a_failed_run_counts_as_a_whole_field():
    content = csv(LONG) + "".join(f"{k},{k},,\n" for k in range(4, 104))
    limits = LIMITS.model_copy(update={"max_request_values": 800})

    with pytest.raises(TooLargeError, match="824 values"):
        read_runs(files(content), CURVE, limits)


def changed(frame, row, column, cell):
    frame = frame.astype(object)
    frame.loc[row, column] = cell
    return frame


REFUSED = {
    "too few": ([csv(wide(TIME[:7], U[:, :7]))], r"which 8 columns .* \(0.0..8.0 are 7\)"),
    "too many": ([csv(named("u{}", range(8)).assign(u8=1))], "has 8 values, but .* 9, u0..u8"),
    "a scalar to make up": (
        [csv(INPUTS), csv(wide(TIME[:7], U[:, :7]).assign(mass=1).iloc[:, 1:])],
        "does not show which 8 columns",
    ),
    "other coordinates": ([csv(wide(TIME * 1.5))], "'0.375' is at no point"),
    "a gap": ([csv(changed(wide(TIME), 1, 0.5, ""))], "Line 3, column '0.5': .* leaves a gap"),
    "long, a bad value": (
        [csv(INPUTS), csv(changed(LONG, 10, "u", "1o")[::-1].drop(columns="load"))],
        r"file2: Line 15, column 'u\[time=0.5\]': '1o' is not a number",
    ),
    "long, a bad coordinate": ([csv(changed(LONG, 3, "time", "1s"))], "Line 5, column 'time'"),
    "long, a stray point": ([csv(changed(LONG, 11, "time", 1.1))], "Line 13 is at time=1.1, where"),
    "long, a lost row": ([csv(LONG.drop(11))], "Line 10 begins a run that has no row for time=1"),
    "long, a row twice": ([csv(LONG.iloc[[*range(24), 3]])], "Line 26 is at time=1, as line 5"),
    "long, an input changes": (
        [csv(changed(LONG, 12, "load", 3.6))],
        "Line 14, column 'load': '3.6' differs from '3.5' in line 10",
    ),
    "long, no id": ([csv(changed(LONG, 12, "run", ""))], "Line 14, column 'run': an empty cell"),
    "long, other coordinates": ([csv(LONG.assign(time=np.tile(range(8), 3)))], "is at no point"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_field_that_could_be_misread_is_refused(fault):
    contents, message = REFUSED[fault]

    with pytest.raises(InvalidError, match=message):
        read_runs(files(*contents), CURVE, LIMITS)


@pytest.mark.parametrize(
    ("contents", "options", "coordinates"),
    [
        (FORMS["coordinates"], {}, {"coordinate": TIME}),
        (FORMS["coordinates"], {"over": ["time"]}, {"time": TIME}),
        (FORMS["a file of coordinates"], {}, {"coordinate": TIME[::-1]}),
        (FORMS["assigned"], {}, {"time": TIME[::-1]}),
        ([csv(named("day{}", range(2, 10)))], {}, {"day": range(2, 10)}),
        (FORMS["indexes"], {}, None),
        (FORMS["a file of any names"], {}, None),
        (FORMS["a bare file"], {}, None),
        (FORMS["long"], {}, {"time": TIME}),
        (FORMS["long beside inputs"], {}, {"time": TIME}),
        (FORMS["long with no ids"], {"over": ["time"]}, {"time": TIME}),
    ],
    ids=range(11),
)
def test_the_command_line_declares_a_field_from_its_name(contents, options, coordinates):
    definition, batch, _ = columns.read(
        files(*contents, fields={"u": ""}, **options), "s", [], [], None
    )

    [field] = definition.outputs
    assert (definition.input_names, field.name, field.size) == (("load",), "u", 8)
    assert field.coordinates == (coordinates and {k: list(v) for k, v in coordinates.items()})
    assert_array_equal(np.sort(batch.y), U)


def test_a_misprinted_coordinate_does_not_make_labels_of_the_others():
    tens = define(["load"], [{"name": "u", "coordinates": {"time": list(range(10, 90, 10))}}])

    with pytest.raises(InvalidError, match="'u15' is at no point"):
        read_runs(files(csv(named("u{}", [*range(80, 10, -10), 15]))), tens, LIMITS)


def test_the_axes_of_a_long_map_are_not_guessed_from_other_names():
    mesh = {"x": [0.0, 1, 0, 1], "y": [0.0, 0, 1, 1]}
    definition = define(["load"], [{"name": "u", "coordinates": mesh}])
    rows = [f"{k},{k},{y},{x},{x + 2 * y + k}" for k in (0, 1) for y in (0, 1) for x in (0, 1)]
    content = "\n".join(["run,load,north,east,u", *rows])

    with pytest.raises(InvalidError, match="in declared order"):
        read_runs(files(content), definition, LIMITS)
    batch, _ = read_runs(files(content, over=["east", "north"]), definition, LIMITS)
    assert_array_equal(batch.y[0], [0, 1, 2, 3])


@pytest.mark.parametrize(("place", "header"), [(9, "u9x"), (9, "u 9"), (0, "uO"), (4, "u4x")])
def test_a_misprinted_header_does_not_shorten_a_new_field(place, header):
    headers = [header if k == place else f"u{k}" for k in range(10)]
    content = csv(wide(headers, np.outer(LOAD, range(1, 11))).assign(u_max=LOAD))
    listed = {"u": f"{headers[0]}..{headers[-1]}"}

    with pytest.raises(InvalidError, match=f"Is '{header}' meant to be one of"):
        columns.read(files(content, fields={"u": ""}), "s", ["load"], [], None)
    assert header in preview(files(content).read(LIMITS)).notes[0]
    assert columns.read(files(content, fields=listed), "s", ["load"], [], None)[0].width == 10


def test_a_gap_in_the_first_run_does_not_make_it_the_header():
    content = files(csv(changed(named("u[time={}]"), 0, "load", "")), fields={"u": ""})

    with pytest.raises(InvalidError, match="Line 2, column 'load': an empty cell"):
        columns.read(content, "s", [], [], None)


def test_a_preview_shows_a_field_as_one_column_and_numbered_inputs_as_many():
    x = np.random.default_rng(0).uniform(1, 2, (30, 10))
    inputs = pd.DataFrame(x).add_prefix("x")
    curves = pd.DataFrame(np.outer(x[:, 0], TIME + 1)).add_prefix("u_")
    table = files(csv(pd.concat([inputs, curves], axis=1))).read(LIMITS)

    *others, field = preview(table).columns

    assert [each.role for each in others] == ["input"] * 10
    assert (field.name, field.role, field.field.columns) == ("u", "output", "u_0..u_7")
    assert len(preview(table, {}).columns) == 18
    assert preview(table, {"tail": "u_5..u_7"}).columns[-1].field.size == 3
    with pytest.raises(InvalidError, match="'u_3' is in two fields"):
        preview(table, {"head": "u_0..u_3", "tail": "u_3..u_7"})


def test_a_preview_gives_a_long_table_a_row_for_each_run_unless_told_not_to():
    found = preview(files(*FORMS["long beside inputs"]).read(LIMITS))

    assert (found.total, found.over) == (3, ["time"])
    assert [each.role for each in found.columns] == ["ignore", "input", "output"]
    assert found.columns[-1].field.coordinates == {"time": TIME.tolist()}
    assert preview(files(csv(LONG), over=[]).read(LIMITS)).total == 24
    assert preview(files(csv(LONG.drop(columns="run"))).read(LIMITS)).total == 24


def test_a_table_may_have_twenty_thousand_columns():
    values = np.random.default_rng(0).normal(size=(3, 20_000)).round(4)
    values[1] = np.nan
    content = csv(wide(np.arange(20_000) / 8, values))

    batch, _ = read_runs(files(content), define(["load"], [{"name": "u", "size": 20_000}]), LIMITS)

    assert_array_equal(batch.y, values)
