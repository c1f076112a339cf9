"""The web page, in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from harness import predict, start_slow_fit
from harness.tables import chosen_file

MARKUP = "<img src=x onerror=alert(1)> \"$'"


def shown_mean(page):
    return float(page.locator("#mean").inner_text())


def test_upload_fit_and_slider_under_a_token(start, sqlite_database, visit):
    server = start("serve", sqlite_database, token="writer", read_token="reader").ready()
    a, b = np.random.default_rng(0).uniform(1, 2, size=(2, 24))
    quoted = MARKUP.replace('"', '""')
    runs = chosen_file(
        "my runs.csv", f'"{quoted}",b,stress,mass', np.c_[a, b, 10 * a**2 + b, a * b]
    )

    page = visit(server, "/", token="writer")
    page.get_by_role("link", name="Upload a table").click()
    page.locator("#table").set_input_files(runs)
    page.get_by_role("radiogroup", name="stress").get_by_label("Output").check()
    page.get_by_role("radiogroup", name="mass").get_by_label("Ignore").check()
    page.get_by_label("Unit of stress").fill("MPa")
    page.get_by_role("button", name="Create and fit").click()

    expect(page.locator("#verdict-message")).to_contain_text("24 left-out runs")
    path = "/v1/surrogates/my-runs"
    stored = server.api.get(path).json()
    assert [each["name"] for each in stored["inputs"]] == [MARKUP, "b"]
    assert stored["outputs"] == [{"name": "stress", "unit": "MPa"}]

    slider = page.locator(".slider").first
    expect(slider).to_contain_text(MARKUP)
    expect(page.locator("#slice circle")).to_be_visible()
    before = page.locator("#interval").inner_text()
    with page.expect_request(re.compile(r"cross-sections\.svg.*nominal=")):
        slider.get_by_role("slider").fill("900")
        page.locator("[data-figure=cross-sections]").scroll_into_view_if_needed()
    expect(page.locator("#interval")).not_to_have_text(before)
    moved = float(slider.get_by_role("spinbutton").input_value())
    served = predict(server.api, path, [[moved, np.median(b)]])["outputs"]["stress"]
    assert moved == pytest.approx(a.min() + 0.9 * np.ptp(a), abs=1e-3)
    assert shown_mean(page) == pytest.approx(served["mean"][0], abs=served["std"][0])
    assert shown_mean(page) == pytest.approx(10 * moved**2 + np.median(b), rel=1e-2)

    with page.expect_response(re.compile(r"cross-sections\.svg.*inputs=b")):
        page.locator(".slider").last.get_by_role("checkbox").check()
        page.locator("[data-figure=cross-sections]").scroll_into_view_if_needed()
    slider.get_by_role("spinbutton").fill("5")
    expect(page.locator("#extrapolated")).to_be_visible()
    expect(page.locator("[data-figure=cross-sections] img")).to_be_visible()

    page.get_by_label("How many runs").fill("0.5")
    page.get_by_role("button", name="Estimate").click()
    curve = server.api.get(f"{path}/learning-curve?target=0.5&wait=120").json()["outputs"]["stress"]
    assert curve["target"] == 0.5 > curve["error_now"]
    expect(page.locator("#forecast output")).to_have_text(curve["message"])

    page.locator("#more-runs [type=file]").set_input_files(runs)
    page.get_by_role("button", name="Add training runs").click()
    expect(page.locator("main")).to_contain_text("48 training runs")  # so it has been loaded again
    expect(page.locator("#upload-notes")).to_contain_text("Runs added: 24. Columns not used: mass.")
    page.get_by_role("button", name="Pin").click()
    expect(page.get_by_text("served and pinned")).to_be_attached()
    page.close()

    reader = visit(server, "/", token="reader")
    reader.get_by_role("link", name="my-runs").click()
    expect(reader.locator("#interval")).to_contain_text(" to ")
    expect(reader.get_by_role("button", name=re.compile("Fit|Delete|Withdraw|pin"))).to_have_count(
        0
    )


def test_a_running_fit_shows_its_progress_and_can_be_cancelled(sqlite_server, visit):
    path = start_slow_fit(sqlite_server.api)
    try:
        # A figure that is still being asked for when the surrogate is deleted gets a 404.
        page = visit(sqlite_server, path.removeprefix("/v1"), expected_errors=["404"])
        stage = page.locator("#fits .stage")
        expect(stage).to_contain_text("of 200")
        expect(stage).not_to_have_text(stage.inner_text())
        assert 0 < float(page.locator("#fits progress").get_attribute("value")) < 1
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#fits .badge")).to_have_text("cancelled")
        page.get_by_role("button", name="Delete this surrogate").click()
        page.wait_for_url("/")
        assert sqlite_server.api.get(path).status_code == 404
    finally:
        sqlite_server.api.delete(path)


def test_an_upload_that_cannot_be_fitted_says_why_and_leaves_nothing(sqlite_server, visit):
    page = visit(sqlite_server, "/new", expected_errors=["422"])
    page.locator("#table").set_input_files(chosen_file("two-rows.csv", "a,y", [[0.5, 2], [0.7, 3]]))
    page.get_by_role("button", name="Create and fit").click()
    expect(page.get_by_role("alert")).to_contain_text("at least 3")
    assert sqlite_server.api.get("/v1/surrogates/two-rows").status_code == 404


def test_the_api_docs_work_offline(sqlite_server, visit):
    page = visit(sqlite_server, "/docs")
    page.get_by_text("/health", exact=True).click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"version"')


def test_pages_are_rendered_on_the_server(api):
    index, beam = api.get("/"), api.get("/surrogates/beam?split=test&offset=490")
    assert 'href="/surrogates/beam"' in index.text
    assert "script-src 'self';" in index.headers["Content-Security-Policy"]
    assert "491\N{EN DASH}500" in beam.text
    missing = api.get("/surrogates/beam?output=<b>")
    assert (missing.status_code, "&lt;b&gt;" in missing.text) == (404, True)
    assert api.get("/static/routes.py").status_code == 404


def test_every_address_stays_under_a_path_prefix(start, sqlite_database, visit):
    server = start("serve", sqlite_database, root_path="/tools/gp").ready()
    x = np.linspace(1, 2, 8)
    page, asked = visit(server, "/tools/gp/"), []
    page.on("request", lambda request: asked.append(request.url))

    def links():
        return page.locator("[href], [src]").evaluate_all("all => all.map(n => n.href ?? n.src)")

    asked += links()
    page.get_by_role("link", name="Upload a table").click()
    page.locator("#table").set_input_files(chosen_file("r.csv", "x,y", np.c_[x, np.sin(x)]))
    page.get_by_role("button", name="Create and fit").click()
    expect(page.locator("#verdict-message")).to_contain_text("8 ")
    expect(page.locator("#interval")).to_contain_text(" to ")
    asked += links()

    root = f"{server.url}/tools/gp/"
    assert [url for url in asked if not url.startswith((root, "blob:"))] == []
    assert f"{root}v1/surrogates/r/export.zip" in asked
