"""Rules of thumb for the number of dimensions to keep."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from jaxbiplot.methods.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Dimensions:
    """What each rule would keep. They often differ, and a dimension that can be interpreted outranks them all.

    Attributes:
        table: Each dimension's eigenvalue, share and cumulative share, and the share that a broken stick gives it.
        rules: The number that each rule keeps; None where the solver did not find enough eigenvalues to say.
        average: The mean share of a dimension.
    """

    figure: ClassVar[str] = "loadings.plot_dimensions"

    name: str
    table: pd.DataFrame
    rules: pd.Series
    average: float

    def __repr__(self) -> str:
        shares = dict.fromkeys(["explained", "cumulative", "broken_stick"], "{:.1%}".format)
        shown = self.table.head(12).to_string(formatters={"eigenvalue": "{:.5g}".format, **shares})
        kept = (f"{rule}: {f'over {len(self.table) - 1}' if n is None else n}" for rule, n in self.rules.items())
        return f"{shown}\n\nDimensions to keep, by {'; '.join(kept)}"


def dimensions(fit: Fit, share: float = 0.8) -> Dimensions:
    """Count the dimensions by four rules, from the eigenvalues alone.

    - elbow: those before the point of the scree that lies farthest below its chord.
    - cumulative share: as many as hold `share` of the variance. In MCA, of Benzécri's adjusted inertia.
    - above average: Kaiser's rule, which is "above 1" for standardized variables and "above 1 / q" in MCA. It is not
      for MFA, whose weights set the size of the eigenvalues.
    - broken stick: while the share exceeds that of the same piece of a stick broken at random. It is not for MCA,
      whose raw inertias are flatter than any stick.
    """
    if not 0 < share <= 1:
        raise ValueError(f"share={share!r} is not a fraction above 0 and up to 1.")
    if fit.spectrum.rotation is not None or fit.method not in ("pca", "ca", "mca", "famd", "mfa"):
        raise ValueError("These rules are for the eigenvalues of an unrotated PCA, CA, MCA, FAMD or MFA.")
    exact, values = fit.solver == "exact", fit.spectrum.eigenvalues
    # Indicators and profiles add up to 1, so their last eigenvalues are zero whatever the data.
    possible = min(int((fit.spectrum.multipliers > 0).sum()) - getattr(fit, "constraints", 0), fit.n_units - 1)
    values = values[:possible]
    shares = values / fit.spectrum.trace
    stick = (np.cumsum(1 / np.arange(possible, 0, -1))[::-1] / possible)[: len(shares)]

    def leading(passes: np.ndarray) -> int | None:
        return int(passes.argmin()) if not passes.all() else len(passes) if exact else None

    adjusted = fit.inertias["benzecri"].to_numpy() if hasattr(fit, "inertias") else shares
    running = np.cumsum(adjusted if np.isfinite(adjusted).all() else shares)
    short = leading(running < share - 1e-12)
    enough = None if short is None else short + 1
    rules = {
        "elbow": max(int((np.linspace(values[0], values[-1], len(values)) - values).argmax()), 1),
        f"{share:.0%} of the {'adjusted inertia' if adjusted is not shares else 'variance'}": enough,
        "above average": leading(shares > (1 + 1e-9) / possible),
        "broken stick": leading(shares > stick),
    }
    rules.pop({"mfa": "above average", "mca": "broken stick"}.get(fit.method, ""), None)
    if not exact:
        del rules["elbow"]
    columns = {"eigenvalue": values, "explained": shares, "cumulative": shares.cumsum(), "broken_stick": stick}
    table = pd.DataFrame(columns, pd.RangeIndex(1, len(values) + 1, name="dimension"))
    return Dimensions(
        fit.account.name, table, pd.Series(rules, dtype=object, name="keep").rename_axis("rule"), 1 / possible
    )
