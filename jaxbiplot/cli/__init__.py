"""The command line. It mirrors the Python names, and imports nothing heavy until there is work to do."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

from jaxbiplot.cli.caching import keep_kernels
from jaxbiplot.cli.commands import run
from jaxbiplot.cli.options import make_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(make_parser().parse_args(arguments))
    try:
        run(options)
    except KeyboardInterrupt:
        print("jaxbiplot: stopped", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As in `jaxbiplot pca ... | head`.
        sys.stdout = sys.stderr
        return 141
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        print(f"jaxbiplot: error: {' '.join(str(error).split()) or type(error).__name__}", file=sys.stderr)
        return 1
    return 0


def program() -> NoReturn:
    """`main`, in a process of its own."""
    # Loading the libraries makes a million objects that live to the end. Searching them for cycles again and again,
    # and once more on exit, would take a fifth of the time.
    gc.set_threshold(1_000_000)
    keep_kernels()
    status = main()
    gc.freeze()
    sys.exit(status)
