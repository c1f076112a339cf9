"""Goals on the command line."""

import uuid

import numpy as np
import pandas as pd
import pytest
import typer

from gpserve.cli.goals import read_goal


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("stress<=250", {"output": "stress", "upper": 250}),
        ("life 2 >= 1e6 @ 0.999", {"output": "life 2", "lower": 1e6, "probability": 0.999}),
        ("-.5<gap<9", {"output": "gap", "lower": -0.5, "upper": 9}),
        ("9 >= average(u) >= 5", {"output": "u", "summary": "average", "lower": 5, "upper": 9}),
        ("3>T@tip", {"output": "T@tip", "upper": 3}),
    ],
)
def test_a_constraint_is_read_as_it_is_written(text, expected):
    assert read_goal(None, None, [text], None) == {"constraints": [expected]}


@pytest.mark.parametrize("text", ["stress", "stress=3", "1<stress>2", "stress<=1,5", ""])
def test_a_constraint_that_is_unclear_is_refused(text):
    with pytest.raises(typer.BadParameter, match="stress<=250"):
        read_goal(None, None, [text], None)


def test_the_best_design_is_printed_and_a_front_is_written(gpserve):
    name, a = uuid.uuid4().hex, np.linspace(0, 1, 15)
    pd.DataFrame({"a": a, "cost": 1 + a, "sag": (1 - a) ** 2}).to_csv("runs.csv", index=False)
    gpserve("fit", "runs.csv", "--name", name, "--outputs", "cost,sag", "--no-validate")
    goal = ["--minimise", "cost", "--constraint", "sag<=0.25"]

    lines = gpserve("optimum", name, *goal).stdout.splitlines()
    gpserve("optimum", name, *goal, "--minimise", "sag", "--count", "30", "--to", "front.csv")

    assert float(lines[2].split()[1]) == pytest.approx(0.5, abs=0.005)
    front = pd.read_csv("front.csv")
    assert (len(front), front.a.min()) == (30, pytest.approx(0.5, abs=0.005))
    assert front["P(sag <= 0.25)"].min() >= 0.95
    assert len(gpserve("suggest", name, "-n", "2", *goal).stdout.splitlines()) == 3
