"""Sorting more records than fit in memory: sorted runs go to scratch, and come back a range of keys at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from jaxbiplot.tables.stored import Sheet

BAND = 1 << 20  # About this many records are in memory at once.

Records = tuple[np.ndarray, np.ndarray]  # Keys, which are not negative, and a row of values for each.


def first_of_each(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts."""
    return np.flatnonzero(np.diff(keys, prepend=-1))


def _in_order(keys: np.ndarray, values: np.ndarray) -> Records:
    descents = np.count_nonzero(keys[1:] < keys[:-1])
    if not descents:
        return keys, values
    order = np.argsort(keys, kind="stable" if descents < 16 else "quicksort")  # The first merges sorted runs.
    return keys[order], values[order]


class Sorted:
    """Records in order of their keys, in bands that never divide a group: the keys with one quotient by `span`.

    Args:
        shape: The most records there can be, and the values that each has.
        merge: Makes one record of those with equal keys, in any sorted part of them.
    """

    def __init__(
        self, runs: Iterable[Records], shape: tuple[int, int], dtype: Any, span: int, merge: Callable[..., Records]
    ):
        sheets = Sheet((shape[0], 1), np.dtype("int64")), Sheet(shape, dtype)
        edges, samples, step = [0], [], max(BAND // 256, 1)
        for run in runs:
            keys, values = merge(*_in_order(*run))
            sheets[0].write(edges[-1], 0, keys[:, None])
            sheets[1].write(edges[-1], 0, values)
            edges.append(edges[-1] + len(keys))
            samples.append(keys[step // 2 :: step].copy())
        self._keys, self._values = (sheet.store(range(sheet.shape[1])) for sheet in sheets)
        self._dtype, self._span, self._merge = dtype, span, merge
        sampled = np.sort(np.concatenate(samples))[BAND // step :: BAND // step]
        limits = np.r_[0, np.unique(sampled // span * span), np.iinfo("int64").max]
        cuts = [start + np.searchsorted(self._read(start, stop), limits) for start, stop in pairwise(edges)]
        self._cuts = np.transpose(cuts)  # Limits by runs.

    def _read(self, start: int, stop: int) -> np.ndarray:
        return self._keys.cut(start, stop).to_numpy(np.int64)[:, 0]

    def _bands(self) -> Iterator[list[tuple[int, int]]]:
        for starts, stops in pairwise(self._cuts):
            if (filled := stops > starts).any():
                yield list(zip(starts[filled].tolist(), stops[filled].tolist(), strict=True))

    def groups(self) -> Iterator[np.ndarray]:
        """The groups that have a record, in order."""
        for band in self._bands():
            groups = np.sort(np.concatenate([self._read(*part) for part in band]) // self._span)
            yield groups[first_of_each(groups)]

    def __iter__(self) -> Iterator[Records]:
        for band in self._bands():
            keys = np.concatenate([self._read(*part) for part in band])
            values = np.concatenate([self._values.cut(*part).to_numpy(self._dtype) for part in band])
            yield self._merge(*_in_order(keys, values))
