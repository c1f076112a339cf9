"""The exports of fields, against the models that the service uses."""

import json

import numpy as np
import onnx
import pytest

from gpserve_engine.data.field_runs import FieldRuns
from harness.exports import assert_exported, exported
from harness.fields import FIELDS, S, X, example, fitted_field
from harness.studies import fitted, smooth


@pytest.mark.parametrize("kind", FIELDS)
def test_each_kind_of_field(kind):
    assert_exported(example(kind), count=10)
    onnx.checker.check_model(exported("onnx", example(kind)), full_check=True)


def test_an_aligned_field_with_fidelities_that_agree():
    y = (1 + X[:, 2:]) * np.tanh((S - 0.3 - 0.4 * X[:, :1]) / 0.03)
    field = fitted_field(X[:5], y[:5], cheaper=(FieldRuns(X, y, ids=100 + np.arange(len(X))),))

    assert field.encoding.alignment
    assert any(each.draws_on_cheaper_runs for each in field.bands)
    assert_exported(field, count=10)


def test_the_values_of_a_field_follow_each_other_in_its_place():
    scalar, field = fitted(X, smooth), example("plain")

    assert_exported(scalar, field, scalar, count=10)

    about = onnx.load_from_string(exported("onnx", scalar, field)).metadata_props
    assert {each.key: json.loads(each.value) for each in about}["sizes"] == {"y1": field.size}
