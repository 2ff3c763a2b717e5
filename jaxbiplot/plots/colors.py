"""What color stands for: the density of units, the mean of a column, or categories.

Each kind says how rows become layers of the raster, how Datashader shades those, and what its key looks like.
"""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, LogNorm, Normalize, to_hex, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from jaxbiplot.engine.rows import Mapper
from jaxbiplot.plots.canvas import AS_TEXT, BLUE, GRAY, MOST_MARKERS, root_figure, shorten
from jaxbiplot.tables.arrays import ArrayStore
from jaxbiplot.tables.codes import is_code, search
from jaxbiplot.tables.frames import from_vector
from jaxbiplot.tables.store import Piece, Store
from jaxbiplot.wording import counted, listed, suggestion

_RUN = 1 << 20
_FAINTEST = 135  # Of 255: the opacity of a pixel with one unit.
# Matplotlib's twenty, dark ones first, without the arrows' red and the grays.
PALETTE = [to_hex(colormaps["tab20"](i)) for i in (*range(0, 20, 2), *range(1, 20, 2)) if i not in (6, 14, 15)]


def _color_map(given: Any, default: str, start: float, stop: float) -> Colormap:
    """By default a map without its palest end, where a lone point would vanish into the white."""
    if given is None:
        return ListedColormap(colormaps[default](np.linspace(start, stop, 256)))
    if isinstance(given, str) and given not in colormaps:
        raise ValueError(f"Matplotlib has no color map {given!r}.{suggestion(given, colormaps)}")
    return colormaps.get_cmap(given)


def _shade(values: np.ndarray, **options: Any) -> np.ndarray:
    """RGBA bytes from Datashader. NaN is transparent."""
    import datashader.transfer_functions as tf
    import xarray as xr

    dims = ("y", "x", "layer")[: values.ndim]
    grid = xr.DataArray(values, {dim: np.arange(size) for dim, size in zip(dims, values.shape, strict=True)}, dims)
    return np.array(tf.shade(grid, **options).data, order="C").view(np.uint8).reshape(*values.shape[:2], 4)


def _shade_shares(shares: np.ndarray, **options: Any) -> np.ndarray:
    """Shade on a scale from 0 to 1. An extra row pins its ends: `span=` would cost half a second of Numba compiling."""
    pinned = np.vstack([shares.clip(0, 1), np.arange(shares.shape[1]) % 2])
    return _shade(pinned, how="linear", **options)[:-1]


def _log(counts: np.ndarray) -> np.ndarray:
    return np.log(np.where(counts > 0, counts, np.nan))


def _opacity(counts: np.ndarray) -> np.ndarray:
    full = max(np.quantile(counts[counts > 0], 0.8), 2) if counts.any() else 2
    return _shade_shares(_log(counts) / np.log(full), cmap="#000000", min_alpha=_FAINTEST)[..., 3]


def _color_bar(ax: Axes, cmap: Colormap, norm: Normalize, label: str, **options: Any) -> Any:
    bar = root_figure(ax).colorbar(ScalarMappable(norm, cmap), cax=ax.inset_axes((1.025, 0.15, 0.022, 0.7)), **options)
    bar.set_label(label, fontsize=10, **AS_TEXT)
    bar.ax.tick_params(labelsize=9)
    bar.outline.set_visible(False)
    return bar


class Density:
    """The number of units in a pixel, on a log scale."""

    column: Store | None = None
    measure: str | None = None  # A result of the fit, which the raster pass gives in place of the column.
    depth = 1
    key_width = 1.15  # Inches.

    def __init__(self, cmap: Any = None):
        self.cmap = _color_map(cmap, "YlGnBu", 0.42, 1)

    @property
    def beside(self) -> Store | None:
        """What the raster pass must read along."""
        return None if self.measure else self.column

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's workers are sent the coloring, and already have the column."""
        return {name: value for name, value in vars(self).items() if name != "column"}

    def encode(self, piece: Piece) -> tuple[np.ndarray, ...]:
        """Each row's layer, and its amount if there is one; see `add_points`."""
        return ()

    def counts(self, totals: np.ndarray) -> np.ndarray:
        return np.einsum("ijk->ij", totals)  # `sum` is slow over so short an axis.

    def shade(self, totals: np.ndarray) -> np.ndarray:
        return _shade_shares(_log(totals[..., 0]) / np.log(max(totals.max(), 2)), cmap=self.cmap)

    def all_codes(self) -> tuple[np.ndarray, ...]:
        """`encode` of every row of a small table."""
        pieces = () if self.column is None else self.column.pieces(_RUN)
        return tuple(map(np.concatenate, zip(*map(self.encode, pieces), strict=True)))

    def marker_colors(self, *codes: np.ndarray) -> Any:
        """For units few enough to draw marker by marker, from what `encode` gives for them."""
        return to_rgba_array(BLUE)

    def draw_key(self, ax: Axes, totals: np.ndarray | None) -> None:
        """`totals` is None where markers were drawn."""
        if totals is not None:
            most = max(totals.max(), 2)
            ticks = LogLocator(subs=(1, 2, 5) if most < 2000 else (1,))
            whole = FuncFormatter(lambda count, _: f"{count:,.0f}")
            bar = _color_bar(ax, self.cmap, LogNorm(1, most), "units in a pixel", ticks=ticks, format=whole)
            bar.ax.yaxis.set_minor_formatter(NullFormatter())

    def notes(self, totals: np.ndarray | None) -> list[str]:
        if self.column is None or totals is None:
            return []
        return [f"Opacity rises with the units in a pixel (1 to {self.counts(totals).max():,})."]


class Mean(Density):
    """The mean of a column over the units in a pixel. Layers: units with a value, units without, and the sum."""

    column: Store
    depth = 3
    _STEPS = 1 << 16  # Values are summed as integers, in steps of this share of the color bar.

    def __init__(self, column: Store, codes: tuple[float, ...] | None, cmap: Any = None):
        self.column, self.name, self.cmap = column, shorten(column.names[0], 50), _color_map(cmap, "viridis", 0.87, 0)
        self.codes = np.empty(0)
        sample = np.concatenate(column.each(self._sample, column.n_rows // 100_000 | 1))
        self.codes = np.array(search(ArrayStore(sample[:, None]), codes).get(0, ()) if codes is None else codes)
        sample = sample[~self._is_code(sample)]
        if not len(sample):
            raise ValueError(f"Column {column.names[0]!r} has no values to color by.")
        ends = sample.min(), sample.max()
        low, high = np.quantile(sample, [0.01, 0.99]) if len(sample) > 2000 else ends
        self.low, self.high = (low, high) if low < high else ends if ends[0] < ends[1] else (low - 1, low + 1)
        self.extend = ("neither", "min", "max", "both")[int(ends[0] < self.low) + 2 * int(ends[1] > self.high)]
        self.blanks = False

    def _sample(self, column: Store, step: int) -> np.ndarray:
        """It includes the extremes."""
        kept: list[Any] = [np.empty(0)]
        for piece in column.pieces(_RUN):
            if len(values := (values := self._values(piece))[~np.isnan(values)]):
                kept += [values[::step].copy(), [values.min(), values.max()]]
        return np.concatenate(kept)

    def _is_code(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(is_code(values, self.codes[:, None]).any(0))

    def _values(self, piece: Piece) -> np.ndarray:
        if piece.types[0] is None:  # Dates, as years.
            dates = pd.to_datetime(piece.to_pandas().iloc[:, 0], utc=True)
            return 1970 + (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy() / (365.2425 * 86400)
        values = piece.to_numpy()[:, 0]
        values[np.isinf(values) | self._is_code(values)] = np.nan
        return values

    def encode(self, piece: Piece) -> tuple[np.ndarray, ...]:
        steps = (self._values(piece) - self.low) * (self._STEPS / (self.high - self.low))
        blank = np.isnan(steps)
        steps[blank] = 0
        return blank, steps.clip(-(1 << 29), 1 << 29, out=steps).round(out=steps).astype("int32")

    def counts(self, totals: np.ndarray) -> np.ndarray:
        return totals[..., 0] + totals[..., 1]

    def shade(self, totals: np.ndarray) -> np.ndarray:
        valued = np.where(totals[..., 0] > 0, totals[..., 0], np.nan)
        image = _shade_shares(totals[..., 2] / valued / self._STEPS, cmap=self.cmap)
        image[np.isnan(valued), :3] = 255 * to_rgba_array(GRAY)[0, :3]
        image[..., 3] = _opacity(self.counts(totals))
        return image

    def marker_colors(self, *codes: np.ndarray) -> Any:
        blank, steps = codes
        self.blanks = bool(blank.any())
        return self.cmap.with_extremes(bad=GRAY)(np.where(blank, np.nan, steps / self._STEPS))

    def draw_key(self, ax: Axes, totals: np.ndarray | None) -> None:
        label = self.name if totals is None else f"{self.name}, mean in a pixel"
        _color_bar(ax, self.cmap, Normalize(self.low, self.high), label, extend=self.extend)

    def notes(self, totals: np.ndarray | None) -> list[str]:
        found = super().notes(totals)
        if self.blanks if totals is None else totals[..., 1].any():
            units = "Some units have" if totals is None else f"{counted(totals[..., 1].sum(), 'unit')} have"
            codes = f" (or {listed([f'{code:.7g}' for code in self.codes])})" if len(self.codes) else ""
            found.append(f"{units} no {self.name}{codes}, and are gray where alone.")
        return found


class Categories(Density):
    """A color for each of the commonest categories, mixed in a pixel by their shares. The last layer has the rest."""

    column: Store
    _MOST_COUNTED = 100_000  # An identifier has no commonest values, and counting them all would fill the memory.

    def __init__(self, column: Store):
        self.column, self.name = column, shorten(column.names[0])
        seen: Counter[Any] = sum(column.each(self._count), Counter())
        values = column.take(np.arange(1)).to_pandas().iloc[:, 0]
        chosen = [value for value, _ in seen.most_common(len(PALETTE))]
        if isinstance(values.dtype, pd.CategoricalDtype) and set(chosen) <= set(values.cat.categories):
            self.values = sorted(chosen, key=values.cat.categories.get_loc)
        else:
            self.values = sorted(
                chosen, key=lambda value: (0, value) if isinstance(value, int | float) else (1, str(value))
            )
        self.labels = list(map(shorten, self.values))
        if sum(seen[value] for value in chosen) < column.n_rows:
            self.labels.append("other or missing" if len(seen) > len(chosen) else "missing")
        self.colors, self.depth = [*PALETTE[: len(chosen)], GRAY], len(chosen) + 1
        self.key_width = 0.75 + 0.085 * max(map(len, [*self.labels, self.name]))

    def _count(self, column: Store) -> Counter[Any]:
        seen: Counter[Any] = Counter()
        for piece in column.pieces(_RUN):
            counts = piece.to_pandas().iloc[:, 0].value_counts()
            seen.update(counts[counts > 0].head(self._MOST_COUNTED).to_dict())
            if len(seen) >= self._MOST_COUNTED:
                break
        return seen

    def encode(self, piece: Piece) -> tuple[np.ndarray, ...]:
        column = piece.column(piece.names[0])
        few = isinstance(column, pd.Categorical) and len(column.categories) <= 1000
        codes, values = (column.codes, column.categories) if few else pd.factorize(pd.Series(column, copy=False))
        layers = np.append(pd.Index(self.values, dtype=object).get_indexer(values.astype(object)), -1) % self.depth
        return (layers.astype("int8").take(codes, mode="wrap"),)

    def shade(self, totals: np.ndarray) -> np.ndarray:
        image = _shade(totals.astype("float32"), color_key=self.colors, how="linear", color_baseline=0)
        image[..., 3] = _opacity(self.counts(totals))
        return image

    def marker_colors(self, *codes: np.ndarray) -> Any:
        return to_rgba_array(self.colors)[codes[0]]

    def draw_key(self, ax: Axes, totals: np.ndarray | None) -> None:
        rest_drawn = totals is None or totals[..., -1].any()  # Rows that are left out may be all that it has.
        labels = self.labels if rest_drawn else self.labels[: self.depth - 1]
        handles = [Line2D([], [], marker="o", linestyle="", color=color) for color in self.colors[: len(labels)]]
        place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1.01, 0.5), "alignment": "left"}
        legend = ax.legend(handles, labels, title=self.name, frameon=False, fontsize=9, handletextpad=0.2, **place)
        for text in (*legend.get_texts(), legend.get_title()):
            text.set(**AS_TEXT)


def choose_coloring(mapper: Mapper, color: Any, categorical: bool, cmap: Any) -> Density:
    """Numbers and dates give means, unless they are to be `categorical`. Everything else gives categories."""
    if color is None or isinstance(color, Density):
        return color or Density(cmap)
    table, named = mapper.feed.table, np.ndim(color) == 0
    if named and color in ("distance", "predictivity", "residual") and color not in table.store.names:
        rows = mapper if table.n_rows <= MOST_MARKERS else mapper.on(table.numbers.sample())
        coloring = Mean(ArrayStore(np.asarray(rows.array(color), float), None, (color,)), (), cmap)
        coloring.measure = color
        return coloring
    column = table.store.select([color]) if named else from_vector(color, "color", table.store)
    numeric = column.types[0] is not None or column.take(np.array([0])).to_pandas().dtypes.iloc[0].kind == "M"
    return Mean(column, table.na_values, cmap) if numeric and not categorical else Categories(column)
