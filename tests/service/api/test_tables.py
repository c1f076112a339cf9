"""Tables in and CSV out, over HTTP."""

import csv
import io
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from harness import add, create, predict, problem

BEAM = "/v1/surrogates/beam"
RUNS = "run;Stress;load\nA;12,5;1\nB;#N/A;2\n"
POINTS = "xi3,note,XI1,xi2\n0.2,a,0.5,-1\n0,b,9,0\n"
X = [[0.5, -1.0, 0.2], [9.0, 0.0, 0.0]]


def stored(api, path):
    return [(row["x"], row["y"]) for row in api.get(f"{path}/evaluations").json()["items"]]


@pytest.mark.parametrize(
    "flags", [["--data-binary", "@runs.csv"], ["-F", "file=@runs.csv"], ["-F", "any=@runs.xlsx"]]
)
def test_curl_uploads_a_table_with_no_content_type(sqlite_server, tmp_path, flags):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    path = create(sqlite_server.api, ["load"], ["stress"])
    (tmp_path / "runs.csv").write_text(RUNS)
    frame = pd.DataFrame({"run": ["A", "B"], "Stress": [12.5, None], "load": [1, 2]})
    frame.to_excel(tmp_path / "runs.xlsx", index=False)

    command = ["curl", "-sS", "--noproxy", "*", *flags, f"{sqlite_server.url}{path}/evaluations"]
    answer = json.loads(subprocess.check_output(command, cwd=tmp_path))

    assert answer == {
        "added": 2,
        "total": 2,
        "first_id": 1,
        "ignored_columns": ["run"],
        "notes": [],
    }
    assert stored(sqlite_server.api, path) == [([1.0], [12.5]), ([2.0], [None])]


def test_a_bad_upload_stores_nothing_and_says_why(sqlite_api):
    path = create(sqlite_api, ["load"], ["stress"])
    as_form = {"Content-Type": "application/x-www-form-urlencoded"}

    def refusal(**request):
        return problem(sqlite_api.post(f"{path}/evaluations", **request), 422)

    assert "Line 4, column 'load'" in refusal(content=RUNS + "C;1;oops\n")
    assert "--data-binary" in refusal(content=RUNS.replace("\n", ""), headers=as_form)
    assert "'split' is not a file" in refusal(files={"f": ("f", RUNS)}, data={"split": "test"})
    assert "form cannot be read" in refusal(
        content=RUNS, headers={"Content-Type": "multipart/form-data; boundary=b"}
    )
    assert "empty" in refusal(content=b"")
    assert stored(sqlite_api, path) == []


def test_options_and_a_second_file_reach_the_reader(sqlite_api):
    path = create(sqlite_api, ["a,b"], ["y"])
    parts = [("file", ("in.dat", "1,250\n")), ("file", ("out.dat", "3\n"))]
    params = {"names": '"a,b",y', "decimal": "comma"}

    assert sqlite_api.post(f"{path}/evaluations", files=parts, params=params).status_code == 201
    assert stored(sqlite_api, path) == [([1.25], [3.0])]


def test_a_repeated_upload_is_stored_once(sqlite_api):
    path = create(sqlite_api, ["load"], ["stress"])
    request = {"files": {"file": ("runs.csv", RUNS)}, "headers": {"Idempotency-Key": "k"}}

    first, second = (sqlite_api.post(f"{path}/evaluations", **request).json() for _ in range(2))

    assert first == second
    assert len(stored(sqlite_api, path)) == 2


def test_a_file_that_is_added_again_is_remarked_on(sqlite_api):
    path = create(sqlite_api, ["load"], ["stress"])
    sqlite_api.post(f"{path}/evaluations", content=RUNS)

    [note] = sqlite_api.post(f"{path}/evaluations", content=RUNS + "C;3;7\n").json()["notes"]

    assert "2 of these runs, from row 3 on" in note


def test_evaluations_come_back_as_csv_that_can_be_sent_again(api):
    path, copy = (create(api, ["=1+1", "id"], ["σ, max"]) for _ in range(2))  # noqa: RUF001
    x = np.random.default_rng(0).normal(size=(1_001, 2))
    y = np.where(x[:, 0] > 1, np.nan, x[:, 1] / 3)
    add(api, path, x, y, y_std=[[0.1]] * len(x), labels=["@first"] + [None] * 1_000)

    answer = api.get(f"{path}/evaluations", headers={"Accept": "text/csv"})
    api.post(f"{copy}/evaluations", content=answer.content).raise_for_status()

    header, *rows = csv.reader(io.StringIO(answer.text))
    assert answer.headers["Content-Type"] == "text/csv; charset=utf-8"
    assert (header[:3], rows[0][-1], len(rows)) == (["id_", "'=1+1", "id"], "'@first", 1_001)
    assert api.get(f"{copy}/evaluations?format=csv").text == answer.text
    for query in ("offset=999", "offset=999&limit=5"):
        page = api.get(f"{path}/evaluations?format=csv&{query}").text
        assert list(csv.reader(io.StringIO(page)))[1][:4] == rows[999][:4]


def test_a_table_of_points_is_predicted_as_json_would_be(sqlite_api):
    answer = sqlite_api.post(f"{BEAM}/predict?level=0.5", content=POINTS).json()

    expected = predict(sqlite_api, BEAM, X, level=0.5)
    assert answer == expected | {"ignored_columns": ["note"], "notes": []}


def test_predictions_come_back_as_csv(sqlite_api):
    answer = sqlite_api.post(f"{BEAM}/predict?format=csv&include=gradient", content=POINTS)
    from_json = sqlite_api.post(
        f"{BEAM}/predict", json={"x": X, "include": ["gradient"]}, headers={"Accept": "text/csv"}
    )

    table = pd.read_csv(io.StringIO(answer.text))
    expected = predict(sqlite_api, BEAM, X, include=["gradient"])["outputs"]["tip_deflection"]
    assert table[["xi1", "xi2", "xi3"]].to_numpy().tolist() == X
    for quantity in ("mean", "std", "lower", "upper"):
        assert table[f"tip_deflection_{quantity}"].tolist() == expected[quantity]
    assert table["d(tip_deflection)/d(xi2)"].tolist() == [row[1] for row in expected["gradient"]]
    assert table["extrapolated"].tolist() == [False, True]
    assert answer.headers["Gpserve-Fit"] == "1"
    assert answer.headers["Gpserve-Ignored-Columns"] == '["note"]'
    assert from_json.text == answer.text


def test_a_prediction_option_is_never_ignored(sqlite_api):
    in_query = sqlite_api.post(f"{BEAM}/predict?level=0.5", json={"x": X})
    no_room = sqlite_api.post(
        f"{BEAM}/predict?format=csv", json={"x": X, "include": ["covariance"]}
    )

    assert "level in the body" in problem(in_query, 422)
    assert "covariance does not fit" in problem(no_room, 422)


def test_a_preview_describes_a_table(sqlite_api):
    answer = sqlite_api.post("/v1/tables/preview", files={"file": ("runs.csv", RUNS)}).json()

    described = [(each["name"], each["numeric"], each["missing"]) for each in answer["columns"]]
    assert described == [("run", False, 0), ("Stress", True, 1), ("load", True, 0)]
    assert (answer["total"], answer["rows"]) == (2, [["A", "12,5", "1"], ["B", "#N/A", "2"]])


def test_options_in_the_query_say_how_to_read_a_field(sqlite_api):
    path = create(sqlite_api, ["load"], [{"name": "u", "size": 2}])
    wide, long = "load,root,tip\n1,2,3\n", "load,step,u\n4,2,6\n4,1,5\n"

    for query, content in (({"field": "u=root..tip"}, wide), ({"over": "step"}, long)):
        problem(sqlite_api.post(f"{path}/evaluations", content=content), 422)
        sqlite_api.post(f"{path}/evaluations", params=query, content=content).raise_for_status()

    assert stored(sqlite_api, path) == [([1], [[2, 3]]), ([4], [[5, 6]])]
    assert sqlite_api.get(f"{path}/evaluations?format=csv").text.startswith("id,load,u[0],u[1]")
