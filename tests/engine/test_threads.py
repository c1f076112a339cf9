"""Work on threads gives what a loop gives, and leaves BLAS as it found it."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from gpserve_engine.threads import in_threads, thread_count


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
