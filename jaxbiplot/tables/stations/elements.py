"""What each element is measured in, as NOAA's readme files give it."""

import re
from functools import cache
from typing import NamedTuple

from jaxbiplot.wording import listed


class Unit(NamedTuple):
    name: str | None  # None for what is no quantity, or is not known to be one.
    divisor: int = 1


UNNAMED = "TEMP"  # Stands for the element of a USHCN file whose name gives none.
MONTHLY = {**dict.fromkeys(["TAVG", "TMAX", "TMIN", UNNAMED], Unit("°C", 100)), "PRCP": Unit("mm", 10)}

_CORE = ("TMAX", "TMIN", "PRCP", "SNOW", "SNWD")
_DAILY = {
    r"TMAX|TMIN|TAVG|TAXN|TOBS|ADPT|AWBT|MDT[NX]|M[NX]PN|S[NX]\d\d": Unit("°C", 10),
    r"PRCP|EVAP|MDEV|MDPR|THIC|WES[DF]": Unit("mm", 10),
    r"SNOW|SNWD|MDSF": Unit("mm"),
    r"FRG[BT]|FRTH|GAHT": Unit("cm"),
    r"AWND|WSF[125GIM]": Unit("m/s", 10),
    r"WDMV|MDWM": Unit("km"),
    r"ASLP|ASTP": Unit("hPa", 10),
    r"AC[MS][CH]|PSUN|RH(AV|MN|MX)": Unit("percent"),
    r"TSUN": Unit("minutes"),
}
# Weather types, times of day, directions, and the days that a multiday total covers.
_NO_QUANTITY = re.compile(r"W[TV]\d\d|FMTM|PGTM|AWDR|WDF[125GIM]|DA(EV|PR|SF|TN|TX|WM)|DWPR")


@cache
def daily_unit(element: str) -> Unit:
    return next((unit for pattern, unit in _DAILY.items() if re.fullmatch(pattern, element)), Unit(None))


def daily_order(element: str) -> tuple[int, bool, str]:
    """Core elements, then other quantities, then the rest."""
    return (*_CORE, element).index(element), daily_unit(element).name is None, element


def unit_notes(units: dict[str, Unit]) -> list[str]:
    def named(unit: str | None) -> list[str]:
        return [element for element in units if units[element].name == unit]

    names = dict.fromkeys(unit.name for unit in units.values() if unit.name)
    parts = "; ".join(f"{listed(named(name))} in {name}" for name in names)
    notes = [f"Units: {parts}."] if parts else []
    if unknown := [element for element in named(None) if not _NO_QUANTITY.fullmatch(element)]:
        notes.append(f"Kept as labels and as written, since their units are not known: {listed(unknown)}.")
    if UNNAMED in units:
        notes.append(
            f"{UNNAMED} is from files whose names don't give their element, and was taken for a temperature. "
            "If it is precipitation, end their names in .prcp."
        )
    return notes
