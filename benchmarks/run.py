"""Time each case beside its peers, and print a Markdown table.

Every contender runs in a fresh process, in several rounds that take turns. Cold is its first call, compilation
included; warm is the median of the calls after it. Memory is the peak of the whole process, input included. The error
is the largest relative one in any eigenvalue, against a float64 computation from the same float32 numbers.
"""

import argparse
import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import archive_cases
import batches_cases
import cases
import categories_cases
import explorer_cases
import gpu_cases
import outliers_cases
import sklearn_cases
import station_cases
import units_cases
from cases import OURS, SHOWCASE

_TOPICS = (
    cases,
    station_cases,
    archive_cases,
    units_cases,
    outliers_cases,
    batches_cases,
    categories_cases,
    sklearn_cases,
    explorer_cases,
    gpu_cases,
)
CASES = {name: case for topic in _TOPICS for name, case in topic.CASES.items()}


def call(*arguments: object) -> Any:
    """Run one of the steps below in a process of its own. This one stays small, since children inherit its peak."""
    done = subprocess.run([sys.executable, __file__, "--step", json.dumps(arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{arguments} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def make(name: str, folder: str, share: float) -> list[float] | None:
    truth = CASES[name].make(Path(folder), share)
    return None if truth is None else truth.tolist()


def measure(name: str, contender: str, folder: str, calls: int) -> dict[str, Any]:
    job, times = CASES[name].contenders[contender](Path(folder)), []
    for _ in range(calls):
        began = time.perf_counter()
        eigenvalues = job()
        times.append(time.perf_counter() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"times": times, "peak": peak, "eigenvalues": np.asarray(eigenvalues, float).tolist()}


def machine() -> dict[str, Any]:
    import jax
    from threadpoolctl import threadpool_info

    blas = [f"{pool['internal_api']} {pool.get('architecture', '')}" for pool in threadpool_info()]
    device = jax.devices()[0]
    return {"gpu": device.platform != "cpu", "device": device.device_kind, "blas": blas[0] if blas else "unknown"}


def run_case(name: str, share: float, rounds: int) -> None:
    case = CASES[name]
    runs: dict[str, list[dict[str, Any]]] = {contender: [] for contender in case.contenders}
    with tempfile.TemporaryDirectory() as folder:
        truth = call("make", name, folder, share)
        for _ in range(rounds):
            for contender, found in runs.items():
                began = time.perf_counter()
                found.append(call("measure", name, contender, folder, 1 if case.whole_process else case.calls))
                if case.whole_process:
                    found[-1]["times"] = [time.perf_counter() - began] * 2
    warm = {contender: median(t for run in found for t in run["times"][1:]) for contender, found in runs.items()}
    peers = [seconds for contender, seconds in warm.items() if contender not in (OURS, *case.shown_only)]
    for contender, found in runs.items():
        values = np.array(found[0]["eigenvalues"])
        cells = [
            case.title if contender == OURS else "",
            contender,
            "" if case.whole_process else f"{1e3 * warm[contender]:,.0f}",
            f"{1e3 * median(run['times'][0] for run in found):,.0f}",
            f"{max(run['peak'] for run in found) / 1e6:,.0f}",
            "" if truth is None else f"{abs(values / truth[: len(values)] - 1).max():.0e}",
            f"**{min(peers) / warm[OURS]:.2f}x**" if contender == OURS and peers else "",
            case.target if contender == OURS else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: all that can run here)")
    parser.add_argument("--share", type=float, default=1, help="of each case's rows, to try the script out")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--step", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        step, *arguments = options.step
        print(json.dumps({"make": make, "measure": measure, "machine": machine}[step](*arguments)))
        return
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    found = call("machine")
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "numpy", "scikit-learn", "pandas", "datashader"))
    print(f"{os.cpu_count()} cores, device {found['device']}, {found['blas']}")
    print(f"Python {platform.python_version()}, {versions}\n")
    print("| Case | Contender | Warm, ms | Cold, ms | Peak, MB | Error | Speed-up | Target |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    lacking = {need for need, here in (("gpu", found["gpu"]), ("showcase", SHOWCASE.exists())) if not here}
    skipped = [] if options.cases else [name for name, case in CASES.items() if lacking & set(case.needs)]
    if "gpu" in lacking and any("gpu" in CASES[name].needs for name in options.cases):
        print("| **There is no GPU: these figures are the CPU's** |")
    for name in options.cases or CASES:
        if name not in skipped:
            run_case(name, options.share, options.rounds)
    if skipped:
        print(f"\nNot run, for lack of {' and '.join(sorted(lacking))}: {', '.join(skipped)}.")


if __name__ == "__main__":
    main()
