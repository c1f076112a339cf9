"""The exports of fields, against the models that the service uses."""

import json

import onnx
import pytest

from harness.exports import assert_exported, exported
from harness.fields import FIELDS, X, example
from harness.studies import fitted, smooth


@pytest.mark.parametrize("kind", FIELDS)
def test_each_kind_of_field(kind):
    assert_exported(example(kind), count=10)
    onnx.checker.check_model(exported("onnx", example(kind)), full_check=True)


def test_the_values_of_a_field_follow_each_other_in_its_place():
    scalar, field = fitted(X, smooth), example("plain")

    assert_exported(scalar, field, scalar, count=10)

    about = onnx.load_from_string(exported("onnx", scalar, field)).metadata_props
    assert {each.key: json.loads(each.value) for each in about}["sizes"] == {"y1": field.size}
