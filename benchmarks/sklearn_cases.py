"""The same lines of scikit-learn code, with one import changed."""

from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from cases import ONE_OVER_J, OURS, Case, Job, _load, conditioned, make_array


def fit_transform(module: str, n_components: int, folder: Path) -> Job:
    x, estimator = _load(folder), import_module(module).PCA

    def job() -> np.ndarray:
        model = estimator(n_components, random_state=0)
        model.fit_transform(x)
        return model.explained_variance_.astype(float) * (1 - 1 / len(x))

    return job


def _case(rows: int, deviations: np.ndarray, n_components: int) -> Case:
    modules = {OURS: "jaxbiplot.sklearn", "scikit-learn": "sklearn.decomposition"}
    return Case(
        f"PCA({n_components}).fit_transform, {rows:,} x {len(deviations):,}",
        "1x",
        partial(make_array, rows, deviations, n_components),
        {name: partial(fit_transform, module, n_components) for name, module in modules.items()},
    )


CASES = {"estimator": _case(8_000_000, conditioned(12), 2), "estimator-wide": _case(32_768, ONE_OVER_J, 10)}
