"""Time one point of the demo's beam model in its exports, beside the library and scikit-learn.

python benchmarks/export.py    # needs a C compiler, `cc`
"""

import subprocess
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from timing import seconds

from gpserve.fitted import FittedSurrogate
from gpserve.formats.export import export
from gpserve.settings import Limits
from gpserve.usecases.demo import BEAM
from gpserve_engine.data import beam
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model

CALLS = 20_000
# It prints the seconds that a call takes, with the std and without.
PROGRAM = """
#include <stdio.h>
#include <time.h>
void beam_predict(const double *x, double *mean, double *std);
void beam_mean(const double *x, double *mean);

int main(void)
{
    for (int with_std = 1; with_std >= 0; with_std--) {
        const clock_t start = clock();
        for (int k = 0; k < CALLS; k++) {
            double x[3] = {k % 41 / 10.0 - 2, k % 43 / 10.0 - 2, k % 47 / 10.0 - 2}, mean, std;
            with_std ? beam_predict(x, &mean, &std) : beam_mean(x, &mean);
        }
        printf("%g\\n", (double)(clock() - start) / CLOCKS_PER_SEC / CALLS);
    }
}
"""


def time_c(source: bytes) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        Path(folder, "beam.c").write_bytes(source)
        Path(folder, "main.c").write_text(PROGRAM)
        command = ["cc", "-std=c99", "-O2", f"-DCALLS={CALLS}", "beam.c", "main.c", "-lm"]
        compiling = seconds(partial(subprocess.run, command, cwd=folder, check=True), 1)
        runs = [subprocess.check_output(Path(folder, "a.out")).split() for _ in range(3)]
    print(f"The C file takes {len(source) / 1e3:.0f} kB, and compiles in {compiling:.2f} s.\n")
    return dict(zip(("C", "C, the mean alone"), np.array(runs, float).min(axis=0), strict=True))


def main() -> None:
    x = beam.tutorial_points(42, 80)
    y = beam.evaluate(x)["tip_deflection"]
    fitted = FittedSurrogate(BEAM.input_names, {"tip_deflection": fit_model(Runs(x, y))})
    file = partial(export, definition=BEAM, fitted=fitted, fit=1, limits=Limits())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file("onnx"), options)
    with warnings.catch_warnings(action="ignore"):
        kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(3), nu=2.5)
        peer = GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)

    point, many = x[:1] / 2, beam.tutorial_points(1, 2_000)
    found = time_c(file("c")) | {
        "ONNX Runtime": seconds(lambda: session.run(None, {"x": point}), 500),
        "ONNX Runtime, of 2,000": seconds(lambda: session.run(None, {"x": many})) / len(many),
        "gpserve in Python": seconds(lambda: fitted.predict(point), 500),
        "scikit-learn": seconds(lambda: peer.predict(point, return_std=True), 500),
    }
    print("| Mean and std | µs a point | Of scikit-learn's |\n|---|---|---|")
    for name, time in found.items():
        print(f"| {name} | {time * 1e6:.1f} | {time / found['scikit-learn']:.3f} |")


if __name__ == "__main__":
    main()
