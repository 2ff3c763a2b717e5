"""Room for what is too large for memory: a folder under TMPDIR, removed with the last store that reads from it."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxbiplot.tables.store import Store

KEPT_BYTES = 1 << 27  # Decoded input of up to this size stays in memory.


class Scratch:
    """A folder that lasts as long as this object does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="jaxbiplot-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def free_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def gather(batches: Iterator[Any]) -> Store:
    """Arrow tables of one schema as a store: in memory, or in a scratch Parquet file so that no pass parses again."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from jaxbiplot.tables.arrow import ArrowStore
    from jaxbiplot.tables.parquet import open_parquet

    kept, size = [], 0
    for table in batches:
        kept.append(table)
        size += table.nbytes
        if size > KEPT_BYTES:
            break
    else:
        return ArrowStore(pa.concat_tables(kept) if kept else pa.table({}))
    scratch = Scratch()
    path = scratch.path / "rows.parquet"
    text = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
    with pq.ParquetWriter(path, table.schema, compression="none", use_dictionary=text) as writer:
        writer.write_table(pa.concat_tables(kept))
        kept.clear()
        for table in batches:
            writer.write_table(table)
    return open_parquet([path], scratch=scratch).store
