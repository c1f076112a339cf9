"""A fit with no service, held to a service's fit of the same rows."""

import json
import pickle
import re
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from numpy.testing import assert_allclose, assert_array_equal

import gpserve
from gpserve.errors import InvalidError, NotFoundError, TooLargeError

FIXTURES = Path(__file__).parents[2] / "system" / "fixtures"
QUICK = {"kernel": "matern52", "trend": "constant", "noise": "none", "restarts": 0}
QUICK |= {"input_transform": "none", "output_transform": "none"}
LOAD = {"name": "load", "unit": "kN", "distribution": {"type": "normal", "mean": 0.5, "std": 0.1}}


def runs(count, seed):
    random = np.random.default_rng(seed)
    load, metal = random.uniform(size=count), np.resize(["steel", "iron"], count)
    ribs = np.resize([1, 2, 3], count)
    sag = np.sin(3 * load) + (metal == "iron") + 0.2 * ribs
    frame = {"load": load, "metal": metal, "ribs": ribs, "sag": sag, "mass": ribs * (1 + load)}
    return pd.DataFrame(frame)


TRAIN, TEST = runs(24, 0), runs(6, 1)
TRAIN.loc[3, "sag"] = np.nan


@pytest.fixture(scope="module")
def model():
    inputs = {"load": {"unit": LOAD["unit"], "distribution": LOAD["distribution"]}}
    inputs["ribs"] = {"type": "integer"}
    outputs = {"sag": {"lower": 0}, "mass": {"trend": "linear"}}
    return gpserve.fit(TRAIN, inputs=inputs, outputs=outputs, test=TEST, **QUICK)


@pytest.fixture(scope="module")
def client(sqlite_server):
    with gpserve.Client(sqlite_server.url) as client:
        yield client


@pytest.fixture(scope="module")
def served(client):
    name = new_name()
    inputs = [LOAD, {"name": "metal", "levels": ["iron", "steel"]}]
    inputs += [{"name": "ribs", "type": "integer"}]
    client.create(name, inputs, [{"name": "sag", "lower": 0}, "mass"])
    client.add(name, TRAIN)
    client.add(name, TEST, split="test")
    client.fit(name, outputs={"mass": {"trend": "linear"}}, **QUICK)
    return name


def new_name():
    return f"s-{uuid.uuid4().hex[:12]}"


def test_it_predicts_as_a_service_does_with_columns_in_any_order(model, client, served):
    ours, theirs = model.predict(TEST.iloc[:, ::-1]), client.predict(served, TEST)

    assert model.definition.inputs == client.definition(served).inputs
    assert model.report.outputs == client.get_fit(served, 1).outputs
    assert_allclose(ours.mean, theirs.mean, rtol=1e-9)
    assert_allclose(ours.std, theirs.std, rtol=1e-4)


def test_its_analyses_are_a_services(model, client, served):
    asked = {
        "output": "sag",
        "quantiles": [0.1],
        "inputs": {"ribs": {"type": "constant", "value": 2}},
    }
    view = {"nominal": {"metal": "iron", "ribs": 2}, "inputs": ["load"]}

    assert model.validation() == client.validation(served)
    assert model.statistics(**asked) == client.statistics(served, **asked)
    drawn = model.figure("cross-sections", "json", **view)
    assert drawn == client.figure(served, "cross-sections", "json", **view)


def test_the_figure_of_an_optimum_shows_the_one_last_asked_for(model):
    with pytest.raises(NotFoundError, match="Ask for one first"):
        model.figure("optimum")
    least, most = ([{"output": "mass", "goal": goal}] for goal in ("minimise", "maximise"))

    first, second, again = map(model.optimum, (least, most, least))

    assert (first.x[0][2], second.x[0][2], again) == (1, 3, first)
    assert model.figure("optimum", "json") == model.figure("optimum", "json", answer=first.id)
    assert model.figure("optimum", "json") != model.figure("optimum", "json", answer=second.id)


def test_a_service_imports_all_that_was_saved(model, client, served, tmp_path):
    model.export(tmp_path / "model.zip")

    name = client.import_archive(tmp_path / "model.zip", name=new_name()).name

    for split in ("train", "test"):
        ours, theirs = (client.evaluations(each, split) for each in (name, served))
        np.testing.assert_equal(vars(ours), vars(theirs))
    assert_allclose(client.predict(name, TEST).mean, model.predict(TEST).mean, rtol=1e-9)
    assert client.get_fit(name, 1).options == client.get_fit(served, 1).options


def test_fields_come_back_with_their_noise_and_their_failures(client, tmp_path):
    x, time = np.linspace(0, 1, 8), np.linspace(0, 1, 4)
    y, y_std = np.sin(np.outer(1 + x, time)), np.full((8, 4), 0.01)
    y[2], y_std[0] = np.nan, [0.01, 0.02, 0.03, 0.04]
    options = QUICK | {"noise": "auto"}

    model = gpserve.fit(x, y, outputs=["curve"], y_std=y_std, test=(x[:1], y[:1]), **options)
    model.save(tmp_path / "a.zip")

    name = client.import_archive(tmp_path / "a.zip", name=new_name()).name
    assert_array_equal(client.evaluations(name).y, y)
    assert_array_equal(client.evaluations(name).y_std, y_std)
    client.fit(name, **options)
    assert_allclose(client.predict(name, [0.4]).std, model.predict([0.4]).std, rtol=1e-6)


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0", "0.3.0"])
def test_an_old_archive_is_saved_again_as_a_service_would_export_it(client, version, tmp_path):
    def exported(file):
        client.export_archive(client.import_archive(file, name="again").name, tmp_path / "out.zip")
        client.delete("again")
        return (tmp_path / "out.zip").read_bytes()

    gpserve.load(FIXTURES / version / "plate.zip").save(tmp_path / "saved.zip")

    assert exported(tmp_path / "saved.zip") == exported(FIXTURES / version / "plate.zip")


def test_a_loaded_fit_is_judged_on_the_rows_that_it_saw(client, tmp_path):
    name, x = new_name(), np.linspace(0, 1, 9)
    client.create(name, ["a"], ["y"])
    client.add(name, x[:6], np.sin(4 * x[:6]))
    client.fit(name, **QUICK)
    client.add(name, x[6:], np.sin(4 * x[6:]))
    client.withdraw(name, 2)
    client.fit(name, from_fit=1)
    client.withdraw(name, 3)
    client.export_archive(name, tmp_path / "a.zip")

    for number in (2, 1):
        loaded = gpserve.load(tmp_path / "a.zip", fit=number)
        assert loaded.validation() == client.validation(name, fit=number)
    loaded.save(tmp_path / "a.zip")
    assert gpserve.load(tmp_path / "a.zip").fit == 1
    assert gpserve.load(tmp_path / "a.zip", fit=2).report.rows == 8


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.zip").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full)

    with pytest.raises(OSError, match=r"No space.*a\.zip"):
        model.save(tmp_path / "a.zip")
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"a.zip": b"old"}


def test_it_survives_a_pickle_and_a_change_to_the_callers_arrays():
    x = np.linspace(0, 1, 8)
    y = np.sin(3 * x)
    model = gpserve.fit(x, y, **QUICK)
    x[:], y[:] = 0, 0

    copy = pickle.loads(pickle.dumps(model))

    assert copy.predict([0.5]).mean == pytest.approx(np.sin(1.5), abs=0.01)
    assert copy.validation().outputs["y"].leave_one_out.r2 > 0.9


def test_a_notebook_shows_users_text_as_text():
    name = "<script>alert(1)</script>"
    model = gpserve.fit({name: [0, 1, 2, 3]}, [0, 1, 4, 9], outputs={"y": {"unit": "\x1b[2J"}})

    page = BeautifulSoup(model._repr_html_(), "html.parser")

    assert name in page.text
    assert page.script is None
    assert model.validation().outputs["y"].verdict.message in page.text
    assert "\\x1b[2J" in repr(model)
    assert model.figure("predictions")._repr_png_().startswith(b"\x89PNG")


A = pd.Series([0.0, 0.2, 0.4, 0.6, 0.8, 1.0], name="a")
SIZES = pd.Categorical([8, 4, 8, 4, 8, 4], categories=[8, 6, 4])


@pytest.mark.parametrize(
    ("x", "y", "declared", "inputs", "outputs"),
    [
        (A.to_numpy(), list(A**2), {}, ["x1"], ["y"]),
        (A, np.c_[A, A**2], {}, ["a"], ["y1", "y2"]),
        (A, A**2, {}, ["a"], ["y"]),
        (A.to_frame(), A**2, {}, ["a"], ["y"]),
        (np.rec.fromarrays([A, A**2], names="a,b"), ["b"], {}, ["a"], ["b"]),
        ({"y": A}, list(A**2), {}, ["y"], ["y_"]),
        ({"a": A, "b": A**2}, "b", {}, ["a"], ["b"]),
        ({"a": A, "b": A**2}, (A**2).rename("b"), {}, ["a"], ["b"]),
        ({"a": A, "b": A**2, "d(b)/d(a)": 2 * A}, "b", {}, ["a"], ["b"]),
        ({"a": A, "n": [1, 2, 3] * 2}, list(A), {}, ["a", "n"], ["y"]),
        ({"T": A, "b": A**2}, A.rename("t"), {}, ["T", "b"], ["t"]),
        (pd.DataFrame(np.c_[A**2, A]), None, {"outputs": [0]}, ["1"], ["0"]),
        (A[::-1].set_axis([7] * 6), A.rename("b").set_axis([7] * 6), {}, ["a"], ["b"]),
        ({"a": A, "n": SIZES}, list(A), {}, ["a", {"name": "n", "levels": ["8", "4"]}], ["y"]),
        (
            {"a": A, "on": A > 0.5},
            list(A),
            {},
            ["a", {"name": "on", "levels": ["False", "True"]}],
            ["y"],
        ),
        (
            np.c_[A, A**2],
            list(A),
            {"inputs": {"x2": {"period": 3}}},
            ["x1", {"name": "x2", "period": 3}],
            ["y"],
        ),
        ({"a": A, "c": [np.arange(3) * a for a in A]}, "c", {}, ["a"], [{"name": "c", "size": 3}]),
    ],
)
def test_the_variables_come_from_the_data(x, y, declared, inputs, outputs):
    found = gpserve.fit(x, y, **declared, **QUICK).definition

    def plain(variable):
        said = variable.model_dump(exclude_none=True, exclude={"type"})
        return said if len(said) > 1 else variable.name

    assert "integer" not in {each.type for each in found.inputs}
    assert [*map(plain, found.inputs)] == inputs
    assert [*map(plain, found.outputs)] == outputs


@pytest.mark.parametrize(
    ("x", "y", "options", "cause"),
    [
        (TRAIN, None, {}, "Give y"),
        (TRAIN, "stress", {}, "no column for 'stress'"),
        (TRAIN.assign(id=[f"r{k}" for k in range(24)]), "sag", {}, "'id' holds text that hardly"),
        (TRAIN.assign(day=pd.Timestamp(0)), "sag", {}, "'day' holds datetime"),
        (TRAIN[["load", "load", "sag"]], "sag", {}, "'load' is used 2 times"),
        (TRAIN, None, {"outputs": {"curve": {"size": 2}}}, "List the inputs"),
        (A, A[::-1], {}, "same labels in different orders"),
        ({"a": A, "b": A[::-1]}, list(A), {}, "same labels in different orders"),
        (A, A, {"test": (A, A[::-1])}, "In test.*different orders"),
        ({"a": A, "b": A**2}, {"a": A**3}, {}, "both have a column 'a'"),
        (A, {"t": pd.to_timedelta(A, "s")}, {}, "'t' holds timedelta"),
        (A, {"b": A, "status": ["ok"] * 6}, {}, "in column 'status'"),
        ({"m": pd.array(["u", "v", None] * 2, "string")}, A, {}, "'m', is <NA>.* 'u', 'v'.$"),
        ({"n": [1, 2, None] * 2}, A, {}, "'n', is NaN"),
        (np.ma.masked_equal(A, 0), A, {}, r"x\[0\].* is NaN"),
        (A, A, {"fidelity": [0, 0, 0, 0, 1, 1]}, "List them in fidelities"),
        (A, [1, 2, 3], {}, "x has 6 rows, but y has 3"),
        ([0, 1, np.nan], [1, 2, 3], {}, r"x\[2\].* is NaN"),
        ([0, 1], [1, 2], {}, "at least 3"),
        ([], [], {}, "a row for each run"),
        (A, A, {"inputs": ["a", "b"]}, "1 column, and the names"),
        (A, A, {"kernal": "matern52"}, "no option 'kernal'"),
        (A, A, {"noise": -1}, "noise"),
        (A, A, {"output_transform": "log"}, "takes a log"),
    ],
)
def test_bad_input_is_refused_with_its_cause(x, y, options, cause):
    with pytest.raises(InvalidError, match=cause):
        gpserve.fit(x, y, **options)


def test_the_ids_of_a_table_are_no_input_unless_declared():
    table = pd.DataFrame({"run_id": [3, 1, 2, 7, 5, 4], "a": A, "b": A**2})

    with pytest.warns(UserWarning, match="'run_id' was left out"):
        model = gpserve.fit(table, "b", **QUICK)
    kept = gpserve.fit(table, "b", inputs={"run_id": {}}, **QUICK)

    assert kept.definition.input_names == ("run_id", "a")
    assert_allclose(model.predict(table.iloc[2]).mean, [[0.16]], atol=1e-3)
    with pytest.raises(InvalidError, match="'a' holds datetime"):
        model.predict(table.assign(a=pd.Timestamp(0, tz="UTC")))


def test_columns_that_are_named_by_numbers_are_found_by_them():
    table = pd.DataFrame(np.c_[A, A[[2, 0, 5, 1, 4, 3]]])

    model = gpserve.fit(table[[1, 0]], A**2, **QUICK)

    assert_allclose(model.predict(table).mean[:, 0], A**2, atol=1e-3)


def test_an_archive_is_not_saved_under_the_name_of_another_format(model, tmp_path):
    with pytest.raises(ValueError, match="use export"):
        model.save(tmp_path / "model.onnx")


def test_a_masked_value_is_a_failed_run():
    model = gpserve.fit(A, np.ma.masked_equal([0, 1, -999, 3, 4, 5], -999), **QUICK)

    assert model.report.outputs["y"].failed_runs == 1


def test_a_services_limits_hold(monkeypatch):
    monkeypatch.setenv("GPSERVE_MAX_FIT_ROWS", "5")

    with pytest.raises(TooLargeError, match="GPSERVE_MAX_FIT_ROWS in the environment"):
        gpserve.fit(A, A)


def test_an_output_that_cannot_be_fitted_is_named():
    with pytest.warns(UserWarning, match="'y2' was not fitted"):
        model = gpserve.fit(A, np.c_[A, A * np.nan], **QUICK)

    assert list(model.predict(A).outputs) == ["y1"]


SCRIPT = """
import json, sys, threading, time
sys.modules["pandas"] = sys.modules["sklearn"] = None
import numpy as np, psutil, threadpoolctl, gpserve
from gpserve.local import calls
from gpserve_engine.threads import own_threads

def state():
    blas = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
    return [blas, threading.active_count(), len(psutil.Process().children()), np.geterr()]

def fit():
    with own_threads(2):
        return gpserve.fit(x, np.c_[np.sin(3 * x), x**2]).predict([0.33]).mean.tolist()

x, before = np.linspace(0, 1, 9), state()
alone, run, here = fit(), calls._run, []

def once_a_helper_has_the_other(call):
    while not any(getattr(each, "is_busy", False) for each in threading.enumerate()):
        time.sleep(0.01)
    time.sleep(0.05)
    here.append(call)
    return run(call)

calls._run, calls._PATIENCE_SECONDS = once_a_helper_has_the_other, 0
helped = fit()
try:
    import gpserve.sklearn
except ImportError as error:
    message = str(error)
print(json.dumps([before, state(), alone, helped, len(here), message, list(sys.modules)]))
"""


def test_a_script_needs_no_guard_nor_extras_and_is_left_as_it_was(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    said = subprocess.check_output([sys.executable, tmp_path / "script.py"], timeout=100)

    before, after, alone, helped, done_here, message, modules = json.loads(said)
    assert (after, helped, done_here) == (before, alone, 1)
    assert "pip install" in message
    assert not {"fastapi", "sqlalchemy", "dbos", "matplotlib", "scipy.stats"} & {*modules}


def test_the_manuals_examples_work_as_typed(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "local.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)

    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), names := {})

    assert names["found"].mean == pytest.approx(np.sin(1.5) + 0.25, abs=1e-3)
    assert_allclose(names["mean"], names["y"][:5], atol=1e-3)
