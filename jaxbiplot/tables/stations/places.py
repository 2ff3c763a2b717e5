"""NOAA's fixed-width inventories: `.inv`, `ghcnd-stations.txt` and `ushcn-v2.5-stations.txt`."""

import re
from itertools import islice

import pyarrow as pa

from jaxbiplot.tables.arrow import ArrowStore
from jaxbiplot.tables.stations.files import Files
from jaxbiplot.tables.stations.layouts import PLACE
from jaxbiplot.tables.store import Opened
from jaxbiplot.wording import counted

_PLACE = re.compile(PLACE)
_STATE = re.compile(r"([A-Z]{2}|  ) .{0,60}|([A-Z]{2})?")  # A line of GHCN-Monthly v3 is longer.
_NO_ELEVATION = (-999.0, -999.9, 9999.0, 9999.9)
_SCHEMA = pa.schema({"station": "string", "name": "string", "lat": "f8", "lon": "f8", "elev": "f8", "state": "string"})


def open_inventories(files: Files) -> Opened:
    """The inventories that were met among the files, as one table."""
    by_file: dict[str, list[tuple[str, float, float, float, str]]] = {}
    for chunk in files.inventories:
        lines = enumerate(map(bytes.rstrip, chunk.text.splitlines()), chunk.start)
        for file, count in zip(chunk.files, chunk.counts, strict=True):
            for number, line in islice(lines, count):
                if line:
                    try:
                        by_file.setdefault(file, []).append(_fields(line))
                    except ValueError:
                        raise files.damaged(chunk, number) from None
    rows = []
    for places in by_file.values():
        # The name follows either the elevation, or a state that may be blank.
        has_state = all(_STATE.fullmatch(place[-1]) for place in places)
        for station, lat, lon, elev, rest in places:
            state, name = (rest[:2], rest[3:33]) if has_state else ("", rest[:30])
            known = None if elev in _NO_ELEVATION else elev
            rows.append((station, name.strip() or None, lat, lon, known, state.strip() or None))
    table = pa.table(list(map(list, zip(*rows, strict=True))), schema=_SCHEMA)
    if table["state"].null_count == len(table):
        table = table.drop_columns("state")
    unknown = table["elev"].null_count
    notes = (f"The inventory gives no elevation for {counted(unknown, 'station')}.",) if unknown else ()
    return Opened(ArrowStore(table), notes=notes, na_values=())


def _fields(line: bytes) -> tuple[str, float, float, float, str]:
    found = _PLACE.match(line)
    if found is None:
        raise ValueError
    lat, lon, elev = map(float, found.groups()[1:])
    return found[1].decode(), lat, lon, elev, line[found.end() :].decode(errors="replace")
