"""The best design, through the service."""

import httpx
import numpy as np
import pytest
from design_problems import PROBLEMS, search

from gpserve import Client
from harness import add, create, fit, problem

RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.uniform(1, 5, 40), RANDOM.uniform(5, 15, 40)]
INPUTS = [
    {"name": "area", "distribution": {"type": "uniform", "lower": 1, "upper": 5}},
    {"name": "load", "distribution": {"type": "normal", "mean": 10, "std": 1}},
]
LIGHTEST = {"objectives": [{"output": "mass", "goal": "minimise"}]}
STRONG = {"constraints": [{"output": "stress", "upper": 4}]}


@pytest.fixture(scope="module")
def bar(sqlite_server):
    api = sqlite_server.api
    path = create(api, INPUTS, ["mass", "stress"])
    add(api, path, X, np.c_[2 * X[:, 0], X[:, 1] / X[:, 0]])
    fit(api, path)
    return path


def ask(api, path, route="optimum", **body):
    return api.post(f"{path}/{route}", json=body, params={"wait": 120}).raise_for_status().json()


def codes(answer):
    return [each["code"] for each in answer["warnings"]]


def test_a_load_is_chosen_with_a_warning_unless_it_is_uncertain(sqlite_api, bar):
    chosen = ask(sqlite_api, bar, **LIGHTEST, **STRONG)
    robust = ask(sqlite_api, bar, **LIGHTEST, **STRONG, uncertain=["load"])

    assert chosen["x"][0] == pytest.approx([7 / 4, 7], rel=0.005)
    assert codes(chosen) == ["random_input_chosen"]
    assert robust["x"][0] == pytest.approx([11.645 / 4, 10], rel=0.005)
    assert robust["feasible"] == pytest.approx([0.95], abs=0.003)
    assert (codes(robust), robust["look_at"]) == ([], None)
    predicted = ask(sqlite_api, bar, "predict", x=robust["x"])["outputs"]
    assert robust["outputs"]["stress"]["mean"] == pytest.approx(predicted["stress"]["mean"])
    assert robust["outputs"].keys() == predicted.keys()
    assert ask(sqlite_api, bar, **LIGHTEST, **STRONG)["id"] == chosen["id"]
    drawn = sqlite_api.get(f"{bar}/figures/optimum.json").json()  # the one asked for last
    assert drawn["inputs"][0]["designs"] == [chosen["x"][0][0]]


def test_when_nothing_is_feasible_it_says_so_and_where_to_look(sqlite_api, bar):
    impossible = [{"output": "stress", "upper": 1}]

    found = ask(sqlite_api, bar, **LIGHTEST, constraints=impossible, uncertain=["load"])

    assert codes(found) == ["nothing_feasible"]
    assert "stress <= 1 holds with probability" in found["warnings"][0]["message"]
    assert found["feasible"][0] < 0.01
    assert found["x"][0][0] == pytest.approx(5) == found["look_at"][0]
    drawn = sqlite_api.get(f"{bar}/figures/optimum.svg", params={"answer": found["id"]})
    assert "No design is likely to be feasible" in drawn.text
    body = {"count": 1, "constraints": impossible, "uncertain": ["load"], **LIGHTEST}
    suggested = ask(sqlite_api, bar, "suggestions", **body)
    sqlite_api.delete(f"{bar}/suggestions").raise_for_status()
    assert codes(suggested) == ["nothing_feasible"]


def test_it_warns_when_the_runs_do_not_cover_an_uncertain_input(sqlite_api):
    path, x = create(sqlite_api, INPUTS, ["mass", "stress"]), X[X[:, 1] < 10]
    add(sqlite_api, path, x, np.c_[2 * x[:, 0], x[:, 1] / x[:, 0]])
    fit(sqlite_api, path)

    found = ask(sqlite_api, path, **LIGHTEST, **STRONG, uncertain=["load"])

    assert "'load' lies outside" in found["warnings"][codes(found).index("extrapolated")]["message"]


def test_a_design_keeps_clear_of_runs_that_lack_an_output_of_the_goal(sqlite_api):
    path, x = create(sqlite_api, INPUTS, ["mass", "stress"]), X[np.argsort(X[:, 0] > 1.1)]
    add(sqlite_api, path, x, np.c_[2 * x[:, 0], np.where(x[:, 0] < 2, np.nan, x[:, 1] / x[:, 0])])
    fit(sqlite_api, path)

    found = ask(sqlite_api, path, **LIGHTEST, constraints=[{"output": "stress", "upper": 20}])

    assert 1.9 < found["x"][0][0] < 2.5
    assert "failed_runs" in codes(found)


def test_a_slow_answer_is_polled_for_and_a_front_is_drawn(sqlite_api, bar):
    both = [{"output": each, "goal": "minimise"} for each in ("mass", "stress")]
    body = {"objectives": both, "uncertain": ["load"], "count": 25}

    answer = sqlite_api.post(f"{bar}/optimum?wait=0", json=body)
    while answer.status_code == 202:  # each 202 leads to the next
        answer = sqlite_api.get(httpx.URL(answer.headers["Location"]).copy_set_param("wait", 0))
    found = answer.raise_for_status().json()

    areas = np.array(found["x"])[:, 0]
    assert (len(areas), areas[0], areas[-1]) == (25, 1, 5)
    assert np.all(np.diff(areas) > 0)
    assert [each[1]["value"] for each in found["objectives"]] == pytest.approx(10 / areas, rel=0.01)
    numbers = sqlite_api.get(f"{bar}/figures/optimum.json").json()
    assert numbers["inputs"][0]["designs"] == areas.tolist()
    assert "no optimum" in problem(sqlite_api.get(f"{bar}/figures/optimum.png?answer=99999"), 404)


@pytest.mark.parametrize("route", ["optimum", "suggestions"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"objectives": [{"output": "cost", "goal": "minimise"}]}, "no output named 'cost'"),
        ({"objectives": LIGHTEST["objectives"] * 2}, "same number"),
        ({"constraints": [{"output": "stress"}]}, "needs a lower or an upper bound"),
        ({"constraints": [{"output": "stress", "lower": 2, "upper": 2}]}, "tolerance"),
        ({"constraints": [{"output": "stress", "upper": 2, "summary": "average"}]}, "one number"),
        ({"uncertain": ["wind"]}, "'wind'"),
        ({"uncertain": ["area", "load"]}, "nothing to choose"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(sqlite_api, bar, route, change, cause):
    body = LIGHTEST | change | {"count": 4}

    assert cause in problem(sqlite_api.post(f"{bar}/{route}", json=body), 422)


def test_suggestions_for_a_goal_start_with_sobol_points_and_then_go_to_the_edge(sqlite_api, bar):
    goal = {"count": 3, **LIGHTEST, **STRONG, "uncertain": ["load"]}

    first = ask(sqlite_api, create(sqlite_api, INPUTS, ["mass", "stress"]), "suggestions", **goal)
    later = ask(sqlite_api, bar, "suggestions", **goal)

    assert (first["strategy"], later["strategy"], codes(later)) == ("sobol", "optimise", [])
    assert pytest.approx(11.645 / 4, rel=0.05) in [row[0] for row in later["x"]]
    assert len({row[1] for row in later["x"]}) > 1


def test_the_loop_finds_the_lightest_beam_among_three_metals(sqlite_server):
    with Client(sqlite_server.url) as client:
        _, found = search(client, PROBLEMS["box_beam"], budget=34, batch=8)

    assert PROBLEMS["box_beam"].gap(found.x) < 0.01


@pytest.mark.parametrize("name", ["branin_currin", "c2_dtlz2"])
def test_the_loop_finds_most_of_a_fronts_hypervolume(sqlite_server, name):
    with Client(sqlite_server.url) as client:
        _, found = search(client, PROBLEMS[name], budget=42, batch=6)

    assert len(found.x) >= 20
    assert PROBLEMS[name].gap(found.x) < 0.05 * PROBLEMS[name].best_volume
