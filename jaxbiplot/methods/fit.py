"""A fit: immutable numbers, and the map that they give from a row to its place."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.feed import Feed
from jaxbiplot.engine.rows import Mapper, widen
from jaxbiplot.methods.codes import fence, screened_as_new
from jaxbiplot.methods.em import normal_model
from jaxbiplot.methods.preparation import Account, Prepared
from jaxbiplot.methods.rotation import turn_to
from jaxbiplot.methods.row_maps import Whitening, low_rank_model, rounded, whitening
from jaxbiplot.methods.solving import check_count
from jaxbiplot.methods.source import Source, match, with_fitted_recipe
from jaxbiplot.methods.spectrum import Problem, Spectrum
from jaxbiplot.methods.summary import describe, notes, summarize, treatment
from jaxbiplot.summaries import Summarized, Summary
from jaxbiplot.tables.grids.geometry import Grid, Side, list_side
from jaxbiplot.tables.recipes import Recipe
from jaxbiplot.tables.store import FLOAT64
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import check_choice, counted
from jaxbiplot_kernels.gaps import Normal
from jaxbiplot_kernels.projection import RowMap


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Summarized):
    """The result of a method. It prints as a summary.

    Small results are float64 NumPy arrays in the order of `variables`. Per-row results come back in the kind of
    container and float type that went in, one row for each input row, with NaN for a row that is left out. They are
    for the fitted rows, or for `data` if it is given.

    Attributes:
        variables: The columns that were fitted, in order.
        n_units: The rows that were fitted.
        dims: The dimensions kept, numbered from 1.
        account: What was read, masked, set aside and left out.
    """

    method: ClassVar[str] = "pca"
    look: ClassVar[str] = "looks.Look"  # The module and class in `plots` that say how to draw it.

    variables: tuple[Hashable, ...]
    n_units: int
    dims: tuple[int, ...]
    problem: Problem
    account: Account
    spectrum: Spectrum
    extent: tuple[np.ndarray, np.ndarray]
    grid: Grid | None
    recipe: Recipe | None
    source: Source | None

    @property
    def standardized(self) -> bool:
        """Whether each variable was divided by its standard deviation."""
        return self.problem.standardize

    @property
    def rank(self) -> int:
        """The number of dimensions kept."""
        return len(self.dims)

    @property
    def names(self) -> list[str]:
        """Of the dimensions kept."""
        return [f"{'PC' if self.spectrum.rotation is None else 'RC'}{number}" for number in self.dims]

    @property
    def solver(self) -> str:
        """The one that ran: "exact" or "randomized" in PCA."""
        return self.spectrum.solver

    @property
    def residuals(self) -> np.ndarray | None:
        """|C q - eigenvalue q| / eigenvalue for each component of a randomized fit."""
        return self.spectrum.residuals

    @property
    def distance_rank(self) -> int:
        """The dimensions that distances use: the table's numerical rank, or those kept if it is wide."""
        return self.spectrum.rank if self.spectrum.whitener is None else len(self.spectrum.whitener)

    @property
    def mean(self) -> np.ndarray:
        """Of each variable."""
        return self.spectrum.origin + self.spectrum.shift

    @property
    def std(self) -> np.ndarray:
        """Each variable's standard deviation, in its own units."""
        return np.sqrt(self.spectrum.variances)

    @property
    def covariance(self) -> np.ndarray:
        """In the variables' own units, whether or not the fit is standardized."""
        if self.spectrum.covariance is None:
            raise ValueError('The randomized solver forms no covariance matrix. Fit with solver="exact" to have one.')
        return self.spectrum.covariance

    @property
    def correlation(self) -> np.ndarray:
        """NaN for a constant."""
        deviation = np.where(self.std > 0, self.std, np.nan)
        return self.covariance / deviation / deviation[:, None]

    @property
    def eigenvalues(self) -> np.ndarray:
        """Variances of the components, largest first: all that the solver found."""
        return self.spectrum.eigenvalues

    @property
    def explained(self) -> np.ndarray:
        """Each eigenvalue's share of the whole variance."""
        return self.eigenvalues / self.spectrum.trace

    @property
    def components(self) -> np.ndarray:
        """Q: variables x rank, orthonormal. The largest entry of each is positive."""
        return self.spectrum.vectors[:, self._chosen]

    @property
    def arrows(self) -> np.ndarray:
        """H / sqrt(n): variables x rank. An arrow's length reads as a standard deviation, before any column weight."""
        return self.spectrum.loadings[:, self._chosen] / self.spectrum.units[:, None]

    @property
    def variances(self) -> np.ndarray:
        """The eigenvalues of the dimensions kept."""
        return self.eigenvalues[self._chosen]

    @property
    def quality(self) -> float:
        """Gabriel's fit to the data: the share of the variance in the dimensions kept."""
        return float(self.variances.sum() / self.spectrum.trace)

    @property
    def covariance_quality(self) -> float:
        """Gabriel's fit of the arrows to the covariances. It needs every eigenvalue: NaN if randomized or rotated."""
        shares, known = self.explained**2, self.solver == "exact" and self.spectrum.rotation is None
        return float(shares[self._chosen].sum() / shares.sum()) if known else np.nan

    @property
    def axis_predictivity(self) -> np.ndarray:
        """The share of each variable's variance in the dimensions kept. NaN for a constant."""
        variances = self.spectrum.variances
        return (self.spectrum.loadings[:, self._chosen] ** 2).sum(1) / np.where(variances > 0, variances, np.nan)

    @property
    def adequacy(self) -> np.ndarray:
        """The squared length of each variable's unit vector in the dimensions kept."""
        return (self.components**2).sum(1)

    @property
    def notes(self) -> list[str]:
        """Sentences on what was masked, set aside and left out, and on anything else to know before reading the fit."""
        return notes(self)

    @property
    def treatment(self) -> str:
        """What was done to the table before its SVD."""
        return treatment(self)

    def view(self, *dims: int) -> Fit:
        """The same fit seen in other dimensions, numbered from 1: `fit.view(1, 3)`. Distances don't change."""
        known = self.spectrum.vectors.shape[1]
        for number in dims:
            check_count("dims", number, 1)
        if not dims or len(set(dims)) < len(dims):
            raise ValueError(f"dims={dims!r} must name each dimension once.")
        if max(dims) > known:
            advice = (
                f" Fit again with rank={max(dims)}."
                if self.solver == "randomized" or self.spectrum.rotation is not None
                else ""
            )
            raise ValueError(f"There is no dimension {max(dims)}: the fit has {counted(known, 'dimension')}.{advice}")
        return self if dims == self.dims else replace(self, dims=tuple(map(int, dims)))

    def turn(self, matrix: Any = None, *, azimuth: float = 0, elevation: float = 0) -> Fit:
        """The bimodel seen from another side: the points G T and the arrows H T. Distances don't change.

        Args:
            matrix: T, whose orthogonal columns are the new axes, as combinations of the first dimensions.
            azimuth, elevation: In its place, degrees to turn the first three dimensions about the second, and then to
                tilt them about the horizontal. With both zero, the view is the biplot.
        """
        if matrix is None:
            (across, up), (aside, above) = (f(np.radians([azimuth, elevation])) for f in (np.cos, np.sin))
            matrix = [[across, -aside * above], [0, up], [aside, across * above]]
        axes = np.asarray(matrix, float)
        self.view(*range(1, len(axes) + 1))
        spectrum = turn_to(self.spectrum, axes)
        return replace(self, spectrum=spectrum, dims=tuple(range(1, axes.shape[1] + 1)))

    def scores(self, data: Any = None) -> Any:
        """Principal coordinates (JK'): their variances are the eigenvalues."""
        return self.map_rows(data, ("coordinates",), self.names, self.score_scale)

    def coordinates(self, data: Any = None) -> Any:
        """sqrt(n) G, the points of the GH' biplot: their variances are 1."""
        return self.map_rows(data, ("coordinates",), self.names)

    def distances(self, data: Any = None) -> Any:
        """Standardized (Mahalanobis) distances from the centroid, not squared, in `distance_rank` dimensions."""
        return self.map_rows(data, ("distance",), "distance")

    def unit_predictivity(self, data: Any = None) -> Any:
        """The share of each unit's squared deviation that lies in the dimensions kept. NaN at the centroid."""
        return self.map_rows(data, ("predictivity",), "predictivity")

    def project(self, data: Any = None) -> Any:
        """Coordinates, distance and predictivity, side by side, in one pass.

        Where distances use only the dimensions kept, a last column has the residual: the length of the rest of the row.
        """
        return self.map_rows(data, ("coordinates", *self.measures), [*self.names, *self.measures])

    def reconstruct(self, data: Any = None) -> Any:
        """Fitted values in the variables' own units. A variable that was set aside is NaN."""
        return self.map_cells(data, "fitted")

    def maps(self, values: str | np.ndarray = "arrows") -> Any:
        """A result for each variable, back on the grid, with NaN in the cells that are masked.

        Args:
            values: The name of a result, such as "components", "mean" or "axis_predictivity", or your own array in
                the order of `variables`. The default, "arrows", gives the EOFs as regression maps: the anomaly
                that goes with one standard deviation of each time series.

        Returns:
            A DataArray; or for several fields, a Dataset.
        """
        if self.grid is None:
            raise ValueError("The fit was not made from a grid, so it has no maps. Fit xarray, NetCDF or Zarr data.")
        if isinstance(values, str):
            check_choice("values", values, ("arrows", "components", "mean", "std", "axis_predictivity", "adequacy"))
        in_units = isinstance(values, str) and values in ("mean", "std", *["arrows"] * (not self.standardized))
        array = np.asarray(getattr(self, values) if isinstance(values, str) else values, float)
        if array.shape not in ((len(self.variables),), (len(self.variables), self.rank)):
            raise ValueError(f"values has shape {array.shape}, and the fit's arrows have {self.arrows.shape}.")
        modes = list_side("mode", self.names) if array.ndim == 2 else Side((), (), {})
        in_units &= not (self.recipe and self.recipe.powers)
        return self.grid.restore(np.atleast_2d(array.T), self.variables, modes, in_units=in_units)

    def to_dict(self) -> dict[str, Any]:
        """The small results under their own names, as plain values for JSON."""
        return describe(self)

    # What follows serves the verbs and the plots.

    def summary(self, full: bool = False) -> Summary:
        return summarize(self, full)

    @property
    def normal_distances(self) -> bool:
        """Whether the squared distances of a batch of normal rows would be chi-squared."""
        return True

    @property
    def score_scale(self) -> np.ndarray:
        """Scores over coordinates."""
        return np.sqrt(self.variances)

    @property
    def category_scale(self) -> np.ndarray:
        """Where a category is drawn, over the mean of its units' coordinates."""
        return np.ones(self.rank)

    @property
    def has_arrow(self) -> np.ndarray:
        return self.std > 0

    @property
    def measures(self) -> tuple[str, ...]:
        """What `project` gives after the coordinates."""
        return ("distance", "predictivity") + (("residual",) if self.spectrum.whitener is None else ())

    def map_rows(
        self, data: Any, wanted: tuple[str, ...], names: str | Sequence[str], stretch: np.ndarray | None = None
    ) -> Any:
        """Results of `RowMap`, in the data's kind of container. A single name asks for a vector."""
        mapper = self.mapper(data, stretch)
        values = mapper.array(*wanted, vector=isinstance(names, str))
        return mapper.feed.table.wrap(values, [names] if isinstance(names, str) else names)

    def map_cells(self, data: Any, wanted: str) -> Any:
        """A result of `RowMap` that has a value for each variable, with those that were set aside."""
        mapper, columns = self.mapper(data), self.account.columns
        values, rows = mapper.array(wanted), mapper.feed.table.rows
        if self.grid is not None and rows is not None:
            return self.grid.restore(values, self.variables, rows)
        if self.account.set_aside:
            kept = set(self.variables)
            values = widen(values, np.array([name in kept for name in columns]))
        return mapper.feed.table.wrap(values, columns)

    def matched(self, data: Any) -> Table:
        """New data, with the fit's variables."""
        table = match(data, self.variables, self.account, self.grid)
        return table if self.recipe is None else with_fitted_recipe(table, self.recipe)

    def mapper(self, data: Any = None, stretch: np.ndarray | None = None) -> Mapper:
        """The map of a row, bound to the data. `stretch` multiplies the coordinates."""
        account = self.account
        if data is not None:
            device = None if self.source is None else self.source.feed.device
            feed = Feed(self.matched(data), device)
        elif self.source is None:
            raise ValueError("A loaded or merged fit has no rows of its own. Pass them as data=.")
        else:
            feed = self.source.unchanged()
        unseen = data is not None or account.unweighted > 0  # The fit has not looked at these rows.
        if unseen:
            given = account.na_values if feed.table.na_values is None else feed.table.na_values
            codes = account.codes if given is None else dict.fromkeys(self.variables, given) if given else {}
            renamed = zip(self.variables, feed.table.variables, strict=True) if codes else ()
            bounds = fence(*self.extent, self.std) if given is None else None
            feed = screened_as_new(feed, {new: codes[old] for old, new in renamed if old in codes}, self.mean, bounds)
        most_gaps = len(self.variables) - account.min_observed if unseen or account.with_gaps else 0
        if account.missing == "error" and data is not None:
            most_gaps = len(self.variables)
        row_map = self._row_map(feed.table.dtype if self.spectrum.single else FLOAT64, stretch)
        if account.missing == "error" or not most_gaps:
            return Mapper(feed, row_map, most_gaps, None)
        if self.spectrum.whitener is None:
            own = self.spectrum, self.n_units, account.min_observed, row_map.mean.dtype
            return Mapper(feed, row_map, most_gaps, self.spectrum.filler or low_rank_model(*own))
        return Mapper(feed, row_map, most_gaps, self._normal)

    @property
    def files(self) -> list[Path]:
        """Those that the source was read from."""
        return [] if self.source is None else self.source.feed.table.local_files

    @property
    def _chosen(self) -> np.ndarray:
        return np.array(self.dims) - 1

    @cached_property
    def _whitener(self) -> Whitening:
        return whitening(self.spectrum, self.dims)

    def _row_map(self, dtype: np.dtype, stretch: np.ndarray | None) -> RowMap:
        spectrum, (whitener, spread) = self.spectrum, self._whitener
        exact = RowMap(
            mean=self.mean,
            remainder=None,
            axes=spectrum.axes[self._chosen],
            variances=self.variances if spectrum.rotation is None else None,
            stretch=np.ones(self.rank) if stretch is None else stretch,
            arrows=spectrum.loadings.T[self._chosen],
            metric=spectrum.multipliers**2,
            whitener=whitener,
            spread=spread,
            freedom=self.distance_rank,
        )
        return rounded(exact, spectrum, dtype)

    @cached_property
    def _normal(self) -> Normal:
        with quiet_blas(len(self.variables)):
            return normal_model(self.mean, self.covariance)


def make_fit(prepared: Prepared, spectrum: Spectrum, problem: Problem) -> Fit:
    feed, table = replace(prepared.feed, filler=None), prepared.feed.table
    return Fit(
        variables=table.variables,
        n_units=prepared.n_units,
        dims=tuple(range(1, spectrum.rank + 1)),
        problem=problem,
        account=prepared.account,
        spectrum=spectrum,
        extent=(prepared.low, prepared.high),
        grid=table.grid,
        recipe=table.recipe,
        source=Source(feed, table.numbers.stamp()),
    )
