"""The figures and the page's sections for statistics, sensitivity and suggestions."""

from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from gpserve.figures import distribution, sensitivity, suggestions
from gpserve.figures.text import Variable
from gpserve.schemas.statistics import Curve, Estimate, OutputStatistics
from harness import add, create, fit
from harness.figures import assert_legible

WIDTH = {
    "name": "$w$ <b>",
    "unit": "mm",
    "distribution": {"type": "uniform", "lower": 0, "upper": 1},
}


@pytest.fixture(scope="module")
def path(sqlite_server):
    """y = w + 2 h, and a constant; the first run has failed."""
    api, x = sqlite_server.api, np.random.default_rng(0).random((20, 2))
    path = create(api, [WIDTH, {**WIDTH, "name": "h"}], ["y", "level"])
    y = np.column_stack([x @ [1, 2], np.ones(20)])
    add(api, path, x, np.vstack([[np.nan, np.nan], y[1:]]))
    fit(api, path)
    return path


def figure(api, path, name, **params):
    response = api.get(f"{path}/figures/{name}", params={"wait": 120, **params})
    assert response.status_code == 200, response.text
    return response


def text_of(svg):
    return " ".join(" ".join(ElementTree.fromstring(svg.content).itertext()).split())


def test_the_figures_show_what_the_routes_answer(sqlite_api, path):
    answer = sqlite_api.get(f"{path}/statistics?output=y&threshold=2.5&wait=120").json()
    shown = figure(sqlite_api, path, "statistics.json", threshold=2.5).json()
    assert shown["statistics"] == answer["outputs"]["y"]
    assert "above 2.5: 0.06" in text_of(figure(sqlite_api, path, "statistics.svg", threshold=2.5))
    effects = figure(sqlite_api, path, "sensitivity.json").json()["effects"]
    assert [each["input"]["name"] for each in effects] == ["h", "$w$ <b>"]
    assert "$w$ <b> [mm]" in text_of(figure(sqlite_api, path, "sensitivity.svg"))


@pytest.mark.parametrize("name", ["statistics", "sensitivity"])
def test_a_constant_output_gets_a_notice(sqlite_api, path, name):
    assert "same in every run" in text_of(figure(sqlite_api, path, f"{name}.svg", output="level"))


def test_pending_points_are_drawn_before_any_fit(sqlite_api):
    path = create(sqlite_api, [WIDTH], ["y"])
    assert "no points are pending" in text_of(figure(sqlite_api, path, "suggestions.svg"))
    x = sqlite_api.post(f"{path}/suggestions?wait=120", json={"count": 4}).json()["x"]
    add(sqlite_api, path, x[:2], [1, np.nan])
    shown = figure(sqlite_api, path, "suggestions.json").json()
    assert (shown["runs"], shown["failed"], shown["pending"]) == (x[:1], x[1:2], x[2:])
    assert figure(sqlite_api, path, "suggestions.png").content.startswith(b"\x89PNG")


@pytest.mark.parametrize("inputs", [1, 33])
def test_long_names_and_large_numbers_stay_legible(inputs):
    names = [Variable(f"{'Wide name, ' * 15}{j}", "kg m/s²") for j in range(inputs)]
    at = 1.7e9 + np.linspace(0, 100, 41)
    curve = Curve(at=at, value=at / 1e12, lower=at / 2e12, upper=at / 5e11)
    middle = Estimate(value=at[20], lower=at[19], upper=at[21])
    share = Estimate(value=0.2, lower=0.1, upper=0.4)
    statistics = OutputStatistics(
        mean=middle,
        std=share,
        quantiles={"0.05": middle, "0.95": middle},
        density=curve,
        probability_above=share,
        probability_below=share,
        warnings=[],
    )
    effects = [sensitivity.Effect(name, share, share, curve, log=False) for name in names]
    points = np.tile(at[:, None], min(inputs, 3))
    plan = suggestions.Plan(names[:3], [False] * 3, inputs, points, points[:2], points[-2:])
    assert_legible(
        lambda: distribution.draw(distribution.Distribution(names[0], statistics, at[30], []))
    )
    assert_legible(lambda: sensitivity.draw(sensitivity.Effects(names[0], effects, inputs, [])))
    assert_legible(lambda: suggestions.draw(plan))


def test_the_page_answers_all_three_questions(sqlite_server, path, chromium):
    errors = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(f"{sqlite_server.url}{path.removeprefix('/v1')}#statistics")

        def shows(selector, text):
            expect(page.locator(selector)).to_contain_text(text, timeout=60_000)

        page.fill("#statistics input", "0.5")
        page.click("#statistics button")
        shows("#statistics .metrics", "Probability below 0.50.06")
        page.click("#sensitivity summary")
        shows("#sensitivity tbody tr:last-child", "$w$ <b>0.200")
        page.select_option("#suggestions select", "threshold")
        page.fill("#suggestions [name=threshold]", "2")
        page.click("#suggestions button.primary")
        shows("#suggestions div.card", "Pending points: 5.")
        page.click("#suggestions tbody tr:first-child button")
        shows("#suggestions div.card", "Pending points: 4.")
    assert errors == []
    assert sqlite_server.api.get(f"{path}/suggestions").json()["total"] == 4
