"""Where our time goes in each CPU case, pass by pass, and what the machine could do at best."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from cases import CASES, OURS
from jaxbiplot.engine.feed import Feed
from machine import bytes_a_second, operations_a_second, seconds


def profile(name: str) -> None:
    run, spent, calls = Feed.run, Counter(), []

    def timed(*arguments, **options):
        began = time.perf_counter()
        try:
            return run(*arguments, **options)
        finally:
            spent[options["doing"]] += time.perf_counter() - began

    Feed.run = timed
    with tempfile.TemporaryDirectory() as folder:
        CASES[name].make(Path(folder), 1)
        job = CASES[name].contenders[OURS](Path(folder))
        for _ in range(8):
            spent.clear()
            total = seconds(job)
            calls.append({**spent, "between passes": total - spent.total()})
    Feed.run = run
    print(
        f"{name}: " + ", ".join(f"{part} {1e3 * median(call[part] for call in calls[1:]):.0f} ms" for part in calls[0])
    )


def floors() -> None:
    print(f"Large float32 product: {operations_a_second() / 1e9:.0f} GFLOP/s")
    print(f"Reading memory: {bytes_a_second() / 1e9:.0f} GB/s")
    imports = "import gc, os; gc.disable(); import jax, pyarrow.parquet, matplotlib.figure, datashader; os._exit(0)"
    loading = min(seconds(lambda: subprocess.run([sys.executable, "-c", imports], check=True)) for _ in range(3))
    print(f"Importing the libraries: {loading:.2f} s")


if __name__ == "__main__":
    floors()
    for name in sys.argv[1:] or ("tall12", "tall64", "tall365", "wide", "gaps-frame", "picture"):
        profile(name)
