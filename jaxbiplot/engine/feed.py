"""The one loop over a table's blocks."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbiplot.engine.devices import choose_devices, is_accelerator, working_on
from jaxbiplot.engine.staging import Stage, choose_layout
from jaxbiplot.environment import cores
from jaxbiplot.progress import progress
from jaxbiplot.tables.arrays import DeviceStore
from jaxbiplot.tables.codes import WELL_KNOWN
from jaxbiplot.tables.partitioned import PartitionedStore
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot.tables.table import Table
from jaxbiplot_kernels.blocks import Block, Layout
from jaxbiplot_kernels.compiling import make_room
from jaxbiplot_kernels.lowrank import LowRank, fill_block
from jaxbiplot_kernels.screening import any_infinite, inspect, mask_beyond, mask_block


class Screen(NamedTuple):
    """Missing-value codes, a column for each variable and NaN where there is none.

    Attributes:
        bounds: For rows that no fit has seen, in which an infinity is an error. Nothing between these two is a code.
        fence: Two rows. Beyond them, every well-known code counts too.
    """

    codes: np.ndarray
    bounds: tuple[np.ndarray, np.ndarray] | None = None
    fence: np.ndarray | None = None


class Lane:
    """A thread that feeds one device. Blocks go to lanes in turn, so what each adds up is the same in every run."""

    def __init__(self, stage: Stage, constants: tuple[Any, ...], placed: dict[Any, tuple[Any, ...]], long: bool):
        """`placed` holds the constants on each device, for all lanes. `long` says that there are many blocks."""
        self.stage, self.state = stage, None
        self._constants, self._placed = constants, placed
        self._worth_placing = long or stage.layout.at_once or stage.layout.width > 1024

    def totals(self, shape: tuple[int, ...], dtype: str) -> Any:
        """The lane's state, which starts as zeros, on the device at work."""
        return self.here(np.zeros(shape, dtype) if self.state is None else self.state)

    def here(self, arrays: Any) -> Any:
        device = self.stage.device
        return jax.tree.map(lambda array: array if array.device == device else jax.device_put(array, device), arrays)

    def constants(self) -> tuple[Any, ...]:
        device = self.stage.device
        if not self._worth_placing:
            return self._constants
        if device not in self._placed:  # It is the default one. Naming it would make each kernel compile again.
            self._placed[device] = jax.device_put(self._constants)
        return self._placed[device]


@dataclass(frozen=True)
class Part:
    """A block, and what goes with it."""

    block: Block
    start: int  # The number of its first row in the table.
    count: int
    plain: bool  # Screening found no gap in it.
    piece: Piece
    beside: Piece | None  # The same rows of other columns.
    lane: Lane

    def fetch(self, results: Any) -> Any:
        """A pytree of arrays, on the host. An accelerator sends them all before any is waited for."""
        return jax.device_get(results) if self.block.layout.at_once else jax.tree.map(np.asarray, results)


class Merged:
    """The results of the blocks so far, merged in the order that they are added."""

    def __init__(self, merge: Callable[[Any, Any], Any]):
        self._merge = merge
        self.value: Any = None

    def add(self, result: Any) -> None:
        self.value = result if self.value is None else self._merge(self.value, result)


class Run(NamedTuple):
    """Rows as they were read, before they are made a block."""

    start: int
    piece: Piece
    weights: Piece | None
    beside: Piece | None


@dataclass(frozen=True, eq=False)
class Feed:
    """A table on its way to the devices.

    Attributes:
        device: See `choose_devices`. With None, an array on an accelerator is worked on where it lies.
        weights: Columns whose product is each row's weight.
        screen: If given, codes become gaps.
        filler: If given, it then fills the gaps.
        beside: Other columns to read along.
        first, rivals: Where this is one part of a table: the number of its first row, and how many parts there are.
    """

    table: Table
    device: Any = None
    weights: Store | None = None
    screen: Screen | None = None
    filler: LowRank | None = None
    beside: Store | None = None
    first: int = 0
    rivals: int = 1

    def homes(self) -> Sequence[Any]:
        if self.device is None and isinstance(self.table.numbers, DeviceStore):
            return [shard.device for shard in self.table.numbers.array.addressable_shards]
        return choose_devices(self.device)

    def layout(self, *, gram: bool = False) -> Layout:
        accelerator = any(map(is_accelerator, self.homes()))
        return choose_layout(self.table.numbers, self.table.dtype, accelerator=accelerator, gram=gram)

    def run(
        self,
        work: Callable[..., Any],
        *constants: Any,
        doing: str,
        collect: Callable[[Any], None] | None = None,
        gram: bool = False,
        every: int = 1,
    ) -> list[Any]:
        """Call `work(part, *constants)` for each block, on all lanes, and `collect` with each result, in row order.

        This thread reads ahead of the lanes and collects behind them. On any exception, Ctrl-C included, blocks that
        have not begun are dropped and the lanes are stopped before it goes on.

        Args:
            doing: What the progress bar says.
            gram: See `choose_layout`.
            every: Use only one block in so many.

        Returns:
            What `work` left in `part.lane.state`, for each lane that it left something in.
        """
        make_room()
        layout, homes = self.layout(gram=gram), self.homes()
        threads = min(8 * len(homes), cores()) if layout.at_once else min(cores() // self.rivals, 16)
        threads = min(max(threads, len(homes)), -(-self.table.n_rows // layout.rows))
        stage = partial(Stage, self.table.numbers, self.table.dtype, layout, first=self.first)
        placed: dict[Any, Any] = {}
        constants, long = (self.screen, self.filler, *constants), self.table.n_rows > 8 * layout.rows
        lanes = [Lane(stage(homes[i % len(homes)]), constants, placed, long) for i in range(threads)]
        pools = [ThreadPoolExecutor(1, "jaxbiplot") for _ in lanes] if threads > 1 else []
        pending: deque[tuple[int, Future[Any]]] = deque()

        failures: list[int] = []  # Where the blocks that raised an error start.

        def attempt(run: Run, lane: Lane) -> Any:
            """None where an earlier block has failed; that block's error is raised before this result is asked for."""
            try:
                return None if failures and run.start > min(failures) else self._work(work, run, lane)
            except BaseException:
                failures.append(run.start)
                raise

        with progress(doing, self.table.n_rows // every) as advance:

            def finish(rows: int, result: Any) -> None:
                if collect is not None:
                    collect(result)
                advance(rows)

            def drain(keep: int) -> None:
                while len(pending) > keep:
                    rows, future = pending.popleft()
                    finish(rows, future.result())

            try:
                for number, run in enumerate(islice(self._runs(layout.rows), 0, None, every)):
                    lane = number % threads
                    if pools:
                        pending.append((run.piece.n_rows, pools[lane].submit(attempt, run, lanes[lane])))
                        drain(keep=2 * threads)
                    else:
                        finish(run.piece.n_rows, self._work(work, run, lanes[lane]))
                drain(keep=0)
            finally:
                for _, future in pending:
                    future.cancel()
                for pool in pools:
                    pool.shutdown()
        for each in lanes:
            each.stage.close()
        return [lane.state for lane in lanes if lane.state is not None]

    def total(
        self, work: Callable[..., Any], *constants: Any, merge: Callable[..., Any] = np.add, **options: Any
    ) -> Any:
        """The results of `work` for all blocks, brought to the host and merged in row order."""
        merged = Merged(merge)
        self.run(lambda part, *given: part.fetch(work(part, *given)), *constants, collect=merged.add, **options)
        return merged.value

    def sum_lanes(self, work: Callable[..., Any], *constants: Any, **options: Any) -> Any:
        """The sum of what `work` adds up in `part.lane.state`."""
        return jax.tree.map(lambda *each: reduce(np.add, map(np.asarray, each)), *self.run(work, *constants, **options))

    def _runs(self, rows: int) -> Iterator[Run]:
        ragged = isinstance(self.table.numbers, DeviceStore | PartitionedStore)  # Pieces end where its parts do.
        stores = self.weights, self.beside
        others = [
            None if store is None or (ragged and isinstance(store, Piece)) else store.pieces(rows) for store in stores
        ]
        start = 0
        for piece in self.table.numbers.pieces(rows):
            stop = start + piece.n_rows
            along = [
                next(pieces) if pieces else store.cut(start, stop) if isinstance(store, Piece) else None
                for store, pieces in zip(stores, others, strict=True)
            ]
            yield Run(start, piece, *along)
            start = stop

    def _work(self, work: Callable[..., Any], run: Run, lane: Lane) -> Any:
        if self.device is None and isinstance(run.piece, DeviceStore):
            lane.stage.device = run.piece.array.device
        with working_on(lane.stage.device):
            weights = None if run.weights is None else checked_weights(run.weights, self.first + run.start)
            block, (screen, filler, *constants) = lane.stage.block(run.piece, run.start, weights), lane.constants()
            block, plain = (block, False) if screen is None else self._screen(block, screen)
            if filler is not None and not plain:
                block = fill_block(block, filler)
            result = work(Part(block, run.start, run.piece.n_rows, plain, run.piece, run.beside, lane), *constants)
            # The next block overwrites this one's buffer, so nothing may still be reading it.
            return jax.block_until_ready((result, lane.state))[0]

    def _screen(self, block: Block, screen: Screen) -> tuple[Block, bool]:
        """The block without codes, and whether it was plain numbers. Each step is taken only if something is left."""
        masked = mask_block(block, screen.codes)
        if screen.bounds is None:
            return masked, False
        plain = not (found := int(inspect(masked, *screen.bounds)))
        if found == 2 and screen.fence is not None:
            masked = mask_block(mask_beyond(block, WELL_KNOWN, screen.fence), screen.codes)
            found = int(inspect(masked, *screen.bounds))
        if found == 2:
            refuse_infinities(self.table, np.asarray(any_infinite(masked)))
        return masked, plain


def checked_weights(column: Piece, start: int) -> np.ndarray:
    weights = reduce(np.multiply, column.to_numpy().T)
    if not 0 <= weights.min(initial=0) <= weights.max(initial=0) < np.inf:
        bad = np.flatnonzero(~((weights >= 0) & (weights < np.inf)))
        raise ValueError(
            f"The weight of data row {start + bad[0] + 1:,} is {weights[bad[0]]:g}. "
            "Weights must be finite and not negative; 0 leaves a row out of the fit."
        )
    return weights


def measure_weights(weights: Store) -> tuple[float, float, int]:
    """The largest, their sum, and how many are not zero."""
    blocks = (reduce(np.multiply, piece.to_numpy().T) for piece in weights.pieces(1 << 17))
    with np.errstate(all="ignore"):  # The first pass names a bad weight.
        found = np.array([(0, 0, 0), *((own.max(), own.sum(), np.count_nonzero(own)) for own in blocks)])
        return found[:, 0].max(), *found[:, 1:].sum(0)


def refuse_infinities(table: Table, infinite: np.ndarray) -> None:
    """Raise an error for the first variable that `infinite` marks."""
    if infinite.any():
        raise ValueError(
            f"Column {table.variables[infinite.argmax()]!r} holds an infinite value. "
            "Correct it, or pass na_values=[inf, -inf] to treat infinities as missing."
        )
