"""The service under load, on loopback. Needs wrk, and an otherwise idle machine.

    python benchmarks/load.py [throughput] [fitting] [large] [mixed]

throughput  one-point predictions, beside scikit-learn behind FastAPI
fitting     their latency while a 2,000-row fit runs, beside their latency when idle
large       their latency while 100,000-point requests are answered
mixed       32 clients that write, fit and predict on SQLite, and the service's memory
"""

import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import psutil

from gpserve_engine.data import beam

PREDICT = "/v1/surrogates/beam/predict"
ROUNDS = 3

WRK_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = '{"x": [[0.5, -1.0, 0.2]]}'
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%d, %d, %d, %d, %d, %d]", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99), latency.max,
    e.status + e.connect + e.read + e.write + e.timeout))
end
"""


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process
    folder: Path

    def client(self) -> httpx.Client:
        return httpx.Client(base_url=self.url, timeout=120, trust_env=False)


@dataclass(frozen=True)
class Load:
    per_second: float
    cpu_us: float  # the server's own, for each request
    p50_ms: float
    p99_ms: float
    max_ms: float

    def __str__(self) -> str:
        return (
            f"{self.per_second:6.0f} requests/s, {self.cpu_us:4.0f} us of CPU each; latency "
            f"p50 {self.p50_ms:.2f}, p99 {self.p99_ms:.2f}, max {self.max_ms:.1f} ms"
        )


@contextmanager
def serving(*arguments: str) -> Iterator[Server]:
    """Run `python -m ARGUMENTS --port N` in an empty folder."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *arguments, "--port", str(port)]
    environment = {key: value for key, value in os.environ.items() if "GPSERVE_" not in key}
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=log) as process,
    ):
        try:
            server = Server(f"http://127.0.0.1:{port}", psutil.Process(process.pid), Path(folder))
            while not listens(port):
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()


def listens(port: int) -> bool:
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def wrk(server: Server, path: str, connections: int, seconds: int) -> Load:
    script = server.folder / "post.lua"
    script.write_text(WRK_SCRIPT)
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", str(script)]
    cpu = -sum(server.process.cpu_times()[:2])
    report = subprocess.check_output(["wrk", *options, server.url + path], text=True)
    cpu += sum(server.process.cpu_times()[:2])
    requests, duration_us, *latencies_us, errors = json.loads(report.splitlines()[-1])
    assert errors == 0, report
    latencies = (each / 1e3 for each in latencies_us)
    return Load(1e6 * requests / duration_us, 1e6 * cpu / requests, *latencies)


def median(loads: list[Load], figure: str) -> Load:
    return sorted(loads, key=lambda load: getattr(load, figure))[len(loads) // 2]


def throughput(ours: Server, seconds: int) -> None:
    here = str(Path(__file__).resolve().parent)
    with serving("uvicorn", "load_peer:app", "--app-dir", here, "--no-access-log") as peer:
        routes = {
            "gpserve": (ours, PREDICT),
            "scikit-learn": (peer, "/predict"),
            "empty route": (peer, "/empty"),
        }
        rounds = [
            {name: wrk(*route, 16, seconds) for name, route in routes.items()}
            for _ in range(ROUNDS)
        ]
    loads = {name: median([each[name] for each in rounds], "per_second") for name in routes}
    for name, load in loads.items():
        ratio = load.per_second / loads["scikit-learn"].per_second
        print(f"{name:13} {load}; {ratio:.2f} times scikit-learn")


def define(api: httpx.Client, name: str, inputs: int) -> str:
    definition = {
        "name": name,
        "inputs": [{"name": f"xi{k}"} for k in range(inputs)],
        "outputs": [{"name": "tip_deflection"}],
    }
    return api.post("/v1/surrogates", json=definition).raise_for_status().headers["Location"]


def runs(x: np.ndarray) -> dict[str, list]:
    return {"x": x.tolist(), "y": beam.evaluate(x)["tip_deflection"][:, None].tolist()}


def fitting(ours: Server, seconds: int) -> None:
    idle, busy = [], []
    with ours.client() as api:
        path = define(api, "large", 8)
        api.post(f"{path}/evaluations", json=runs(beam.tutorial_points(0, 2_000, 8)))
        for _ in range(ROUNDS):
            idle.append(wrk(ours, PREDICT, 8, seconds))
            fit = api.post(f"{path}/fits?wait=1", json={"restarts": 100}).headers["Location"]
            busy.append(wrk(ours, PREDICT, 8, seconds))
            assert api.get(fit).json()["state"] == "running", "the fit ended too soon"
            api.post(f"{fit}/cancel").raise_for_status()
            time.sleep(1)
    alone, beside = median(idle, "p99_ms"), median(busy, "p99_ms")
    print(f"idle          {alone}")
    print(f"during a fit  {beside}; p99 is {beside.p99_ms / alone.p99_ms:.2f} times idle")


def large(ours: Server, seconds: int) -> None:
    body = json.dumps({"x": beam.tutorial_points(0, 100_000).tolist()}).encode()
    done, durations = threading.Event(), []

    def keep_asking() -> None:
        with ours.client() as api:
            while not done.is_set():
                answer = api.post(
                    PREDICT, content=body, headers={"Content-Type": "application/json"}
                )
                durations.append(answer.raise_for_status().elapsed.total_seconds())

    print(f"idle          {wrk(ours, PREDICT, 1, seconds)}")
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            beside = wrk(ours, PREDICT, 1, 2 * seconds)
        finally:
            done.set()
        asking.result()
    print(f"beside large  {beside}")
    print(f"100,000 points took {statistics.median(durations):.2f} s (median of {len(durations)})")


def mixed(ours: Server, seconds: int) -> None:
    latencies = defaultdict(list)

    def behave(client: int) -> Counter:
        """Two clients share each surrogate. One request in twenty asks for a fit."""
        random, seen = np.random.default_rng(client), Counter()
        path = f"/v1/surrogates/mixed-{client // 2}"
        with ours.client() as api:
            while time.monotonic() < deadline:
                point = random.normal(size=(1, 3))
                action = random.choice(["predict", "evaluations", "fits"], p=[0.75, 0.2, 0.05])
                bodies = {"predict": {"x": point.tolist()}, "evaluations": runs(point)}
                body = bodies.get(action, {})
                if action == "fits" and random.uniform() < 0.8:
                    body = {"from_fit": 1}
                # Models take memory as the square of their rows, which would hide any leak.
                is_test = action == "evaluations" and seen["evaluations 201"] >= 40
                query = {"split": "test"} if is_test else {}
                answer = api.post(f"{path}/{action}", json=body, params=query)
                seen[f"{action} {answer.status_code}"] += 1
                latencies[action].append(1e3 * answer.elapsed.total_seconds())
        return seen

    with ours.client() as api:
        for k in range(16):
            path = define(api, f"mixed-{k}", 3)
            api.post(f"{path}/evaluations", json=runs(beam.tutorial_points(k, 20)))
            api.post(f"{path}/fits?wait=60", json={"kernel": "matern52"}).raise_for_status()
        deadline = time.monotonic() + 12 * seconds
        with ThreadPoolExecutor(32) as pool:
            counts, memory, cached = pool.map(behave, range(32)), [], []
            for _ in range(12):
                time.sleep(seconds)
                memory.append(round(ours.process.memory_info().rss / 2**20))
                gauge = re.search(
                    r"^gpserve_model_cache_bytes (.+)", api.get("/metrics").text, re.M
                )
                cached.append(round(float(gauge[1]) / 2**20))
            seen = sum(counts, Counter())
        listed = api.get("/v1/surrogates").json()["items"]
        shared = [each for each in listed if each["name"].startswith("mixed-")]
        fits = [api.get(f"/v1/surrogates/{each['name']}/fits?limit=1000").json() for each in shared]
    stored = sum(
        sum(each["evaluations"][split] for split in ("train", "test")) - 20 for each in shared
    )
    print(f"answers: {dict(sorted(seen.items()))}")
    for action, times in sorted(latencies.items()):
        print(f"{action}: p50 {np.median(times):.0f} ms, p99 {np.percentile(times, 99):.0f} ms")
    print(f"fits: {dict(Counter(fit['state'] for page in fits for fit in page['items']))}")
    print(f"5xx: {sum(count for answer, count in seen.items() if answer[-3] == '5')}")
    print(f"'database is locked': {(ours.folder / 'log').read_text().count('database is locked')}")
    print(f"rows stored: {stored}, acknowledged: {seen['evaluations 201']}")
    print(f"memory every {seconds} s, MiB: {memory}")
    print(f"of which models: {cached}")


def main() -> None:
    parts = {part.__name__: part for part in (throughput, fitting, large, mixed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seconds", type=int, default=5, help="of each run; mixed takes 12 runs")
    arguments = parser.parse_args()
    for name in arguments.parts:
        print(f"\n{name}")
        with serving("gpserve", "serve", "--demo") as ours:
            parts[name](ours, arguments.seconds)


if __name__ == "__main__":
    main()
