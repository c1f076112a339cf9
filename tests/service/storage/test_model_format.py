"""The stored form of a model: what it keeps, and what it refuses to read."""

import io
import pickle
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from orjson import loads

from gpserve.errors import InvalidError, TooLargeError
from gpserve.fitted import FittedSurrogate
from gpserve.storage import model_format, npz
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions

NAMES, IDS = ("a", "b"), np.arange(12, 0, -1) * 3
X = np.random.default_rng(0).uniform(size=(12, 2))


@pytest.fixture(scope="module")
def fitted():
    """Three outputs, each of which failed in other runs."""
    models = {}
    for k, name in enumerate(("z", "y/0", "$array")):
        y = np.sin(3 * X[:, 0] + k) + X[:, 1]
        y[k::5] = np.nan
        models[name] = fit_model(Runs(X, y, None, IDS, NAMES), FitOptions(kernel="matern52"))
    return FittedSurrogate(NAMES, models)


@pytest.fixture(scope="module")
def content(fitted):
    return model_format.encode(fitted)


def read(content):
    with npz.reporting_damage():
        file = npz.Reader(content)
        return file.with_arrays(loads(file.text))


def test_a_model_comes_back_exactly_and_gives_the_same_bytes(fitted, content):
    again = model_format.decode(content)

    assert again.output_names == fitted.output_names
    assert_equal(again.predict(X + 0.1), fitted.predict(X + 0.1))
    assert model_format.encode(again) == content


def test_numpy_finds_one_x_for_all_outputs(content):
    with np.load(io.BytesIO(content)) as file:
        assert [name for name in file if name.endswith("x")] == ["x"]
        assert_array_equal(file["ids"], IDS[::-1])
        assert_array_equal(file["x"], X[::-1])


def test_one_id_cannot_stand_for_two_rows():
    with pytest.raises(ValueError, match="two different rows"):
        model_format.sharing_x({"y": {"ids": [1], "x": X[:1]}, "z": {"ids": [1], "x": X[1:2]}})


def test_a_selection_holds_only_its_outputs(fitted, content):
    part = model_format.selector(content)(["y/0"])

    assert_equal(model_format.decode(part).predict(X), {"y/0": fitted.predict(X)["y/0"]})
    with np.load(io.BytesIO(part)) as file:
        assert [name for name in file if name.endswith("/y")] == ["outputs/0/state/y"]


def test_a_selection_that_cannot_be_made_leaves_the_complaint_to_the_reader(content):
    assert model_format.selector(content)(["absent"]) == content
    assert model_format.selector(b"rubbish")(["z"]) == b"rubbish"


def test_outputs_that_were_stored_apart_join_to_the_same_bytes(fitted, content):
    apart = [model_format.encode(fitted.only([name])) for name in fitted.output_names]

    assert model_format.join(apart) == content


def test_the_size_of_the_rows_can_be_refused(fitted, content):
    def refuse(nbytes):
        raise TooLargeError(str(nbytes))

    # One copy for each model, and one for each of its components.
    size = sum(each.runs.x.nbytes * (1 + len(each.components)) for each in fitted.models.values())
    with pytest.raises(TooLargeError, match=f"^{size}$"):
        model_format.decode(content, refuse)


def test_arrays_of_each_type_are_kept_at_any_depth():
    arrays = [X.T, X[:0], np.array(1.5), np.arange(3, dtype=np.int32)]
    data = {"branches": [{"state": {"arrays": arrays, "name": "é", "gap": None}}]}

    again = read(npz.write(data))

    assert_equal(again, data)
    kept = again["branches"][0]["state"]["arrays"]
    assert [each.dtype for each in kept] == [float, float, float, np.int64]


ONE_ROW = {"version": 2, "inputs": NAMES, "ids": IDS[:1], "x": X[:1]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npz.write({"version": model_format.VERSION + 1}), "newer gpserve"),
        (npz.write(ONE_ROW | {"outputs": [{"name": "y", "state": {"ids": IDS[:1]}}]}), "be read"),
        (npz.write(ONE_ROW | {"outputs": [{"name": "y", "state": {"ids": IDS}}]}), "damaged"),
        (b"\x80\x04N.", "damaged"),
    ],
    ids=["newer", "empty state", "unknown rows", "pickle"],
)
def test_a_model_that_cannot_be_read_says_why(content, message):
    with pytest.raises(InvalidError, match=message):
        model_format.decode(content)


def holding(data, descr="<f8", shape=(1,), references=1, method=zipfile.ZIP_STORED):
    """A file with one array, whose header says what it is told to."""
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(array := io.BytesIO(), header)
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as file:
        file.writestr("a.npy", array.getvalue() + data)
        file.writestr("model.json", "[" + ",".join(['{"$array": "a"}'] * references) + "]")
    return out.getvalue()


UNTRUE = {
    "pickle": holding(pickle.dumps([0.0]), descr="|O"),
    "another type": holding(bytes(4), descr="<f4"),
    "a value in each byte": holding(bytes(1), descr="|b1"),
    "more than is there": holding(bytes(8), shape=(10**12,)),
    "less than is there": holding(bytes(16)),
    "endless empty rows": holding(b"", shape=(10**12, 0)),
    "used twice": holding(bytes(8), references=2),
    "compressed": holding(bytes(8), method=zipfile.ZIP_DEFLATED),
}


@pytest.mark.parametrize("fault", UNTRUE)
def test_an_array_is_not_taken_at_its_word(fault):
    assert_equal(read(holding(bytes(8))), [np.zeros(1)])
    with pytest.raises(InvalidError, match="damaged"):
        read(UNTRUE[fault])


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.floats(0, 1), st.binary(min_size=1, max_size=8))
def test_damaged_bytes_are_refused_or_change_nothing(content, place, new):
    at = int(place * len(content))

    with suppress(InvalidError):
        found = model_format.decode(content[:at] + new + content[at + len(new) :])
        assert model_format.encode(found) == content
