"""What CA, MCA, FAMD and MFA share: each is a PCA of derived variables, with weights that come from the table."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.rows import Mapper
from jaxbiplot.methods.exact import Batch, solve_batch
from jaxbiplot.methods.fit import Fit, make_fit
from jaxbiplot.methods.preparation import Prepared
from jaxbiplot.methods.row_maps import Whitening
from jaxbiplot.methods.source import read_for, with_fitted_recipe
from jaxbiplot.methods.spectrum import Problem, Spectrum
from jaxbiplot.methods.summary import dimension_listing, first_rows, heading, plain
from jaxbiplot.summaries import Column, Summary, listing
from jaxbiplot.tables.derived import derived
from jaxbiplot.tables.factors import Coding
from jaxbiplot.tables.reading import as_list
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import counted, listed
from jaxbiplot_kernels.projection import RowMap


@dataclass(frozen=True, eq=False, repr=False)
class FactorialFit(Fit):
    """Its `variables` are the numeric columns and the categories, which are named as in "Soil=Env1"."""

    small_results: ClassVar[str] = "contributions squared_cosines"  # For `to_dict`, besides those of any fit.

    derivation: Any = None

    @property
    def names(self) -> list[str]:
        return [f"Dim{number}" for number in self.dims]

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        """The column of the table that each variable comes from."""
        return owners(self.derivation, self.variables)

    @property
    def is_category(self) -> np.ndarray:
        """For each variable, whether it is a category and not a numeric column."""
        return np.array([name != column for name, column in zip(self.variables, self.columns, strict=True)])

    @property
    def normal_distances(self) -> bool:
        return self.method != "ca" and not self.is_category.any()

    @property
    def has_arrow(self) -> np.ndarray:
        return (self.std > 0) & ~self.is_category

    @property
    def contributions(self) -> np.ndarray:
        """Variables x rank: each one's share of each dimension's inertia."""
        return self.components**2

    @property
    def squared_cosines(self) -> np.ndarray:
        """Variables x rank: each dimension's share of a variable's variance, or of a category's squared distance."""
        return np.where(self.is_category[:, None], self._shares(self._variances), self._shares(1))

    @property
    def centroids(self) -> np.ndarray:
        """Variables x rank: the mean score of each category's units. NaN for a numeric variable."""
        return self._loadings * np.sqrt(self.variances) / self._frequencies[:, None]

    @property
    def v_tests(self) -> np.ndarray:
        """Each centroid in standard errors of the mean of as many units drawn at random. NaN for a numeric variable."""
        deviation = np.where(self.is_category & (self.std > 0), self.std, np.nan)
        return self._loadings / deviation[:, None] * np.sqrt(self.n_units - 1)

    @property
    def correlation_ratios(self) -> pd.DataFrame:
        """Columns x rank: the share of each dimension's variance that a column accounts for (eta^2, or r^2)."""
        sizes = np.where(self.is_category, self._frequencies, np.where(self.std > 0, self.std**2, np.nan))
        shares = pd.DataFrame(self._loadings**2 / sizes[:, None], columns=self.names)
        return shares.groupby(pd.Index(self.columns, tupleize_cols=False), sort=False).sum()

    def unit_contributions(self) -> Any:
        """Each fitted unit's share of each dimension's inertia."""
        mapper = Fit.mapper(self, None, np.full(self.rank, self.spectrum.weight**-0.5))
        values, weights = mapper.array("coordinates") ** 2, self.source and self.source.feed.weights
        if weights is not None:
            values = values * np.concatenate([piece.to_numpy(values.dtype) for piece in weights.pieces(1 << 16)])
        return mapper.feed.table.wrap(values, self.names)

    @property
    def notes(self) -> list[str]:
        # Indicators add up to 1 and profiles do too, so only further collinearity is news. Nor do units matter.
        expected = self.distance_rank >= min(int((self.std > 0).sum()) - self.constraints, self.n_units - 1)
        idle = ["The variables are collinear"] * bool(expected) + [" alone holds "] * self.standardized
        return [note for note in super().notes if not any(words in note for words in idle)]

    def to_dict(self) -> dict[str, Any]:
        def spelled(value: Any) -> Any:
            if not isinstance(value, pd.DataFrame):
                return plain(value)
            return {"rows": plain(list(value.index)), "columns": plain(list(value)), "values": plain(value.values)}

        return super().to_dict() | {name: spelled(getattr(self, name)) for name in self.small_results.split()}

    def summary(self, full: bool = False) -> Summary:
        count, shares = len(first_rows(len(self.variables), full)), self.squared_cosines.sum(1)
        rows = np.sort(np.argsort(-self.adequacy, kind="stable")[:count])
        rows, rest = rows[self.std[rows] > 0], len(self.variables) - count
        columns: dict[str, Column] = {}
        for start, values, form in (("", self._places, ".3f"), ("Of ", self.contributions, ".1%")):
            columns |= {start + name: (each, form) for name, each in zip(self.names[:3], values.T, strict=False)}
        variables = replace(
            listing("Variables", "", self.variables, columns | {"Shown": (shares, ".1%")}, rows),
            more=f"and {rest:,} more that contribute less" if rest else "",
            shares=shares[rows].tolist(),
        )
        inertias = dimension_listing("Dim", "Inertia", self.eigenvalues[self.eigenvalues > 0], self._percentages, full)
        finding = f"Fit of {listed(self.names, 4)}: {self.quality:.2%} of the inertia"
        return Summary(*heading(self, size=self.size), [inertias, variables], [finding])

    # What follows serves the verbs and the plots.

    @property
    def constraints(self) -> int:
        """The sets of variables that add up to 1, each of which costs a dimension."""
        return len({self.columns[j] for j in np.flatnonzero(self.is_category & (self.std > 0))})

    @property
    def size(self) -> str:
        categories = f" with {self.is_category.sum():,} categories" if self.is_category.any() else ""
        return f"{counted(self.n_units, 'unit')} x {counted(len(set(self.columns)), 'variable')}{categories}"

    def matched(self, data: Any) -> Table:
        if self.derivation is None:
            return super().matched(data)
        table, derivation = read_for(data, None), self.derivation
        present = set(table.store.names)
        if absent := [name for name in derivation.columns if name not in present]:
            raise ValueError(f"The new data has no column {listed(absent, quote=True)}, which the fit needs.")
        if isinstance(derivation, Coding):
            plain = Table(table.store, (), table.name, table.na_values).with_variables(derivation.numeric)
            recipe = derivation.recipe and with_fitted_recipe(plain, derivation.recipe).recipe
            factors = tuple(replace(one, codes=table.na_values or one.codes) for one in derivation.factors)
            derivation = replace(derivation, factors=factors, recipe=recipe)
        return derived(table, derivation).with_variables(self.variables)

    @property
    def _percentages(self) -> dict[str, np.ndarray]:
        return {"Explained": self.explained, "Cumulative": self.explained.cumsum()}

    @property
    def _places(self) -> np.ndarray:
        return np.where(self.is_category[:, None], self.centroids, self.arrows)

    @property
    def _loadings(self) -> np.ndarray:
        return self.spectrum.loadings[:, self._chosen]

    @property
    def _frequencies(self) -> np.ndarray:
        return np.where(self.is_category & (self.mean > 0), self.mean, np.nan)

    @property
    def _variances(self) -> np.ndarray:
        """Of the scores, in every dimension that has loadings."""
        count = self.spectrum.loadings.shape[1]
        return np.pad(self.spectrum.eigenvalues, (0, count))[:count]

    def _shares(self, weights: Any) -> np.ndarray:
        squares = self.spectrum.loadings**2 * weights
        whole = squares.sum(1) if np.ndim(weights) else self.spectrum.variances
        return squares[:, self._chosen] / np.where(whole > 0, whole, np.nan)[:, None]


@dataclass(frozen=True, eq=False, repr=False)
class ChiSquareFit(FactorialFit):
    """CA and MCA: coordinates are principal ones, and distances are chi-square."""

    look = "category_maps.MapLook"

    @property
    def masses(self) -> np.ndarray:
        """Each column's or category's share of the table's total."""
        return self.mean / self.mean.sum()

    @property
    def variances(self) -> np.ndarray:
        """Of the units' scores, in the dimensions kept."""
        return self.spectrum.eigenvalues[self._chosen]

    @property
    def arrows(self) -> np.ndarray:
        """The principal coordinates of the columns or categories. NaN for one that has no mass."""
        return self.standard_coordinates * np.sqrt(self.eigenvalues[self._chosen])

    @property
    def standard_coordinates(self) -> np.ndarray:
        """Of the columns or categories: a unit's score is their mean, weighted by its profile."""
        return self.components / np.sqrt(np.where(self.mean > 0, self.masses, np.nan))[:, None]

    @property
    def has_arrow(self) -> np.ndarray:
        return np.zeros(len(self.variables), bool)

    @property
    def standardized(self) -> bool:
        return True  # The chi-square metric leaves no units.

    @property
    def score_scale(self) -> np.ndarray:
        return np.ones(self.rank)

    def mapper(self, data: Any = None, stretch: np.ndarray | None = None) -> Mapper:
        return super().mapper(data, np.sqrt(self.variances) * (1 if stretch is None else stretch))

    @property
    def distance_rank(self) -> int:
        return self.spectrum.vectors.shape[1] if self.solver == "exact" else self.spectrum.rank

    @property
    def _places(self) -> np.ndarray:
        return self.arrows

    @cached_property
    def _whitener(self) -> Whitening:
        spectrum = self.spectrum
        if spectrum.whitener is None:
            return (spectrum.axes[: spectrum.rank] * np.sqrt(spectrum.eigenvalues[: spectrum.rank, None]),), None
        return super()._whitener[0], None

    def _row_map(self, dtype: np.dtype, stretch: np.ndarray | None) -> RowMap:
        # On two degrees of freedom the tail probability is exp(-d^2 / 2), which keeps the order of small distances.
        in_metric = None if self.spectrum.whitener is None else True
        return super()._row_map(dtype, stretch)._replace(freedom=np.array(2, dtype), in_metric=in_metric)


def owners(derivation: Any, variables: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    return tuple(derivation.owners[name] for name in variables) if isinstance(derivation, Coding) else variables


def chi_square(spectrum: Spectrum) -> Spectrum:
    """The spectrum, measuring distances in the metric of its column weights."""
    return replace(spectrum, whitener=np.diag(spectrum.multipliers)) if spectrum.solver == "exact" else spectrum


def reweighted(prepared: Prepared, spectrum: Spectrum, problem: Problem) -> Spectrum:
    """The answer to another problem, from an exact one of the same rows and without a pass."""
    found = spectrum.origin, spectrum.shift, spectrum.loadings.T, spectrum.epsilon, prepared.low, prepared.high
    with quiet_blas(len(prepared.low)):
        return replace(solve_batch(Batch(prepared.n_units, spectrum.weight, *found), problem), passes=spectrum.passes)


def factorial_fit[F: FactorialFit](
    kind: type[F], prepared: Prepared, spectrum: Spectrum, problem: Problem, supplementary: Any, **own: Any
) -> F:
    account = replace(prepared.account, supplementary=tuple(as_list(supplementary)))
    fit = make_fit(prepared._replace(account=account), spectrum, problem)
    common = {field.name: getattr(fit, field.name) for field in fields(fit)}
    return kind(**common, derivation=getattr(prepared.feed.table, "derivation", None), **own)
