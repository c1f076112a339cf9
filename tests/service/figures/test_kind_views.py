"""The figures of choices, fields and fidelities."""

from functools import cache
from xml.etree import ElementTree

import numpy as np
import orjson
import pytest

from gpserve.errors import InvalidError
from gpserve.figures import pointwise
from gpserve.figures.parts import Band
from gpserve.figures.text import Variable
from gpserve.schemas.figures import read_nominal
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.rows import Dataset
from gpserve.schemas.surrogates import Input
from gpserve.tasks import Work
from gpserve.tasks.figures import drawing, fields, model, uq
from gpserve.tasks.fits import fit_surrogate
from harness import create, fit, problem
from harness.figures import assert_legible, figure
from harness.tables import define

QUICK = {"kernel": "matern52", "trend": "constant", "restarts": 0, "noise": "none"}
QUICK |= {"output_transform": "none", "input_transform": "none"}
LEVELS = ["$a_{$", "<b>1,2:3</b>", "never run"]
TIME = np.random.default_rng(0).permutation(np.linspace(0, 1, 30))
PLANE = dict(zip("xy", np.random.default_rng(1).uniform(size=(2, 30)).tolist(), strict=True))


def work_on(definition, x, y, fidelity=None):
    data = Dataset(np.arange(len(x)), x, y, y * np.nan, [None] * len(x), fidelity=fidelity)
    rows = {"seen": data, "train": data}
    stored = fit_surrogate.run(Work(definition, rows), FitRequest(**QUICK)).content
    return Work(definition, rows, model=stored)


@cache
def choices():
    """y = level + ribs / 4 + sin(t)."""
    random, levels = np.random.default_rng(0), [f"alloy number {k}" for k in range(2, 19)]
    inputs = [{"name": "alloy", "levels": [*LEVELS[:2], *levels, "never run"]}]
    inputs += [{"name": "ribs", "type": "integer"}, "t"]
    x = np.c_[np.arange(60) % 19, random.integers(2, 6, 60), random.uniform(size=60)]
    return work_on(define(inputs, ["y"]), x, np.c_[x[:, 0] + x[:, 1] / 4 + np.sin(x[:, 2])])


def numbers_of(task, work, **given):
    return orjson.loads(task.perform(work, {"format": "json", **given}).content)


def texts_of(monkeypatch, task, work, **given):
    monkeypatch.setattr(drawing, "render", lambda draw, _: assert_legible(draw))
    return task.perform(work, {"format": "png", **given}).content


@pytest.mark.parametrize("task", [model.sample_paths, model.cross_sections, model.uncertainty_map])
def test_levels_are_named_on_the_axes(monkeypatch, task):
    assert {*LEVELS, "alloy n…ber 18"} <= set(texts_of(monkeypatch, task, choices(), output="y"))


def test_a_section_keeps_to_levels_and_whole_numbers():
    found = numbers_of(model.cross_sections, choices(), output="y", nominal={"alloy": 1, "ribs": 4})
    alloy, ribs, t = found["slices"]
    rest = 1 + np.sin(found["nominal"]["t"])
    widths = np.subtract(alloy["band"]["upper"], alloy["band"]["lower"])

    assert (found["nominal"]["alloy"], found["nominal"]["ribs"]) == (LEVELS[1], 4)
    assert ribs["along"]["values"] == [2, 3, 4, 5]
    assert alloy["band"]["mean"][:19] == pytest.approx(np.arange(19) + rest, abs=0.3)
    assert alloy["along"]["without_runs"] == ["never run"]
    assert widths[19] > 5 * widths[:19].max()
    assert t["along"]["input"] == {"name": "t", "unit": None}
    with pytest.raises(InvalidError, match="'alloy' is categorical"):
        numbers_of(model.kernels, choices(), output="y", inputs=["alloy"])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([f"a:{LEVELS[1]}"], {"a": 1}),
        (["a:b:7", "a:never run"], {"a": 2, "a:b": 7}),
        ([LEVELS[1], "3.0"], {"a": 1, "a:b": 3}),
        (["never run,3"], {"a": 2, "a:b": 3}),
        (["a:0"], "one of the levels '$a_{$'"),
        (["a:b:2.5"], "must be an integer"),
    ],
)
def test_a_nominal_level_is_its_text(given, expected):
    inputs = [Input(name="a", levels=LEVELS), Input(name="a:b", type="integer")]
    if isinstance(expected, dict):
        assert read_nominal(given, inputs) == expected
        return
    with pytest.raises(InvalidError) as refused:
        read_nominal(given, inputs)
    assert expected in str(refused.value)


def test_cheap_and_dear_runs_are_apart(monkeypatch):
    definition = define(["x"], ["y"]).model_copy(update={"fidelities": ["_coarse", "fine"]})
    x, fidelity = np.c_[np.r_[np.linspace(0, 1, 12), 0.3, 0.4, 0.6, 0.7]], np.r_[[0] * 12, [1] * 4]
    work = work_on(definition, x, np.sin(5 * x) + fidelity[:, None], fidelity)
    found = numbers_of(model.cross_sections, work, output="y")
    asked = {
        "pending": [[0.1], [0.2]],
        "fidelities": ["_coarse", None],
        "inputs": [],
        "output": None,
    }

    assert found["runs"]["x"] == [0.3, 0.4, 0.6, 0.7]
    assert found["runs"]["cheaper"][0]["y"] == pytest.approx(np.sin(5 * x[:12, 0]))
    assert found["slices"][0]["along"]["values"][::400] == [0, 1]
    plan = numbers_of(uq.draw_suggestions, work, **asked)
    assert (plan["cheaper"][0]["pending"], plan["pending"]) == ([[0.1]], [[0.2]])
    for task, given in ((model.sample_paths, {"output": "y"}), (uq.draw_suggestions, asked)):
        assert {"Runs, _coarse", "Runs, fine"} <= set(texts_of(monkeypatch, task, work, **given))


@pytest.mark.parametrize(
    "coordinates", [{"$t_{$" * 30: TIME.tolist()}, PLANE], ids=["curve", "map"]
)
def test_a_field_is_legible(monkeypatch, coordinates):
    x, name = np.linspace(1, 2, 6)[:, None], "M" * 200
    output = {"name": name, "unit": "kg/m³", "coordinates": coordinates}
    work, values = work_on(define(["a"], [output]), x, 1e-12 * (1000 + x * TIME)), 1e9 + TIME
    for task in (fields.prediction, fields.sample_paths):
        assert any("a = 1.5" in each for each in texts_of(monkeypatch, task, work, output=name))

    field = Variable(name, "kg/m³"), {axis: np.array(each) for axis, each in coordinates.items()}
    runs = [pointwise.HeldOutRun("Median", 123_456, values, values + TIME, TIME)] * 3
    errors = pointwise.Errors(*field, "test", 9, runs, TIME, TIME, TIME)
    quantiles = {"0.05": values, "0.95": values}
    spread = pointwise.Spread(*field, values, Band(TIME, TIME, TIME), quantiles, 1e9, [])
    shares = [pointwise.Share(Variable("_" + name), TIME, TIME)] * 5
    assert_legible(lambda: pointwise.draw_errors(errors))
    assert_legible(lambda: pointwise.draw_spread(spread))
    assert_legible(lambda: pointwise.draw_shares(pointwise.Shares(*field, shares, 9, [])))


@pytest.fixture(scope="module")
def path(sqlite_server):
    """u(t) = a t + level (1 - t), and a scalar."""
    api, a = sqlite_server.api, np.random.default_rng(0).uniform(size=12).tolist()
    inputs = [{"name": "a", "distribution": {"type": "uniform", "lower": 0, "upper": 1}}]
    inputs.append({"name": "mount", "levels": LEVELS[:2]})
    path = create(api, inputs, ["s", {"name": "u", "coordinates": {"t": TIME.tolist()}}])
    x = [[each, LEVELS[k % 2]] for k, each in enumerate(a)]
    y = [[each, (each * TIME + k % 2 * (1 - TIME)).tolist()] for k, each in enumerate(a)]
    api.post(f"{path}/evaluations", json={"x": x, "y": y}).raise_for_status()
    fit(api, path, **QUICK)
    return path


def test_a_field_is_drawn_at_a_level_and_at_one_of_its_points(sqlite_api, path):
    nominal = ["a:0.25", f"mount:{LEVELS[1]}"]
    found = figure(sqlite_api, path, "field.json", nominal=nominal).json()
    assert found["posterior"]["mean"] == pytest.approx(1 - 0.75 * TIME, abs=0.01)

    query = {"output": "u", "nominal": nominal, "point": 3}
    along_a = figure(sqlite_api, path, "cross-sections.json", **query).json()["slices"][0]
    expected = np.array(along_a["along"]["values"]) * TIME[3] + 1 - TIME[3]
    assert along_a["band"]["mean"] == pytest.approx(expected, abs=0.01)

    svg = ElementTree.fromstring(figure(sqlite_api, path, "field.svg", nominal=nominal).content)
    assert f"mount = {LEVELS[1]}." in "".join(svg.itertext())


def test_a_fields_analyses_are_drawn_point_by_point(sqlite_api, path):
    parts = TIME**2 / 12, (1 - TIME) ** 2 / 4
    spread = figure(sqlite_api, path, "field-statistics.json").json()
    shares = figure(sqlite_api, path, "field-sensitivity.json").json()["shares"]
    worst = figure(sqlite_api, path, "field-validation.json").json()["runs"][-1]

    assert spread["std"]["mean"] == pytest.approx(np.sqrt(sum(parts)), abs=0.02)
    assert [each["input"]["name"] for each in shares] == ["mount", "a"]
    assert shares[1]["total"] == pytest.approx(parts[0] / sum(parts), abs=0.05)
    assert worst["y"] == sqlite_api.get(f"{path}/evaluations/{worst['id']}").json()["y"][1]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ("field.png?output=s", "'s' is one number. The fields are 'u'"),
        ("cross-sections.png?output=u&point=30", "run from 0 to 29"),
    ],
)
def test_a_bad_request_is_told_why(sqlite_api, path, asked, words):
    assert words in problem(sqlite_api.get(f"{path}/figures/{asked}"), 422)
