"""What the C file promises besides its numbers."""

import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpserve.fitted import FittedSurrogate
from gpserve.formats.export import export
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Limits
from harness.exports import STRICT, assert_agrees, compiled, exported, queries, run_c
from harness.kinds import X, example

ODD = ["*/ int oops; /*", "??/", "ends in \\", "µε ✓ 😀 $ {x}", "/*/"]


@pytest.mark.parametrize(("name", "prefix"), [("3d-beam.v2", "_3d_beam_v2"), ("int", "int")])
def test_names_are_harmless(name, prefix):
    definition = Definition(
        name=name,
        description="\n".join([*ODD, "*\\\n/ #error", "\\" * 200]),
        inputs=[{"name": each, "unit": each} for each in ODD[:3]],
        outputs=[{"name": each, "unit": each} for each in ODD[3:]],
    )
    fitted = FittedSurrogate(definition.input_names, dict.fromkeys(ODD[3:], example("bounded")))

    content = export("c", definition, fitted, 1, Limits())

    assert content.isascii()
    assert b"ends in" in content
    assert compiled(content)[f"{prefix}_predict"]


@pytest.mark.parametrize("kind", ["jump", "relations", "gradients"])
def test_it_is_clean_and_right_when_optimised(kind):
    x = queries(example(kind).runs)
    expected = example(kind).predict(x)

    mean, std = run_c(exported("c", example(kind)), x, "-O2")

    assert_agrees(mean[:, 0], std[:, 0], expected.mean, expected.std)


@pytest.mark.parametrize("flag", ["fast-math", "unsafe-math-optimizations", "finite-math-only"])
def test_it_refuses_each_part_of_fast_math_that_would_harm_it(flag, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        compiled(exported("c", example("bounded")), f"-f{flag}")

    assert "Fast math would undo" in capfd.readouterr().err


def test_as_cpp_it_has_plain_names_no_state_and_needs_only_libm(tmp_path):
    command = ["c++", *STRICT, "-fno-stack-protector", "-c", "-xc++", "-", "-o", tmp_path / "s.o"]
    subprocess.run(command, input=exported("c", example("censored")), check=True)

    listed = subprocess.check_output(["nm", "-P", tmp_path / "s.o"], text=True)

    kinds = dict(line.split()[:2] for line in listed.splitlines())
    assert {k for k in kinds if kinds[k] == "T"} == {"s_predict", "s_predict_in", "s_mean"}
    assert {k for k in kinds if kinds[k] == "U"} <= {"exp", "floor", "log", "pow", "sin", "sqrt"}
    assert set(kinds.values()) <= set("TtUr")  # code and constants


def test_it_keeps_to_the_stated_workspace_which_is_a_few_vectors():
    content = exported("c", *map(example, ("squares", "peaks", "jump")))
    size = int(re.search(rb"s_WORK (\d+)", content)[1])
    work, found = np.full(size + 100, np.nan), np.zeros((2, 3))

    compiled(content).s_predict_in(
        X[0].copy().ctypes, found[0].ctypes, found[1].ctypes, work.ctypes
    )

    assert_array_equal(found, np.vstack(run_c(content, X[:1])))
    assert np.isnan(work[size:]).all()
    assert size < 6 * len(X)
