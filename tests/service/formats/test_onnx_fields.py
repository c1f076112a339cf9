"""The ONNX export of fields, run by ONNX Runtime, against the models that the service uses."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_less

from gpserve.fitted import FittedSurrogate
from gpserve.formats.onnx_export import file_size, write_onnx
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Settings
from gpserve_engine.models.field import Field
from harness.fields import FIELDS, QUERIES, X, example
from harness.studies import fitted, smooth


def exported(models):
    outputs = [
        {"name": name} | ({"size": each.size} if isinstance(each, Field) else {})
        for name, each in models.items()
    ]
    definition = Definition(name="part", inputs=[{"name": each} for each in "abc"], outputs=outputs)
    surrogate = FittedSurrogate(("a", "b", "c"), models)
    content = write_onnx(surrogate, definition, 1, Settings())
    assert len(content) < file_size(surrogate) < 3 * len(content) + 100_000
    onnx.checker.check_model(content, full_check=True)
    return onnxruntime.InferenceSession(content)


@pytest.mark.parametrize("kind", FIELDS)
def test_each_kind_of_field_gives_the_same_mean_and_std(kind):
    field, x = example(kind), np.vstack([X[:3], QUERIES[:20], 3 * QUERIES[:10] - 1])
    session, expected = exported({"y": field}), field.predict(x)
    mean, std = session.run(None, {"x": x})
    round_off = 1e-14 * np.abs(expected.mean)
    assert_array_less(np.abs(mean - expected.mean), 0.01 * expected.std + round_off)
    assert_array_less(np.abs(std - expected.std), 0.02 * expected.std + round_off)
    assert np.isfinite(session.run(None, {"x": np.full((1, 3), 1e300)})).all()


def test_the_values_of_a_field_follow_each_other_in_its_place():
    scalar, field = fitted(X, smooth), example("plain")
    session = exported({"before": scalar, "curve": field, "after": scalar})
    mean, _ = session.run(None, {"x": QUERIES})
    expected = np.column_stack([scalar.mean(QUERIES), field.mean(QUERIES), scalar.mean(QUERIES)])
    assert_allclose(mean, expected, rtol=1e-5)
    about = session.get_modelmeta().custom_metadata_map
    assert json.loads(about["sizes"]) == {"curve": field.size}
