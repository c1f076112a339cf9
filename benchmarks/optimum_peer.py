"""BoTorch's search on one problem of `optimum.py`, which runs this with `--botorch PYTHON`.

It follows BoTorch's tutorials on several objectives: a `SingleTaskGP` for each output, fitted again
before each run, and `qLogNoisyExpectedHypervolumeImprovement` with the problem's reference point.
It prints the runs' inputs, and the seconds that choosing them took, as JSON.
"""

import json
import sys
import time
import warnings

import torch
from botorch import fit_gpytorch_mll
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.multi_objective.objective import IdentityMCMultiOutputObjective
from botorch.models import ModelListGP, SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from botorch.test_functions.multi_objective import C2DTLZ2, BraninCurrin
from botorch.utils.sampling import draw_sobol_samples
from gpytorch.mlls import SumMarginalLogLikelihood

PROBLEMS = {
    "branin_currin": BraninCurrin(negate=True),
    "c2_dtlz2": C2DTLZ2(dim=4, num_objectives=2, negate=True),
}


def search(name: str, runs: int, seed: int) -> torch.Tensor:
    problem = PROBLEMS[name]
    is_constrained = hasattr(problem, "evaluate_slack")
    torch.manual_seed(seed)
    x = draw_sobol_samples(problem.bounds, 2 * problem.dim + 2, 1, seed=seed)[:, 0]
    while len(x) < runs:
        y = problem(x)
        y = torch.cat([y, -problem.evaluate_slack(x)], dim=1) if is_constrained else y
        # It is told that the runs have no noise, which gpserve has to find out.
        exact = 1e-6 * y.var(dim=0).expand_as(y)
        parts = [SingleTaskGP(x, y[:, [k]], exact[:, [k]]) for k in range(y.shape[1])]
        model = ModelListGP(*parts)
        fit_gpytorch_mll(SumMarginalLogLikelihood(model.likelihood, model))
        acquisition = qLogNoisyExpectedHypervolumeImprovement(
            model,
            problem.ref_point,
            x,
            SobolQMCNormalSampler(torch.Size([128])),
            IdentityMCMultiOutputObjective([0, 1]),
            constraints=[lambda drawn: drawn[..., -1]] if is_constrained else None,
            prune_baseline=True,
        )
        options = {"batch_limit": 10, "maxiter": 200}
        point, _ = optimize_acqf(acquisition, problem.bounds, 1, 10, 512, options=options)
        x = torch.cat([x, point])
    return x


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    started = time.perf_counter()
    found = search(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    print(json.dumps({"x": found.tolist(), "seconds": time.perf_counter() - started}))
