"""How busy `gpserve run` keeps its slots, and what running ahead costs a search.

    python benchmarks/driver.py [--seeds N] [--seconds S] [--budget N] [--parallel N] [--minimise]

The simulator sleeps for a lognormal time, whose mean is `--seconds` and whose 95% range spans a
factor of 7. One run in five crashes at its end. The simulator itself notes when it began and
ended, so whatever the driver spends between runs counts as idle. The same durations are then
scheduled with no time for fits or suggestions: each in the first free slot, which is the most that
a driver can do, and in batches that wait for their slowest run.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from gpserve import Client

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from harness.processes import Process

BRANIN_MINIMUM = 0.397887
SIMULATOR = """
import time; began = time.time()
import math, random, sys
a, b, seconds = map(float, sys.argv[1:])
luck = random.Random(f"{a} {b}")
time.sleep(seconds * luck.lognormvariate(-0.125, 0.5))
open("times", "w").write(f"{began} {time.time()}")
if luck.random() < 0.2:
    sys.exit("diverged")
bowl = (b - 5.1 * (a / math.pi) ** 2 / 4 + 5 * a / math.pi - 6) ** 2
print(bowl + 10 * (1 - 1 / (8 * math.pi)) * math.cos(a) + 10)
"""


def study(url: str, folder: Path, seed: int, asked: argparse.Namespace) -> dict[str, float]:
    def gpserve(verb: str, *words: object) -> None:
        line = [sys.executable, "-m", "gpserve", verb, f"s{seed}", "--url", url, *map(str, words)]
        subprocess.run(line, cwd=folder, check=True, capture_output=True)

    gpserve("create", "--input=a=uniform(-5,10)", "--input=b=uniform(0,15)", "--output=y")
    flags = ["--budget", asked.budget, "--parallel", asked.parallel, "--seed", seed]
    flags += ["--strategy", "minimise"] * asked.minimise
    started = time.time()
    gpserve("run", *flags, "--", sys.executable, "-S", "solve.py", "{a}", "{b}", asked.seconds)
    whole = time.time() - started

    times = np.array([np.loadtxt(k) for k in sorted(folder.glob(f"*/s{seed}-*/*/times"))])
    began, ended = times.T
    seconds, slots = ended - began, asked.parallel
    until_last_start = np.minimum(ended, began.max()) - began
    batches = sum(seconds[k : k + slots].max() for k in range(0, len(seconds), slots))
    loads = np.zeros(slots)
    for each in seconds:
        loads[loads.argmin()] += each
    with Client(url) as client:
        y = client.evaluations(f"s{seed}").y
    assert len(y) == len(times) == asked.budget
    return {
        "busy, first start to last end": seconds.sum() / slots / (ended.max() - began.min()),
        "busy, first start to last start": until_last_start.sum() / slots / np.ptp(began),
        "busy, whole command": seconds.sum() / slots / whole,
        "busy, no time between runs": seconds.sum() / slots / loads.max(),
        "busy, ideal batches": seconds.sum() / slots / batches,
        "share that crashed": np.isnan(y).mean(),
        "best run above the minimum": np.nanmin(y) - BRANIN_MINIMUM,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--budget", type=int, default=60)
    parser.add_argument("--parallel", type=int, default=4)
    parser.add_argument("--minimise", action="store_true")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "solve.py").write_text(SIMULATOR)
        service = Process("serve", f"sqlite:///{scratch}/gpserve.db", job_niceness=10)
        try:
            seeds, url = (
                range(asked.first_seed, asked.first_seed + asked.seeds),
                service.ready().url,
            )
            found = [study(url, Path(scratch), seed, asked) for seed in seeds]
        finally:
            service.close()
    for what in found[0]:
        values = [each[what] for each in found]
        print(f"{what:32} median {np.median(values):.3f}  of", *(f"{k:.3f}" for k in values))


if __name__ == "__main__":
    main()
