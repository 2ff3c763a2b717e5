"""How several values for one cell of a pivot become one."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxbiplot.tables.roles import words
from jaxbiplot.wording import check_choice, listed, suggestion

WAYS = {"mean": "Means", "sum": "Totals", "min": "Minima", "max": "Maxima"}
# docs/reshaping.md shows these lists, and a test keeps them equal.
AMOUNTS = "prcp precip precipitation ppt rain rainfall rr rsk niederschlag snow snowfall evap evaporation".split()
NOT_AMOUNTS = "depth ground grnd cover rate intensity probability max min mean".split()
COVERAGE = 0.8


def _usual_way(names: Sequence[Hashable]) -> str:
    found = {word for name in names for word in words(name)}
    return "sum" if found & set(AMOUNTS) and not found & set(NOT_AMOUNTS) else "mean"


class Rules:
    """For each series, which is a value column or one element of it: how it is combined, and whether the user said so.

    Args:
        series: The names that each goes by.
    """

    def __init__(self, series: Sequence[Sequence[Hashable]], combine: Any, coverage: float | None):
        known = [name for names in series for name in names]
        asked = combine if isinstance(combine, Mapping) else {} if combine is None else dict.fromkeys(known, combine)
        for name, way in asked.items():
            check_choice("combine", way, WAYS)
            if name not in known:
                raise ValueError(f"combine= names {name!r}, which is not among the values.{suggestion(name, known)}")
        given = [next((asked[name] for name in names[::-1] if name in asked), None) for names in series]
        self.names = [" ".join(map(str, names)) for names in series]
        self.asked = np.array([way is not None for way in given])
        self.ways = np.array([way or _usual_way(names) for way, names in zip(given, series, strict=True)])
        self._is = {way: self.ways == way for way in WAYS}
        self.coverage = np.where(self._is["sum"], 1, COVERAGE) if coverage is None else np.full(len(series), coverage)

    def pool(self, values: np.ndarray, starts: np.ndarray, series: np.ndarray) -> np.ndarray:
        """One record from each run of them. A record is a value, which for a mean is a total, and a count."""
        present, value = ~np.isnan(values[:, 0]), values[:, 0].astype(float)
        count = np.add.reduceat(values[:, 1] if values.shape[1] > 1 else present, starts, dtype=float)
        with np.errstate(invalid="ignore"):
            pooled = np.where(count > 0, np.add.reduceat(np.where(present, value, 0), starts), np.nan)
        for way, extreme in ("min", np.fmin), ("max", np.fmax):
            if self._is[way].any():
                pooled = np.where(self._is[way][series], extreme.reduceat(value, starts), pooled)
        return np.column_stack([pooled, count])

    def finish(self, values: np.ndarray, series: np.ndarray) -> np.ndarray:
        """The cell that each record stands for."""
        if values.shape[1] == 1:
            return values[:, 0]
        return values[:, 0] / np.where(self._is["mean"][series], np.maximum(values[:, 1], 1), 1)

    def notes(self, period: str) -> list[str]:
        """What was done for a "month", a "day" or a "cell"."""
        notes = []
        for way, noun in WAYS.items():
            if len(chosen := np.flatnonzero(self._is[way] & (self.asked | (period != "cell")))):
                share = self.coverage[chosen[0]] if period == "month" else 0
                need = f", where {'all' if share == 1 else f'at least {share:.0%}'} of its days have a value"
                names = listed([self.names[number] for number in chosen], 6)
                notes.append(f"{noun} for each {period}{need if share else ''}: {names}.")
        return notes
