"""Parquet files, read a run of rows at a time."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jaxbiplot.environment import cores
from jaxbiplot.tables.arrow import ArrowStore, arrow_types, naming
from jaxbiplot.tables.finding import File, pure
from jaxbiplot.tables.store import Opened, Piece, Store
from jaxbiplot.wording import listed

_FORMAT = "a Parquet"
KEPT_CELLS = 1 << 25  # Up to this many cells are decoded once and kept. More are decoded again in each pass.


class _File(NamedTuple):
    path: File
    metadata: pq.FileMetaData
    partition: dict[str, str]  # Columns that a folder name such as year=1990 gives to the whole file.


class ParquetStore(Store):
    def __init__(self, files: list[_File], schema: pa.Schema, scratch: object = None):
        self._files, self._schema, self._scratch = files, schema, scratch
        self.n_rows = sum(file.metadata.num_rows for file in files)
        self.names, self.types = tuple(schema.names), arrow_types(schema)
        self._sample: Piece | None = None
        self._decoded: dict[Hashable, pa.ChunkedArray] = {}  # Whole columns, which all selections share.

    def select(self, names: Sequence[Hashable]) -> Store:
        if tuple(names) == self.names:
            return self
        schema = pa.schema([self._schema.field(i) for i in self.positions(names)])
        chosen = ParquetStore(self._files, schema, self._scratch)
        chosen._decoded = self._decoded
        return chosen

    def _read(self, file: _File, rows: int, groups: list[int] | None = None) -> Iterator[pa.Table]:
        stored = [name for name in self._schema.names if name not in file.partition]
        options = {"metadata": file.metadata, "pre_buffer": False, "buffer_size": 1 << 20}
        with (
            naming(file.path, _FORMAT),
            _source(file.path) as source,
            pq.ParquetFile(source, page_checksum_verification=True, **options) as reader,
        ):
            for batch in reader.iter_batches(rows, groups, stored):
                if batch.schema.equals(self._schema):
                    yield pa.Table.from_batches([batch])
                    continue
                columns = [
                    pa.repeat(file.partition[name], len(batch)) if name in file.partition else batch[name]
                    for name in self._schema.names
                ]
                yield pa.table(columns, names=self._schema.names).cast(self._schema)

    def _decode(self, rows: int) -> Iterator[ArrowStore]:
        """Runs of exactly `rows`, whatever the files' and row groups' own sizes."""
        waiting: list[pa.Table] = []
        held = 0
        for file in self._files:
            for table in self._read(file, rows):
                waiting.append(table)
                held += len(table)
                if held >= rows:
                    joined, held = pa.concat_tables(waiting), held - rows
                    waiting = [joined.slice(rows)] if held else []
                    yield ArrowStore(joined.slice(0, rows), self)
        if held:
            yield ArrowStore(pa.concat_tables(waiting))

    @cached_property
    def _kept(self) -> ArrowStore | None:
        if not 0 < self.n_rows * len(self.names) <= KEPT_CELLS:
            return None
        columns = self._decoded.copy()
        if lacking := [name for name in self.names if name not in columns]:
            fresh: Any = self.select(lacking)
            columns |= zip(lacking, next(fresh._decode(self.n_rows)).table.columns, strict=True)
            if self.n_rows * len(columns) > KEPT_CELLS:
                self._decoded.clear()
                columns = {name: columns[name] for name in self.names}
            self._decoded.update(columns)
        return ArrowStore(pa.table([columns[name] for name in self.names], schema=self._schema), self)

    def pieces(self, rows: int) -> Iterator[Piece]:
        if self._kept is not None or rows >= self.n_rows:
            yield from self._decode(rows) if self._kept is None else self._kept.pieces(rows)
            return
        # The first whole pass leaves a sample behind, which saves a plot the pass that would find its frame.
        sampled, start = [], 0
        for piece in self._decode(rows):
            if self._sample is None:
                first, last = np.searchsorted(self.sample_rows, [start, start + piece.n_rows])
                sampled.append(piece.table.take(self.sample_rows[first:last] - start))
            start += piece.n_rows
            yield piece
        if self._sample is None:
            self._sample = ArrowStore(pa.concat_tables(sampled).combine_chunks())
        pa.default_memory_pool().release_unused()

    def sample(self) -> Piece:
        return super().sample() if self._sample is None else self._sample

    def take(self, rows: np.ndarray) -> Piece:
        at_hand = "_kept" in vars(self) or all(name in self._decoded for name in self.names)
        if at_hand and self._kept is not None:
            return self._kept.take(rows)

        def from_group(file: _File, group: int, wanted: np.ndarray) -> list[pa.Table]:
            found, batches = [], self._read(file, max((1 << 20) // len(self.names), 1), [group])
            while len(wanted):
                table = next(batches)
                found.append(table.take(wanted[wanted < len(table)]))
                wanted = wanted[wanted >= len(table)] - len(table)
            return found

        jobs, stop = [], 0
        with ThreadPoolExecutor(min(cores(), 8), "jaxbiplot") as pool:
            for file in self._files:
                for group in range(file.metadata.num_row_groups):
                    start, stop = stop, stop + file.metadata.row_group(group).num_rows
                    if len(wanted := rows[np.searchsorted(rows, start) : np.searchsorted(rows, stop)] - start):
                        jobs.append(pool.submit(from_group, file, group, wanted))
            try:
                taken = [table for job in jobs for table in job.result()]
            finally:
                pool.shutdown(cancel_futures=True)
        return ArrowStore(pa.concat_tables(taken) if taken else self._schema.empty_table())


def _source(path: File) -> Any:
    return nullcontext(path) if isinstance(path, Path) else path.open("rb")


def _partition(path: File, root: File | None) -> dict[str, str]:
    folders = pure(path).parent.relative_to(pure(root)).parts if root else ()
    pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder)
    return {name: value for name, value in pairs}  # noqa: C416


def open_parquet(paths: Sequence[File], root: File | None = None, scratch: object = None) -> Opened:
    """The files as one table, matched by column name. Columns that only index or partition the rows are labels."""
    files, schemas = [], []
    for path in paths:
        with naming(path, _FORMAT), _source(path) as source:
            metadata = pq.read_metadata(source)
        schema = metadata.schema.to_arrow_schema()
        partition = {name: value for name, value in _partition(path, root).items() if name not in schema.names}
        files.append(_File(path, metadata, partition))
        schemas.append(pa.schema([*schema, *((name, pa.string()) for name in partition)]))
        check_same_columns(paths[0], schemas[0].names, path, schemas[-1].names)
    try:
        joined = pa.unify_schemas(schemas, promote_options="permissive") if len(schemas) > 1 else schemas[0]
    except pa.ArrowException as error:
        raise ValueError(f"The files disagree about a column's type: {error}") from None
    for name in files[0].partition:
        if all(file.partition.get(name, "").isdecimal() and not file.partition[name].startswith("0") for file in files):
            joined = joined.set(joined.get_field_index(name), pa.field(name, pa.int64()))
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    labels = [name for name in [*index, *files[0].partition] if name in joined.names]
    return Opened(ParquetStore(files, joined, scratch), labels)


def check_same_columns(first: File, expected: Sequence[str], path: File, found: Sequence[str]) -> None:
    if differing := sorted(set(expected) ^ set(found)):
        raise ValueError(f"{path} and {first} have different columns: only one has {listed(differing, quote=True)}.")
