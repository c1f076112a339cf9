"""The peer of load.py: a plain FastAPI route around scikit-learn, on the same beam rows."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from gpserve_engine.data import beam

x = beam.tutorial_points(42, 80)
kernel = ConstantKernel(1.0, "fixed") * Matern([3.146, 3.718, 6.332], "fixed", nu=2.5)
model = GaussianProcessRegressor(kernel, alpha=1e-6).fit(x, beam.evaluate(x)["tip_deflection"])
app = FastAPI()


class Points(BaseModel):
    x: list[list[float]]


# Both are async, because a hop to the thread pool would only slow the peer down.
@app.post("/predict")
async def predict(points: Points) -> dict[str, list[float]]:
    mean, std = model.predict(np.array(points.x), return_std=True)
    return {"mean": mean.tolist(), "std": std.tolist()}


@app.post("/empty")
async def empty() -> None:
    pass
