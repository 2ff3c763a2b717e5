"""The few rows of lowest score for each of many owners."""

from threading import Lock
from typing import NamedTuple

import numpy as np


class Ranked(NamedTuple):
    """Entries in order of `owners`, then `scores`, then `rows`."""

    owners: np.ndarray
    scores: np.ndarray
    rows: np.ndarray

    def ranks(self) -> np.ndarray:
        counts = np.bincount(self.owners)
        return np.arange(len(self.owners)) - np.repeat(counts.cumsum() - counts, counts)


NOTHING = Ranked(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))


def lowest(k: int, *lists: Ranked) -> Ranked:
    """Each owner's k entries of lowest score."""
    owners, scores, rows = map(np.concatenate, zip(*lists, strict=True))
    order = np.argsort(scores)
    if ((ordered := scores[order])[1:] > ordered[:-1]).all():  # With no ties, two plain sorts are quicker.
        order = order[np.argsort(owners[order].astype(np.min_scalar_type(owners.max(initial=0))), kind="stable")]
    else:
        order = np.lexsort((rows, scores, owners))
    order = order[Ranked(owners[order], scores, rows).ranks() < k]
    return Ranked(owners[order], scores[order], rows[order])


class Best:
    """The k lowest entries so far of each owner, and the score that another must not exceed. Lanes share it."""

    def __init__(self, k: int, owners: int):
        self.k, self.found, self.limits, self._lock = k, NOTHING, np.full(owners, np.inf), Lock()

    def add(self, *more: Ranked) -> None:
        with self._lock:
            self.found = found = lowest(self.k, self.found, *more)
            last = found.ranks() == self.k - 1
            self.limits[found.owners[last]] = found.scores[last]
