"""Each suggested run goes to the fidelity at which it gains most for its cost."""

from functools import cache

import numpy as np
import pytest

from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import discrete
from gpserve_engine.data.runs import Runs
from gpserve_engine.design import aims
from gpserve_engine.design.fidelities import Levels, fill_levels, pursue_levels, trial_runs
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.fitting.fit import fit_model
from harness.studies import cube, ladder, points

NONE = np.empty((0, 3))


def cheap(a, b, c):
    return np.sin(6 * a + b) * np.cos(3 * c) + b


def dear(a, b, c):
    return 1.1 * cheap(a, b, c) + 0.2 * np.sin(3 * b * c)


@cache
def model(cheap_runs, dear_runs):
    return fit_model(ladder((cheap, cheap_runs), (dear, dear_runs)))


def levels_of(costs, made=(NONE, NONE), pending=(NONE, NONE), failed=(NONE, NONE)):
    regions = (
        DesignRegion(cube(3), *each, NONE) for each in zip(made, failed, pending, strict=True)
    )
    return Levels(tuple(regions), np.array(costs, float))


def around(fitted, costs, **others):
    return levels_of(costs, (fitted.runs.cheaper[0].x, fitted.runs.x), **others)


def chosen(fitted, costs, count=6, aim=aims.everywhere, **others):
    levels = around(fitted, costs, **others)
    return pursue_levels([fitted], levels, count, aim(levels.region(1), count, 0))


@pytest.mark.parametrize("aim", [aims.everywhere, aims.at_pivots])
def test_runs_go_to_the_level_whose_error_is_cheapest_to_remove(aim):
    assert not chosen(model(25, 8), [1, 40], aim=aim).levels.any()
    assert chosen(model(25, 8), [1, 1], aim=aim).levels.all()
    assert chosen(model(150, 4), [1, 10], 3, aim=aim).levels.all()
    assert not chosen(model(150, 4), [1, np.inf], aim=aim).levels.any()


def test_pending_cheap_runs_remove_only_the_cheap_part_of_the_error():
    fitted, many = model(25, 8), points(250, seed=5)
    assert chosen(fitted, [1, 10], 2, pending=(many, NONE)).levels.all()
    assert not chosen(fitted, [1, 10], 2).levels.any()


def test_dear_runs_keep_away_from_where_cheap_ones_fail():
    x = points(60)
    levels = levels_of([np.inf, 1], (x[x[:, 0] < 0.6], NONE), failed=(x[x[:, 0] >= 0.6], NONE))
    assert fill_levels(levels, 20, "sobol", 0).x[:, 0].max() < 0.65


def test_with_no_model_the_dear_runs_that_a_fit_needs_come_first():
    assert fill_levels(levels_of([1, 100]), 5, "sobol", 0).levels.tolist() == [1, 1, 1, 0, 0]
    found = fill_levels(levels_of([1, 100]), 55, "latin_hypercube", 0)
    assert (np.bincount(found.levels).tolist(), len(np.unique(found.x, axis=0))) == ([50, 5], 55)


def test_a_level_with_no_runs_gets_a_trial_that_costs_no_more_than_the_dear_runs_did():
    fitted = model(0, 8)
    assert trial_runs([fitted], around(fitted, [1, 40]), 50, 0).levels.tolist() == [0] * 20
    assert len(trial_runs([fitted], around(fitted, [1, 1.5]), 50, 0).x) == 12
    assert len(trial_runs([model(25, 8)], around(model(25, 8), [1, 40]), 50, 0).x) == 0


def test_a_level_that_has_run_every_choice_gets_no_trial():
    x, inputs = np.arange(6.0)[:, None], Inputs([discrete(range(6))])
    fitted = fit_model(Runs(x[:4], x[:4, 0] ** 2, cheaper=(Runs(x, np.ones(6)),)))
    regions = tuple(DesignRegion(inputs, made, x[:0], x[:0], x[:0]) for made in (x, x[:4]))
    assert not len(trial_runs([fitted], Levels(regions, np.array([0.01, 1])), 2, 0).x)
