"""From station files to a table of station-years or station-dates."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxbiplot.tables.roles import MONTHS
from jaxbiplot.tables.scratch import gather
from jaxbiplot.tables.stations import daily, monthly
from jaxbiplot.tables.stations.elements import MONTHLY, daily_order, daily_unit, unit_notes
from jaxbiplot.tables.stations.files import Files
from jaxbiplot.tables.stations.layouts import Layout
from jaxbiplot.tables.stations.places import open_inventories
from jaxbiplot.tables.stations.records import Records, screens
from jaxbiplot.tables.stations.spreading import Sorted
from jaxbiplot.tables.store import Opened, Store
from jaxbiplot.tables.table import Table

_DAILY = (Layout.DLY, Layout.CSV)


class _Reading:
    """One pass over the files."""

    def __init__(self, paths: Sequence[Path], keep_estimated: bool, keep_flagged: bool):
        self.files, self.screens = Files(paths), screens(keep_estimated, keep_flagged)
        self._chunks = self.files.chunks()
        self.first = next(self._chunks, None)
        self.is_daily = self.first is not None and self.first.layout in _DAILY

    def records(self) -> Iterator[Records]:
        first = chunk = self.first
        while first and chunk:
            if (chunk.layout in _DAILY) != self.is_daily:
                raise ValueError(
                    f"Daily and monthly files cannot be read together: {first.files[0]} is {first.layout.value}, "
                    f"and {chunk.files[0]} is {chunk.layout.value}."
                )
            yield (daily.parse if self.is_daily else monthly.parse)(self.files, chunk, self.screens)
            chunk = next(self._chunks, None)

    def spread(self) -> tuple[Store, list[str]]:
        """Columns for each element, and the elements."""
        records = Sorted(self.records())
        elements = sorted(records.elements, key=daily_order)
        names = ["date", *elements]
        if not self.is_daily:
            names = ["year", *(f"{element}_{month}" for element in elements for month in MONTHS)]
        tables = records.spread(elements, ["station", *names], self.files.place) if elements else iter(())
        return gather(tables), elements


def open_files(paths: Sequence[Path], keep_estimated: bool, keep_flagged: bool) -> Opened:
    reading = _Reading(paths, keep_estimated, keep_flagged)
    if reading.first is None:
        places = open_inventories(reading.files)
        return places._replace(notes=(*places.notes, *reading.files.notes()))
    if reading.is_daily:
        found = reading.spread()
    elif (plain := monthly.as_they_lie(reading.records())) is not None:
        found = plain
    else:
        reading = _Reading(paths, keep_estimated, keep_flagged)
        found = reading.spread()
    store, elements = found
    units = {element: daily_unit(element) if reading.is_daily else MONTHLY[element] for element in elements}
    notes = [*unit_notes(units), *(note for part in (*reading.screens, reading.files) for note in part.notes())]
    opened = Opened(store, [element for element in elements if units[element].name is None], tuple(notes), ())
    if not reading.files.inventories:
        return opened
    from jaxbiplot.tables.stations.inventory import join_inventory

    places, name = open_inventories(reading.files), Path(reading.files.inventories[0].files[0]).name
    return join_inventory(opened, Table(places.store, (), name, (), notes=places.notes))
