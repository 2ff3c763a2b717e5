"""A table summed up batch by batch: what every comparison of batches starts from."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbiplot.engine.devices import quiet_blas
from jaxbiplot.engine.feed import Feed
from jaxbiplot.methods.pairing import Pairing, Points, pair, pairing_label, yearly_means
from jaxbiplot.methods.pca import row_weights
from jaxbiplot.methods.preparation import Account, Prepared, prepare
from jaxbiplot.methods.solving import check_count, check_table
from jaxbiplot.methods.spectrum import Problem, signs
from jaxbiplot.methods.storable import storable
from jaxbiplot.methods.summary import account_notes, first_rows, what_was_read
from jaxbiplot.methods.transforms import with_recipe
from jaxbiplot.methods.within import Within, take_within, within_points
from jaxbiplot.methods.within_gaps import fit_within
from jaxbiplot.summaries import Column, Listing, Summarized, Summary, listing
from jaxbiplot.tables.batching import GIVEN, Batching, batch_keys, find_batches
from jaxbiplot.tables.reading import as_list, read
from jaxbiplot.wording import counted, listed

MOST_VARIABLES = 4096
MOST_PRINTED = 12
storable(Batching)


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Batches(Summarized):
    """The batches of a table, in order. It prints as a summary.

    Attributes:
        within: The moments of the rows.
        evidence: Those of the units that tests count: complete rows; or if the batches are paired, years or stations.
        pairing: The stations used, if they are.
    """

    batching: Batching
    variables: tuple[Hashable, ...]
    account: Account
    within: Within
    evidence: Within
    pairing: Pairing | None

    @property
    def names(self) -> tuple[Hashable, ...]:
        """Of the batches."""
        return self.batching.names

    @property
    def index(self) -> pd.Index:
        """The names, as a pandas index."""
        return pd.Index(self.names, name=self.batching.title, tupleize_cols=False)

    @property
    def counts(self) -> np.ndarray:
        """The rows in each batch."""
        return self.within.counts

    @property
    def means(self) -> np.ndarray:
        """Batches x variables. Paired batches have those of a station of average level."""
        return self.within.means if self.pairing is None else self.pairing.level + self.pairing.effects

    @property
    def covariances(self) -> np.ndarray:
        """Batches x variables x variables, with divisor n - 1. NaN for a batch of one."""
        if self.within.own is None:
            raise ValueError("A fit keeps only the pooled covariance. Use `batches` for that of each batch.")
        return self.within.covariances

    @property
    def std(self) -> np.ndarray:
        """Batches x variables: standard deviations."""
        return np.sqrt(np.einsum("kjj->kj", self.covariances).clip(0))

    @property
    def correlations(self) -> np.ndarray:
        """Batches x variables x variables. NaN for a constant."""
        deviation = np.where(self.std > 0, self.std, np.nan)
        return self.covariances / deviation[:, None] / deviation[:, :, None]

    @property
    def pooled_covariance(self) -> np.ndarray:
        """The covariance matrix within the batches that are pooled."""
        return self.within.covariance

    @property
    def notes(self) -> list[str]:
        """Sentences on what was masked, set aside and left out."""
        return account_notes(self.account, len(self.variables))

    def h_arrows(self, aligned: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each batch's H / sqrt(n - 1), batches x variables x 2; and the share of its variance that they show.

        `aligned` rotates or reflects each onto the arrows of the pooled covariance, by orthogonal Procrustes.
        """
        if len(self.variables) < 2:
            raise ValueError("An h-plot needs two variables, and there is only one.")
        values, vectors = np.linalg.eigh(np.nan_to_num([self.pooled_covariance, *self.covariances]))
        arrows = vectors[..., :-3:-1] * np.sqrt(values[:, None, :-3:-1].clip(0))
        arrows *= np.array(list(map(signs, arrows)))[:, None]
        if aligned:
            left, _, right = np.linalg.svd(arrows.transpose(0, 2, 1) @ arrows[0])
            arrows = arrows @ left @ right
        shares = values[:, -2:].sum(1) / np.where(values.sum(1) > 0, values.sum(1), np.nan)
        return np.where(self.counts[:, None, None] > 1, arrows[1:], np.nan), shares[1:]

    @property
    def powers(self) -> pd.DataFrame:
        """For each variable the slope b of log SD on log mean across batches, its standard error, and the power 1 - b.

        The power is rounded to a half, and 0 means the logarithm. All are NaN for a variable with a mean that is not
        positive, or that differs too little between the batches to give a slope.
        """
        found = np.full((len(self.variables), 3), np.nan)
        for j, (means, std) in enumerate(zip(self.means.T, self.std.T, strict=True)):
            if (usable := std > 0).sum() > 1 and (means[usable] > 0).all() and np.ptp(means[usable]) > 0:
                x, y = (values - values.mean() for values in np.log([means[usable], std[usable]]))
                slope = x @ y / (x @ x)
                error = np.sqrt(((y - slope * x) ** 2).sum() / (len(x) - 2 or np.nan) / (x @ x))
                found[j] = slope, error, np.round(2 * (1 - slope)) / 2 + 0.0
        return pd.DataFrame(found, pd.Index(self.variables, name="variable"), ["slope", "error", "power"])

    # What follows serves the summaries.

    def listing(self, name: str, columns: Mapping[str, Column], full: bool) -> Listing:
        """The first batches, with their counts and these columns."""
        rows = first_rows(len(self.names), full, MOST_PRINTED)
        return listing(name, "", self.names, {"Units": (self.counts, ",.0f"), **columns}, rows)

    def summary(self, full: bool = False) -> Summary:
        size = f"{counted(self.counts.sum(), 'unit')} x {counted(len(self.variables), 'variable')}"
        shown = zip(self.variables[:MOST_PRINTED], self.means.T, strict=False)
        # The blank keeps a variable that is called Units apart from the counts.
        means = self.listing("Means", {f" {name}": (values, ".4g") for name, values in shown}, full)
        facts = [what_was_read(self.account), *self.notes]
        if len(self.variables) > MOST_PRINTED:
            facts.append(f"The means of the first {MOST_PRINTED} variables are listed.")
        return Summary(f"Means of {len(self.names):,} batches by {self.batching.title}: {size}", facts, [means])


class Gathered(NamedTuple):
    """The feed of `prepared` has the batches' labels beside it. `points` are the units of paired batches."""

    prepared: Prepared
    batches: Batches
    points: Points | None


def batches(data: Any, groups: Any = None, variables: Any = None, **options: Any) -> Batches:
    """The size, mean and covariance of each batch, for `compare`, `h_plots` and `spread_level`.

    Args:
        groups: A column, several to cross, or one label a row. "decade" is read from the years. A row without a label
            is left out.
        periods: Makes batches of a numeric `groups`: a length such as 10, or ranges with both ends included, such as
            [(1900, 1909), (1990, 1999)], or a mapping from names to ranges.
        paired: The column of the stations on which the batches are compared. By default, periods that share stations
            are paired. False pools the rows.
        min_rows: The complete rows that a station needs in a batch, to be paired. By default, half the median.
        pool: The batches whose covariances are pooled. By default, all.
        options: Those above; `weights`, `supplementary`, `missing`, `min_observed`, `transform`, `anomalies` and
            `device`, as in `pca`; and any argument of `read`.
    """
    return gather(data, groups, variables, Problem(None), own=True, **options).batches


def gather(
    data: Any,
    groups: Any,
    variables: Any,
    problem: Problem,
    *,
    own: bool = False,
    periods: Any = None,
    paired: Any = None,
    min_rows: int | None = None,
    pool: Any = None,
    weights: Any = None,
    supplementary: Any = None,
    missing: str = "fit",
    min_observed: int | None = None,
    transform: Any = None,
    anomalies: Any = None,
    device: Any = None,
    **reading: Any,
) -> Gathered:
    """See `batches`. `own` asks for the covariance of each."""
    named = [name for name in (weights, paired) if isinstance(name, str | int) and not isinstance(name, bool)]
    table = read(data, variables, labels=supplementary, **reading)
    keys, column, periods = batch_keys(table, groups, periods)
    table = table.without([*(key.column for key in keys if key != GIVEN), *named]) if variables is None else table
    check_table(table, problem, "auto", missing, min_observed)
    if len(table.variables) > MOST_VARIABLES:
        raise ValueError(
            f"Batches are compared on up to {MOST_VARIABLES:,} variables, not {len(table.variables):,}. "
            "Compare their leading principal components."
        )
    if min_rows is not None:
        check_count("min_rows", min_rows, 1)
    batching, empty = find_batches(table, column, keys, periods)
    _check_several(batching)
    feed = Feed(table, device, row_weights(table, weights), beside=column)
    label = pairing_label(feed, batching, paired)
    if label is not None and as_list(anomalies) not in ([], [label]):
        raise ValueError(f"Pairing by {label!r} removes levels itself. Leave anomalies= out, or pass paired=False.")
    feed = with_recipe(feed, transform, anomalies) if label is None else with_recipe(feed, transform or {}, None)

    def prepared_from(feed: Feed) -> Prepared:
        # Only gaps need a matrix.
        return prepare(feed, missing, min_observed, lambda _, units: units is not None, [], for_em=False)

    prepared, pairing, points, notes = prepared_from(feed), None, None, []
    if label is not None:
        feed, linked, pairing, points = pair(prepared, batching, label, min_rows)
        if alone := batching.keeping(~linked).names:
            notes.append(f"Left out, as no {label} links them to the other batches: {listed(alone, 6)}.")
        first, prepared, batching = prepared.account, prepared_from(feed), batching.keeping(linked)
        if prepared.account.set_aside:
            raise ValueError(f"The paired rows have too few values of {listed(prepared.account.set_aside, 6)}.")
        prepared = prepared._replace(
            account=replace(prepared.account, columns=first.columns, set_aside=first.set_aside)
        )
        notes.append(pairing.note)
        points = yearly_means(prepared, batching) or points

    pooled = None if pool is None else np.isin(np.arange(len(batching)), batching.positions(as_list(pool)))
    with quiet_blas(len(table.variables)):
        within = evidence = take_within(prepared, batching, pooled, own)
        if prepared.account.with_gaps:
            within = fit_within(prepared, batching, evidence)
    if points is not None:
        spent = 0 if points.strata is None else int(points.strata.max())
        evidence = within_points(points.values, points.numbers, within.pooled, points.unit, spent)
    filled = within.counts > 0
    empty += batching.keeping(~filled).names
    batching, within, evidence = batching.keeping(filled), within.keeping(filled), evidence.keeping(filled)
    _check_several(batching)
    if pool is not None:
        notes.append(f"The error is pooled over {listed(batching.keeping(within.pooled).names, 6)}.")
    account = prepared.account
    notes += _notes(batching, within, empty, prepared.n_units)
    if pairing is not None and account.left_out:
        notes.append(f"Left out: {counted(account.left_out, 'row')} of another {label}, or with too few values.")
        account = replace(account, left_out=0)
    account = replace(account, notes=(*account.notes, *notes), supplementary=tuple(as_list(supplementary)))
    found = Batches(batching, prepared.feed.table.variables, account, within, evidence, pairing)
    return Gathered(prepared, found, points)


def _check_several(batching: Batching) -> None:
    if len(batching) < 2:
        found = f"only {batching.names[0]!r} has" if len(batching) else "none has"
        raise ValueError(f"A comparison needs two groups, and of those by {batching.title}, {found} rows to fit.")


def _notes(batching: Batching, within: Within, empty: list[Hashable], units: int) -> list[str]:
    notes = [f"Empty, and so left out: {listed(empty, 6)}."] if empty else []
    if unlabeled := units - int(within.counts.sum()):
        notes.append(f"Not fitted: {counted(unlabeled, 'row')} in no {batching.title}.")
    if lone := batching.keeping(within.counts == 1).names:
        notes.append(f"With a single unit, which gives a mean and no spread: {listed(lone, 6)}.")
    if within.unobserved:
        notes.append(
            f"In {counted(within.unobserved, 'group')} some variable has no value; its mean there is a regression on "
            "the others."
        )
    return notes
