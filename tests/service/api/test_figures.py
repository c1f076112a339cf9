from xml.etree import ElementTree

import numpy as np
import pytest

from harness import TUTORIAL_OPTIONS, add, beam_rows, create, eventually, fit, predict, problem
from harness.figures import figure

NAMES = ["TAT,a", "$x^{$ a:b", "<script>alert(1)</script>", "fixed"]


@pytest.fixture(scope="module")
def path(sqlite_server):
    api, (x, y) = sqlite_server.api, beam_rows(count=30)
    inputs = [{"name": name, "unit": "m\x01"} for name in NAMES]
    inputs[0]["distribution"] = {"type": "normal", "mean": 0.25, "std": 1.0}
    path = create(api, inputs, outputs=[{"name": "tip & </text>", "unit": "$"}])
    add(api, path, np.c_[x, np.ones(30)], y)
    fit(api, path, **TUTORIAL_OPTIONS)
    return path


def test_names_stay_text_in_an_svg(sqlite_api, path):
    response = figure(sqlite_api, path, "uncertainty-map.svg", inputs=NAMES[1:3])
    nodes = list(ElementTree.fromstring(response.content).iter())
    texts = [node.text for node in nodes if node.tag.endswith("}text")]
    assert response.headers["Content-Type"] == "image/svg+xml"
    assert not [node for node in nodes if node.tag.endswith("script")]
    assert {f"{NAMES[1]} [m ]", f"{NAMES[2]} [m ]", "Std of tip & </text> [$]"} <= set(texts)


def test_a_figure_is_drawn_on_the_workers_and_kept(api):
    pending = api.get("/v1/surrogates/beam/figures/length-scales.png?inputs=xi3,xi1&wait=0")
    assert pending.status_code == 202
    eventually(lambda: api.get(pending.headers["Location"]).status_code == 200)
    image = api.get(pending.headers["Location"])
    assert image.headers["Content-Type"] == "image/png"
    assert image.content.startswith(b"\x89PNG")


def test_cross_sections_hold_the_served_predictions(sqlite_api, path):
    query = {"inputs": f"{NAMES[2]},TAT,a", "nominal": "1,-1,0.5,1"}
    numbers = figure(sqlite_api, path, "cross-sections.json", **query).json()
    (line, _), (plane,) = numbers["slices"], numbers["planes"]
    x = [
        [1, -1, line["along"]["values"][7], 1],
        [plane["y"]["values"][3], -1, plane["x"]["values"][9], 1],
    ]
    served = predict(sqlite_api, path, x)["outputs"]["tip & </text>"]
    assert numbers["fit"] == 1
    assert [line["band"]["mean"][7], plane["mean"][3][9]] == pytest.approx(served["mean"])
    assert line["band"]["upper"][7] == pytest.approx(served["mean"][0] + 2 * served["std"][0])


def test_the_nominal_point_defaults_to_medians_and_moves_by_name(sqlite_api, path):
    numbers = figure(sqlite_api, path, "uncertainty-map.json", nominal=f"{NAMES[1]}:2").json()
    of_runs = np.median(beam_rows(count=30)[0][:, 2])
    assert list(numbers["nominal"].values()) == pytest.approx([0.25, 2, of_runs, 1])
    x = [[numbers["x"]["values"][5], numbers["y"]["values"][60], of_runs, 1]]
    served = predict(sqlite_api, path, x)["outputs"]["tip & </text>"]
    assert numbers["std"][60][5] == pytest.approx(served["std"][0])


def test_without_a_test_split_figures_show_leave_one_out(sqlite_api, path):
    numbers = figure(sqlite_api, path, "calibration.json").json()
    found = sqlite_api.get(f"{path}/validation").json()["outputs"]["tip & </text>"]
    assert numbers["source"] == "leave_one_out"
    assert numbers["empirical"] == found["leave_one_out"]["calibration"]["empirical"]


@pytest.mark.parametrize(
    ("asked", "status", "words"),
    [
        ("pie.png", 404, "cross-sections"),
        ("kernels.gif", 422, "'png', 'svg' or 'json'"),
        ("kernels.png?output=z", 422, "no output named 'z'"),
        ("kernels.png?inputs=TAT", 422, "'TAT', which is not an input"),
        ("kernels.png?inputs=fixed", 422, "the same in every run"),
        ("kernels.png?fit=9", 404, "9"),
        ("cross-sections.png?nominal=1,2", 422, "2 values, but needs 4"),
        ("cross-sections.png?nominal=1,2,nan,4", 422, "must be a number"),
        ("cross-sections.png?nominal=z:1", 422, "'z', which is not an input"),
        ("predictions.png?source=test", 409, "test split has no run"),
    ],
)
def test_a_bad_request_is_told_why(sqlite_api, path, asked, status, words):
    assert words in problem(sqlite_api.get(f"{path}/figures/{asked}"), status)
