"""Measurements, as people lay them out."""

import pytest

from gpserve.cli.files import UNLIMITED
from gpserve.errors import InvalidError
from gpserve.formats.tables.measurements import Statements, read_measurements
from gpserve.formats.tables.reader import Files
from gpserve.schemas.surrogates import Definition

DEFINITION = Definition(
    name="rig",
    inputs=[{"name": "load"}, {"name": "alloy", "levels": ["steel", "tin"]}, {"name": "k"}],
    outputs=[
        {"name": "tip", "unit": "mm"},
        {"name": "mass"},
        {"name": "u", "coordinates": {"t": [0, 0.5, 1]}},
    ],
)
CURVE = [{"x": {}, "y": {"u": [1, None, 3]}, "y_std": {"u": [0.1, None, 0.3]}}]


def read(text, **stated):
    files = Files({"m.csv": text.encode()} if text else {})
    found = read_measurements(files, DEFINITION, Statements(**stated), UNLIMITED)
    return [each.model_dump() for each in found.measurements]


@pytest.mark.parametrize(
    "text",
    [
        "t,u,std\n1,3,0.3\n0,1,0.1\n",
        "t;u;y_std[u]\r\n0;1;0,1\r\n0,5;;\r\n1;3;0,3\r\n",
        "u,u_std\n1,0.1\nnan,\n3,0.3\n",
        "t,u,U Std\n[s],[m],[%]\n0,1,10\n1,3,10\n",
        "output,t,value,sigma\nu,0,1,0.1\nu,1,3,0.3\n",
        "output,value,std\nu_0,1,0.1\nu_1,,\nu_2,3,0.3\n",
        "u[0],u[1],u[2],y_std[u][0],y_std[u][1],y_std[u][2]\n1,,3,0.1,,0.3\n",
    ],
)
def test_a_curve_with_a_gap(text):
    assert read(text) == CURVE


def test_rows_are_experiments_and_repeats():
    found = read(
        "Alloy,tip [mm],mass\ntin,5,\nsteel,6,2\ntin,4,\n", known=["load=2"], std=["tip=10%"]
    )

    assert [(each["x"]["alloy"], each["y"]) for each in found] == [
        ("tin", {"tip": 5}),
        ("steel", {"tip": 6, "mass": 2}),
        ("tin", {"tip": 4}),
    ]
    assert (found[1]["x"]["load"], found[1]["y_std"]) == (2, {"tip": pytest.approx(0.6)})


def test_a_scalar_that_is_copied_down_beside_a_curve_counts_once_for_each_experiment():
    found = read("load,t,u,mass\n1,0,1,7\n1,1,2,7\n2,0,3,7\n2,1,4,7\n")

    assert [each["y"] for each in found] == [
        {"mass": 7, "u": [1, None, 2]},
        {"mass": 7, "u": [3, None, 4]},
    ]


def test_errors_add_in_quadrature_and_values_may_be_options():
    (listed,) = read("output,value,stat,var\ntip,5,3,16\n", std=["stat"], variance=["var"])
    (typed,) = read("", measured=["tip=5", "u=1,,3"], std=["tip=5"])

    assert listed["y_std"] == typed["y_std"] == {"tip": 5}
    assert typed["y"] == {"tip": 5, "u": [1, None, 3]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,u\n0.25,1\n1,2\n", "Line 2.*at no point of 'u'"),
        ("u\n1\n2\n", "has 3 points, but the table gives 2"),
        ("output,value\ntop,1\n", "'top' is none of the outputs"),
        ("tip,mass,std\n1,2,0.1\n", "Whose noise"),
        ("tip,std\n[mm],[um]\n1,20\n2,20\n", "in 'um', but it is declared in 'mm'"),
        ("output,value\n[-],[m]\ntip,1\ntip,2\n", "in 'm', but it is declared in 'mm'"),
        ("tip,std\n1,-1\n", "is negative"),
        ("a,b\n1,2\n", "holds no measured value"),
    ],
)
def test_what_is_unclear_is_refused(text, cause):
    with pytest.raises(InvalidError, match=cause):
        read(text)
