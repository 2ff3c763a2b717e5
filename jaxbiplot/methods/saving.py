"""The saved format: a NumPy `.npz` of plain arrays, and one of JSON that says what they are. Nothing is pickled.

Every later release must open what this one writes. So a field that is added needs a default, and any other change to
a `storable` class needs a new VERSION and a migration. tests/saved/ holds a file of each version.
"""

import datetime
import json
import os
import pkgutil
import zipfile
import zlib
from dataclasses import fields, is_dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxbiplot.environment import need
from jaxbiplot.files import check_destination, whole_file
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.preparation import Account
from jaxbiplot.methods.spectrum import Problem, Spectrum
from jaxbiplot.methods.storable import CLASSES, storable
from jaxbiplot.tables.grids.geometry import Coordinate, Field, Grid, Side
from jaxbiplot.tables.groups import Groups, Key
from jaxbiplot.tables.recipes import Recipe
from jaxbiplot_kernels.lowrank import LowRank

VERSION = 1
for _kind in (Fit, Account, Problem, Spectrum, LowRank, Recipe, Groups, Key, Grid, Field, Side, Coordinate):
    storable(_kind)
_TIMES: dict[str, Any] = {"timestamp": pd.Timestamp, "datetime": datetime.datetime, "date": datetime.date}


def save(fit: Fit, path: str | os.PathLike[str]) -> Path:
    """Write a fit to a file, whole or not at all. It holds no rows of data, and no reference to the source."""
    if not isinstance(fit, Fit):
        raise TypeError(f"save takes a fit and then a path, not a {type(fit).__name__}.")
    path = Path(path).expanduser()
    check_destination(path, fit.files)
    arrays: dict[str, Any] = {}
    header = {"fit": _encode(replace(fit, source=None), arrays)}
    with whole_file(path) as scratch, scratch.open("wb") as file:
        np.savez(file, version=VERSION, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return path


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `save` wrote, with this release or an earlier one. Per-row results then need `data=`."""
    path = Path(path).expanduser()
    with path.open("rb") as file:
        try:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if (version := int(arrays["version"])) <= VERSION:
                fit = _decode(json.loads(arrays["header"].tobytes())["fit"], arrays)
                if not isinstance(fit, Fit):
                    raise TypeError("it holds something else")
                return fit
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, OSError) as error:
            raise ValueError(f"{path} is truncated, damaged or not a saved fit: {error}") from None
    raise ValueError(f"{path} has format version {version}, and this release reads up to {VERSION}. Upgrade jaxbiplot.")


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON in which each object has one key, the kind of its value. Arrays of numbers go into `arrays`."""

    def each(items: Any) -> list[Any]:
        return [item if type(item) is str else _encode(item, arrays) for item in items]

    kind = type(value).__name__
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return {"objects": [value.shape, each(value.flat)]}
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    if isinstance(value, np.ndarray | np.generic):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if CLASSES.get(kind) is type(value):
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {kind: {name: _encode(getattr(value, name), arrays) for name in names}}
    if isinstance(value, tuple | list):
        return each(value)
    if isinstance(value, dict):
        return {"dict": each(value.items())}
    if tag := next((tag for tag, time in _TIMES.items() if isinstance(value, time)), None):
        return {tag: value.isoformat()}
    if isinstance(value, pd.Period):
        return {"period": [str(value), value.freqstr]}
    if hasattr(value, "calendar") and hasattr(value, "has_year_zero"):
        return {"cftime": [[*value.timetuple()[:6], value.microsecond], value.calendar, value.has_year_zero]}
    raise TypeError(f"The fit cannot be saved: it has the name or label {value!r}, a {kind}. Make such names text.")


def _decode(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return tuple(item if type(item) is str else _decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    ((kind, body),) = value.items()
    match kind:
        case "array":
            return arrays[body]
        case "scalar":
            return arrays[body][()]
        case "objects":
            return np.fromiter(_decode(body[1], arrays), object).reshape(body[0])
        case "dict":
            return dict(_decode(body, arrays))
        case "period":
            return pd.Period(*body)
        case "cftime":
            need("grids", "cftime")
            import cftime

            date = cftime.datetime(*body[0], calendar=body[1], has_year_zero=body[2])
            return cftime.num2date(
                0, f"days since {date.isoformat()}", *body[1:2], has_year_zero=body[2]
            )  # The subclass.
    if kind in _TIMES:
        return pd.Timestamp(body) if kind == "timestamp" else _TIMES[kind].fromisoformat(body)
    for module in () if kind in CLASSES else pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        import_module(module.name)  # Each method marks its own classes.
    return CLASSES[kind](**{name: _decode(item, arrays) for name, item in body.items()})
