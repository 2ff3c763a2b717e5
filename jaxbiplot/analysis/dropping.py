"""A fit made again without its outliers."""

from typing import Any

import numpy as np

from jaxbiplot.analysis.outliers import chosen_rows, pooled, row_names
from jaxbiplot.methods.fit import Fit
from jaxbiplot.methods.refitting import Refit, check_alpha, fit_again, flag, own_feed, recast
from jaxbiplot.methods.robust import RobustFit
from jaxbiplot.methods.solving import check_count
from jaxbiplot.tables.dropped import Dropped
from jaxbiplot.wording import counted, listed

_NAMED = 8


def refit(
    fit: Fit, k: int | None = None, *, units: Any = None, alpha: float | None = None, within: Any = None
) -> Refit:
    """The fit with some units dropped, and its means and SVD found anew. Its summary says which, and what changed.

    Give one of `k`, `units` and `alpha`. The dropped rows are still mapped, as supplementary units.

    Args:
        k: Drop the k most unusual units.
        units: Drop these: rows of a result of `outliers`, or units named as for `neighbors`.
        alpha: Drop every unit whose distance has a tail probability below this.
        within: Judge the units within the groups of this label, as `outliers` does. The refit is not within them.
    """
    if sum(given is not None for given in (k, units, alpha)) != 1:
        raise ValueError("Say what to drop with one of k=, units= and alpha=.")
    if isinstance(fit, RobustFit):
        raise ValueError("A robust fit is already without its outliers. Refit the `pca`, with units= from this one.")
    judge = pooled(fit, within if units is None else None)
    table, earlier = own_feed(fit).table, fit.dropped if isinstance(fit, Refit) else np.empty(0, int)
    if alpha is not None:
        check_alpha(alpha)
        rows = np.setdiff1d(flag(judge, alpha).rows(), earlier, assume_unique=True)
    else:
        check_count("k", count := 1 if k is None else k, 1)
        rows = chosen_rows(judge.mapper(), count + len(earlier), units)
        rows = rows[~np.isin(rows, earlier)][:k]
    if len(rows) >= table.n_rows - len(earlier) - 1:
        raise ValueError(f"Dropping {counted(len(rows), 'row')} of {table.n_rows:,} would leave too few to fit.")
    new = fit_again(fit, Dropped.of_rows(rows, table.n_rows))
    more = f" and {len(rows) - _NAMED:,} more" if len(rows) > _NAMED else ""
    why = "" if alpha is None else f" with a tail probability below {alpha:g}"
    names = f": {listed(row_names(table, rows[:_NAMED]))}{more}" if len(rows) else ""
    said = [f"Dropped {counted(len(rows), 'row')}{why}{names}.", *(_changes(fit, new) if len(rows) else ())]
    n_dropped = getattr(fit, "n_dropped", 0) + new.account.unweighted - fit.account.unweighted
    return recast(new, Refit, said, n_dropped=n_dropped, dropped=np.union1d(earlier, rows))


def _changes(old: Fit, new: Fit) -> list[str]:
    said = f"That took the first eigenvalue from {old.eigenvalues[0]:.5g} to {new.eigenvalues[0]:.5g}"
    if old.solver == new.solver == "exact" and old.variables == new.variables:
        before, after = old.correlation, new.correlation
        change = np.triu(np.nan_to_num(abs(after - before)), 1)
        v, w = np.unravel_index(change.argmax(), change.shape)
        if change[v, w] < 1e-3:
            said += "; no correlation moved by 0.001"
        else:
            said += (
                f"; the correlation that moved most, of {old.variables[v]} and {old.variables[w]}, went from "
                f"{before[v, w]:.3f} to {after[v, w]:.3f}"
            )
    return [f"{said}."]
