"""GHCN-Daily: a line is a month of one element in a `.dly` file, and a single value in CSV."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxbiplot.tables.stations.elements import daily_unit
from jaxbiplot.tables.stations.files import NEWLINE, Chunk, Files
from jaxbiplot.tables.stations.fixed import BLANK, Lines
from jaxbiplot.tables.stations.layouts import CLOUD_HEADER, DAILY_LINE, Layout
from jaxbiplot.tables.stations.records import MISSING, Records, Screens, each, scaled

_FIELDS = ["station", "date", "element", "value", "measurement", "quality", "source", "time"]
_USED = {"station": pa.string(), "date": pa.int32(), "element": pa.string(), "value": pa.int32()}


def _from_dly(files: Files, chunk: Chunk) -> pa.Table:
    lines = Lines(files, chunk, 269)
    station, month, element = lines.word(0, 11), lines.natural(11, 17), lines.word(17, 21)
    values, _, quality = lines.cells(21, 31)
    lines.check()
    row, day = np.nonzero(values.T != MISSING)
    columns = [station.take(row), 100 * month[row] + day + 1, element.take(row), values[day, row]]
    return pa.table([*columns, quality[day, row] != BLANK, lines.numbers[row]], names=[*_USED, "flagged", "line"])


def _from_csv(files: Files, chunk: Chunk) -> pa.Table:
    ends = np.flatnonzero(np.frombuffer(chunk.text, "uint8") == NEWLINE) + 1
    buffers = [None, pa.py_buffer(np.append(0, ends).astype("int32")), pa.py_buffer(chunk.text)]
    lines = pa.Array.from_buffers(pa.binary(), len(ends), buffers)

    def matching(lines: pa.Array, pattern: bytes) -> np.ndarray:
        return pc.match_substring_regex(lines, rb"^(?:%s)\s*$" % pattern).to_numpy(zero_copy_only=False)

    good = matching(lines, DAILY_LINE)
    others = np.flatnonzero(~good)
    if len(bad := others[~matching(lines.take(others), rb"[\s,]*|(?i:%s)" % CLOUD_HEADER)]):
        raise files.damaged(chunk, chunk.start + bad[0])
    types = {**_USED, "quality": pa.string()}
    table = pa.schema(types).empty_table()
    if good.any():
        table = pyarrow.csv.read_csv(
            pa.BufferReader(lines.filter(good).buffers()[2]),
            pyarrow.csv.ReadOptions(column_names=_FIELDS),
            convert_options=pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
    table = table.append_column("flagged", pc.greater(table["quality"], " "))
    table = table.append_column("line", pa.array(chunk.start + np.flatnonzero(good)))
    return table.filter(pc.not_equal(table["value"], MISSING))


def _dates(written: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dates from YYYYMMDD, and whether the calendar has each."""
    year, month, day = written // 10_000, written // 100 % 100, written % 100
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    return dates, (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)


def parse(files: Files, chunk: Chunk, screens: Screens) -> Records:
    table = (_from_dly if chunk.layout is Layout.DLY else _from_csv)(files, chunk)
    written, values, flagged, lines = (table[name].to_numpy() for name in ("date", "value", "flagged", "line"))
    different, which = np.unique(written, return_inverse=True)
    dates, real = _dates(different)
    if not real.all():
        first = real[which].argmin()
        raise ValueError(f"{files.place(lines[first])}, has a value for {written[first]}, which is no date.")
    element = table["element"].combine_chunks().dictionary_encode()
    divisors = each(lambda name: daily_unit(name).divisor, element, "float32")
    values = scaled(values, divisors, screens.flagged.dropped(flagged))
    return Records(table["station"].combine_chunks(), pa.array(dates).take(which), element, values[None], lines)
