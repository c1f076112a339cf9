"""Where a field's values go, on meshes whose shape is known."""

import numpy as np
import pytest

from gpserve.figures.layout import Line, lay_out


def ring(radii, angles):
    r, angle = np.meshgrid(radii, np.linspace(0, 2 * np.pi, angles, endpoint=False))
    return (r * np.cos(angle)).ravel(), (r * np.sin(angle)).ravel()


def scattered_ring():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 6000))
    is_in = (np.hypot(x, y) > 0.4) & (np.hypot(x, y) < 1)
    return x[is_in], y[is_in]


@pytest.mark.parametrize(
    "mesh",
    [scattered_ring(), ring(0.39 + np.geomspace(0.01, 0.61, 40), 90)],
    ids=["scattered", "boundary layer"],
)
def test_a_map_fills_its_mesh_and_leaves_a_hole_blank(mesh):
    x, y = mesh
    raster = lay_out({"x": x, "y": y, "z": np.ones(len(x))}, pixels=100)
    across, up = np.meshgrid(*[np.linspace(-0.99, 0.99, 100)] * 2)
    radius, shown = np.hypot(across, up), raster.image(x + 2 * y)

    solid = (radius > 0.45) & (radius < 0.93)
    assert shown[solid] == pytest.approx((across + 2 * up)[solid], abs=0.15)
    assert np.isnan(shown[(radius < 0.33) | (radius > 1.03)]).all()


def test_a_long_curve_in_any_order_keeps_a_peak_of_one_point():
    at = np.random.default_rng(0).permutation(50_000) / 50_000
    values = 1.0 * (at == 0.31234)
    places, least, greatest = lay_out({"t": at}).envelope(-values, values)
    assert len(places) <= 1000
    assert (least.min(), greatest.max()) == (-1, 1)
    assert places[greatest.argmax()] == pytest.approx(0.31234, abs=1e-3)


@pytest.mark.parametrize(
    ("coordinates", "axis"),
    [
        ({"x": [3, 1, 2], "y": [6, 2, 4]}, "x"),
        ({"x": [0, 0, 0], "y": [6, 2, 4]}, "y"),
        ({"x": [1, 2, 4], "y": [0, 1, 0], "z": [5, 3, 1]}, "point"),
        ({"x": [1], "y": [1]}, "point"),
    ],
)
def test_what_is_no_plane_is_a_curve(coordinates, axis):
    found = lay_out({name: np.array(each, dtype=float) for name, each in coordinates.items()})
    assert isinstance(found, Line)
    assert found.axis == axis
