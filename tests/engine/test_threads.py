"""Work on threads gives what a loop gives, and leaves BLAS as it found it."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from threadpoolctl import threadpool_limits

from gpserve_engine.gp.gram import gram
from gpserve_engine.gp.kernels import MATERN52, MATERN52_ANOVA
from gpserve_engine.threads import blas_held_to, blas_threads, in_threads, thread_count


def test_items_run_side_by_side_with_one_thread_of_blas_each():
    together = threading.Barrier(3, timeout=60)

    def work(item):
        together.wait()
        inner = in_threads(lambda _: threading.get_ident(), range(4), threads=2)
        return item, thread_count(), set(inner) == {threading.get_ident()}, np.geterr()["over"]

    with threadpool_limits(3), np.errstate(over="ignore"):
        assert in_threads(work, range(6)) == [(item, 1, True, "ignore") for item in range(6)]
        assert thread_count() == 3


def test_an_error_on_another_thread_reaches_the_caller_and_frees_the_cores():
    caller, together = threading.get_ident(), threading.Barrier(2, timeout=60)

    def work(_):
        together.wait()
        return 1 / (threading.get_ident() == caller)

    for _ in range(2):
        with threadpool_limits(2), pytest.raises(ZeroDivisionError):
            in_threads(work, range(2))


@pytest.mark.parametrize("kernel", [MATERN52, MATERN52_ANOVA], ids=lambda kernel: kernel.name)
def test_correlations_and_their_derivatives_are_the_same_on_any_number_of_threads(kernel):
    random = np.random.default_rng(0)
    points, moves = random.uniform(size=(800, 2)), random.normal(size=(800, 1, 2))
    precision, alpha = np.triu(random.normal(size=(800, 800))), random.normal(size=800)

    def on(threads):
        with threadpool_limits(threads):
            found = gram(kernel, points)
            matrices = np.triu(found.matrix), kernel.cross(points, points)
            return *matrices, *found.derivatives(moves, precision, alpha)

    (upper, whole, traces, products), on_three = on(1), on(3)

    assert_array_equal(upper, np.triu(kernel.correlation(points, points)))
    assert_equal(on_three, (upper, whole, traces, products))
    up, down = (points + step * moves[:, 0] * [1, 0] for step in (1e-6, -1e-6))
    change = (kernel.correlation(up, up) - kernel.correlation(down, down)) / 2e-6
    assert_allclose(products[:, 0, 0], change @ alpha, atol=1e-6)
    assert_allclose(traces[0, 0], 2 * np.sum(precision * change), rtol=1e-6)


def test_a_program_keeps_its_environment_and_may_compute_after_its_main_thread_has_ended():
    program = """
import os, threading
before = dict(os.environ)
from gpserve_engine.threads import in_threads

def late():
    threading.main_thread().join()
    print(os.environ == before, in_threads(abs, [-1, -2], threads=2))

threading.Thread(target=late).start()
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert ran.stdout == "True [1, 2]\n", ran.stderr


def test_holds_that_overlap_give_blas_its_threads_back():
    first, second = blas_held_to(2), blas_held_to(1)

    with threadpool_limits(3):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == 1
        second.__exit__(None, None, None)
        assert blas_threads() == 3
