"""Levels, fields, fidelities and gradients through the client, against a real service."""

import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpserve
from gpserve import Client
from gpserve.errors import InvalidError

UNIT = {"name": "a", "distribution": {"type": "uniform", "lower": 0.0, "upper": 1.0}}
MATERIAL = {"name": "material", "levels": ["steel", "oak"]}
TIME = np.linspace(0, 1, 4)
CURVE = {"name": "u", "coordinates": {"time": TIME}}
QUICK = {"kernel": "matern52", "restarts": 0}
X = [["oak", 0.5], ["steel", 0.25]]
Y = np.array([[1.0, 2, 3, 4, 5], [6, *[np.nan] * 4]])


@pytest.fixture(scope="module")
def client(sqlite_server):
    with Client(sqlite_server.url) as client:
        yield client


def create(client, inputs, outputs, **more):
    return client.create(uuid.uuid4().hex, inputs, outputs, **more).name


def solve(x):
    stiffness = {"steel": 1.0, "oak": 2.0}[x[0]]
    return {"mass": stiffness + x[1], "u": stiffness * np.sin(TIME + x[1])}


def test_runs_in_any_form_are_stored_alike(client):
    name = create(client, [MATERIAL, UNIT], ["mass", CURVE], fidelities=["coarse", "fine"])
    frame = pd.DataFrame(X, columns=["material", "a"]).assign(mass=Y[:, 0])
    levels = ["fine", "coarse"]
    cells = [[1, [2, 3, 4, 5]], [6, None]]
    spread = pd.DataFrame(Y[:, :0:-1], columns=["u3", "u2", "u1", "u0"])

    client.add(name, X, cells, fidelity=levels)
    client.add(name, np.array([[1, 0.5], [0, 0.25]]), Y, fidelity=levels)
    client.add(name, frame, {"u": Y[:, 1:], "mass": Y[:, 0]}, fidelity=levels)
    client.add(name, frame.assign(u=[Y[0, 1:], None], fidelity=levels))
    client.add(name, frame.join(spread).assign(fidelity=levels))
    rows = client.evaluations(name)
    client.add(name, rows.x, rows.y, y_std=rows.y_std, fidelity=rows.fidelity)

    rows = client.evaluations(name)
    assert rows.x.tolist() == X * 10
    assert_array_equal(rows.y, np.tile(Y, (10, 1)))
    assert_array_equal(rows.fidelity, levels * 10)


def test_a_number_is_never_an_index_among_levels_that_are_numbers(client):
    name = create(client, [{"name": "mode", "levels": ["1", "2", "3"]}], ["y"])

    client.add(name, np.array([[1.0], [2.0]]), [5, 6])

    assert client.evaluations(name).x.tolist() == [["1"], ["2"]]
    with pytest.raises(InvalidError, match=r"x\[0\], column 'mode', is 0.* levels '1', '2', '3'"):
        client.add(name, [[0]], [5])


def test_fidelities_that_are_numbers_survive_a_copy(client):
    name = create(client, ["a"], ["y"], fidelities=["1", "2"])
    client.add(name, [0.5], [1], fidelity=2)

    rows = client.evaluations(name)
    client.add(name, rows.x, rows.y, fidelity=rows.fidelity)

    assert client.surrogate(name).evaluations.dearest.train == 2


def test_another_column_of_a_frame_does_not_make_up_for_a_value(client):
    name = create(client, ["a"], [{"name": "u", "size": 6}])
    frame = pd.DataFrame(np.ones((2, 5))).add_prefix("u").assign(mass=2)

    with pytest.raises(InvalidError, match="has 6 values, but the table gives 5"):
        client.add(name, [1, 2], frame)


def test_gradients_in_any_form_are_stored_alike(client):
    name = create(client, ["a", "b"], ["y"])
    x, y, slopes = [[1, 2], [3, 4]], [5, 6], np.array([[7, 8], [np.nan, 9]])
    frame = pd.DataFrame(slopes, columns=["d(y)/d(a)", "d(y)/d(b)"]).assign(a=[1, 3], b=[2, 4], y=y)
    by_input = {"b": slopes[:, 1], "a": slopes[:, 0]}
    records = [{"a": 7, "b": 8}, {"b": 9}]

    for form in (slopes, slopes[:, None], {"y": slopes}, by_input, records, frame):
        client.add(name, x, y, gradients=form)
    client.add(name, frame)

    assert_array_equal(client.evaluations(name).gradients[:, 0], np.tile(slopes, (7, 1)))


def test_large_fields_go_in_parts_and_a_bad_run_stops_them_all(client, monkeypatch):
    monkeypatch.setattr("gpserve.client.batches._ROWS_A_REQUEST", 2)
    name, y = create(client, ["a"], [CURVE]), np.arange(20.0).reshape(5, 4)

    with pytest.raises(InvalidError, match=r"Row y\[4\], column 'u', has 3 values, but needs 4"):
        client.add(name, range(5), [*y[:4], y[4, :3]])
    with pytest.raises(InvalidError, match=r"Row y\[4\], column 'u', lacks 1"):
        client.add(name, range(5), np.where(y == 19, np.nan, y))
    added = client.add(name, range(5), pd.DataFrame(y, columns=["A-2", "B-1", "hub", "tip"]))

    assert (added.added, added.total, added.first_id) == (5, 5, 1)
    assert_array_equal(client.evaluations(name).y, y)


def test_the_loop_learns_a_curve_of_a_choice(client, tmp_path):
    name, point = create(client, [MATERIAL, UNIT], [CURVE, "mass"]), ["oak", 0.4]

    client.learn(name, solve, budget=14, batch=4, fit_options=QUICK)
    found = client.predict(name, [point])

    assert_allclose(found.mean, [[*solve(point)["u"], 2.4]], atol=0.05)
    assert_array_equal(found["u"].std, found.std[:, :4])
    assert_array_equal(
        client.predict(name, np.array([[1, 0.4]]), outputs="u").mean, found["u"].mean
    )
    assert client.samples(name, [point] * 2, 3)["u"].shape == (3, 2, 4)
    assert client.pending(name).total == 0
    client.export_archive(name, tmp_path / "a.zip")
    assert_allclose(gpserve.load(tmp_path / "a.zip").predict([point]).mean, found.mean)


def test_the_loop_stores_gradients(client):
    name = create(client, [UNIT], ["y"])

    client.learn(name, lambda x: (x[0] ** 2, 2 * x), budget=4, gradients=True, fit_options=QUICK)

    rows = client.evaluations(name)
    assert_array_equal(rows.gradients[:, 0], 2 * rows.x)


def test_the_loop_runs_each_point_at_the_fidelity_that_is_suggested(client):
    name = create(client, [UNIT], ["y"], fidelities=["coarse", "fine"], costs=[1, 20])

    def simulator(x, fidelity):
        return np.sin(5 * x[0]) + (fidelity == "coarse")

    client.learn(name, simulator, budget=12, fit_options=QUICK)

    rows = client.evaluations(name)
    assert 3 <= (rows.fidelity == "fine").sum() < 6
    assert_allclose(rows.y, np.sin(5 * rows.x) + (rows.fidelity == "coarse")[:, None])
    assert client.pending(name).total == 0


def test_names_that_a_zip_file_would_alter_are_kept(client, monkeypatch):
    name = create(client, [MATERIAL, "a.npy", "a", "\\sigma"], ["y"])
    x = [["oak", 1.0, 2.0, 3.0]] * 300
    monkeypatch.setattr("os.sep", "\\")  # all that zipfile knows of Windows

    client.add(name, x, np.zeros(300))
    found = client.evaluations(name)

    monkeypatch.undo()
    assert found.x.tolist() == x
    with pytest.raises(InvalidError, match=r"length_scales is \[1, None\]"):
        client.samples(name, x, 1, source="prior", kernel="matern52", length_scales=[1, None])
