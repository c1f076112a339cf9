"""Distributions as they are typed on the command line."""

import pytest

from gpserve.cli.distributions import read_distribution
from gpserve.errors import InvalidError


@pytest.mark.parametrize(
    ("text", "parameters"),
    [
        ("uniform(-1e3,9)", {"lower": -1000, "upper": 9}),
        (" Normal ( std=0.1, mean=3 ) ", {"mean": 3, "std": 0.1}),
        ("triangular(0,1,4)", {"lower": 0, "mode": 1, "upper": 4}),
        ("truncated-normal(5,2,0,6)", {"mean": 5, "std": 2, "lower": 0, "upper": 6}),
        ("beta(2,5,upper=3)", {"alpha": 2, "beta": 5, "upper": 3}),
        ("discrete(1,2.5)", {"values": [1, 2.5]}),
        ("discrete([1,2],[3,1])", {"values": [1, 2], "weights": [3, 1]}),
        ('discrete(304, "a,b", weights=[3,1])', {"values": ["304", "a,b"], "weights": [3, 1]}),
    ],
)
def test_parameters_go_in_order_or_by_name(text, parameters):
    assert read_distribution(text).model_dump(exclude_unset=True, exclude={"type"}) == parameters


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gauss(0,1)", r"not a distribution. There are .*normal\(mean, std\)"),
        ("uniform(1,9", "not a distribution"),
        ("uniform(1,5,9)", "too many"),
        ("normal(1,2,mean=3)", "too many"),
        ("uniform(9,1)", "must be below upper"),
        ("normal(1)", "std: Field required"),
        ("normal(1,x)", "std: Input should be a valid number"),
        ("normal(nan,1)", "mean: Input should be a finite number"),
        ("normal(1,2,sigma=2)", "sigma: Extra"),
    ],
)
def test_a_wrong_one_is_refused_with_its_cause(text, words):
    with pytest.raises(InvalidError, match=words):
        read_distribution(text)
