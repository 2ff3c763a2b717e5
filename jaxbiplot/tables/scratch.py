"""Room for what is too large for memory: a folder under TMPDIR, removed with the last store that reads from it."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jaxbiplot.tables.store import Store

KEPT_BYTES = 1 << 29  # Decoded input of up to this size stays in memory.


class Scratch:
    """A folder that lasts as long as this object does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="jaxbiplot-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def free_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def read_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """The same items, none of which may be None. Another thread makes each while the one before it is in use."""
    with ThreadPoolExecutor(1, "jaxbiplot") as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def gather(batches: Iterator[Any]) -> Store:
    """Arrow tables of one schema as a store: in memory, or in a scratch Parquet file so that no pass parses again."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from jaxbiplot.tables.arrow import ArrowStore
    from jaxbiplot.tables.parquet import open_parquet

    kept, size = [], 0
    for table in batches:
        kept.append(table)
        size += table.get_total_buffer_size()
        if size > KEPT_BYTES:
            break
    else:
        return ArrowStore(pa.concat_tables(kept) if kept else pa.table({}))
    scratch = Scratch()
    path = scratch.path / "rows.parquet"
    text = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
    with pq.ParquetWriter(
        path, table.schema, compression="none", use_dictionary=text, write_statistics=False
    ) as writer:
        writer.write_table(pa.concat_tables(kept))
        kept.clear()
        for table in batches:
            writer.write_table(table)
    return open_parquet([path], scratch=scratch).store
