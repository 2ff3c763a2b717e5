"""Time every public function, command and kind of input beside a peer, and print them worst gap first.

Times are warm medians in one process, so that many can be taken; `run.py` has cold times and memory. The data is not
that of `run.py`, and its shape is yours to choose. An error is the largest difference from the same job on a float64
copy of the numbers, as a share of the largest value in its column of the result.
"""

import argparse
import re
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

import survey_functions
import survey_growth
import survey_inputs
from jaxbiplot_kernels.compiling import MOST_KEPT, make_room

_PARTS = {"inputs": survey_inputs, "functions": survey_functions, "growth": survey_growth}


def seconds(job: Callable[[], object], budget: float = 0.6) -> float:
    """The median of the calls after the first that fit in the budget, of which there is at least one."""
    times: list[float] = []
    make_room(MOST_KEPT // 2)  # So that the job's kernels are not forgotten between its calls.
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 16):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    time.sleep(0.1)  # BLAS's idle threads spin for a while, on the next contender's cores.
    return median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(_PARTS)} (default: all)")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 100_000, 10_000_000])
    parser.add_argument("--width", type=int, default=11)
    parser.add_argument("--gaps", type=float, default=0, metavar="SHARE", help="of the cells, for the functions")
    parser.add_argument("--only", type=re.compile, default="", metavar="PATTERN", help="of the jobs' names")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts or _PARTS:
        with tempfile.TemporaryDirectory() as folder:
            part = _PARTS[name]
            print(f"\n| {' | '.join(part.HEADINGS)} |\n|---|{'--:|' * (len(part.HEADINGS) - 1)}")
            for _, cells in sorted(part.survey(options, Path(folder), seconds), key=lambda line: line[0]):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
