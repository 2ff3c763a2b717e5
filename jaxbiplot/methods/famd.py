"""Factor analysis of mixed data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbiplot.engine.feed import Feed
from jaxbiplot.methods.categorizing import coded_feed, read_columns
from jaxbiplot.methods.factorial import FactorialFit, factorial_fit, owners, reweighted
from jaxbiplot.methods.preparation import Prepared
from jaxbiplot.methods.solving import MOST_EXACT, solve
from jaxbiplot.methods.spectrum import Problem, Spectrum
from jaxbiplot.methods.storable import storable
from jaxbiplot.tables.reading import as_list


@storable
@dataclass(frozen=True, eq=False, repr=False)
class FAMDFit(FactorialFit):
    """An arrow is a variable's correlations with the dimensions; a category is drawn at its `centroids`."""

    method = "famd"
    look = "category_maps.MixedLook"
    small_results = "contributions squared_cosines centroids v_tests correlation_ratios"

    @property
    def treatment(self) -> str:
        return "numbers standardized, indicators scaled by frequency" + ", rows weighted" * self.account.weighted


def famd(
    data: Any,
    variables: Any = None,
    rank: int | None = None,
    *,
    categorical: Any = None,
    classes: Any = None,
    missing: str = "fit",
    transform: Any = None,
    anomalies: Any = None,
    weights: Any = None,
    supplementary: Any = None,
    device: Any = None,
    **reading: Any,
) -> FAMDFit:
    """The PCA of standardized numbers beside (indicator - p) / sqrt(p), for categories of frequency p.

    Args:
        variables: By default, all columns but labels, dates and identifiers. Text and booleans are categorical.
        categorical: Numeric columns whose values are categories.
        classes: A mapping from numeric columns to the number of classes to cut each into, or to a list of edges.
        missing: As in `pca` for numbers, and as in `mca` for categories.
        rank, weights, supplementary, transform, anomalies, device, reading: As in `pca`.
    """
    table, columns = read_columns(data, variables, as_list(supplementary), weights, reading)
    options = {"weights": weights, "missing": missing, "device": device, "classes": classes, "categorical": categorical}
    feed = coded_feed(table, columns, guessed=variables is None, transform=transform, anomalies=anomalies, **options)
    prepared, spectrum, scaled = solve_mixed(feed, rank, missing)
    problem = Problem(rank, standardize=True, column_weights=scaled)
    return factorial_fit(FAMDFit, prepared, reweighted(prepared, spectrum, problem), problem, supplementary)


def solve_mixed(feed: Feed, rank: int | None, missing: str) -> tuple[Prepared, Spectrum, np.ndarray]:
    """The standardized PCA; and weights that then scale an indicator by sqrt(p), and not by sqrt(p (1 - p))."""
    if (width := len(feed.table.variables)) > MOST_EXACT:
        raise ValueError(
            f"There are {width:,} variables, and the limit is {MOST_EXACT:,}. Reduce each set of them to its leading "
            "scores with `pca` first."
        )
    prepared, spectrum, _ = solve(feed, Problem(rank, standardize=True), "exact", missing)
    table = prepared.feed.table
    columns = owners(getattr(table, "derivation", None), table.variables)
    category = [name != column for name, column in zip(table.variables, columns, strict=True)]
    return prepared, spectrum, np.where(category, (1 - spectrum.origin - spectrum.shift).clip(0), 1)
