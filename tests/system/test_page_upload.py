"""From a file to a surrogate, in a real browser."""

import uuid

import numpy as np
from playwright.sync_api import expect

from harness import create
from harness.tables import chosen_file

A, B = np.random.default_rng(0).uniform(1, 2, size=(2, 12))
ROWS = np.c_[A, B, A * B].tolist()
PHONE = {"width": 390, "height": 700}


def role(page, column):
    return page.get_by_role("radiogroup", name=column, exact=True).locator(":checked")


def test_a_bad_cell_stops_the_upload_and_its_correction_loses_nothing(sqlite_server, visit):
    name, units = uuid.uuid4().hex, ["-", "[mm]", "[N]", "[kg]", "-"]
    rows = [[k, a, b, mass, a / b] for k, (a, b, mass) in enumerate(ROWS, 1)]
    spoilt = [rows[0], [2, A[1], "NaN", *rows[1][3:]], *rows[2:]]
    page = visit(sqlite_server, "/new")
    page.set_viewport_size(PHONE)

    page.locator("#table").set_input_files(chosen_file("r.csv", "ix,a,b,mass,y", [units, *spoilt]))
    for column, expected in {"ix": "ignore", "b": "input", "mass": "output"}.items():
        expect(role(page, column)).to_have_value(expected)
    page.get_by_role("radiogroup", name="mass").get_by_label("Ignore").check()
    page.locator("#name").fill(name)
    page.get_by_role("button", name="Create and fit").click()
    expect(page.get_by_role("alert")).to_contain_text("Line 4, column 'b': 'NaN'")
    expect(page.get_by_role("alert")).to_be_in_viewport()

    page.locator("#table").set_input_files(chosen_file("r.csv", "ix,a,b,mass,y", [units, *rows]))
    expect(page.locator(".obstacle")).to_have_count(0)
    page.get_by_label("Unit of y").fill("MPa")
    page.get_by_label("Unit of y").press("Enter")
    page.get_by_text("How to read it").click()
    with page.expect_response("**/preview?decimal=point"):
        page.get_by_label("Decimal mark").select_option("point")
    expect(role(page, "mass")).to_have_value("ignore")
    assert page.locator("#columns .roles").first.bounding_box()["x"] < PHONE["width"] - 190
    page.get_by_role("button", name="Create and fit").dblclick()

    expect(page.locator("#verdict-title")).to_be_visible()  # after the reload that ends the fit
    expect(page.locator("#upload-notes")).to_contain_text("Columns not used: ix, mass.")
    stored = sqlite_server.api.get(f"/v1/surrogates/{name}").json()
    declared = {each["name"]: each["unit"] for each in stored["inputs"] + stored["outputs"]}
    assert declared == {"a": "mm", "b": "N", "y": "MPa"}
    assert (stored["evaluations"]["train"], stored["latest_fit"]) == (12, 1)


def test_a_second_file_adds_its_columns_and_an_unclear_one_is_asked_about(sqlite_server, visit):
    noise = np.random.default_rng(1).normal(size=12)
    page = visit(sqlite_server, "/new")

    page.locator("#table").set_input_files(chosen_file("in.csv", "a,b", np.c_[A, B]))
    expect(page.locator("#columns tr")).to_have_count(2)
    page.locator("#table").set_input_files(chosen_file("out.csv", "m,r,y", np.c_[A * B, noise, A]))
    expect(role(page, "b")).to_have_value("input")
    page.get_by_role("button", name="Create and fit").click()

    expect(page.get_by_role("alert")).to_contain_text("Choose a role for r.")
    page.get_by_label("Remove in.csv").click()
    expect(page.locator("#columns tr")).to_have_count(3)


def test_a_lost_connection_does_not_block_the_retry_or_cost_another_surrogate(sqlite_server, visit):
    api, own = sqlite_server.api, uuid.uuid4().hex
    other = create(api).rpartition("/")[2]
    page = visit(sqlite_server, "/new", expected_errors=["ERR_FAILED", "409"])

    def submit(name):
        page.locator("#table").set_input_files(chosen_file(f"{name}.csv", "a,b,y", ROWS))
        page.get_by_role("button", name="Create and fit").click()

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    for name in (other, own):
        page.route("**/v1/surrogates", lose_the_answer)
        submit(name)
        expect(page.get_by_role("alert")).to_contain_text("did not answer")
        page.unroute("**/v1/surrogates")
        page.reload()
    submit(other)
    expect(page.get_by_role("alert")).to_contain_text("exists already")
    page.reload()
    submit(own)

    page.wait_for_url(f"/surrogates/{own}")
    assert api.get(f"/v1/surrogates/{own}").json()["evaluations"]["train"] == 12
    assert len(api.get(f"/v1/surrogates/{other}").json()["inputs"]) == 3


def test_an_archive_is_imported(sqlite_server, visit):
    name, content = (
        uuid.uuid4().hex,
        sqlite_server.api.get("/v1/surrogates/beam/export.zip").content,
    )
    page = visit(sqlite_server, "/new")

    archive = {"name": "beam.zip", "mimeType": "application/zip", "buffer": content}
    page.get_by_label("Archive", exact=True).set_input_files(archive)
    page.get_by_label("Call it").fill(name)
    page.get_by_role("button", name="Import").click()

    expect(page.get_by_role("heading", name=name)).to_be_visible()
    expect(page.get_by_text("Fit 1, served")).to_be_visible()
