"""Deciding, once for a whole table, which columns are categorical and what their categories are."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from jaxbiplot.engine.feed import Feed
from jaxbiplot.engine.passes import take_census
from jaxbiplot.methods.codes import fence
from jaxbiplot.methods.pca import row_weights
from jaxbiplot.methods.solving import check_count
from jaxbiplot.methods.storable import storable
from jaxbiplot.methods.transforms import with_recipe
from jaxbiplot.tables.codes import WELL_KNOWN, is_code, masked_frame
from jaxbiplot.tables.derived import derived
from jaxbiplot.tables.factors import GAP, UNSEEN, Coding, Factor, Levels, find_levels
from jaxbiplot.tables.reading import as_list, read
from jaxbiplot.tables.roles import named_labels, names_a_label
from jaxbiplot.tables.store import Columns
from jaxbiplot.tables.table import Table
from jaxbiplot.wording import check_choice, counted, listed

MOST_CATEGORIES = 4096  # Of all variables together.
MOST_NUMBERED = 20  # In MCA, a numeric column with more values than this is cut into classes.
# Text with one of these label words in its name, such as tea_time or wind_dir, is categorical if it has few values.
_LOOSE_WORDS, _MOST_LOOSE = re.compile("code|unit|time|month|day|hour|direction|dir", re.IGNORECASE), 40
storable(Coding)
storable(Factor)


def read_columns(
    data: Any, variables: Any, labels: list[Hashable], weights: Any, reading: dict[str, Any]
) -> tuple[Table, list[Hashable]]:
    """The table and the columns to analyze: by default, its variables and any text not named like a label."""
    table = read(data, None if variables is None or isinstance(data, Table) else (), labels=labels, **reading)
    if variables is not None:
        chosen = as_list(variables)
        if table.grid is not None:
            chosen = [
                table.variables[j] for name in chosen for j in np.arange(len(table.variables))[table.positions_of(name)]
            ]
        Columns(names := table.store.select(chosen).names).positions(names[:1])  # A repeated name is an error.
        return table, [name for name in names if name not in labels]
    named = (name for name in named_labels(table.store.names) if names_a_label(_LOOSE_WORDS.sub(" x ", str(name))))
    left_out = {*labels, *named}
    text = [name for name, kind in zip(table.store.names, table.store.types, strict=True) if kind is None]
    first = table.store.select(text).take(np.arange(1)).to_pandas() if text and table.grid is None else {}
    text = [name for name in first if first[name].dtype.kind not in "mM" and name not in left_out]
    wanted = {*text, *table.variables} - set(as_list(weights) if np.isscalar(weights) else ())
    return table, [name for name in table.store.names if name in wanted]


def coded_feed(
    table: Table,
    columns: Sequence[Hashable],
    *,
    guessed: bool,
    weights: Any,
    missing: str,
    device: Any,
    categorical: Any = None,
    classes: Any = None,
    all_categorical: bool = False,
    transform: Any = None,
    anomalies: Any = None,
) -> Feed:
    """The feed of these columns, with indicators for those that are categorical. If `guessed`, less any identifier."""
    check_choice("missing", missing, ("fit", "drop", "error"))
    by = as_list(anomalies)
    cuts = dict(classes) if isinstance(classes, Mapping) else {}
    forced, columns = as_list(categorical), [name for name in columns if name not in by]
    table.store.positions([*forced, *cuts])
    if guessed:
        columns = [name for name in table.store.names if name in {*columns, *forced, *cuts}]
    elif stray := [name for name in (*forced, *cuts) if name not in columns]:
        raise ValueError(f"categorical= or classes= names {listed(stray, quote=True)}, which is not being analyzed.")
    text = {name for name, kind in zip(columns, table.store.select(columns).types, strict=True) if kind is None}
    if worded := [name for name in cuts if name in text]:
        raise ValueError(f"Column {worded[0]!r} does not hold numbers, so classes= cannot cut it.")
    most = {name: MOST_CATEGORIES if name in text or name in forced else MOST_NUMBERED for name in columns}
    most = {name: limit for name, limit in most.items() if all_categorical or limit > MOST_NUMBERED or name in cuts}
    found = find_levels(table.store, most) if most else {}
    cuts |= {
        name: 4 if classes is None or isinstance(classes, Mapping) else classes
        for name, levels in found.items()
        if name not in cuts and most[name] == MOST_NUMBERED and (len(levels.values) > MOST_NUMBERED)
    }
    identifiers = [name for name in found if name not in cuts and is_identifier(found[name], most[name], name in text)]
    loose = (name for name in found if guessed and name in text and name not in forced and names_a_label(name))
    identifiers += [name for name in loose if len(found[name].values) > _MOST_LOOSE and name not in identifiers]
    if refused := [name for name in identifiers if not guessed or name in forced]:
        raise identifier_error(refused[0], found[refused[0]])
    notes = [f"Kept as labels, since they look like identifiers: {listed(identifiers, 6)}."] if identifiers else []
    if not (columns := [name for name in columns if name not in identifiers]):
        raise ValueError(
            f"{table.name} has no variables: its columns ({listed(table.store.names)}) are identifiers, or are named "
            "like labels. Name the ones to analyze in variables=."
        )
    factors = make_factors(table, {name: found[name] for name in columns if name in found}, cuts, missing, notes)
    numeric = [name for name in columns if name not in found]
    feed = Feed(table.with_variables(numeric), device, row_weights(table, weights))
    if not factors:
        return with_recipe(replace(feed, table=replace(feed.table, notes=(*table.notes, *notes))), transform, anomalies)
    if (count := sum(len(factor.categories) for factor in factors)) > MOST_CATEGORIES:
        largest = max(factors, key=lambda factor: len(factor.categories))
        raise ValueError(
            f"The variables have {count:,} categories in all, and the limit is {MOST_CATEGORIES:,}. Column "
            f"{largest.column!r} has {len(largest.categories):,}: join its rare ones, or leave it out of variables=."
        )
    if numeric:  # A recipe masks their codes, which a screen would look for among the indicators too.
        feed = with_recipe(feed, {} if transform is None else transform, anomalies)
    coding = Coding(tuple(columns), factors, feed.table.recipe if numeric else None)
    Columns(coding.names).positions(coding.names[:1])
    return replace(feed, table=derived(feed.table, coding, *notes))


def is_identifier(levels: Levels, most: int, text: bool) -> bool:
    nearly_all = (text or most > MOST_NUMBERED) and levels.rows >= 12 and len(levels.values) > 0.9 * levels.rows
    return bool(nearly_all or len(levels.values) > most)


def identifier_error(name: Hashable, levels: Levels) -> ValueError:
    return ValueError(
        f"Column {name!r} has {len(levels.values):,} categories in {counted(levels.rows, 'row')}, so it looks like an "
        "identifier. Leave it out of variables=."
    )


def make_factors(
    table: Table, found: dict[Hashable, Levels], cuts: dict[Hashable, Any], missing: str, notes: list[str]
) -> tuple[Factor, ...]:
    """`notes` gets sentences on what was masked, cut and counted as missing."""
    known = WELL_KNOWN if table.na_values is None else np.array(table.na_values)
    numeric = {name for name, kind in zip(table.store.names, table.store.types, strict=True) if kind is not None}

    def suspect(name: Hashable) -> bool:
        return name in cuts or bool(is_code(np.array([*found[name].values], float)[:, None], known).any())

    codes = table.codes([name for name in found if name in numeric and suspect(name)])
    sample = masked_frame(table.store.select(list(cuts)).sample(), codes) if cuts else {}
    gapped = _with_gaps(table, [name for name in cuts if not found[name].gaps and found[name].rows < table.n_rows])
    factors = []
    for name, levels in found.items():
        own = codes.get(name, ()) if table.na_values is None else table.na_values
        if name in cuts:
            cells = sample[name].dropna().to_numpy(float)
            values, cells = _edges(name, cells, cuts[name]), cells[np.isfinite(cells)]
            if table.na_values is None and len(cells):
                low, high = fence(cells.min(), cells.max(), cells.std())
                own = tuple({*own, *known[(known < low) | (known > high)].tolist()})
        else:
            values = levels.in_order()
            masked = [value for value in values if name in numeric and is_code(np.array([value], float), own).any()]
            values, own = tuple(value for value in values if value not in masked), (*own, *masked)
        gaps = levels.gaps or name in codes or name in gapped
        if gaps and missing == "error":
            raise ValueError(f'Column {name!r} has missing values. missing="fit" makes them a category of their own.')
        gap = GAP if missing != "fit" else len(values) + (name in cuts) if gaps else UNSEEN
        factors.append(Factor(name, values, gap, name in cuts, own))
    if codes:
        notes.append(
            f"Read as missing: {listed({f'{c:.7g}': 0 for own in codes.values() for c in own})}, in {listed(codes, 6)}."
        )
    if cuts:
        notes.append(f"Cut into classes: {listed(cuts, 6)}.")
    if gapped := [factor.column for factor in factors if factor.gap >= 0]:
        notes.append(f"Missing values are a category of their own in {listed(gapped, 6)}.")
    return tuple(factors)


def _with_gaps(table: Table, names: list[Hashable]) -> list[Hashable]:
    """Those of these numeric columns that have a gap, in the rows that the search for levels did not reach."""
    if not names:
        return []
    observed = take_census(Feed(Table(table.store, tuple(names), table.name), "cpu"), 1).observed
    return [name for name, count in zip(names, observed, strict=True) if count < table.n_rows]


def _edges(name: Hashable, cells: np.ndarray, classes: Any) -> tuple[float, ...]:
    """Those given; or quantiles, with as few digits as leave the classes nearly equal."""
    if not isinstance(classes, Integral) and np.ndim(classes) == 1:
        edges = np.array(classes, float)
        if not (len(edges) and np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
            raise ValueError(f"The edges of the classes of {name!r} must be finite numbers that rise: not {classes!r}.")
        return tuple(edges.tolist())
    check_count("classes", classes, 2)
    if not len(cells := np.sort(cells[np.isfinite(cells)])):
        raise ValueError(f"Column {name!r} has too few values to cut into classes. Give their edges in classes=.")
    exact = np.quantile(cells, np.arange(1, classes) / classes, method="inverted_cdf")
    below = np.searchsorted(cells, exact, "right")
    for digits in range(2, 13):
        edges = np.array([float(f"{edge:.{digits}g}") for edge in exact])
        if abs(np.searchsorted(cells, edges + 1e-7 * abs(edges), "right") - below).max() <= 0.005 * len(cells):
            break
    inner = np.unique(edges[edges < cells[-1]])  # Where most cells hold the greatest value, the rest are one class.
    return tuple(inner.tolist()) or (float(cells[cells < cells[-1]].max(initial=cells[0])),)
