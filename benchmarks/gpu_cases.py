"""The main job on a GPU, beside PyTorch. Each process draws the same table on the card, where that takes no time."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cases import ONE_OVER_J, OURS, Case, Job, conditioned, fit_and, mixing, whole_array


def _table(folder: Path) -> Any:
    """Float32 rows around 288, as a tensor."""
    import torch

    device, saved = "cuda" if torch.cuda.is_available() else "cpu", np.load(folder / "plan.npz")
    mix, random = torch.from_numpy(saved["mix"]).to(device), torch.Generator(device).manual_seed(0)
    x = torch.empty(int(saved["rows"]), len(mix), device=device)
    for part in x.split((1 << 27) // len(mix)):
        part[:] = torch.randn(part.shape, generator=random, device=device) @ mix + 288
    x[-1, -1].item()  # This waits for all the work queued before it.
    return x


def make(rows: int, deviations: np.ndarray, keep: int | None, folder: Path, share: float) -> np.ndarray:
    import torch

    rows = max(int(rows * share), 2000)
    np.savez(folder / "plan.npz", rows=rows, mix=mixing(deviations, np.random.default_rng(0)))
    total = products = 0
    for part in _table(folder).split((1 << 27) // len(deviations)):
        y = part.double() - 288
        total, products = total + y.sum(0), products + y.T @ y
    return torch.linalg.eigvalsh(products / rows - torch.outer(total, total) / rows**2).cpu().numpy()[::-1][:keep]


def _in_jax(folder: Path) -> Any:
    import jax

    return jax.dlpack.from_dlpack(_table(folder))


def ours(folder: Path, verb: str = "project", **options: Any) -> Job:
    return fit_and(_in_jax(folder), verb, **options)


def ours_from_host(folder: Path) -> Job:
    import jax

    jax.devices()  # PyTorch, too, has started the card before it is timed.
    return fit_and(_table(folder).cpu().numpy(), "project")


def plain_jax(folder: Path) -> Job:
    import jax

    x, job = _in_jax(folder), jax.jit(partial(whole_array, jax.numpy))
    return lambda: jax.block_until_ready(job(x))[0]


def pytorch(folder: Path, from_host: bool = False) -> Job:
    import torch

    x = _table(folder)
    device, x = x.device, x.cpu() if from_host else x

    def job() -> np.ndarray:
        eigenvalues, results = whole_array(torch, x.to(device))
        for result in results if from_host else ():
            result.cpu()
        return eigenvalues.cpu().numpy()  # This waits for all the work queued before it.

    return job


def low_rank(folder: Path) -> Job:
    import torch

    x = _table(folder)
    return lambda: (torch.pca_lowrank(x, 16, niter=7)[1][:10] ** 2 / len(x)).cpu().numpy()


def _tall(title: str, target: str, rows: int, width: int, contenders: dict[str, Any]) -> Case:
    return Case(
        title, target, partial(make, rows, conditioned(width), None), contenders, ("jax.numpy",), needs=("gpu",)
    )


_CARD = {OURS: ours, "PyTorch": pytorch, "jax.numpy": plain_jax}
_HOST = {OURS: ours_from_host, "PyTorch": partial(pytorch, from_host=True)}

CASES = {
    "gpu12": _tall("fit + project, 100M x 12", "4x", 100_000_000, 12, _CARD),
    "gpu64": _tall("fit + project, 16M x 64", "3x", 16_000_000, 64, _CARD),
    "gpu365": _tall("fit + project, 4M x 365", "2x", 4_000_000, 365, _CARD),
    "gpu-host": _tall("100M x 12 from host memory and back", "4x", 100_000_000, 12, _HOST),
    "gpu-wide": Case(
        "randomized fit + scores, 1M x 4,096, rank 10",
        "5x",
        partial(make, 1_000_000, ONE_OVER_J, 10),
        {
            OURS: partial(ours, verb="scores", rank=10, solver="randomized", tol=1e-5),
            "torch.pca_lowrank, 7 iterations": low_rank,
        },
        needs=("gpu",),
    ),
}
