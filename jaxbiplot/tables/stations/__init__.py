"""NOAA's station formats: GHCN-Monthly, USHCN, Northam and GHCN-Daily, and their inventories."""

import re
from collections.abc import Sequence
from pathlib import Path

from jaxbiplot.tables.store import Opened

_NAME = re.compile(
    r"(\.(dat|inv|dly|tavg|tmax|tmin|prcp)|^(ghcn|ushcn|northam).*(stations\.txt|\.tar|\.tgz))(\.(gz|bz2|zst))?$",
    re.IGNORECASE,
)


def has_station_name(path: Path) -> bool:
    """Whether a file is named as NOAA names its station files."""
    return _NAME.search(path.name) is not None


def open_stations(paths: Sequence[Path], keep_estimated: bool = False, keep_flagged: bool = False) -> Opened | None:
    """The files as one table, or None if they are in no station format. An inventory among them is joined."""
    from jaxbiplot.tables.stations.files import first_layout

    if first_layout(paths) is None:
        return None
    from jaxbiplot.tables.stations.opening import open_files

    return open_files(paths, keep_estimated, keep_flagged)
