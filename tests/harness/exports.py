"""Run an exported model: ONNX in ONNX Runtime, and C through a compiler."""

import ctypes
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from numpy.testing import assert_array_equal, assert_array_less

from gpserve.fitted import FittedSurrogate
from gpserve.formats.export import export
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Limits

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


def run_onnx(content, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options).run(["mean", "std"], {"x": x})


def compiled(content, *flags):
    with TemporaryDirectory() as folder:
        library = Path(folder, "model.so")
        command = ["cc", "-std=c99", *STRICT, *flags, "-shared", "-fPIC", "-o", library]
        subprocess.run([*command, "-xc", "-", "-lm"], input=content, check=True)
        return ctypes.CDLL(library)


def run_c(content, x, *flags):
    """It also checks that the function for the mean alone gives the same."""
    name, width = re.search(r"#define (\w+)_OUTPUTS (\d+)", content.decode()).groups()
    library, (mean, std, alone) = compiled(content, *flags), np.zeros((3, len(x), int(width)))
    for k, point in enumerate(np.array(x, float, order="C")):
        library[f"{name}_predict"](point.ctypes, mean[k].ctypes, std[k].ctypes)
        library[f"{name}_mean"](point.ctypes, alone[k].ctypes)
    assert_array_equal(alone, mean)
    return mean, std


RUNNERS = {"onnx": run_onnx, "c": run_c}


def exported(suffix, *models, limits=None):
    inputs = tuple(f"x{j}" for j in range(models[0].runs.x.shape[1]))
    fitted = FittedSurrogate(inputs, {f"y{k}": model for k, model in enumerate(models)})
    definition = Definition(
        name="s",
        inputs=[{"name": name} for name in inputs],
        outputs=[{"name": name} for name in fitted.models],
    )
    return export(suffix, definition, fitted, 1, limits or Limits())


def queries(runs, count=150):
    """On the runs, beside them, between them, past every knee of a log, and absurdly far."""
    x, rng = runs.x, np.random.default_rng(1)
    lower, width = x.min(axis=0), np.ptp(x, axis=0)
    around = [
        lower + width * rng.uniform(-reach, 1 + reach, (count, x.shape[1]))
        for reach in (0, 0.5, 3, 30, 1e6)
    ]
    extremes = np.outer([0, 1e30, -1e30, 1e300], np.ones(x.shape[1]))
    x = np.vstack([x[:50], x[:50] + 1e-7 * width, *around, extremes])
    for j, each in enumerate(runs.types):
        if each.levels:
            x[:, j] = x[:, j].round() % len(each.levels)
    return x


def assert_agrees(mean, std, expected_mean, expected_std):
    # Where the std is nil, the last digits of the mean are all that can differ.
    round_off = 1e-14 * np.abs(expected_mean) + 1e-300
    assert np.isfinite([mean, std]).all()
    assert_array_less(np.abs(mean - expected_mean), 0.01 * expected_std + round_off)
    assert_array_less(np.abs(std - expected_std), 0.02 * expected_std + round_off)


def assert_exported(*models, count=150):
    x = queries(models[0].runs, count)
    found = [each.predict(x) for each in models]
    means, stds = np.column_stack([k.mean for k in found]), np.column_stack([k.std for k in found])
    for suffix, run in RUNNERS.items():
        assert_agrees(*run(exported(suffix, *models), x), means, stds)
