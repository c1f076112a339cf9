"""What a task declares, and how its result is stored."""

import math

import pytest

from gpserve import tasks
from gpserve.schemas.statistics import Estimate
from gpserve.tasks import Task, Work, task
from gpserve.tasks.statistics import describe_output
from gpserve.usecases.demo import BEAM


def test_a_name_stands_for_one_task():
    with pytest.raises(ValueError, match="Two tasks are named 'statistics'"):
        task("statistics")(describe_output.run)

    assert tasks.TASKS["statistics"] is describe_output


def test_a_number_that_overflowed_is_stored_as_null_and_can_be_read():
    def widen(work, given):
        return given.model_copy(update={"upper": math.inf})

    widening = Task("widen", widen, Estimate, Estimate)

    stored = widening.perform(Work(BEAM), {"value": 1, "lower": 0, "upper": 2}).content

    assert stored == b'{"value":1.0,"lower":0.0,"upper":null}'
    assert math.isnan(widening.read(stored).upper)
