"""`pivot`: from a long table to a wide one. One pass finds the keys, a second sorts the values into their places."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

from jaxbiplot.tables.naming import with_index
from jaxbiplot.tables.reading import as_list, read
from jaxbiplot.tables.reshaping import keys, layouts
from jaxbiplot.tables.reshaping.keys import Key
from jaxbiplot.tables.reshaping.reshaped import numeric_names, piece_rows, reshaped
from jaxbiplot.tables.reshaping.widening import Long, Widening
from jaxbiplot.tables.roles import names_a_label, words
from jaxbiplot.tables.store import Store
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import counted, listed, suggestion

SHAPES = ("months", "days", "stations")


def pivot(
    data: Any,
    into: Hashable = "months",
    values: Any = None,
    *,
    station: Any = None,
    time: Any = None,
    element: Any = None,
    combine: Any = None,
    coverage: float | None = None,
    date_format: str | None = None,
) -> Table:
    """Turn a long table into a wide one, with sorted rows. Its `notes` say what was found and done.

    Args:
        data: Anything that `read` takes.
        into: "months" or "days" gives a row for each station and year; "stations" a row for each time. The name of a
            column gives a row for each station and time, and a column for each of that column's values.
        values: The columns to spread. By default, the variables.
        station: The column or columns that tell the stations apart. Like the next two, it is found by name, and []
            says that there is none.
        time: The column of dates; or those of the year, month and day, in that order.
        element: The column that says what each value is, such as TMAX or PRCP.
        combine: "mean", "sum", "min" or "max", or a mapping to them from values or elements. It applies to all rows
            for a cell. Without it, days become a month's mean, or its total for precipitation, and rows that repeat
            a station and time must agree.
        coverage: The share of its days that a month needs. By default 0.8, and 1 for a total.
        date_format: For dates that don't begin with the year, such as "%d/%m/%Y".
    """
    if coverage is not None and not (isinstance(coverage, Real) and 0 <= coverage <= 1):
        raise ValueError(f"coverage={coverage!r} is not a share between 0 and 1.")
    table = read(data, values)
    table.check_files()
    store = with_index(table.store)
    others = None if values is None else _other_variables(data, store)
    long = _roles(table, store, into, others, (station, time, element), date_format)
    for piece in store.select(long.key_columns).pieces(piece_rows(1)):
        frame = piece.to_pandas()
        for key in long.keys:
            key.see(frame)
    for key in long.keys:
        key.settle()
    if into == "stations":
        layout = layouts.by_stations(long.station, long.time, long.values)
    elif into in SHAPES:
        layout = layouts.by_calendar(long.station, long.time, long.values, str(into))
    else:
        layout = layouts.by_column(long.station, long.time, long.values, long.into)
    widening = Widening(table, long, layout, combine, coverage)
    labels, numbers = widening.run()
    notes = [_summary(table, long, into), *widening.notes()]
    if into == "days":
        notes.append("Feb 29 has its own column, which is missing in common years.")
    used = {*long.key_columns, *long.values, *labels.names, *keys.find_clock(store.names)}
    if unused := [name for name in store.names if name not in used and (values is None or name in long.labels)]:
        notes.append(f"Not kept, since they have no single value for a row of the new table: {listed(unused, 6)}.")
    return reshaped(table, labels, numbers, "pivoted", notes)


def _other_variables(data: Any, store: Store) -> set[Hashable]:
    """What would be variables but for values=. They are not kept as labels."""
    if isinstance(data, Table):
        return set(data.variables)
    return {name for name in numeric_names(store) if not names_a_label(name)}


def _roles(
    table: Table, store: Store, into: Hashable, others: set[Hashable] | None, given: Sequence[Any], form: str | None
) -> Long:
    """The part that each column plays. `given` has the station, time and element. `others` is None without values=."""
    spread, chosen = [] if into in SHAPES else [into], others is not None
    if spread and into not in store.names:
        advice = suggestion(into, [*SHAPES, *store.names])
        raise ValueError(f"into={into!r} is neither a column nor one of {listed(SHAPES, quote=True)}.{advice}")
    station, time, element = (None if names is None else as_list(names) for names in given)
    named = [*spread, *(station or ()), *(time or ()), *(element or ())]
    store.positions(named)
    if len({*named, *(table.variables if chosen else ())}) < len(named) + chosen * len(table.variables):
        raise ValueError("A column can be only one of into=, values=, station=, time= and element=.")
    variables = set(table.variables)
    free = [name for name in store.names if name not in named and not (chosen and name in variables)]
    numeric, labels = (
        set(numeric_names(store)),
        [name for name in free if name not in variables and name not in (others or ())],
    )
    element = keys.find_element(labels) if element is None else element
    if time is None:
        time = keys.find_time(store.select(free), labels) if free else []
        if spread and set(time) <= set(clock := keys.find_clock(free)):
            time = clock
    labels = [name for name in labels if name not in (*element, *time)]
    text = [name for name in labels if name not in numeric and "flag" not in words(name)]
    station = (keys.find_station(labels) or (text if spread else [])) if station is None else station
    if not spread and not 1 <= len(time) <= 3:
        raise ValueError(f"Name the column of dates in time=, or the year, month and day, among {listed(store.names)}.")
    if not station and (into == "stations" or not time):
        raise ValueError(f"Name the column that tells the stations apart in station=, among {listed(store.names)}.")
    values = [name for name in table.variables if name not in (*spread, *station, *time, *element)]
    if into == "stations" and not chosen and time == keys.find_clock(time)[:1]:
        values = list(layouts.monthly_columns(values)) or values
    if not values:
        raise ValueError(f"There are no values in {table.name} to pivot. Name them in values=.")
    labels = [name for name in labels if name not in (*station, *keys.find_clock(free))]
    times = Key(time, dates=not spread, date_format=form)
    return Long(store, Key(station), times, Key(element), Key(spread), values, labels)


def _summary(table: Table, long: Long, into: Hashable) -> str:
    parts = {"values": long.values, "stations": long.station.columns, "times": long.time.columns}
    parts["elements"] = long.element.columns
    found = [f"{role} from {listed(names, 4)}" for role, names in parts.items() if names]
    alone = "" if long.station.columns else "; all rows taken as one station"
    return f"Pivoted {counted(table.n_rows, 'row')} into {into}: {'; '.join(found)}{alone}."
