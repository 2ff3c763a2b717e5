"""Compiled kernels that last from one command to the next. Compiling them is most of a short command's work."""

import os
import warnings
from contextlib import suppress

from platformdirs import user_cache_path

MOST_KEPT = 4096  # Of about 20 kB each.


def keep_kernels() -> None:
    """Give JAX a cache, unless the user has. This must come before JAX is imported, and holds for the whole process."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError, RuntimeError):  # With no room or no home, commands are only slower.
        folder = user_cache_path("jaxbiplot", appauthor=False) / "kernels"
        folder.mkdir(0o700, parents=True, exist_ok=True)  # Whoever can write there can run code.
        kept = list(folder.iterdir())
        for path in kept if len(kept) > MOST_KEPT else ():  # JAX's own limit takes a lock, which a cluster may lack.
            path.unlink(missing_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
