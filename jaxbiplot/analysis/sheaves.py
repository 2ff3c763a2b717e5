"""Sheaves: groups of highly correlated variables on which several ways of clustering agree."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform

from jaxbiplot.analysis.combinations import Combinations
from jaxbiplot.analysis.regressions import check_measured
from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.solving import check_count
from jaxbiplot.wording import counted, listed

LINKAGES = ("single", "complete", "average", "ward")
MOST_CLUSTERED = 1024  # Variables. Past this, a sample of them is clustered.
_MOST_COUNT, _LEAST_SILHOUETTE = 30, 0.25


@dataclass(frozen=True, eq=False, repr=False)
class Sheaves:
    """The sheaves are named "sheaf 1" and so on, in the order of their first variables.

    Attributes:
        members: Each sheaf's variables. `loose` has the others.
        table: Each sheaf's size; its typical variable, the member that correlates most with the rest; its mean
            correlation; and its agreement, the least consensus of any two members.
        means: Each sheaf's mean variable, with its arrow and its value for each unit.
        consensus: The share of the methods that join each pair of variables, with the sheaves side by side.
        clusterings: Each method's cluster of each variable, when it is cut into `count`.
    """

    figure: ClassVar[str] = "variables.plot_sheaves"

    members: dict[str, tuple[Hashable, ...]]
    loose: tuple[Hashable, ...]
    table: pd.DataFrame
    means: Combinations
    consensus: pd.DataFrame
    clusterings: pd.DataFrame
    count: int
    approximate: bool
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        number = len(self.members)
        lines = [
            f"{number or 'No'} {'sheaf' if number == 1 else 'sheaves'} in {self.means.fit.account.name}",
            *self.notes,
        ]
        for name, row in self.table.iterrows():
            about = f"typical {row.typical}, mean correlation {row.correlation:.2f}, agreement {row.agreement:.0%}"
            lines.append(f"{name} ({about}): {listed(self.members[name])}")
        return "\n".join(lines + [f"In no sheaf: {listed(self.loose)}"] * bool(self.loose))


def sheaves(fit: Fit, count: int | None = None, *, agreement: float = 0.6, min_correlation: float = 0.5) -> Sheaves:
    """Cluster the variables on 1 - r by single, complete, average and Ward linkage and by k-means, and compare them.

    Args:
        count: The clusters that each method makes. By default the number with the best mean silhouette; or one, if
            that is under 0.25 and all variables have `min_correlation`.
        agreement: The share of the methods that must join every two members of a sheaf. By default three of five.
        min_correlation: That every two members must have.
    """
    check_measured(fit, "sheaves")
    for name, value, low in (("agreement", agreement, 0), ("min_correlation", min_correlation, -1)):
        if not isinstance(value, Real) or not low <= value <= 1 or agreement == 0:
            raise ValueError(f"{name}={value!r} is not a number above {low} and at most 1.")
    varying, full = np.flatnonzero(fit.std > 0), fit.spectrum.covariance is not None
    if len(varying) < 2:
        raise ValueError("Sheaves need at least 2 variables that vary.")
    chosen = np.sort(np.random.default_rng(0).permutation(varying)[:MOST_CLUSTERED])
    if count is not None:
        check_count("count", count, 1)
        if count > len(chosen):
            raise ValueError(f"count={count} is more than the {counted(len(chosen), 'variable')} to cluster.")
    known = fit.correlation if full else fit.spectrum.loadings / np.where(fit.std > 0, fit.std, 1)[:, None]

    def with_chosen(rows: np.ndarray) -> np.ndarray:
        return known[np.ix_(rows, chosen)] if full else known[rows] @ known[chosen].T

    with quiet_blas(len(chosen)):
        r = with_chosen(chosen).clip(-1, 1)
        np.fill_diagonal(r, 1)
        count, clusterings = _cluster(r, count, min_correlation)
        consensus = np.mean([each == each[:, None] for each in clusterings], axis=0)
        barred = (consensus < agreement - 1e-9) | (r < min_correlation)
        tree = linkage(squareform(np.where(barred, 9, 1 - consensus + 0.01 * (1 - r)), checks=False), "complete")
        labels, others = np.zeros(len(fit.variables), int), np.setdiff1d(varying, chosen)
        found = fcluster(tree, 2, "distance")
        labels[chosen] = found = np.where(np.bincount(found)[found] > 1, found, 0)
        for rows in (others[start : start + 4096] for start in range(0, len(others), 4096)):
            near = with_chosen(rows)
            labels[rows] = np.where(near.max(1) >= min_correlation, found[near.argmax(1)], 0)

    notes = [f"Five methods each made {counted(count, 'cluster')}; a sheaf needs {agreement:.0%} of them to agree, and "
             f"correlations of {min_correlation:g}."]  # fmt: skip
    if not full:
        notes.append(f"Approximate: correlations are those in the {counted(fit.spectrum.rank, 'dimension')} fitted.")
    if len(others):
        notes.append(f"Approximate: {len(chosen):,} variables were clustered, and each other joined its nearest.")
    names, members, lines, weights = np.fromiter(fit.variables, object), {}, [], []
    for number, label in enumerate(dict.fromkeys(labels[labels > 0]), 1):
        own = np.ix_(*[np.flatnonzero(found == label)] * 2)
        with_rest = (r[own].sum(1) - 1) / (len(r[own]) - 1)
        typical = names[chosen[found == label][with_rest.round(10).argmax()]]
        members[f"sheaf {number}"] = tuple(names[labels == label])
        lines.append(((labels == label).sum(), typical, with_rest.mean(), consensus[own].min()))
        weights.append((labels == label) / (labels == label).sum())
    order = leaves_list(linkage(squareform(1 - r, checks=False), "average"))
    place = {label: number for number, label in enumerate([*dict.fromkeys(labels[labels > 0]), 0])}
    order = order[np.argsort([place[label] for label in found[order]], kind="stable")]
    return Sheaves(
        members,
        tuple(names[labels == 0]),
        pd.DataFrame(lines, list(members), ["size", "typical", "correlation", "agreement"]),
        Combinations(fit, pd.DataFrame(np.reshape(weights, (-1, len(names))), list(members), list(names))),
        pd.DataFrame(consensus[np.ix_(order, order)], *[list(names[chosen[order]])] * 2),
        pd.DataFrame(np.transpose(clusterings), list(names[chosen]), [*LINKAGES, "k-means"]),
        count,
        not full or len(others) > 0,
        tuple(notes),
    )


def _cluster(r: np.ndarray, count: int | None, min_correlation: float) -> tuple[int, list[np.ndarray]]:
    apart = squareform(1 - r, checks=False)
    trees = [linkage(np.sqrt(2 * apart) if method == "ward" else apart, method) for method in LINKAGES]

    def cut(count: int) -> list[np.ndarray]:
        return [fcluster(tree, count, "maxclust") for tree in trees]

    if count is None:
        counts = range(2, min(len(r) - 1, _MOST_COUNT) + 1)
        whole = _LEAST_SILHOUETTE if r.min() >= min_correlation else -1.0
        scores = [whole, *(sum(_silhouette(r, each) for each in cut(k)) / len(trees) for k in counts)]
        count = int(np.argmax(scores)) + 1
    return count, [*cut(count), _k_means(r, count)]


def _totals(r: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variables x clusters: membership, and the sum of the correlations with the members."""
    member = labels[:, None] == np.unique(labels)
    return member, r @ member.astype(float)


def _silhouette(r: np.ndarray, labels: np.ndarray) -> float:
    """The mean of (b - a) / max(a, b), for the mean distances a to the own cluster and b to the next (Rousseeuw)."""
    member, totals = _totals(r, labels)
    if member.shape[1] == 1:
        return 0.0
    sizes, mates = member.sum(0), member @ member.sum(0) - 1
    own, other = 1 - (totals[member] - 1) / mates.clip(1), np.where(member, np.inf, 1 - totals / sizes).min(1)
    return float(np.where(mates > 0, (other - own) / np.maximum(own, other).clip(1e-9), 0).mean())


def _k_means(r: np.ndarray, count: int) -> np.ndarray:
    """Each variable goes with the mean that it correlates with most. The first means are variables far apart."""
    seeds = [int(r.sum(1).argmin())]
    while len(seeds) < count:
        seeds.append(int(r[:, seeds].max(1).argmin()))
    labels = r[:, seeds].argmax(1)
    for _ in range(100):
        member, totals = _totals(r, labels)
        before, labels = labels, (totals / np.sqrt((member * totals).sum(0).clip(1e-12))).argmax(1)
        if (before == labels).all():
            break
    return labels + 1
