"""GHCN-Monthly, USHCN and Northam: a line is twelve months of one element."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from jaxbiplot.tables.roles import MONTHS
from jaxbiplot.tables.scratch import gather
from jaxbiplot.tables.stations.elements import MONTHLY, UNNAMED
from jaxbiplot.tables.stations.files import Chunk, Files
from jaxbiplot.tables.stations.fixed import BLANK, Lines
from jaxbiplot.tables.stations.layouts import Layout
from jaxbiplot.tables.stations.records import MISSING, Records, Screens, each, scaled
from jaxbiplot.tables.store import Store

_LAST_ELEMENT = re.compile(r".*(tavg|tmax|tmin|prcp)[^/\\]*$", re.IGNORECASE)


def _element_of(file: str) -> str:
    found = _LAST_ELEMENT.match(file)
    return found[1].upper() if found else UNNAMED


def _may_be_rain(values: np.ndarray, absent: np.ndarray) -> bool:
    """Temperatures that are never below zero change little from month to month, for their size."""
    steps = abs(np.diff(values.astype(float), axis=0))[~(absent[1:] | absent[:-1])]
    return len(steps) > 0 and values[~absent].min() >= 0 and steps.mean() > 0.35 * values[~absent].mean()


def parse(files: Files, chunk: Chunk, screens: Screens) -> Records:
    if chunk.layout is Layout.GHCNM:
        lines = Lines(files, chunk, 115)
        year, cells = lines.natural(11, 15), lines.cells(19, 12)
        element = lines.word(15, 19)
    else:
        lines = Lines(files, chunk, 124)
        year, cells = lines.natural(12, 16), lines.cells(16, 12)
        lines.good &= lines.columns[11] == BLANK
        file = np.repeat(np.arange(len(chunk.files)), chunk.counts)[lines.numbers - chunk.start]
        element = pa.array(map(_element_of, chunk.files)).take(file)
    station = lines.word(0, 11)
    lines.check()
    element = element.dictionary_encode()
    lines.good &= each(MONTHLY.__contains__, element, "bool")
    lines.check()

    values, measurement, quality = cells
    absent = values == MISSING
    if (unnamed := each(UNNAMED.__eq__, element, "bool")).any() and _may_be_rain(
        values[:, unnamed], absent[:, unnamed]
    ):
        raise ValueError(
            "The station files may hold precipitation, in tenths of mm, or temperatures, in hundredths of a degree. "
            "Only a name tells: end theirs in .prcp, .tavg, .tmax or .tmin."
        )
    estimated = (measurement == ord("E")) & ~absent
    # Beside an estimate, the flag is about the value that it replaced. "A" marks another way of adjusting.
    flagged = (quality != BLANK) & (quality != ord("A")) & ~estimated & ~absent
    absent |= screens.estimated.dropped(estimated) | screens.flagged.dropped(flagged)
    divisors = each(lambda name: MONTHLY[name].divisor, element, "float32")
    return Records(station, pa.array(year), element, scaled(values, divisors, absent), lines.numbers)


def as_they_lie(batches: Iterator[Records]) -> tuple[Store, list[str]] | None:
    """A row for each line, and their element. None if they have several, or if a station's year may come twice."""
    elements: set[str] = set()
    keys = []

    def tables() -> Iterator[pa.Table]:
        for records in batches:
            elements.update(records.element.dictionary.to_pylist())
            if len(elements) > 1:
                return
            keys.append(each(hash, records.station.dictionary_encode(), "int64") + records.time.to_numpy())
            yield pa.table([records.station, records.time, *records.values], names=["station", "year", *MONTHS])

    store = gather(tables())
    if len(elements) != 1 or not np.diff(np.sort(np.concatenate(keys))).all():
        return None
    return store, list(elements)
