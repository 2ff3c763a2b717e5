"""NumPy arrays, memory maps and JAX arrays. Their columns are named by position."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.tables.store import Piece, Store, float_type, stamp_rows

if TYPE_CHECKING:
    import pandas as pd


class ArrayStore(Piece):
    """An array in host memory. `columns` picks from it without a copy."""

    def __init__(
        self,
        array: Any,
        columns: np.ndarray | None = None,
        names: tuple[Hashable, ...] | None = None,
        types: tuple[np.dtype[Any] | None, ...] | None = None,
    ):
        self.array, self.columns, self.n_rows = array, columns, len(array)
        self.names = tuple(range(array.shape[1])) if names is None else names
        self.types = (float_type(array.dtype),) * len(self.names) if types is None else types
        self.by_column = isinstance(array, np.ndarray) and abs(array.strides[0]) < abs(array.strides[1])

    def _like(self, array: Any, columns: np.ndarray | None, names: tuple[Hashable, ...]) -> ArrayStore:
        return type(self)(array, columns, names)

    def select(self, names: Sequence[Hashable]) -> Piece:
        if tuple(names) == self.names:
            return self
        chosen = self.positions(names)
        columns = np.array(chosen, int) if self.columns is None else self.columns[chosen]
        return self._like(self.array, columns, tuple(self.names[position] for position in chosen))

    def cut(self, start: int, stop: int) -> Piece:
        return ArrayStore(self.array[start:stop], self.columns, self.names, self.types)

    def take(self, rows: np.ndarray) -> Piece:
        return ArrayStore(self.array[rows], self.columns, self.names)

    def copy_to(self, out: np.ndarray) -> None:
        plain = type(self.array) is np.ndarray and self.array.dtype == out.dtype and self.array.flags.c_contiguous
        if self.columns is not None and plain and out.flags.c_contiguous:
            np.take(self.array, self.columns, 1, out, "clip")  # Several times quicker than indexing.
            return
        values = self.array if self.columns is None else self.array[:, self.columns]
        np.copyto(out, values, casting="unsafe")
        if isinstance(values, np.ma.MaskedArray):
            out[np.ma.getmaskarray(values)] = np.nan

    def to_pandas(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.to_numpy(float_type(self.array.dtype)), columns=list(self.names), copy=False)

    def stamp(self) -> Hashable:
        return self.array.shape, zlib.crc32(self.array[stamp_rows(*self.array.shape)].tobytes())

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        return values


class JaxStore(ArrayStore):
    """A JAX array on the CPU, read in place as a NumPy array is. Results go back to its device."""

    def __init__(self, array: Any, columns: np.ndarray | None = None, names: tuple[Hashable, ...] | None = None):
        super().__init__(np.asarray(array), columns, names)
        self.original = array

    def _like(self, array: Any, columns: np.ndarray | None, names: tuple[Hashable, ...]) -> ArrayStore:
        return JaxStore(self.original, columns, names)

    def stamp(self) -> Hashable:
        return None

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        return _beside(self.original, values)


class DeviceStore(ArrayStore):
    """A JAX array on an accelerator, or a run of its rows. The engine cuts its blocks there."""

    first = 0

    def cut(self, start: int, stop: int) -> DeviceStore:
        piece = DeviceStore(self.array, self.columns, self.names)
        piece.first, piece.n_rows = self.first + start, stop - start
        return piece

    def pieces(self, rows: int) -> Iterator[Piece]:
        """Where the array is split by rows over several devices, each piece lies on one of them."""
        import jax

        shards = [shard for shard in self.array.addressable_shards if shard.replica_id == 0]
        if all(shard.data.shape[1] == self.array.shape[1] for shard in shards):
            arrays = [shard.data for shard in sorted(shards, key=lambda shard: shard.index[0].start or 0)]
        else:
            with jax.enable_x64(True):
                arrays = [jax.device_put(self.array, shards[0].device)]
        for array in arrays:
            yield from Piece.pieces(DeviceStore(array, self.columns, self.names), rows)

    def take(self, rows: np.ndarray) -> Piece:
        import jax

        with jax.enable_x64(True):
            return ArrayStore(np.asarray(self.array[self.first + rows]), self.columns, self.names)

    def copy_to(self, out: np.ndarray) -> None:
        self.take(np.arange(self.n_rows)).copy_to(out)

    def stamp(self) -> Hashable:
        return None

    def wrap(self, values: Any, names: Sequence[Hashable], labels: Store) -> Any:
        return _beside(self.array, values)


def _beside(array: Any, values: Any) -> Any:
    """The values on the first device of a JAX array."""
    import jax

    with jax.enable_x64(True):
        return jax.device_put(values, array.addressable_shards[0].device)


def from_array(array: Any, kind: type[ArrayStore] = ArrayStore) -> ArrayStore:
    if array.ndim != 2:
        raise ValueError(f"The array has shape {array.shape}, and a table needs two dimensions: units by variables.")
    if array.dtype.kind not in "fiub" and "float" not in array.dtype.name:  # bfloat16 is of no NumPy kind.
        raise ValueError(f"The array holds {array.dtype}, and a table needs real numbers.")
    return kind(array)
