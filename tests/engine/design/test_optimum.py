"""The best design, against closed forms, brute force and moocore's hypervolume."""

import moocore
import numpy as np
import pytest
from scipy.stats import norm

from gpserve_engine.data.copula import Copula
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.input_types import InputType
from gpserve_engine.data.marginals import discrete, normal, rounded, uniform
from gpserve_engine.data.runs import Runs
from gpserve_engine.design.evolution import Trials, evolve
from gpserve_engine.design.goal import Constraint, Goal, Limit, Objective
from gpserve_engine.design.improvement import towards
from gpserve_engine.design.optimum import find_optimum
from gpserve_engine.design.pareto import OpenRegion
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.design.space_filling import space_filling
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions

SQUARE = Inputs([uniform(0, 1)] * 2)


def region(inputs, succeeded=(), failed=()):
    parts = (np.reshape(each, (-1, len(inputs))) for each in (succeeded, failed, (), ()))
    return DesignRegion(inputs, *parts)


def design(inputs, count):
    return space_filling(region(inputs), count, "sobol", 1)


def fit(inputs, x, y, **given):
    return fit_model(Runs(x, y, input_types=inputs.types, **given))


def below(model, bound, probability=0.95):
    return Constraint([Limit(model, -1, bound)], probability)


def best(goal, x, count=100):
    return find_optimum(goal, region(goal.inputs, x), count, 0)


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_the_open_region_gives_the_volume_that_a_point_adds(objectives):
    random = np.random.default_rng(objectives)
    front, points = random.random((30, objectives)), 1.3 * random.random((40, objectives))
    reference = np.full(objectives, 0.1)

    def volume(gains):
        return moocore.hypervolume(gains, ref=reference, maximise=True)

    added = [volume(np.vstack([front, each])) - volume(front) for each in points]
    assert max(added) > 0
    assert OpenRegion.of(front, reference).improvement(points) == pytest.approx(added, abs=1e-12)


def test_the_expected_volume_is_that_of_monte_carlo():
    x = design(SQUARE, 8)
    plain, logged = (
        fit_model(Runs(x, 1 + x.sum(axis=1)), FitOptions(output_transform=each))
        for each in ("none", "log")
    )
    objectives = [Objective(plain, 1), Objective(logged, -1)]
    front = np.c_[np.linspace(1, 3, 30), -(np.linspace(1, 1.8, 30) ** 2)]
    open_region = OpenRegion.of(front, np.array([0.5, -4.0]))
    mean, std = np.array([[1.8, -np.log(2.0)]]), np.array([[0.4, 0.2]])
    warped = mean + std * np.random.default_rng(0).normal(size=(200_000, 2))
    drawn = open_region.improvement(np.c_[warped[:, 0], -np.exp(-warped[:, 1])]).mean()
    found = np.exp(open_region.log_expected_improvement(objectives, mean, std))
    assert found == pytest.approx(drawn, rel=0.02)


def test_evolution_follows_curved_constraints_in_twelve_dimensions():
    slopes = np.linspace(1, 3, 12)

    def assess(x):
        outside = np.linalg.norm(x - 0.5, axis=1) - 0.4
        return Trials(x, np.maximum(outside, 0), (x - 0.5) @ slopes[:, None])

    random = np.random.default_rng(0)
    start = assess(random.random((256, 12)))
    found = evolve(assess, start, np.zeros(12, int), 64, 140, random).leading
    assert found.gains[0, 0] == pytest.approx(0.4 * np.linalg.norm(slopes), rel=2e-3)


def test_evolution_moves_along_a_thin_feasible_region():
    def assess(x):
        off = np.abs(np.linalg.norm(x, axis=1) - 0.8)
        return Trials(x, np.maximum(off - 1e-4, 0), x @ [[0.6], [0.8]])

    for random in map(np.random.default_rng, range(4)):
        start = assess(random.random((512, 2)))
        found = evolve(assess, start, np.zeros(2, int), 64, 40, random).leading
        assert found.violations == 0
        assert found.gains[0, 0] == pytest.approx(0.8001, abs=3e-4)


def test_an_output_that_is_known_to_equal_its_bound_meets_it():
    inputs = Inputs([rounded(uniform(1, 4), "n")] * 2, types=(InputType(is_integer=True),) * 2)
    x = np.indices((4, 4)).reshape(2, -1).T + 1.0
    worth, cost, damage = (fit(inputs, x, y) for y in (x.prod(axis=1), x @ [2, 3], np.zeros(16)))
    found = best(Goal(inputs, [Objective(worth, 1)], [below(cost, 12), below(damage, 0)]), x)
    assert found.x.tolist() == [[3, 2]]
    assert found.feasible == 1
    assert not len(found.promising)  # every design has been run


def test_a_constraint_may_ask_for_worse_than_even_odds():
    x = design(SQUARE, 12)
    reach, ripple = (
        fit(SQUARE, x, x.sum(axis=1)),
        fit(SQUARE, x, np.sin(5 * x).sum(axis=1) + 4 * x[:, 0]),
    )
    found = best(Goal(SQUARE, [Objective(reach, 1)], [below(ripple, 1.0, 0.1)]), x)
    assert 0.1 <= found.feasible[0] < 0.11


def test_runs_go_to_another_design_once_the_best_has_no_scenario_left():
    inputs = Inputs([rounded(uniform(1, 6), "n"), discrete([1, 2, 3])])
    x = np.indices((6, 3)).reshape(2, -1).T + 1.0
    made, left = x[:15], x[15:]
    loss = fit(inputs, made, (made[:, 0] - 2) ** 2 + made[:, 1])
    goal = Goal(inputs, [Objective(loss, -1)], uncertain=np.array([1]))
    assert sorted(towards(goal, region(inputs, made), 3, 0).tolist()) == left.tolist()


def test_choices_and_integers_are_those_of_brute_force():
    types = (InputType(), InputType(is_integer=True), InputType(("a", "b", "c")))
    inputs = Inputs([uniform(0, 1), rounded(uniform(1, 8), "n"), discrete(range(3))], types=types)

    def simulate(x):
        price, strength = np.array([[1.0, 1.0], [1.5, 1.7], [2.4, 2.2]])[x[:, 2].astype(int)].T
        return price * (0.6 + x[:, 0] ** 2) * (1 + x[:, 1]), strength * (0.2 + x[:, 0]) * x[:, 1]

    x = design(inputs, 64)
    cost, capacity = (fit(inputs, x, y) for y in simulate(x))
    goal = Goal(inputs, [Objective(cost, -1)], [Constraint([Limit(capacity, 1, 6.0)], 0.95)])
    grid = np.stack(np.meshgrid(np.linspace(0, 1, 2001), range(1, 9), range(3)), -1).reshape(-1, 3)
    costs, capacities = simulate(grid)
    expected = grid[np.where(capacities >= 6, costs, np.inf).argmin()]
    found = best(goal, x)
    assert found.x[0] == pytest.approx(expected, abs=0.01)
    assert simulate(found.x)[1] >= 6
    assert found.feasible >= 0.95


@pytest.mark.parametrize("probability", [0.95, 0.9999])
def test_a_constraint_holds_over_correlated_loads_with_its_probability(probability):
    copula = Copula(np.array([[1, 0, 0], [0, 1, 0.6], [0, 0.6, 1]]))
    inputs = Inputs([uniform(1, 3), normal(10, 1), normal(5, 1)], copula=copula)
    x = design(Inputs([uniform(1, 3), uniform(5, 15), uniform(0, 10)]), 60)
    mass = fit(inputs, x, x[:, 0] + 0.1 * (x[:, 1] - 10) ** 2)
    stress = fit(inputs, x, (x[:, 1] + x[:, 2]) / x[:, 0])
    goal = Goal(inputs, [Objective(mass, -1)], [below(stress, 10, probability)], np.array([1, 2]))
    found, spread = best(goal, x), np.sqrt(2 + 2 * 0.6)
    area = (15 + norm.ppf(probability) * spread) / 10
    assert found.x[0] == pytest.approx([area, 10, 5], rel=3e-3)
    risk = norm.sf(10 * found.x[0, 0], 15, spread)
    assert 0.8 * (1 - probability) < 1 - found.feasible[0] <= 1 - probability
    assert risk == pytest.approx(1 - found.feasible[0], rel=0.1)
    (mean,) = found.objectives
    assert mean.value == pytest.approx(found.x[0, 0] + 0.1, abs=1e-3)
    assert mean.lower <= found.x[0, 0] + 0.1 <= mean.upper


def test_a_robust_optimum_leaves_the_narrow_well_and_runs_find_it():
    inputs = Inputs([uniform(0, 1), normal(0, 0.08)])

    def loss(x):
        made = x[:, 0] + x[:, 1]
        return -1.3 * np.exp(-(((made - 0.2) / 0.08) ** 2)) - np.exp(-(((made - 0.7) / 0.25) ** 2))

    x = design(inputs, 14)
    for _ in range(5):
        goal = Goal(inputs, [Objective(fit(inputs, x, loss(x)), -1)], uncertain=np.array([1]))
        x = np.vstack([x, towards(goal, region(inputs, x), 4, 0)])
    assert best(goal, x).x[0] == pytest.approx([0.7, 0], abs=0.02)
    assert np.ptp(x[14:, 1]) > 0.16


def test_noise_counts_against_a_constraint_on_both_sides():
    x = design(SQUARE, 200)
    gap = fit(SQUARE, x, x[:, 0] + 0.05 * np.random.default_rng(0).normal(size=200))
    between = Constraint([Limit(gap, 1, 0.3), Limit(gap, -1, 0.7)], 0.95)
    level = fit(SQUARE, x, x[:, 0] - (x[:, 1] - 0.5) ** 2)
    for sign, expected in [(1, 0.7 - 1.645 * 0.05), (-1, 0.3 + 1.645 * 0.05)]:
        found = best(Goal(SQUARE, [Objective(level, sign)], [between]), x)
        assert found.x[0, 0] == pytest.approx(expected, abs=0.02)


def test_an_output_may_be_required_to_stay_on_its_bound():
    x = design(SQUARE, 48)
    damage = fit(SQUARE, x, np.maximum(x[:, 0] + x[:, 1] - 1, 0))
    goal = Goal(SQUARE, [Objective(fit(SQUARE, x, x.prod(axis=1)), 1)], [below(damage, 0.0)])
    found = best(goal, x)
    assert found.x[0] == pytest.approx([0.5, 0.5], abs=0.02)
    assert found.x.sum() <= 1


@pytest.mark.parametrize("objectives", [2, 4])
def test_a_pareto_set_lies_on_the_front_and_spreads_over_it(objectives):
    inputs, corners = Inputs([uniform(-0.5, 1.5)] * 3), np.eye(4)[:objectives, :3]
    x = design(inputs, 40)
    models = [fit(inputs, x, np.square(x - each).sum(axis=1)) for each in corners]
    found = best(Goal(inputs, [Objective(each, -1) for each in models]), x, count=60).x
    # The Pareto set is the hull of the corners. Off it, every objective loses the squared distance.
    shares = np.linalg.lstsq(np.c_[corners, np.ones(objectives)].T, np.c_[found, [1] * 60].T)[0]
    assert np.square(shares.T @ corners - found).sum(axis=1).max() < 0.005
    assert shares.min() > -0.05
    wanted = np.random.default_rng(0).dirichlet(np.ones(objectives), 200) @ corners
    assert np.linalg.norm(wanted[:, None] - found, axis=2).min(axis=1).max() < 0.25


def test_with_nothing_feasible_the_closest_design_is_given_and_runs_go_to_look():
    def excess(x):
        return np.square(x - [0.8, 0.3]).sum(axis=1) + np.square(x - [0.8, 0.3]).prod(axis=1)

    x = design(SQUARE, 24)
    mass = Objective(fit(SQUARE, x, x.sum(axis=1)), -1)
    hopeless = best(Goal(SQUARE, [mass], [below(fit(SQUARE, x, excess(x)), -0.1)]), x)
    assert hopeless.x[0] == pytest.approx([0.8, 0.3], abs=0.02)
    assert hopeless.feasible < 1e-3

    x = x[:8]
    assert excess(x).min() > 0.001
    for _ in range(4):
        goal = Goal(SQUARE, [mass], [below(fit(SQUARE, x, excess(x)), 0.001)])
        x = np.vstack([x, towards(goal, region(SQUARE, x), 2, 0)])
    assert excess(x).min() <= 0.001


def test_the_best_design_is_not_where_runs_fail():
    x = design(SQUARE, 64)
    worked = x[x[:, 0] < 0.7]
    goal = Goal(SQUARE, [Objective(fit(SQUARE, worked, worked.sum(axis=1)), 1)])
    found = find_optimum(goal, region(SQUARE, worked, x[x[:, 0] >= 0.7]), 100, 0)
    assert 0.6 < found.x[0, 0] < 0.7
