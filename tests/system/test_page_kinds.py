"""Choices, fields, fidelities and gradients on the page, in a real browser."""

import re
import uuid

import numpy as np
import pytest
from playwright.sync_api import expect

from harness import create, eventually, fit
from harness.tables import chosen_file

QUICK = {"kernel": "matern52", "trend": "constant", "restarts": 0}
LEVELS = ["steel", "<i>a,  b:c</i>"]
A = np.random.default_rng(0).uniform(1, 2, 14).round(3).tolist()
RIBS = [2 + k % 5 for k in range(14)]


@pytest.fixture
def show(sqlite_server, visit):
    """Open a page, with no drawings and no analyses."""

    def open_page(path):
        page = visit(sqlite_server, "/new", expected_errors=["status of"])
        skipped = "/figures/|learning-curve|sensitivity|statistics\\?|validation"
        page.route(re.compile(skipped), lambda route: route.fulfill(status=418))
        page.goto(path.removeprefix("/v1"))
        return page

    return open_page


def created(page, api):
    """Submit the marked table, and give the surrogate with its runs. Nothing is fitted."""
    name = uuid.uuid4().hex
    page.route("**/fits", lambda route: route.fulfill(json={}))
    page.locator("#name").fill(name)
    page.get_by_role("button", name="Create and fit").click()
    page.wait_for_url(f"/surrogates/{name}")
    path = f"/v1/surrogates/{name}"
    return api.get(path).json(), api.get(f"{path}/evaluations").json()["items"]


def mark(page, **roles):
    for column, role in roles.items():
        page.get_by_role("radiogroup", name=column, exact=True).get_by_label(role).check()


def test_choices_a_range_of_columns_and_fidelities_are_declared(sqlite_api, show):
    rows = [
        [["steel", "<i>Ti</i>"][k % 2], RIBS[k], 100 * a, "AB"[k > 9], a, a**2, a**3]
        for k, a in enumerate(A)
    ]
    page = show("/new")
    header = "alloy,ribs,angle,fidelity,root,middle,tip"
    page.locator("#table").set_input_files(chosen_file("r.csv", header, rows))

    page.get_by_text("Make a curve or a map").click()
    for label, text in {"From column": "root", "To column": "top", "Call the field": "sag"}.items():
        page.get_by_label(label).fill(text)
    page.get_by_role("button", name="Group them").click()
    expect(page.get_by_role("alert")).to_contain_text("'top'")
    page.get_by_label("To column").fill("tip")
    page.get_by_role("button", name="Group them").click()
    page.get_by_role("button", name="Split into its columns").wait_for()
    mark(page, alloy="Input", ribs="Input", angle="Input", fidelity="Fidelity", sag="Output")
    page.get_by_label("Type of ribs").select_option("integer")
    page.get_by_label("Type of angle").select_option("periodic")
    page.get_by_label("Period of angle").fill("360")
    page.get_by_label("B is cheaper").click()
    stored, runs = created(page, sqlite_api)

    alloy, ribs, angle = stored["inputs"]
    assert set(alloy["levels"]) == {"steel", "<i>Ti</i>"}
    assert (ribs["type"], angle["period"], stored["fidelities"]) == ("integer", 360, ["B", "A"])
    assert (runs[13]["fidelity"], runs[13]["y"]) == ("B", [rows[13][4:]])
    expect(page.locator("#data [data-row='2']")).to_contain_text(
        re.compile(r"A\s+<i>Ti</i>\s+3\s.*3 values,\s+mean", re.DOTALL)
    )

    page.locator("#data .tabs").get_by_role("link", name="B 4").click()
    expect(page.locator("#data [data-row]")).to_have_count(4)
    page.locator("#more-runs [type=file]").set_input_files(
        chosen_file("r.csv", "alloy,ribs,angle,root,middle,tip", [["steel", 2, 5, 1, 2, 3]])
    )
    page.get_by_role("button", name="Add training runs").click()
    page.get_by_label("Columns of sag").fill("root..tip")
    page.get_by_role("button", name="Add training runs").click()
    expect(page.locator("#data [data-row]")).to_have_count(5)
    for fidelity, cost in {"B": "1", "A": "40"}.items():
        page.locator("#costs").get_by_label(fidelity, exact=True).fill(cost)
    page.get_by_role("button", name="Save the costs").click()
    eventually(
        lambda: sqlite_api.get(f"/v1/surrogates/{stored['name']}").json().get("costs") == [1, 40]
    )
    expect(page.get_by_role("option", name="the best for its cost")).to_be_attached()
    page.locator("#suggestions").get_by_label("Fidelity").select_option("B")
    page.get_by_role("button", name="Suggest").click()
    expect(page.locator("#suggestions tbody td:nth-child(2)")).to_have_text(["B"] * 5)


def test_a_long_table_and_gradients_are_declared(sqlite_api, show):
    page = show("/new")
    rows = [[k, a, t, a * np.sin(t)] for k, a in enumerate(A) for t in (0.5, 1.0, 1.5, 2.0, 2.5)]
    page.locator("#table").set_input_files(chosen_file("r.csv", "run,a,time,sway", rows))
    page.get_by_text("Make a curve or a map").click()
    page.get_by_label("The columns of coordinates").fill("time")
    page.keyboard.press("Enter")
    expect(page.locator("#columns")).to_contain_text("5 values over time")
    stored, runs = created(page, sqlite_api)
    assert stored["outputs"][0]["coordinates"] == {"time": [0.5, 1, 1.5, 2, 2.5]}
    assert runs[0]["y"] == [[row[3] for row in rows[:5]]]

    page.goto("/new")
    rows = [[a, a * a, 2 * a] for a in A]
    page.locator("#table").set_input_files(chosen_file("r.csv", "a,y,d(y)/d(a)", rows))
    assert created(page, sqlite_api)[1][0]["gradients"] == [[2 * A[0]]]
    expect(page.locator("#data [data-row='1']")).to_contain_text("gradients")


@pytest.fixture(scope="module")
def path(sqlite_server):
    """s = a + 10 level + ribs. The curve is s t, and the map s x."""
    api, grid = sqlite_server.api, {"x": [0, 1, 0, 1], "y": [0, 0, 1, 1]}
    inputs = [{"name": "alloy", "levels": LEVELS}, {"name": "ribs", "type": "integer"}, "a"]
    curve = {"name": "curve", "coordinates": {"t": [2, 0, 1]}}
    path = create(api, inputs, ["s", curve, {"name": "map", "coordinates": grid}])
    x = [[LEVELS[k % 2], RIBS[k], a] for k, a in enumerate(A)]
    sums = [a + 10 * (k % 2) + RIBS[k] for k, a in enumerate(A)]
    y = [[s, [2 * s, 0, s], [0, s, 0, s]] for s in sums]
    api.post(f"{path}/evaluations", json={"x": x, "y": y}).raise_for_status()
    fit(api, path, **QUICK)
    return path


def move(page, expected):
    page.get_by_label("Value of a", exact=True).fill("1.5")
    page.get_by_label("Value of ribs").fill("3")
    page.get_by_role("slider", name="ribs").press("ArrowRight")
    page.get_by_label("Value of alloy").select_option(index=1)
    mean = page.locator("#mean")
    eventually(
        lambda: (
            float(mean.inner_text().strip("…\N{EN DASH}") or 0) == pytest.approx(expected, abs=0.1)
        )
    )


def test_explore_takes_levels_and_whole_steps(show, path):
    page = show(path)
    move(page, 15.5)

    expect(page.get_by_label("Value of ribs")).to_have_value("4")
    expect(page.locator("#slice .step")).to_have_count(2)
    expect(page.locator("#slice")).to_contain_text(LEVELS[1])
    expect(page.locator("[data-figure=cross-sections] [data-format=png]")).to_have_attribute(
        "href", re.compile(re.escape("nominal=alloy%3A%3Ci%3Ea%2C++b%3Ac"))
    )
    page.get_by_label("Value of ribs").fill("3.5")
    expect(page.locator("#explore .error")).to_have_text("Give ribs a whole number.")


def test_a_curve_and_a_map_follow_the_inputs(show, path):
    page = show(f"{path}?output=curve")
    move(page, 31)
    points = page.locator("#slice .mean").get_attribute("points").split()
    across, down = np.array([each.split(",") for each in points], dtype=float).T
    assert np.corrcoef(across, down)[0, 1] < -0.999

    page.goto(f"{path.removeprefix('/v1')}?output=map")
    move(page, 15.5)
    colour = "(map, x) => [...map.getContext('2d').getImageData(x * map.width, 9, 1, 1).data]"
    image = page.get_by_role("img", name="Map of the mean")
    viridis = [[68, 1, 84, 255], [253, 231, 37, 255]]
    eventually(
        lambda: np.allclose([image.evaluate(colour, x) for x in (0.1, 0.9)], viridis, atol=9)
    )


def test_levels_are_weighted_and_suggested(sqlite_api, show, path):
    page = show(path)
    page.get_by_label("Edit alloy").click()
    page.get_by_label("Distribution").select_option("discrete")
    page.get_by_label("Weight of steel").fill("0")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#variables")).to_contain_text("discrete:")
    assert sqlite_api.get(path).json()["inputs"][0]["distribution"]["values"] == LEVELS[1:]

    page.get_by_label("Aim").select_option("sobol")
    page.get_by_role("button", name="Suggest").click()
    expect(page.locator("#suggestions tbody td:nth-child(2)")).to_have_text(LEVELS[1:] * 5)
