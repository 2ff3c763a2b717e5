"""Block shapes, and getting a piece of a table into one with as little copying as can be."""

from collections import deque
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from jaxbiplot.environment import cores
from jaxbiplot.tables.arrays import ArrayStore, DeviceStore
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot_kernels.blocks import Block, Layout, window
from jaxbiplot_kernels.indicators import CodedBlock

ALIGNMENT = 64  # XLA reads host memory in place only from such an address, and otherwise copies it slowly.
MOST_VARIABLES = 1 << 26  # Eight rows of this many cells still have 32-bit positions.
BLOCK_BYTES = {"short": 4 << 20, "copied": 11 << 20, "in place": 16 << 20, "wide": 64 << 20}
BLOCK_BYTES |= {"uploaded": 32 << 20, "resident": 256 << 20}  # On an accelerator.
# Buffers wait here between passes, since the first write to fresh memory costs several blocks' work.
_SPARE_BYTES = 17 << 20
_spare: deque[np.ndarray] = deque(maxlen=min(cores(), 16))


def _power_of_two(most: int) -> int:
    return 1 << max(most.bit_length() - 1, 0)


def aligned(size: int, dtype: np.dtype[Any]) -> np.ndarray:
    """An empty vector that XLA can read in place."""
    raw = np.empty(size * dtype.itemsize + ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][: len(raw) - ALIGNMENT].view(dtype)


def _flat(store: Store, dtype: np.dtype[Any]) -> np.ndarray | None:
    """The store's memory as one row-major run of `dtype`, where that is how it lies."""
    if not isinstance(store, ArrayStore) or store.columns is not None or type(store.array) is not np.ndarray:
        return None
    array = store.array
    return array.reshape(-1) if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned else None


def in_place(store: Store, dtype: np.dtype[Any]) -> bool:
    """Whether a CPU reads its blocks where they lie."""
    return _flat(store, dtype) is not None


def choose_layout(store: Store, dtype: np.dtype[Any], *, accelerator: bool, gram: bool) -> Layout:
    """The shape of a table's blocks. `gram` marks a pass that forms all products of pairs of variables.

    On a CPU two shapes serve any number of rows, since kernels skip the tiles that a block doesn't fill. An
    accelerator works on all tiles, so there a short table takes one of a few smaller shapes.
    """
    width = len(store.names)
    if width > MOST_VARIABLES:
        raise ValueError(f"The table has {width:,} variables, and the limit is {MOST_VARIABLES:,}. Transpose it.")
    resident = isinstance(store, DeviceStore)
    by_column = store.by_column
    if accelerator:
        most = max(_power_of_two(BLOCK_BYTES["resident" if resident else "uploaded"] // (width * dtype.itemsize)), 8)
        rows = tile = min(most, 1024)
        while rows < min(most, store.n_rows):
            rows = min(8 * rows, most)
        return Layout(rows, width, tile, by_column, at_once=True)
    if width <= 16:
        tile = 1024
    elif gram:  # Where tile x width^2 is between about 2^20 and 2^24, XLA splits the product among threads, and loses.
        tile = 512 if width <= 32 or width >= 128 else 256 if width <= 48 or by_column else 128
    else:
        tile = min(max(_power_of_two((1 << 19) // width), 8), 512)
    # Each block has a fixed cost, so they are larger if there are enough to share out. A copy should stay in cache.
    long = store.n_rows * width * dtype.itemsize >= 8 * BLOCK_BYTES["copied"]
    size = BLOCK_BYTES["short" if not long else "in place" if in_place(store, dtype) else "copied"]
    # Each block's m x m result must cost little beside its products.
    least = 2 * tile if not gram else 4096 if 256 < width <= 2048 else 2048
    if width > 8192 and not gram:  # Each block's results cost as much as a hundred of its rows.
        size, tile = BLOCK_BYTES["wide"], 16 if width <= 1 << 17 else 8
    size = max(size, store.block_bytes)
    rows = max(min(_power_of_two(size // (width * dtype.itemsize)), 1 << 18), least)
    return Layout(rows, width, tile, by_column, at_once=False)


class Stage:
    """Turns pieces into blocks for one thread. A block is valid until the next is made."""

    def __init__(self, store: Store, dtype: np.dtype[Any], layout: Layout, device: Any, first: int):
        self.dtype, self.layout, self.device, self.first = dtype, layout, device, first
        self.flat = _flat(store, dtype)
        # Spare rows make room for an offset. And columns a power of two apart would evict one another from the cache.
        spare = ALIGNMENT // dtype.itemsize
        apart = layout.rows >= 1024 and not layout.at_once
        self.size = (layout.rows + (spare * apart if layout.by_column else -(-spare // layout.width))) * layout.width
        self._room: np.ndarray | None = None

    def block(self, piece: Piece, start: int, weights: np.ndarray | None) -> Block:
        kind, codes = Block, []
        if hasattr(piece, "coded"):  # Categories travel as their codes.
            (values, *codes), offset, kind = self._coded(piece), 0, CodedBlock
        elif isinstance(piece, DeviceStore):
            values = window(piece.array, piece.first, piece.columns, rows=self.layout.rows, dtype=self.dtype)
            offset = 0
        else:
            values, offset = self._in_place(start) or (self._copy(piece), 0)
        weights = None if weights is None else self.pad(weights)
        tile = (self.first + start) // self.layout.tile
        block = kind(values, offset, piece.n_rows, weights, self.layout, tile, *codes)
        return jax.device_put(block, self.device) if self.layout.at_once else block

    def pad(self, column: np.ndarray) -> np.ndarray:
        """One value a row, at the block's length."""
        padded = aligned(self.layout.rows, column.dtype)
        padded[: len(column)], padded[len(column) :] = column, 0
        return padded

    def _in_place(self, start: int) -> tuple[np.ndarray, int] | None:
        """A window of the user's array from the aligned address at or before the block, where one fits inside it."""
        if self.flat is None:
            return None
        first = start * self.layout.width
        offset = (self.flat.ctypes.data + first * self.dtype.itemsize) % ALIGNMENT // self.dtype.itemsize
        if first < offset or first - offset + self.size > len(self.flat):
            return None
        return self.flat[first - offset : first - offset + self.size], offset

    def close(self) -> None:
        """Pass the buffer on, once nothing reads it."""
        if self._room is not None and len(self._room) == _SPARE_BYTES:
            _spare.append(self._room)
        self._room = None

    def _buffer(self, size: int) -> np.ndarray:
        """Of so many bytes, which is the same number each time."""
        if self._room is None and size <= _SPARE_BYTES:
            with suppress(IndexError):
                self._room = _spare.pop()
        if self._room is None:
            self._room = aligned(max(size, _SPARE_BYTES), np.dtype("uint8"))
        return self._room[:size]

    def _coded(self, piece: Any) -> tuple[np.ndarray, ...]:
        (numeric, factors), rows = piece.counts, self.layout.rows
        first, second = np.split(self._buffer((split := 8 * numeric * (rows + 8)) + 4 * factors * rows), [split])
        values, codes = first.view(float).reshape(numeric, rows + 8), second.view("int32").reshape(factors, rows)
        return values, codes, *piece.coded(values, codes)

    def _copy(self, piece: Piece) -> np.ndarray:
        buffer, rows, width = (
            self._buffer(self.size * self.dtype.itemsize).view(self.dtype),
            self.layout.rows,
            self.layout.width,
        )
        by_column = self.layout.by_column
        matrix = buffer.reshape(width, -1).T if by_column else buffer[: rows * width].reshape(rows, width)
        piece.copy_to(matrix[: piece.n_rows])
        return buffer
