"""A surrogate's page, in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from harness import add, create, eventually, fit, predict, start_slow_fit
from harness.tables import chosen_file

X = np.random.default_rng(0).uniform([1e-5, 1], [2e-5, 2], (31, 2))
Y = np.c_[-1e5 * X[:, 0] * X[:, 1], np.random.default_rng(1).normal(size=31)]
QUICK = {"kernel": "matern52", "trend": "constant", "restarts": 0}


def fitted(api):
    path = create(api, ["gap", "load"], ["stress", "noise"])
    add(api, path, X, Y)
    fit(api, path, **QUICK)
    return path


@pytest.fixture(scope="module")
def shared(sqlite_server):
    """A surrogate that no test changes."""
    return fitted(sqlite_server.api)


@pytest.fixture
def show(sqlite_server, visit):
    """Open a surrogate's page. Drawings and studies take long, so none is made unless asked for."""

    def open_page(path, query="", skipped="/figures/|learning-curve|sensitivity"):
        page = visit(sqlite_server, "/new", expected_errors=["status of", "ERR_FAILED"])
        page.route(re.compile(skipped), lambda route: route.fulfill(status=418))
        page.goto(path.removeprefix("/v1") + query)
        return page

    return open_page


def test_every_outputs_verdict_is_named_at_the_top_and_in_the_list(sqlite_api, show, shared):
    page = show(shared)
    warning = sqlite_api.get(f"{shared}/fits/1").json()["outputs"]["noise"]["warnings"][0]

    expect(page.locator("#verdicts .chip")).to_contain_text(["stress: Good", "noise: No skill"])
    expect(page.locator(".verdict h2")).to_have_text("stress: Good")
    page.locator("#verdicts").get_by_text("noise").click()
    expect(page.locator(".verdict h2")).to_have_text("noise: No skill")
    expect(page.locator(".verdict")).to_contain_text(warning["message"])
    page.go_back()
    expect(page.locator("#showing summary")).to_have_text("Output stress")

    name = shared.rpartition("/")[2]
    page.route(re.compile(f"/(?!{name})[^/]+/validation"), lambda route: route.fulfill(status=418))
    page.goto("/")
    tile = page.get_by_role("link", name=name)
    tile.scroll_into_view_if_needed()
    expect(tile.locator(".chip").last).to_have_text(re.compile(r"No skill\s+\d warning"))


def test_a_crashed_run_is_named_once_and_a_wrong_test_run_is_the_worst_row(sqlite_api, show):
    path, x = create(sqlite_api, ["a", "b"], ["y"]), np.random.default_rng(3).uniform(1, 2, (33, 2))
    y = np.sin(3 * x[:, 0]) + x[:, 1] ** 2
    y[6], y[31] = -999, 1.5 * y[31]
    add(sqlite_api, path, x[:30], y[:30])
    add(sqlite_api, path, x[30:], y[30:], split="test")
    fit(sqlite_api, path)
    page = show(path)

    page.locator("#worst summary").click()

    expect(page.locator(".verdict .warning")).to_contain_text(["Row 7 is flatly contradicted"])
    assert page.locator(".verdict").inner_text().count("Row 7") == 1
    expect(page.locator("#worst-rows a").first).to_have_text("32")
    page.locator("#worst-rows a").first.click()
    expect(page.locator("#data [data-row]")).to_contain_text(["31", "32", "33"])


def test_the_sliders_show_the_number_that_was_meant_or_none(sqlite_api, show, shared):
    page = show(shared)
    gap, drawings = page.get_by_label("Value of gap"), []

    gap.fill("")
    expect(page.locator("#mean")).to_have_text("\N{EN DASH}")
    page.keyboard.insert_text("1.53e\N{MINUS SIGN}5")
    gap.press("ArrowUp")
    expect(gap).to_have_value("0.0000154")
    page.get_by_label("Value of load").fill("")
    page.keyboard.type("3,5")

    def shows(name, mean, std, **_):
        shown = page.locator(f"#all-outputs [data-output={name}] td").nth(1).inner_text()
        return shown != "\N{EN DASH}" and float(shown) == pytest.approx(mean[0], abs=std[0] / 5)

    expect(page.get_by_label("Value of load")).to_have_value("3.5")
    served = predict(sqlite_api, shared, [[1.54e-5, 3.5]])["outputs"]
    eventually(lambda: all(shows(name, **found) for name, found in served.items()))
    expect(page.locator("#slice .beyond")).to_be_visible()
    expect(page.locator("#slice circle")).to_be_visible()
    assert "\N{MINUS SIGN}" not in page.locator("main").inner_text()

    page.clock.install()
    page.clock.pause_at(4e9)
    page.on("request", lambda request: "nominal=load" in request.url and drawings.append(request))
    page.locator("[data-figure=cross-sections]").scroll_into_view_if_needed()
    for _ in range(5):
        page.get_by_role("slider", name="load").press("ArrowLeft")
    assert drawings == []
    with page.expect_request(re.compile("cross-sections.*nominal=load")):
        page.clock.run_for(1000)
        page.locator("[data-figure=cross-sections]").scroll_into_view_if_needed()

    page.route("**/predict*", lambda route: route.abort())
    gap.fill("1.2e-5")
    expect(page.locator("#mean")).to_have_text("\N{EN DASH}")
    expect(page.locator("#slice circle")).to_have_count(0)


def test_a_phone_reads_the_figures_and_reaches_the_buttons(show, shared):
    page = show(shared, skipped="/figures/(?!predictions)|sensitivity")
    page.set_viewport_size({"width": 390, "height": 700})

    page.locator("[data-figure=predictions]").scroll_into_view_if_needed()
    image = page.locator("[data-figure=predictions] img")
    expect(image).to_be_visible()
    assert image.bounding_box()["width"] > 0.8 * image.evaluate("image => image.naturalWidth")
    page.locator("#forecast").scroll_into_view_if_needed()
    expect(page.locator("#halving")).to_contain_text(re.compile(r"\d runs"))
    page.locator("#statistics").get_by_label("Threshold").fill("-3")
    page.get_by_role("button", name="Probability").click()
    sides = page.locator("#statistics dt", has_text="Probability")
    expect(sides).to_have_text(["Probability above -3", "Probability below -3"])

    edges = "nodes => nodes.map(node => node.getBoundingClientRect().right)"
    assert max(page.locator("html, button, .button, aside a").evaluate_all(edges)) <= 390


def test_correlations_are_declared_and_other_distributions_are_tried(sqlite_api, show):
    path = fitted(sqlite_api)
    page = show(path, skipped="/figures/|learning-curve")
    page.get_by_role("button", name="Add a pair").click()
    page.get_by_label("Spearman").fill("1")
    page.get_by_role("button", name="Declare the correlations").click()
    expect(page.get_by_role("alert").filter(has_text="'gap', 'load'")).to_be_visible()
    page.get_by_label("Spearman").fill("0.6")
    with page.expect_navigation():
        page.get_by_role("button", name="Declare the correlations").click()
    declared = sqlite_api.get(path).json()
    assert declared["correlations"] == [{"inputs": ["gap", "load"], "spearman": 0.6}]

    statistics = page.locator("#statistics")
    statistics.get_by_text("What if").click()
    statistics.locator("[name=family]").select_option("constant")
    statistics.get_by_role("spinbutton", name="Value").fill("2e-5")
    statistics.get_by_role("button", name="Try it").click()
    expect(statistics.get_by_text("Not as declared")).to_contain_text("gap")
    statistics.get_by_label("Threshold").fill("-3.7")
    statistics.get_by_role("button", name="Probability").click()
    expect(statistics.locator(".design-points")).to_contain_text(re.compile(r"load1\.8[45]"))
    page.locator("#sensitivity").get_by_text("The indices of every input").click()
    expect(page.get_by_role("columnheader", name="Shapley effect")).to_be_visible()
    assert sqlite_api.get(path).json() == declared


def test_variables_are_edited_and_added(sqlite_api, show):
    path = fitted(sqlite_api)
    page = show(path, "?output=noise")
    dialog = page.get_by_role("dialog")

    def save(**fields):
        for label, value in fields.items():
            dialog.get_by_label(label).locator("visible=true").fill(value)
        dialog.get_by_role("button", name="Save").click()

    page.get_by_label("Edit load").click()
    dialog.get_by_label("Distribution").select_option("normal")
    save(Unit="kN", Mean="1.5", Std="-1")
    expect(dialog.get_by_role("alert")).to_have_text("std: should be greater than 0.")
    save(Std="0.1")
    expect(page.locator("#variables")).to_contain_text("normal: mean 1.5, std 0.1")
    page.get_by_label("Edit noise").click()
    save(Name="drift", Lower="-9")
    expect(page.locator(".verdict h2")).to_contain_text("drift:")
    page.get_by_role("button", name="Add an output").click()
    save(Name="mass", Upper="5")

    expect(page.locator("#verdicts .chip").last).to_have_text("mass: Not fitted")
    stored = sqlite_api.get(path).json()
    assert stored["inputs"][1]["unit"] == "kN"
    assert stored["outputs"][1:] == [
        {"name": "drift", "unit": None, "lower": -9},
        {"name": "mass", "unit": None, "upper": 5},
    ]


def test_runs_are_found_withdrawn_restored_and_added(sqlite_api, show):
    path = fitted(sqlite_api)
    page = show(path)

    page.get_by_label("Go to row").fill("31")
    page.get_by_label("Go to row").press("Enter")
    expect(page.locator("#data tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Previous").click()
    page.get_by_role("link", name="Last").click()
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator("#data .pager")).to_contain_text("21\N{EN DASH}30 of 30")
    page.get_by_role("link", name="Withdrawn 1").click()
    page.get_by_role("button", name="Restore").click()
    expect(page.locator("#out-of-date")).to_contain_text("1 run added and 1 run withdrawn")

    page.locator("#more-runs [type=file]").set_input_files(
        chosen_file("r.csv", "", [[*X[0], *Y[0]]])
    )
    page.get_by_role("button", name="Add training runs").click()
    page.locator("#data").get_by_label("if it has no header").fill("gap,load,stress,noise")
    page.get_by_role("button", name="Add training runs").dblclick()
    expect(page.locator("#upload-notes")).to_contain_text("Was this file added before?")
    assert sqlite_api.get(path).json()["evaluations"]["train"] == 32


def test_a_double_click_starts_one_fit_and_releases_one_point(sqlite_api, show):
    path = fitted(sqlite_api)
    sqlite_api.post(f"{path}/suggestions", json={"count": 3, "strategy": "sobol"})
    page = show(path)

    page.locator("#suggestions").scroll_into_view_if_needed()
    page.get_by_role("button", name="Release", exact=True).first.dblclick(delay=150)
    expect(page.get_by_text("Pending points: 2.")).to_be_visible()
    page.get_by_label("Kernel", exact=False).select_option("matern32")
    page.get_by_role("button", name="Fit again").dblclick(delay=50)
    expect(page.get_by_text("Fit 2, served")).to_be_attached()

    assert sqlite_api.get(path).json()["latest_fit"] == 2
    assert sqlite_api.get(f"{path}/suggestions").json()["total"] == 2


def test_old_fits_are_reached_unpinned_compared_and_deleted(sqlite_api, show):
    path = fitted(sqlite_api)
    sqlite_api.patch(path, json={"default_fit": 1})
    for _ in range(21):
        fit(sqlite_api, path, from_fit=1)
    page = show(path)

    page.get_by_role("button", name="Unpin").click()
    expect(page.get_by_text("Fit 22, served")).to_be_attached()
    page.locator("#fits").get_by_role("link", name="Last").click()
    for number in (1, 2):
        page.get_by_label(f"Compare fit {number}", exact=True).check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#compare h3").first).to_contain_text("stress, on the same 31 runs")
    page.get_by_label("Show fit").fill("2")
    page.get_by_label("Show fit").press("Enter")
    expect(page.get_by_text("Showing fit 2;")).to_be_attached()
    page.locator("tr[data-fit='2']").get_by_role("button", name="Delete").click()

    expect(page.get_by_text("Fit 22, served")).to_be_attached()
    assert sqlite_api.get(f"{path}/fits").json()["total"] == 21


def test_progress_goes_on_after_polls_that_fail(sqlite_api, show):
    path = start_slow_fit(sqlite_api)
    try:
        page = show(path)
        stage = page.locator("#fits .stage")
        page.route("**/fits/1?*", lambda route: route.fulfill(status=502), times=1)
        expect(stage).to_contain_text("Trying again")
        page.route("**/fits/1?*", lambda route: route.abort(), times=1)
        expect(page.locator("#offline")).to_be_visible()
        expect(stage).to_contain_text("of 200")
    finally:
        sqlite_api.delete(path)


def test_the_best_design_is_found_drawn_and_improved_on(sqlite_api, show):
    page = show(
        path := fitted(sqlite_api), skipped="/figures/(?!optimum)|curve|sensitivity|statistics"
    )
    section = page.locator("#optimum")

    section.get_by_label("Least stress").fill("-3")
    section.get_by_role("button", name="Find the best design").click()

    mean = section.locator(".designs tbody td").nth(2)
    expect(mean).to_have_text(re.compile(r"^-(3|2\.99\d*)$"))
    section.locator("figure").scroll_into_view_if_needed()
    expect(section.locator("img")).to_be_visible()
    section.get_by_role("button", name="Reserve 4 runs").click()
    expect(page.locator("#suggestions .card [role=status]").first).to_contain_text("points: 4")
    assert sqlite_api.get(f"{path}/suggestions").json()["total"] == 4


def test_typed_measurements_give_a_posterior_and_its_figure(sqlite_api, show):
    page = show(fitted(sqlite_api), skipped="/figures/(?!posterior)|curve|sensitivity|statistics")
    section = page.locator("#inference")

    section.locator("textarea").fill(section.locator("textarea").input_value() + "-3")
    section.get_by_label("Noise").fill("0.1")
    section.get_by_role("button", name="Infer the inputs").click()

    expect(section.locator("tbody tr")).to_have_count(2)
    expect(section.locator(".caveats")).to_contain_text("identify")
    section.locator("figure").scroll_into_view_if_needed()
    expect(section.locator("img")).to_be_visible()
