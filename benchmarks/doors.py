"""Every operation as users call it: through HTTP, the Python client and the command line.

    python benchmarks/doors.py [OPERATION ...]

Each is timed at a small size and at ten times that, beside a peer where there is one. Times are in
ms: the least of several if it is quick, and else of one call. No call finds its result kept.
"""

import argparse
import compileall
import time
import warnings
from collections.abc import Callable

from door_bench import Bench, Call
from door_cases import OPERATIONS
from load import serving
from threadpoolctl import threadpool_limits

import gpserve
import gpserve_engine
from gpserve import Client

DOORS = ("HTTP", "client", "command", "peer")


def milliseconds(call: Call, surrogate: Callable[[], str]) -> float:
    """The least of up to five timings: all that disturbs one makes it longer."""
    timings: list[float] = []
    while len(timings) < 5 and sum(timings) < 0.3:
        name, start = surrogate(), time.perf_counter()
        call(name)
        timings.append(time.perf_counter() - start)
    return 1e3 * min(timings)


def report(b: Bench, name: str) -> None:
    case_of, unit, sizes = OPERATIONS[name]
    for size in sizes:
        surrogate, *calls = vars(case_of(b, size)).values()
        times = [call and milliseconds(call, surrogate) for call in calls]
        if calls[-1] and times[-1] < 200:  # small work may be quicker on one thread of BLAS
            with threadpool_limits(1):
                times[-1] = min(times[-1], milliseconds(calls[-1], surrogate))
        _, client, _, peer = times
        cells = "".join(f"{each:10,.1f}" if each else " " * 10 for each in times)
        ratio = f"{client / peer:15.2f}" if client and peer else ""
        print(f"{name:24}{f'{size:,} {unit}' if unit else '':>15}{cells}{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("operations", nargs="*", metavar="OPERATION", help="\n".join(OPERATIONS))
    chosen = parser.parse_args().operations or list(OPERATIONS)
    if unknown := set(chosen) - set(OPERATIONS):
        parser.error(f"there is no operation {min(unknown)!r}; --help lists them")
    for package in (gpserve, gpserve_engine):  # as an installer does
        compileall.compile_dir(package.__path__[0], quiet=1)
    warnings.simplefilter("ignore")  # scikit-learn's, of length scales at their bounds
    with (
        serving("gpserve", "serve") as server,
        server.client() as api,
        Client(server.url) as client,
    ):
        bench = Bench(api, client, server.folder)
        client.figure(bench.fitted(50), "length-scales")  # the workers have started by then
        print(f"{'':39}{''.join(f'{each:>10}' for each in DOORS)}{'client / peer':>15}")
        for name in chosen:
            report(bench, name)


if __name__ == "__main__":
    main()
