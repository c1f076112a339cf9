"""Search for the best design through a real service. A front is refitted after each run.

    python benchmarks/optimum.py [PROBLEM ...] [--seeds 10] [--botorch PYTHON]

A gap is to the least value, or to the best hypervolume, and is measured on the true function: of
the runs that were made, and of the designs that `/optimum` then gives. `--botorch` names a Python
that has BoTorch, which then searches each front too, in turn with gpserve.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
from design_problems import PROBLEMS, search
from load import serving

from gpserve import Client


def ours(client: Client, name: str, seed: int) -> dict[str, float]:
    problem, started = PROBLEMS[name], time.perf_counter()
    runs, found = search(client, problem, batch=4 if problem.objectives == 1 else 1, seed=seed)
    seconds = time.perf_counter() - started
    return {"runs' gap": problem.gap(runs), "optimum's gap": problem.gap(found.x), "s": seconds}


def botorch(python: str, name: str, seed: int) -> dict[str, float]:
    script, problem = Path(__file__).with_name("optimum_peer.py"), PROBLEMS[name]
    command = [python, script, name, str(problem.budget), str(seed)]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return {"BoTorch's gap": problem.gap(found["x"]), "BoTorch's s": found["seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("problems", nargs="*", metavar="PROBLEM", help=", ".join(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--botorch", metavar="PYTHON")
    given = parser.parse_args()
    with serving("gpserve", "serve") as server, Client(server.url) as client:
        for name in given.problems or PROBLEMS:
            results = []
            for seed in range(given.seeds):
                results.append(ours(client, name, seed))
                if given.botorch and PROBLEMS[name].objectives > 1:
                    results[-1] |= botorch(given.botorch, name, seed)
            print(f"{name}: the median, and the worst")
            for key in results[0]:
                values = [each[key] for each in results]
                print(f"  {key:16}{np.median(values):10.3g}{max(values):10.3g}", flush=True)


if __name__ == "__main__":
    main()
