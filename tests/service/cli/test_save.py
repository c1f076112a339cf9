"""`gpserve fit --save`, which needs no service."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import gpserve as library
from gpserve.cli import app
from harness.panel import Panel

PANEL = Panel(choices=True, fidelities=True)
FIT = ["fit", "runs.csv", "--outputs", "sag", "--option", "kernel=matern52"]


@pytest.fixture
def alone(tmp_path, monkeypatch):
    """The command, with no valid address of a service."""
    monkeypatch.chdir(tmp_path)
    Path("runs.csv").write_text(PANEL.table().replace(",", ";"))
    return lambda *arguments: CliRunner().invoke(app, arguments, env={"GPSERVE_URL": "ftp://"})


def test_it_saves_the_model_that_a_service_fits(alone, gpserve):
    found = json.loads(alone(*FIT, "--save", "here.zip", "--no-validate", "--json").stdout)
    gpserve(*FIT, "--name", "saved-or-served", "--no-validate")
    gpserve("export", "saved-or-served", "there.zip")

    points = PANEL.rows(PANEL.points(5, seed=9))
    here, there = (library.load(each).predict(points) for each in ("here.zip", "there.zip"))
    assert found["surrogate"]["evaluations"]["by_fidelity"]["fine"] == {"train": 20, "test": 0}
    assert_allclose([here.mean, here.std], [there.mean, there.std], rtol=1e-9)


def test_it_prints_the_verdict_and_keeps_a_model_that_fails_the_check(alone):
    Path("runs.csv").write_text("a,sag\n1,5\n2,-4\n3,6\n4,5\n5,-7\n")

    result = alone(*FIT, "--save", "model.zip", "--check")

    assert result.exit_code == 5
    assert library.load("model.zip").validation().outputs["sag"].verdict.message in result.stdout


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("runs.csv", "such as model.zip"),
        ("model.onnx", "such as model.zip"),
        ("nowhere/a.zip", "nowhere/a.zip: No such"),
        ("folder.zip", "not a file"),
    ],
)
def test_a_bad_target_is_refused_before_any_work(alone, target, cause):
    Path("folder.zip").mkdir()

    result = alone(*FIT, "--save", target)

    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
