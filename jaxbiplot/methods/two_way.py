"""Two-way models of a table's cells, fitted by least squares."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.feed import Feed
from jaxbiplot.engine.patterns import MOST_FOR_PATTERNS, stand_ins
from jaxbiplot.engine.two_way import TermMapper, sum_terms
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.pca import pca
from jaxbiplot.methods.storable import storable
from jaxbiplot.methods.summary import heading, notes, plain, variable_listing
from jaxbiplot.methods.two_way_terms import FORMS, ColumnTerms, Root, choose_angles, estimate, settle, total_squares
from jaxbiplot.summaries import Summary
from jaxbiplot.wording import check_choice, counted
from jaxbiplot_kernels.two_way import Sums, Terms

MOST_PASSES = 300
LONG = 1 << 19  # Rows. So many are worth summing up by their patterns of gaps.


@storable
@dataclass(frozen=True, eq=False, repr=False)
class TwoWayFit(Fit):
    """A model in which each unit has a few effects, its `scores` or `coordinates`. `reconstruct` gives fitted values.

    A unit's distance is the length of its residuals, in `residual_std`, so `outliers` lists the units that fit worst.
    The moments, eigenvalues and components remain those of the table.

    Attributes:
        shares: Of each variable's squares about the grand mean: the residual ones, and all, as parts of the whole.
        freedom: Of the residuals.
        f_statistic: Tukey's, for k = 0, on 1 and `freedom` degrees of freedom. NaN for another model.
    """

    method: ClassVar[str] = "fit_model"
    look: ClassVar[str] = "two_way.TwoWayLook"

    columns: ColumnTerms
    shares: np.ndarray
    residual_std: float
    freedom: int
    f_statistic: float

    @property
    def model(self) -> str:
        """Its name, as `fit_model` takes it."""
        return self.columns.kind

    @property
    def names(self) -> list[str]:
        return list(FORMS[self.model].effects)

    @property
    def rank(self) -> int:
        return len(self.names)

    @property
    def grand_mean(self) -> float:
        """The mean over the variables of their fitted means."""
        return float(self.columns.offset.mean())

    @property
    def k(self) -> float:
        """Tukey's coefficient; 0 for another model."""
        return self.columns.k

    @property
    def probability(self) -> float:
        """The upper tail of `f_statistic`."""
        return float(fdtrc(1, self.freedom, self.f_statistic))

    @property
    def terms(self) -> pd.DataFrame:
        """Each variable's terms, under their names in the formula."""
        offset, pattern = self.columns.offset, self.columns.pattern
        own = {"harmonic": {"angle": pattern}, "column_regression": {"c": offset, "d": pattern}}
        found = own.get(self.model, {"b": pattern if self.model == "row_regression" else offset - offset.mean()})
        return pd.DataFrame(found, list(self.variables))

    @property
    def arrows(self) -> np.ndarray:
        """What the effects multiply; for a cycle, 1, cos and sin."""
        return self.columns.terms().basis.T

    @property
    def quality(self) -> float:
        """The share of the squares about the grand mean that the model explains."""
        return float(1 - self.shares[0].sum())

    @property
    def axis_predictivity(self) -> np.ndarray:
        return 1 - self.shares[0] / np.where(self.shares[1] > 0, self.shares[1], np.nan)

    @property
    def measures(self) -> tuple[str, ...]:
        return "distance", "residual", "observed"

    @property
    def treatment(self) -> str:
        return FORMS[self.model].formula + (", rows weighted" if self.account.weighted else "")

    @property
    def notes(self) -> list[str]:
        of_components = ("Constant,", "Distances use", "The variables are collinear")
        kept = (note for note in notes(self) if not note.startswith(of_components) and " alone holds " not in note)
        return [note.replace(", by EM:", ":") for note in kept]

    def view(self, *dims: int) -> Fit:
        raise ValueError("A two-way model has effects, and no dimensions to choose from. Those are in `pca`.")

    @property
    def score_scale(self) -> np.ndarray:
        return np.ones(self.rank)

    def mapper(self, data: Any = None, stretch: np.ndarray | None = None) -> TermMapper:
        base, least = super().mapper(data), max(self.account.min_observed, self.rank)
        terms = self.columns.terms(least)._replace(spread=self.residual_std or np.inf)
        row_map = base.row_map._replace(freedom=len(self.variables) - self.rank)
        return TermMapper(base.feed, row_map, base.most_gaps, base.model, terms, self.model == "harmonic")

    def to_dict(self) -> dict[str, Any]:
        own = "model variables n_units grand_mean quality axis_predictivity residual_std freedom k f_statistic"
        found = {name: plain(getattr(self, name)) for name in [*own.split(), "probability", "notes"]}
        return {"method": self.method, **found, "terms": self.terms.to_dict("list")}

    def summary(self, full: bool = False) -> Summary:
        terms = self.terms.assign(explained=self.axis_predictivity)
        listing = variable_listing(self, {name: (each.to_numpy(), ".4g") for name, each in terms.items()}, full, "")
        findings = [f"Mean: {self.grand_mean:.6g}"] * (self.model in ("additive", "tukey"))
        if self.model == "tukey":
            test = f"F = {self.f_statistic:.4g} on 1 and {self.freedom:,} degrees of freedom"
            findings.append(f"k = {self.k:.4g}; {test}, probability {self.probability:.2g}")
        fit = f"Explains {self.quality:.2%} of the squares about the grand mean; residual SD {self.residual_std:.4g}"
        name = f"{self.model.replace('_', ' ').capitalize()} model"
        return Summary(*heading(self, name), [listing], [*findings, fit])


def two_way_table(data: Any, variables: Any, options: dict[str, Any]) -> Fit:
    """The table's principal components, which settle its codes, gaps and moments."""
    if unused := sorted({"rank", "standardize", "column_weights", "rotation", "ddof"} & set(options)):
        raise ValueError(f"{unused[0]}= has no meaning for a model of the cells as they are.")
    if not isinstance(data, Fit):
        data = pca(data, variables, **options)
    elif variables is not None or options:
        raise ValueError("A fit has settled its rows and variables. For a sub-table, pass the data in its place.")
    if data.method != "pca":
        raise ValueError(f"Two-way models take a table or a fit from `pca`, and this one is from `{data.method}`.")
    if min(data.n_units, len(data.variables)) < 2:
        raise ValueError("A two-way model needs at least 2 variables, and the table has only 1.")
    return data


def fit_model(
    data: Any, model: str, variables: Any = None, *, angles: Any = None, period: float | None = None, **options: Any
) -> TwoWayFit:
    """Fit a model to the observed cells by least squares. `scores()` then streams each unit's effects.

    Args:
        data: Anything that `read` takes, or a fit from `pca`.
        model: "additive", mean + a + b; "tukey", which adds k a b; "harmonic", level + amplitude cos(angle - phase);
            "column_regression", c + d a; or "row_regression", level + slope b. See `diagnose`.
        angles: Of the harmonic model's variables, in radians; or "fit", to estimate them. By default months lie by the
            calendar, with January at 0, and other variables divide one cycle equally.
        period: In place of `angles`, the number of variables in a cycle.
        options: As in `pca`: `where`, `weights`, `missing`, `min_observed`, `transform`, `device` and so on.
    """
    check_choice("model", model, FORMS)
    if model != "harmonic" and (angles is not None or period is not None):
        raise ValueError('angles= and period= are for model="harmonic".')
    fit = two_way_table(data, variables, options)
    free, turns = isinstance(angles, str), choose_angles(fit, angles, period)
    if model == "harmonic":
        _check_angles(turns, free)
    with quiet_blas(len(turns)):
        feeds = _feeds(fit)
        columns, sums = _least_squares(fit, feeds, model, turns, free)
        additive = _least_squares(fit, feeds, "additive", turns, False)[1] if model == "tukey" else None
    freedom, squares, total = columns.freedom(sums), sums.squares.sum(), total_squares(columns, sums)
    if freedom < 1:
        raise ValueError(f"The {model} model has as many parameters as the table has values, so it says nothing.")
    f_statistic = np.nan
    if additive is not None:
        floor = 1e-24 * total.sum()  # What rounding leaves of an exact fit.
        f_statistic = max(additive.squares.sum() - squares - floor, 0) / (squares + floor) * freedom
    account = fit.account
    if lost := fit.n_units - int(sums.counts[0]):
        note = f"Left out, as too few of their values bear on the effects: {counted(lost, 'row')}."
        account = replace(account, notes=(*account.notes, note), with_gaps=max(account.with_gaps - lost, 1))
    table: dict[str, Any] = {field.name: getattr(fit, field.name) for field in fields(Fit)}
    table.update(n_units=fit.n_units - lost, account=account)
    return TwoWayFit(
        **table,
        columns=columns,
        shares=np.array([sums.squares, total]) / total.sum(),
        residual_std=float(np.sqrt(squares / sums.gram[0, 0].sum() * sums.counts[1] / freedom)),
        freedom=freedom,
        f_statistic=float(f_statistic),
    )


def _check_angles(angles: np.ndarray, free: bool) -> None:
    if free and len(angles) < 6:
        raise ValueError('angles="fit" needs at least 6 variables, since an ellipse passes through any five points.')
    if np.linalg.matrix_rank(np.array([np.ones_like(angles), np.cos(angles), np.sin(angles)]), 1e-6) < 3:
        raise ValueError("The harmonic model needs variables at three or more different angles of the cycle.")


def _feeds(fit: Fit) -> list[Feed]:
    """What to settle a model on, in turn: nothing, if the moments suffice. Stand-ins leave the table about one pass."""
    if fit.solver == "exact" and not fit.account.with_gaps:
        return []
    if fit.source is None:
        raise ValueError("A loaded fit with gaps, or a randomized one, holds too little for a model. Pass the data.")
    feed, width = replace(fit.source.unchanged(), weights=fit.source.feed.weights), len(fit.variables)
    if width > MOST_FOR_PATTERNS or fit.n_units < LONG:
        return [feed]
    return [stand_ins(feed, fit.mean, width - fit.account.min_observed), feed]


def _least_squares(fit: Fit, feeds: list[Feed], model: str, angles: np.ndarray, free: bool) -> tuple[ColumnTerms, Sums]:
    def measure(feed: Feed, terms: Terms) -> Sums:
        sums = sum_terms(feed, terms._replace(least=max(fit.account.min_observed, len(terms.basis))))
        if not sums.counts[0]:
            raise ValueError(f"No row has enough values for the {model} model.")
        return sums

    root = Root.of(fit)
    columns = estimate(model, root, angles, free=free)
    sums = root.sums(columns.terms())
    for feed in feeds:
        if (found := settle(columns, partial(measure, feed), MOST_PASSES)) is None:
            raise ValueError(
                f"The {model} model did not settle in {MOST_PASSES} passes: the observed cells hardly determine it. "
                'Raise min_observed=, or pass missing="drop".'
            )
        columns, sums = found
    return columns, sums
