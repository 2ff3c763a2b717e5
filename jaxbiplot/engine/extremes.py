"""The rows with the most, or the least, of some results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxbiplot.engine.cluster import gather
from jaxbiplot.engine.feed import Part
from jaxbiplot.engine.rows import Mapper
from jaxbiplot_kernels.projection import Results
from jaxbiplot_kernels.ranking import top_k

Ranked = tuple[np.ndarray, ...]  # Scores and row numbers.


class Ranking(NamedTuple):
    """By `sign` times a result, or by `score` of that and the freedom.

    The score must rise with the result, so that only the first k for each freedom need leave the device.
    """

    by: str = "distance"
    score: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    sign: int = 1


def first_rows(mapper: Mapper, k: int, *rankings: Ranking) -> list[np.ndarray]:
    """Numbers of the first k rows in each ranking, in its order, from one pass."""
    return [rows for _, rows in gather(mapper.feed, mapper.job(_search, k, rankings), partial(_best, k))]


def both_ends(mapper: Mapper, k: int) -> np.ndarray:
    """Numbers of the k farthest rows and the k nearest, farthest first."""
    farthest, nearest = first_rows(mapper, 2 * k, Ranking(), Ranking(sign=-1))  # Tied rows may be in both.
    return np.append(farthest[:k], nearest[~np.isin(nearest, farthest[:k])][:k][::-1])


def _best(k: int, a: list[Ranked], b: list[Ranked]) -> list[Ranked]:
    joined = (map(np.concatenate, zip(*pair, strict=True)) for pair in zip(a, b, strict=True))
    return [(scores[order := np.lexsort((rows, -scores))[:k]], rows[order]) for scores, rows in joined]


def _search(mapper: Mapper, k: int, rankings: Sequence[Ranking]) -> list[Ranked]:
    best: list[Ranked] = [(np.empty(0), np.empty(0, np.int64))] * len(rankings)

    def use(part: Part, results: Results) -> list[Ranked]:
        size, usual = min(max(1 << (k - 1).bit_length(), 32), part.block.layout.rows), float(mapper.row_map.freedom)
        others: dict[float, np.ndarray] = {}  # The rows of each other freedom.
        if mapper.most_gaps and not part.plain:
            freedoms = np.asarray(results["freedom"])[0, : part.count]
            freedoms = freedoms.take(rows := np.flatnonzero(freedoms != usual))
            others = {float(own): rows[freedoms == own] for own in np.unique(freedoms) if own == own}

        def first_of(ranking: Ranking, freedom: float) -> Ranked:
            if freedom == usual:
                found = top_k(results[ranking.by], results["freedom"], usual, part.count, k=size, sign=ranking.sign)
                return part.fetch(found)
            values = np.fmax(ranking.sign * np.asarray(results[ranking.by])[0].take(rows := others[freedom]), -np.inf)
            first = np.flatnonzero(values >= np.partition(values, -k)[-k]) if len(rows) > k else np.arange(len(rows))
            first = first[np.argsort(-values[first], kind="stable")[:k]]
            return values[first], rows[first]

        def candidates(ranking: Ranking, freedom: float) -> Ranked:
            values, rows = first_of(ranking, freedom)
            values, rows = values[kept := values > -np.inf].astype(float), rows[kept].astype(np.int64)
            scores = values if ranking.score is None else ranking.score(values, np.full(len(values), freedom))
            return scores, mapper.feed.first + part.start + rows

        each = ([candidates(ranking, freedom) for freedom in (usual, *others)] for ranking in rankings)
        return [tuple(map(np.concatenate, zip(*found, strict=True))) for found in each]

    def collect(found: list[Ranked]) -> None:
        best[:] = _best(k, best, found)

    mapper.run((*dict.fromkeys(ranking.by for ranking in rankings), "freedom"), use, "Outliers", collect=collect)
    return best
