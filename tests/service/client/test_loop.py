"""The client's loop, against a real service."""

import threading

import numpy as np
import pytest

from gpserve.client import Client
from gpserve.errors import InvalidError
from harness import create

UNIT = {"type": "uniform", "lower": 0.0, "upper": 1.0}
QUICK = {"kernel": "matern52"}


@pytest.fixture
def client(sqlite_server):
    with Client(sqlite_server.url) as connected:
        yield connected


def new_surrogate(api, outputs=("y",)):
    inputs = [{"name": name, "distribution": UNIT} for name in "ab"]
    return create(api, inputs, outputs).rpartition("/")[2]


def smooth(x):
    return np.sin(3 * x[0]) + x[1] ** 2


def test_a_budget_is_spent_exactly_and_failed_runs_count(client, sqlite_api):
    name, rounds = new_surrogate(sqlite_api, ["y", "z"]), []

    def simulator(x):
        return None if x[0] > 0.8 else {"z": x[1], "y": smooth(x)}

    learned = client.learn(name, simulator, budget=19, on_round=rounds.append, fit_options=QUICK)
    rows = client.evaluations(name)
    worked = rows.x[:, 0] <= 0.8
    assert (learned.runs, learned.stopped, len(rows)) == (19, "budget", 19)
    assert learned.failed == np.sum(~worked) > 0
    np.testing.assert_array_equal(rows.y[worked, 1], rows.x[worked, 1])
    assert len(client.evaluations(name, fit=learned.fit.number)) == 19
    assert rounds[-1] == learned
    assert client.pending(name).total == 0


def test_it_stops_at_a_target_that_new_points_confirm(client, sqlite_api):
    name = new_surrogate(sqlite_api)
    learned = client.learn(name, smooth, target_error=0.01, budget=60)
    assert learned.stopped == "target_error"
    assert learned.error <= 0.01
    x = np.random.default_rng(0).random((500, 2))
    assert np.std(client.predict(name, x)["y"].mean - smooth(x.T)) < 0.01 * np.std(smooth(x.T))


def test_a_target_below_the_noise_does_not_run_for_ever(client, sqlite_api):
    random, name = np.random.default_rng(0), new_surrogate(sqlite_api)
    options = {"batch": 15, "initial": 8, "fit_options": QUICK}
    learned = client.learn(name, lambda x: random.normal(), target_error=1e-3, **options)
    assert learned.stopped == "stalled"


def test_a_crash_loses_no_run_and_leaves_nothing_pending(client, sqlite_api):
    name, results = new_surrogate(sqlite_api), iter([1.0, 2.0, np.inf])
    with pytest.raises(StopIteration):
        client.learn(name, lambda x: next(results), budget=10)
    np.testing.assert_array_equal(client.evaluations(name).y[:, 0], [1, 2, np.nan])
    assert client.pending(name).total == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Give a budget"),
        ({"budget": 5, "strategy": "minimise"}, "needs an output"),
        ({"budget": 5, "objectives": [{"output": "w", "goal": "minimise"}]}, "no output named 'w'"),
        ({"budget": 5, "stratgy": "ivar"}, "stratgy is not a known"),
    ],
)
def test_bad_options_are_refused_before_any_run(client, sqlite_api, options, words):
    with pytest.raises(InvalidError, match=words):
        client.learn(new_surrogate(sqlite_api, ["y", "z"]), pytest.fail, **options)


def test_runs_that_are_all_zero_do_not_reach_a_target(client, sqlite_api):
    learned = client.learn(new_surrogate(sqlite_api), lambda x: 0.0, budget=15, target_error=0.05)

    assert (learned.error, learned.stopped) == (0, "budget")


def test_parallel_calls_go_on_past_the_slowest_and_through_failed_fits(client, sqlite_api, caplog):
    name, calls, last_began = new_surrogate(sqlite_api), [], threading.Event()

    def simulator(x):
        calls.append(x)
        if len(calls) == 12:
            last_began.set()
        assert calls[0] is not x or last_began.wait(60)
        return x[0] - 0.5  # which has no logarithm

    options = {"parallel": 3, "initial": 4, "fit_options": {"output_transform": "log"}}
    with pytest.raises(InvalidError, match="log"):
        client.learn(name, simulator, budget=12, **options)

    assert "No run is lost" in caplog.text
    assert len(client.evaluations(name)) == 12
    assert client.pending(name).total == 0
