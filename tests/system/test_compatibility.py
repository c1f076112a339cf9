"""What earlier versions wrote still opens, and predicts the same. See make_fixtures.py."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import gpserve
from harness import predict

FIXTURES = Path(__file__).with_name("fixtures")
VERSIONS = sorted(folder.name for folder in FIXTURES.iterdir())
PLATE = "/v1/surrogates/plate"
# Another BLAS rounds otherwise, and a standard deviation feels that more than a mean.
TOLERANCES = {"mean": 1e-6, "std": 1e-3, "lower": 1e-4, "upper": 1e-4}


@pytest.fixture(params=VERSIONS)
def folder(request):
    return FIXTURES / request.param


def recorded(folder):
    return json.loads((folder / "predictions.json").read_text())


def assert_as_recorded(api, path, folder):
    surrogate, expected = api.get(path).json(), recorded(folder)
    assert (surrogate["evaluations"], surrogate["served_fit"]) == ({"train": 19, "test": 4}, 1)
    for then in expected["answers"]:
        assert_same(predict(api, path, expected["x"], fit=then["fit"]), then)


def assert_same(now, then):
    assert now["extrapolated"] == then["extrapolated"]
    for output, quantities in then["outputs"].items():
        for quantity, values in quantities.items():
            same = pytest.approx(np.array(values), rel=TOLERANCES[quantity], abs=1e-9)
            assert np.array(now["outputs"][output][quantity]) == same, (
                then["fit"],
                output,
                quantity,
            )


def test_an_old_database_predicts_the_same_and_its_queued_fit_runs(start, folder, tmp_path):
    copy = shutil.copy(folder / "gpserve.db", tmp_path)

    api = start("serve", f"sqlite:///{copy}").ready().api

    assert_as_recorded(api, PLATE, folder)
    assert api.get(f"{PLATE}/fits/3?wait=120").json()["state"] == "succeeded"


def test_every_job_that_an_old_version_queued_finishes(start, folder, tmp_path):
    copy = shutil.copy(folder / "queued.db", tmp_path)
    with closing(sqlite3.connect(copy)) as connection:
        analyses = connection.execute("SELECT id, content FROM analyses").fetchall()

    api = start("serve", f"sqlite:///{copy}").ready().api

    assert sum(kept is None for _, kept in analyses) >= 19
    for number, kept in analyses:
        answer = api.get(f"{PLATE}/analyses/{number}?wait=120")
        assert answer.status_code == 200, answer.text
        assert kept in (None, answer.content)
    assert api.get(f"{PLATE}/fits/3?wait=120").json()["state"] == "succeeded"
    assert api.get(f"{PLATE}/suggestions/requests/1?wait=120").json()["ids"] == [1, 2]
    assert api.get(f"{PLATE}/suggestions").json()["total"] == 2


def test_an_old_archive_is_imported_and_predicts_the_same(api, folder):
    name = f"plate-{folder.name}"

    imported = api.post(f"/v1/archives?name={name}", content=(folder / "plate.zip").read_bytes())

    assert_as_recorded(api, imported.raise_for_status().headers["Location"], folder)


@pytest.mark.parametrize("folder", VERSIONS[1:], indirect=True)
@pytest.mark.parametrize("name", ["untidy", "field", "fidelities", "gradients"])
def test_old_models_of_every_kind_predict_the_same(api, folder, name):
    expected = json.loads((folder / f"{name}.json").read_text())

    imported = api.post(
        f"/v1/archives?name={name}-{folder.name}", content=(folder / f"{name}.zip").read_bytes()
    )

    path = imported.raise_for_status().headers["Location"]
    answer = api.post(f"{path}/predict", json={"x": expected["x"]}).raise_for_status().json()
    assert_same(answer, expected["answer"])


def test_an_old_archive_predicts_the_same_without_a_server(folder):
    expected = recorded(folder)

    mean = gpserve.load(folder / "plate.zip").predict(expected["x"]).mean

    for column, then in enumerate(expected["answers"][0]["outputs"].values()):
        assert mean[:, column] == pytest.approx(then["mean"], rel=TOLERANCES["mean"])
