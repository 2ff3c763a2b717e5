"""How well each number of dimensions would show the table, its variables and its units."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from jaxbiplot.methods.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Predictivities:
    """Column r of each is for the first r dimensions together.

    Attributes:
        quality: The share of the whole variance.
        axes, adequacy: For each variable, the share of its variance, and of its unit vector.
    """

    figure: ClassVar[str] = "predictivities.plot_predictivities"

    fit: Fit
    quality: pd.Series
    axes: pd.DataFrame
    adequacy: pd.DataFrame

    def units(self, data: Any = None) -> Any:
        """The share of each unit's squared deviation, in one pass."""
        return self.fit.map_rows(data, ("predictivities",), self.axes.columns.tolist())

    def __repr__(self) -> str:
        shown = pd.concat([self.axes, self.quality.to_frame("(all)").T]).iloc[:, :12]
        return (
            f"Predictivity, by the number of dimensions\n{shown.to_string(float_format='{:.1%}'.format, max_rows=40)}"
        )


def predictivities(fit: Fit, most: int | None = None) -> Predictivities:
    """The fit's measures of quality for 1, 2, ... dimensions: all that the solver found, or the first `most`."""
    known = fit.spectrum.vectors.shape[1]
    fit = fit.view(*range(1, (known if most is None else min(most, known)) + 1))
    numbers, names = pd.Index(fit.dims, name="dimensions"), pd.Index(fit.variables, tupleize_cols=False)
    singly = [fit.view(number) for number in fit.dims]  # The dimensions' shares add up.
    return Predictivities(
        fit,
        pd.Series(fit.explained[: fit.rank].cumsum(), numbers),
        pd.DataFrame(np.cumsum([each.axis_predictivity for each in singly], 0).T, names, numbers),
        pd.DataFrame(np.cumsum([each.adequacy for each in singly], 0).T, names, numbers),
    )


def residuals(fit: Fit, data: Any = None) -> Any:
    """Each observed value less its fitted value, after any `transform=`. A gap is NaN."""
    return fit.map_cells(data, "residuals")
