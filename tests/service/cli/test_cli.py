"""The verbs that talk to a service, from a table to a prediction."""

import io
import json
import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from harness import predict
from harness.exports import RUNNERS
from harness.processes import environment

X = np.random.default_rng(0).uniform([1, 2], [2, 4], (16, 2))
QUICK = ["--no-validate", "--option", "kernel=matern52", "--option", "restarts=0"]


def solve(x):
    w, t = np.transpose(x)
    return np.column_stack([w * t, 100 / (w * t**2), 1 / (w * t**3)])


def dakota(x):
    rows = (" ".join(map(str, row)) for row in np.hstack([x, solve(x)]))
    lines = [f"{number:<8} NO_ID {row} " for number, row in enumerate(rows, 1)]
    return "\n".join(["%eval_id interface   w   t   mass   stress   sag ", *lines]) + "\n"


@pytest.fixture
def runs(tmp_path):
    file = tmp_path / f"runs-{uuid.uuid4().hex[:8]}.dat"
    file.write_text(dakota(X))
    return file


def variables(report):
    return [[each["name"] for each in report["surrogate"][kind]] for kind in ("inputs", "outputs")]


def test_a_verdict_that_refers_to_the_worst_rows_lists_them(gpserve, runs, tmp_path):
    x = (X[:3] + X[3:6]) / 2
    rows = np.c_[x, solve(x)[:, 1] * [1, 1.5, 1]]
    np.savetxt(tmp_path / "more.dat", rows, header="w t stress", comments="")

    shown = gpserve("fit", runs.name, "--outputs", "stress", "--test", "more.dat").stdout

    assert "over confident" in shown
    assert shown.partition("error in stds")[2].splitlines()[2].split()[0] == "18"


def test_one_command_gives_a_validated_surrogate(sqlite_server, runs):
    command = [sys.executable, "-m", "gpserve", "fit", runs, "--outputs", "stress,mass"]

    done = subprocess.run(
        command, env=environment(url=sqlite_server.url), capture_output=True, text=True, check=True
    )

    api, path = sqlite_server.api, f"/v1/surrogates/{runs.stem}"
    for name, output in api.get(f"{path}/validation").json()["outputs"].items():
        assert f"{name}: {output['verdict']['message']}" in done.stdout
    assert "Inputs: w, t\n" in done.stderr
    assert "Not used: eval_id, interface, sag\n" in done.stderr
    assert "100%" in done.stderr
    assert runs.stem in api.get(done.stdout.split()[-1]).raise_for_status().text
    stress = predict(api, path, [[1.5, 3]])["outputs"]["stress"]["mean"]
    assert stress == pytest.approx([100 / 13.5], rel=0.01)


def test_fit_again_adds_only_what_is_new(gpserve, sqlite_api, runs):
    command = ["fit", runs.name, "--outputs", "mass", "--json", *QUICK]
    runs.write_text(dakota(X[:10]))
    gpserve(*command)
    sqlite_api.delete(f"/v1/surrogates/{runs.stem}/evaluations/3")
    runs.write_text(dakota(X))

    report = json.loads(gpserve(*command).stdout)

    assert (report["added"], report["fit"]["number"], report["fit"]["rows"]) == (6, 2, 15)


def test_fit_never_mixes_in_another_file_of_the_same_name(gpserve, sqlite_api, runs):
    gpserve("fit", runs.name, "--outputs", "mass", *QUICK)

    other_columns = gpserve("fit", runs.name, "--outputs", "sag", code=1)
    runs.write_text(dakota(X + 1))
    other_rows = gpserve("fit", runs.name, "--outputs", "mass", code=1)

    assert "other inputs or outputs" in other_columns.stderr
    assert "16 train runs that are not in this file" in other_rows.stderr
    assert sqlite_api.get(f"/v1/surrogates/{runs.stem}").json()["evaluations"]["train"] == 16


def test_files_are_joined_and_named(gpserve, tmp_path):
    np.savetxt("x.dat", X)
    np.savetxt("y.dat", solve(X))
    pd.DataFrame(solve(X)[:, :2], columns=["T,a", "T,v"]).to_csv("y.csv", index=False)
    pd.DataFrame(X, columns=["k,w", "t"]).to_csv("x.csv")

    def fit(*arguments):
        name = uuid.uuid4().hex
        return variables(
            json.loads(gpserve("fit", *arguments, "--name", name, "--json", *QUICK).stdout)
        )

    assert fit("x.dat", "y.dat", "--names", "w,t,a,b,c", "--outputs", "a..c") == [
        ["w", "t"],
        ["a", "b", "c"],
    ]
    assert fit("x.csv", "y.csv", "--outputs", "T,v,T,a") == [["k,w", "t"], ["T,v", "T,a"]]
    assert fit("y.csv", "x.csv", "--outputs", '"T,a"', "--inputs", "T") == [["t"], ["T,a"]]
    assert "`names`" in gpserve("fit", "x.dat", "y.dat", "--outputs", "a", code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "with --outputs. There are 'eval_id', 'interface', 'w'"),
        (["--outputs", "weight"], "no column for 'weight'"),
        (["--outputs", "interface"], "Line 2, column 'interface': 'NO_ID' is not a number"),
        (["--outputs", "mass", "--inputs", "w,mass"], "'mass' is used 2 times"),
        (["--outputs", "mass", "--option", "kernel"], "KEY=VALUE"),
        (["--outputs", "mass", "--test", "absent.csv"], "absent.csv: No such file"),
    ],
)
def test_a_fit_that_cannot_start_leaves_nothing(gpserve, sqlite_api, runs, arguments, message):
    assert message in gpserve("fit", runs.name, *arguments, code=1).stderr
    assert sqlite_api.get(f"/v1/surrogates/{runs.stem}").status_code == 404


def test_a_row_of_units_is_kept_and_holds_later_files_to_it(gpserve, sqlite_api, runs):
    def write(unit):
        header, rows = dakota(X).split("\n", 1)
        runs.write_text(f"{header}\n- - [{unit}] [mm] [kg] [MPa] -\n{rows}")

    write("mm")
    gpserve("fit", runs.name, "--outputs", "mass", *QUICK)
    again = gpserve("add", runs.stem, runs.name)
    write("m")

    assert "Stored already, with the same values: 16 of these runs" in again.stderr
    for verb in (["add", runs.stem, runs.name], ["fit", runs.name, "--outputs", "mass"]):
        assert "in 'm', but it is declared in 'mm'" in gpserve(*verb, code=1).stderr


def test_a_surrogate_is_looked_after(gpserve, runs):
    name = runs.stem
    columns = {"w": X[:, 0], "held": 5, "up": X[:, 0] ** 2, "down": 1.5 - X[:, 0]}
    pd.DataFrame(columns).to_csv(runs)
    gpserve("fit", runs.name, "--outputs", "up,down", *QUICK)
    gpserve("withdraw", name, "2")
    partly = gpserve("refit", name, *QUICK, "--option", "output_transform=log")
    gpserve("rename", name, "up", "area")
    assert "It has 'w', 'held', 'area'" in gpserve("rename", name, "W", "x", code=1).stderr
    gpserve("add-output", name, "mass", "--unit", "kg")

    assert "fit 1 is still the one served" in partly.stderr
    assert "as row 17" in gpserve("restore", name, "2").stdout
    assert "area, on the same 15 runs" in gpserve("compare", name, "--output", "area").stdout
    remarks = gpserve("validate", name).stderr
    assert "1 run added and 1 run withdrawn since this fit" in remarks
    assert "mass was not fitted" in remarks
    assert "down: The runs never vary held" in remarks
    assert "is served" in gpserve("delete-fit", name, "2", "1", code=1).stderr
    assert len(json.loads(gpserve("show", name, "--json").stdout)["fits"]) == 1


def test_check_fails_unless_the_verdict_is_good(gpserve, runs):
    noise = np.random.default_rng(0).normal(size=(3, 2))
    pd.DataFrame(noise, columns=["a", "y"]).to_csv(runs, index=False)

    gpserve("fit", runs.name, "--outputs", "y", "--check", code=5)
    gpserve("validate", runs.stem, "--check", code=5)
    assert "too few runs" in gpserve("validate", runs.stem).stdout


def test_predict_writes_csv_from_the_service_or_from_an_archive(gpserve, sqlite_api, tmp_path):
    points = "xi2;xi1;xi3\n0,5;1;0\n0;9;0\n"

    result = gpserve("predict", "beam", "-", stdin=points)
    gpserve("export", "beam")
    gpserve("predict", "beam.zip", "-", "-o", "offline.csv", stdin=points)

    served = sqlite_api.post("/v1/surrogates/beam/predict?format=csv", content=points)
    as_here = served.content.replace(b"\r\n", os.linesep.encode())
    assert result.stdout_bytes == as_here == (tmp_path / "offline.csv").read_bytes()
    assert "1 of 2 points lie outside" in result.stderr


def test_a_surrogate_is_exported_imported_listed_and_deleted(gpserve, sqlite_api):
    name = uuid.uuid4().hex
    for file in ("b.zip", "b.onnx", "b.c", "b.fmu", "b.csv"):
        gpserve("export", "beam", file)

    assert "b.csv exists" in gpserve("export", "beam", "b.csv", code=1).stderr
    gpserve("import", "b.zip", "--name", name)
    gpserve("pin", name, "1")

    assert name in gpserve("list").stdout
    assert name in [each["name"] for each in json.loads(gpserve("list", "--json").stdout)]
    assert "succeeded (pinned)" in gpserve("show", name).stdout
    assert json.loads(gpserve("show", name, "--json").stdout)["default_fit"] == 1
    table = pd.read_csv("b.csv")
    x = table[["xi1", "xi2", "xi3"]].to_numpy()
    for suffix, run in RUNNERS.items():
        mean, _ = run(Path(f"b.{suffix}").read_bytes(), x)
        assert_allclose(mean[:, 0], table["tip_deflection"], rtol=1e-3)
    gpserve("delete", name, stdin="n\n", code=1)
    gpserve("delete", name, "--yes")
    assert "no surrogate named" in gpserve("show", name, code=1).stderr


def test_suggested_points_are_filled_in_and_added(gpserve, runs):
    gpserve("fit", runs.name, "--outputs", "mass", *QUICK)

    gpserve("suggest", runs.stem, "-n", "3", "-o", "next.csv")
    table = pd.read_csv("next.csv")
    table.assign(mass=table.w * table.t)[:2].to_csv("next.csv", index=False)
    gpserve("add", runs.stem, "next.csv")

    left = pd.read_csv(io.StringIO(gpserve("pending", runs.stem).stdout))
    assert left.to_numpy().tolist() == table[2:].to_numpy().tolist()
    assert json.loads(gpserve("release", runs.stem, "--json").stdout) == {"released": 1}
    assert json.loads(gpserve("refit", runs.stem, "--json", *QUICK).stdout)["fit"]["rows"] == 18
    curve = json.loads(gpserve("learning-curve", runs.stem, "--json").stdout)["outputs"]["mass"]
    assert curve["message"] in gpserve("learning-curve", runs.stem).stdout


def test_distributions_are_declared_or_hold_for_one_answer(gpserve):
    def first_number(start, *arguments):
        lines = gpserve(*arguments).stdout.splitlines()
        return next(
            float(each[len(start) :].split()[0]) for each in lines if each.startswith(start)
        )

    held = [f"--input=xi{k}=constant(0)" for k in (1, 2, 3)]
    assert first_number("mean", "statistics", "beam", *held) == pytest.approx(9.1667, rel=1e-3)
    gpserve("create", "pylon", "--input=a=normal(0,1)", "--input=b=normal(0,1)", "--output=y")
    gpserve("declare", "pylon", "--correlation", "a,b=0.5", "--input", "a=weibull(2,3,shift=1)")
    gpserve("declare", "pylon", "--correlation", "b,a=0.8")
    shown = gpserve("show", "pylon").stdout
    assert "shift=1.0" in shown
    assert ["b", "a", "0.8"] in [line.split() for line in shown.splitlines()]
    assert "such as" in gpserve("declare", "pylon", "--correlation", "a=0.5", code=1).stderr


def test_questions_are_answered_in_words_and_in_files(gpserve, tmp_path):
    statistics = gpserve("statistics", "beam", "--threshold", "15", "--quantile", "0.9").stdout
    ranking = gpserve("sensitivity", "beam").stdout
    paths = gpserve("samples", "beam", "-", "--count", "2", stdin="xi1,xi2,xi3\n0,0,0\n").stdout
    gpserve("figure", "beam", "length-scales")

    rows = {line[:14].strip(): line[14:].split() for line in statistics.splitlines()}
    assert float(rows["mean"][0]) == pytest.approx(9.575, rel=0.01)
    assert float(rows["P(above 15)"][0]) == pytest.approx(0.0348, rel=0.1)
    assert [line.split()[0] for line in ranking.splitlines()[2:]] == ["xi1", "xi2", "xi3"]
    assert_allclose(pd.read_csv(io.StringIO(paths)).iloc[0, 3:], [9.1667] * 2, rtol=1e-3)
    assert (tmp_path / "beam-length-scales.png").read_bytes().startswith(b"\x89PNG")


def test_no_service_has_a_message_and_a_code_of_its_own(gpserve, runs):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        result = gpserve("fit", runs.name, "--outputs", "mass", "--url", url, code=3)

    assert f"No service answers at {url}" in result.stderr
    assert "gpserve serve" in result.stderr


def test_a_fit_that_fails_has_a_code_of_its_own(gpserve, start, sqlite_database, runs):
    node = start("serve", sqlite_database, fit_time_limit=0.001).ready()
    slow = ["--option", "restarts=100"]

    result = gpserve("fit", runs.name, "--outputs", "mass..sag", *slow, "--url", node.url, code=4)

    assert "time limit" in result.stderr


def test_the_real_command_answers_alike_without_the_imports_that_it_spares(gpserve, sqlite_server):
    command = [sys.executable, "-X", "importtime", "-m", "gpserve", "show", "beam", "--json"]

    done = subprocess.run([*command, "--url", sqlite_server.url], capture_output=True, text=True)

    assert done.stdout == gpserve("show", "beam", "--json").stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "httpx" in imported
    assert not imported & {"scipy", "pydantic_settings", "bs4", "rich.progress"}
