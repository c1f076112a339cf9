"""Simulators whose output is a curve or a map. Each takes points (n, d) of the unit cube."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import spsolve
from scipy.special import erfc

from gpserve_engine.arrays import Floats

S = np.linspace(0, 1, 200)


def _between(u: Floats, *ranges: tuple[float, float]) -> list[Floats]:
    """Each input as a column (n, 1), in its own range."""
    return [low + (high - low) * u[:, j, None] for j, (low, high) in enumerate(ranges)]


def _square(side: int) -> Floats:
    return np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 2, indexing="ij")).reshape(2, -1)


def _integrated(rate: Callable[[Floats], Floats], state: Floats, end: float) -> Floats:
    """The first state at each of S times `end`, by the midpoint rule."""
    step, history = end / len(S) / 5, []
    for _ in S:
        history.append(state[0])
        for _ in range(5):
            state = state + step * rate(state + step / 2 * rate(state))
    return np.hstack(history)


def _scatter(u: Floats, size: int) -> Floats:
    return np.random.default_rng(int(1e9 * u.flat[0])).normal(size=(len(u), size))


def step_response(u: Floats) -> Floats:
    gain, frequency, damping, delay = _between(u, (1, 3), (20, 45), (0.08, 0.3), (0, 0.1))
    t = np.maximum(S - delay, 0) * frequency
    turn = np.sqrt(1 - damping**2)
    return gain * (1 - np.exp(-damping * t) * np.cos(turn * t - np.arcsin(damping)) / turn)


def resonances(u: Floats) -> Floats:
    first, ratio, damping, mass = _between(u, (0.22, 0.34), (2, 2.5), (0.03, 0.07), (1, 2))
    modes = (1 / (each**2 - S**2 + 2j * damping * each * S) for each in (first, first * ratio))
    return np.abs(sum(modes)) / mass


def tracer(u: Floats) -> Floats:
    speed, dispersion, decay, mass = _between(u, (1.4, 3.5), (0.005, 0.02), (0, 2), (1, 5))
    t = S + 1e-3
    return mass * np.exp(-((1 - speed * t) ** 2) / (4 * dispersion * t) - decay * t) / np.sqrt(t)


def breakthrough(u: Floats) -> Floats:
    speed, dispersion, retardation = _between(u, (2.5, 4), (0.005, 0.03), (1, 1.8))
    t = (S + 1e-3) / retardation
    return np.asarray(erfc((1 - speed * t) / np.sqrt(4 * dispersion * t)) / 2)


def epidemic(u: Floats) -> Floats:
    contact, recovery, seed, waning = _between(u, (0.3, 0.8), (0.08, 0.2), (-9, -5), (0, 0.01))

    def rate(state: Floats) -> Floats:
        ill, well = state
        falling = contact * ill * well
        return np.array([falling - recovery * ill, waning * (1 - ill - well) - falling])

    return _integrated(rate, np.array([np.exp(seed), 1 - np.exp(seed)]), 120)


def predators(u: Floats) -> Floats:
    birth, death, start = _between(u, (0.8, 1.4), (0.8, 1.4), (1.5, 3))

    def rate(state: Floats) -> Floats:
        return np.array([birth * state[0] * (1 - state[1]), death * state[1] * (state[0] - 1)])

    return _integrated(rate, np.array([start, np.ones_like(start)]), 20)


def tension_test(u: Floats) -> Floats:
    modulus, strength, hardening, power = _between(u, (2e3, 3e3), (200, 500), (50, 300), (0.3, 0.7))
    plastic = np.maximum(S - strength / modulus, 0)
    return np.minimum(modulus * S, strength) + hardening * ((plastic + 0.01) ** power - 0.01**power)


def radiance(u: Floats) -> Floats:
    temperature, emissivity, slope = _between(u, (0.5, 2), (0.3, 0.9), (-0.5, 0.5))
    length = 0.1 + 2 * S
    return emissivity * length ** (slope - 5) / np.expm1(2 / (length * temperature))


def wall(u: Floats) -> Floats:
    terms = np.arange(1, u.shape[1] + 1)[:, None]
    resistance = np.exp(3 * (u - 0.5) @ (np.sin(np.pi * terms * S + terms) / terms)).cumsum(axis=1)
    return 300 + 80 * resistance / resistance[:, -1:]


def plasma_level(u: Floats) -> Floats:
    dose, uptake, fast, slow, share = _between(u, (1, 10), (15, 60), (4, 10), (0.3, 2), (0.1, 0.5))
    body = share * np.exp(-slow * S) + (1 - share) * np.exp(-fast * S)
    return dose * (body - np.exp(-uptake * S))


def noisy_cooling(u: Floats) -> Floats:
    start, rate, ambient = _between(u, (60, 100), (2, 8), (10, 30))
    return ambient + (start - ambient) * np.exp(-rate * S) + 0.7 * _scatter(u, len(S))


def noisy_echo(u: Floats) -> Floats:
    arrival, width, size = _between(u, (0.3, 0.7), (0.03, 0.05), (1, 2))
    t = (S - arrival) / width
    return size * (1 - t**2) * np.exp(-(t**2) / 2) + 0.02 * _scatter(u, len(S))


def shock_tube(u: Floats) -> Floats:
    pressure, density, time = _between(u, (2, 8), (0.1, 0.4), (0.12, 0.2))
    speed, lag = (S - 0.4) / time, 0.5 * np.log(pressure)
    fan = 1 - 0.5 * np.clip((speed + 1.2) / lag, 0, 1) * lag / (1 + lag)
    contact, shock = (erfc((speed - at) * time / 0.012) / 2 for at in (lag, 1.2 + lag))
    return density + 0.6 * density * lag * (shock - contact) + (fan - density) * contact


def discharge(u: Floats) -> Floats:
    current, capacity, resistance, cold = _between(u, (1, 2), (0.7, 1), (0.05, 0.2), (0, 1))
    left = np.maximum(1 - S * current / capacity / (1 - 0.15 * cold), 1e-3)
    return np.maximum(3.4 + 0.7 * left**2 - 0.08 / left - resistance * current * (1 + cold), 2.0)


def gauges(u: Floats) -> Floats:
    """A few unordered values of a stochastic model, in which every input acts."""
    random = np.random.default_rng(1)
    mixing = random.normal(size=(u.shape[1], 12)) / np.arange(1, u.shape[1] + 1)[:, None]
    values = np.tanh(2 * (u - 0.5) @ mixing) @ random.normal(size=(12, 9))
    return values + 0.04 * _scatter(u, 9)


def queue_lengths(u: Floats) -> Floats:
    arrivals, service, backlog = _between(u, (1, 3), (2, 5), (1, 4))
    days = np.linspace(0.2, 2, 7)
    mean = np.maximum(backlog + (arrivals - service) * days + np.sin(3 * u[:, 3:4] + days), 0)
    return mean + 0.04 * np.sqrt(mean) * _scatter(u, 7) * (mean > 0.1)


def rod_powers(u: Floats) -> Floats:
    """Nearly linear, with the scatter of a Monte Carlo code."""
    places, rods = np.random.default_rng(2).random((2, 30, 2))
    reach = np.exp(-4 * np.square(rods[: u.shape[1], None] - places).sum(axis=2))
    power = np.exp(0.3 * np.sin(2 * u) @ reach)
    return power / power.mean(axis=1, keepdims=True) + 0.003 * _scatter(u, 30)


def waves(u: Floats) -> Floats:
    """Forty modes that decay slowly, each a rougher function of the inputs than the last."""
    random, terms = np.random.default_rng(3), np.arange(1, 41)
    turns = random.normal(size=(u.shape[1], 40)) * terms**0.4
    scores = np.sin(u @ turns + random.uniform(0, 6, 40)) / terms**1.3
    return scores @ np.sin(np.pi * terms[:, None] * S)


def plume(u: Floats, side: int = 32) -> Floats:
    east, north, width, mass = _between(u, (0.25, 0.75), (0.3, 0.7), (0.06, 0.11), (1, 3))
    a, b = _square(side)
    return mass * np.exp(-((a - east) ** 2 + (b - north - 0.2 * (a - east)) ** 2) / 2 / width**2)


def aquifer(u: Floats, side: int = 20) -> Floats:
    a, b = _square(side)
    orders = [(1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 1), (1, 2), (2, 2)][: u.shape[1]]
    modes = [np.cos(np.pi * j * a) * np.cos(np.pi * k * b) / (j + k) for j, k in orders]
    heads = []
    for each in np.exp(3 * (u - 0.5) @ np.array(modes)):
        across = np.sqrt(each[:-1] * each[1:]) * (b[:-1] < 1)
        down = np.sqrt(each[:-side] * each[side:])
        links = diags_array([across, down, across, down], offsets=[1, side, -1, -side])
        drains = each * ((a == 0) | (a == 1) | (b == 0))
        heads.append(spsolve((diags_array(links.sum(axis=1) + drains) - links).tocsc(), 1 + 0 * a))
    return np.array(heads)


def holed_plate(u: Floats) -> Floats:
    """Kirsch's hoop stress, at the scattered nodes of a mesh."""
    load, angle, radius, other = _between(u, (50, 200), (0, 1.5), (0.5, 1), (-0.5, 1))
    r, turn = np.random.default_rng(4).uniform([[1], [0]], [[3], [2 * np.pi]], (2, 300))
    near = (radius / r) ** 2
    wave = (1 - other) * (1 + 3 * near**2) * np.cos(2 * (turn - angle))
    return load * ((1 + other) * (1 + near) - wave) / 2


def flame(u: Floats) -> Floats:
    reach, tilt, heat = _between(u, (0.3, 0.7), (-0.3, 0.3), (1200, 2000))
    a, b = _square(28)
    return 300 + heat * (1 + np.tanh((reach + tilt * (b - 0.5) - a) / 0.06)) / 2


# With its number of inputs, and the fewer and the more runs that it is tried with.
SIMULATORS: dict[Callable[[Floats], Floats], tuple[int, int, int]] = {
    step_response: (4, 30, 80),
    resonances: (4, 30, 80),
    tracer: (4, 25, 70),
    breakthrough: (3, 15, 50),
    epidemic: (4, 25, 80),
    predators: (3, 25, 70),
    tension_test: (4, 20, 60),
    radiance: (3, 12, 40),
    wall: (8, 40, 120),
    plasma_level: (5, 25, 70),
    noisy_cooling: (3, 15, 60),
    noisy_echo: (3, 20, 60),
    shock_tube: (3, 25, 70),
    discharge: (4, 25, 80),
    gauges: (10, 50, 130),
    queue_lengths: (6, 40, 100),
    rod_powers: (7, 30, 90),
    waves: (3, 30, 90),
    plume: (4, 25, 70),
    aquifer: (8, 35, 100),
    holed_plate: (4, 20, 60),
    flame: (3, 20, 60),
}
