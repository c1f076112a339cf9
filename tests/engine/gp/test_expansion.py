import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF, Matern

from gpserve_engine.gp.expansion import Expansion
from gpserve_engine.gp.kernels import FAR, KERNELS


def by_axis(floor):
    def product(a, b):
        factors = [
            Matern(nu=2.5)(*each) for each in zip(a.T[..., None], b.T[..., None], strict=True)
        ]
        return np.prod(floor + (1 - floor) * np.array(factors), axis=0)

    return product


ORACLES = {
    "matern52": Matern(nu=2.5),
    "matern32": Matern(nu=1.5),
    "squared_exponential": RBF(),
    "matern52_product": by_axis(0.0),
    "matern52_anova": by_axis(0.8),
}


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(
    "reach", [[0.01, 0.3, 1], [5.9], [3.4, 3.4, 3.4], [1, 3000, 0], [40, 3000]], ids=str
)
def test_correlations_are_scikit_learns_however_short_the_length_scales(name, reach):
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (150, len(reach))) * reach
    nearby = [points + size * random.normal(size=points.shape) for size in (0, 1e-7, 1, 30)]
    queries = np.vstack([*nearby, np.full((2, len(reach)), [[FAR], [-FAR]])])

    found = Expansion(KERNELS[name], points).cross(queries)

    assert np.abs(found - ORACLES[name](points, queries)).max() < 1e-13
