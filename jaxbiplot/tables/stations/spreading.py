"""From records in any order to one row a station and time, in bounded memory. DuckDB sorts them on disk."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jaxbiplot.tables.scratch import Scratch
from jaxbiplot.tables.stations.records import Records, each

SORT_MEMORY = "512MB"
SORT_THREADS = 4  # Each needs memory of its own, so on many cores they would not fit.
BATCH_RECORDS = 1 << 18
_KEYS = ("station", "time", "element", "line")


class Sorted:
    """Records in a scratch file, by station and time. `elements` are those that occur."""

    def __init__(self, batches: Iterator[Records]):
        import duckdb

        self._scratch = Scratch()
        self._path, unsorted = self._scratch.path / "sorted.parquet", self._scratch.path / "records.parquet"
        self.elements: dict[str, int] = {}
        with ExitStack() as stack:
            writer = None
            for table in map(self._table, batches):
                if writer is None:
                    writer = stack.enter_context(pq.ParquetWriter(unsorted, table.schema, use_dictionary=False))
                writer.write_table(table)
        if not self.elements:
            return
        spill = str(self._scratch.path / "spill")
        threads = min(SORT_THREADS, pa.cpu_count())
        with duckdb.connect(
            config={"memory_limit": SORT_MEMORY, "temp_directory": spill, "threads": threads}
        ) as engine:
            engine.execute("SET enable_progress_bar = false")
            engine.read_parquet(str(unsorted)).order("station, time, element").write_parquet(str(self._path))
        unsorted.unlink()

    def _table(self, records: Records) -> pa.Table:
        element = each(lambda name: self.elements.setdefault(name, len(self.elements)), records.element, "int32")
        names = [*_KEYS, *(f"value{number}" for number in range(len(records.values)))]
        return pa.table([records.station, records.time, element, records.lines, *records.values], names=names)

    def _whole_rows(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Runs of records that part no station and time, and which of the records begin one."""
        with pq.ParquetFile(self._path, pre_buffer=False) as file:
            held, left = file.schema_arrow.empty_table(), file.metadata.num_rows
            for batch in file.iter_batches(BATCH_RECORDS):
                table, left = pa.concat_tables([held, pa.table(batch)]), left - len(batch)
                changes = (pc.not_equal(table[key][1:], table[key][:-1]).to_numpy() for key in ("station", "time"))
                begins = np.append(True, np.logical_or(*changes))
                stop = np.flatnonzero(begins)[-1] if left else len(table)
                held = table[stop:]
                yield table[:stop], begins[:stop]

    def spread(self, elements: Sequence[str], names: Sequence[str], place: Callable[[int], str]) -> Iterator[pa.Table]:
        """Tables of these columns: station, time, and the values of each element in turn."""
        position = np.array([elements.index(name) for name in self.elements])
        for table, begins in self._whole_rows():
            element = position[table["element"].to_numpy()]
            if len(repeats := np.flatnonzero(~begins[1:] & (element[1:] == element[:-1]))):
                first, second = sorted(table.slice(repeats[0], 2).to_pylist(), key=lambda record: record["line"])
                raise ValueError(
                    f"Station {first['station']} has {elements[element[repeats[0]]]} for {first['time']} twice: in "
                    f"{place(first['line'])}, and in {place(second['line'])}. Read one version of the data at a time."
                )
            keys, row = table.select(_KEYS[:2]).filter(begins), np.cumsum(begins) - 1
            values = table.columns[len(_KEYS) :]
            wide = np.full((len(elements), len(values), len(keys)), np.nan, "float32")
            for number, column in enumerate(values):
                wide[element, number, row] = column.to_numpy()
            # As nulls, the gaps of a rare element take no room on disk.
            columns = [pa.array(column, mask=np.isnan(column)) for cells in wide for column in cells]
            yield pa.table([*keys.columns, *columns], names=names)
