"""A fit in words, and as plain values for programs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbiplot.methods.codes import describe_masked
from jaxbiplot.wording import counted, listed

if TYPE_CHECKING:
    from jaxbiplot.methods.fit import Fit
    from jaxbiplot.methods.preparation import Account

_MOST_VARIABLES, _MOST_DIMENSIONS = 16, 4


def account_notes(account: Account, width: int, gridded: bool = False) -> list[str]:
    found = [*account.notes, *describe_masked(account.masked, account.codes)]
    unpaired = set(account.unpaired)
    if sparse := [name for name in account.set_aside if name not in unpaired]:
        cells = f"Masked, with too few values: {len(sparse):,} of {counted(len(account.columns), 'cell')}."
        found.append(cells if gridded and len(sparse) > 3 else f"Set aside, with too few values: {listed(sparse, 6)}.")
    if unpaired:
        found.append(f"Set aside, as never observed along with some fuller variable: {listed(account.unpaired, 6)}.")
    if account.left_out:
        lack = "gaps" if account.min_observed == width else f"fewer than {account.min_observed} of {width} values"
        found.append(f"Left out: {counted(account.left_out, 'row')} with {lack}.")
    if account.unweighted:
        found.append(f"Not fitted: {counted(account.unweighted, 'row')} of weight 0.")
    return found


def notes(fit: Fit) -> list[str]:
    account, spectrum, width = fit.account, fit.spectrum, len(fit.variables)
    found = account_notes(account, width, fit.grid is not None)
    if account.with_gaps:
        how = "by EM" if spectrum.filler is None else f"at rank {len(spectrum.filler.ridge)}"
        found.append(f"Fitted from their observed values, {how}: {counted(account.with_gaps, 'row')} with gaps.")
    if constants := [fit.variables[j] for j in np.flatnonzero(spectrum.variances == 0)]:
        found.append(f"Constant, so without an arrow: {listed(constants, 6)}.")
    varying = width - len(constants)
    if spectrum.whitener is None:
        found.append(f"Distances use only the {counted(fit.distance_rank, 'dimension')} kept; residuals hold the rest.")
    elif fit.distance_rank < varying:
        few = fit.n_units - account.with_gaps <= varying and account.with_gaps > 0
        cause = "The variables are collinear" + (", or too few rows are complete to show otherwise" if few else "")
        found.append(f"{cause}: the rank is {fit.distance_rank}, not {varying}.")
    shares = spectrum.variances * spectrum.multipliers**2 / spectrum.trace
    if varying > 1 and shares.max() > 0.5 + 1e-6:
        cause = "" if fit.standardized else " If that is due to its units, standardize the variables."
        found.append(f"{fit.variables[shares.argmax()]} alone holds {shares.max():.1%} of the variance.{cause}")
    units = dict.fromkeys(
        field.attrs["units"] for field in (fit.grid.fields if fit.grid else ()) if "units" in field.attrs
    )
    if len(units) > 1 and not fit.standardized:
        found.append(f"The fields are in different units ({listed(units)}). Standardize them, or choose one.")
    return found


def treatment(fit: Fit) -> str:
    spectrum = fit.spectrum
    steps = ["standardized" if fit.standardized else "centered, not scaled"]
    if fit.account.weighted:
        steps.append("rows weighted")
    if not np.allclose((spectrum.multipliers * spectrum.units)[spectrum.variances > 0], 1):
        steps.append("columns weighted")
    if spectrum.rotation is not None:
        steps.append(spectrum.rotated_by)
    return ", ".join(steps)


def in_columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def as_table(frame: Any, form: str = "{:.4g}", most: int = _MOST_VARIABLES) -> str:
    """The first rows of a data frame, as text."""
    text = frame.head(most).to_string(float_format=form.format, na_rep="-")
    return text if len(frame) <= most else f"{text}\nand {len(frame) - most:,} more"


def heading(fit: Fit, name: str) -> list[str]:
    """The lines that open a summary."""
    account = fit.account
    labels = f"; labels: {listed(account.labels)}" if account.labels else ""
    size = f"{counted(fit.n_units, 'unit')} x {counted(len(fit.variables), 'variable')}"
    return [
        f"{name} of {size}: {fit.treatment}",
        f"Read {counted(account.n_rows, 'row')} from {account.name}{labels}",
        *fit.notes,
    ]


def summarize(fit: Fit) -> str:
    lines = heading(fit, fit.method.upper())
    if fit.residuals is not None:
        lines.append(f"Randomized solver: {fit.spectrum.passes} passes, largest residual {fit.residuals.max():.1e}.")

    shown = range(min(len(fit.eigenvalues), 6))
    lines += ["", *in_columns([
        ["", *(f"{fit.names[0][:2]}{k + 1}" for k in shown)],
        ["Eigenvalue" if fit.spectrum.rotation is None else "Variance", *(f"{fit.eigenvalues[k]:.5g}" for k in shown)],
        ["Explained", *(f"{fit.explained[k]:.1%}" for k in shown)],
        ["Cumulative", *(f"{fit.explained[: k + 1].sum():.1%}" for k in shown)],
    ])]  # fmt: skip

    mean, std, arrows, predictivity = fit.mean, fit.std, fit.arrows[:, :_MOST_DIMENSIONS], fit.axis_predictivity
    rows = [["Variable", "Mean", "SD", *(f"Arrow {k}" for k in fit.dims[:_MOST_DIMENSIONS]), "Predictivity"]]
    for j, name in enumerate(fit.variables[:_MOST_VARIABLES]):
        numbers = [f"{mean[j]:.6g}", *(f"{value:.4g}" for value in (std[j], *arrows[j]))]
        rows.append([str(name), *numbers, f"{predictivity[j]:.1%}" if std[j] else "-"])
    lines += ["", *in_columns(rows)]
    if len(fit.variables) > _MOST_VARIABLES:
        lines.append(f"and {len(fit.variables) - _MOST_VARIABLES:,} more")

    covariances = "" if np.isnan(fit.covariance_quality) else f", {fit.covariance_quality:.2%} to the covariances"
    return "\n".join([*lines, "", f"Fit of {listed(fit.names, 4)}: {fit.quality:.2%} to the data{covariances}"])


def plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def describe(fit: Fit) -> dict[str, Any]:
    own = (
        "variables n_units rank distance_rank standardized solver mean std eigenvalues explained components arrows "
        "quality covariance_quality axis_predictivity adequacy residuals notes"
    )
    counts = "n_rows labels set_aside min_observed left_out with_gaps unweighted"
    account = {name: plain(getattr(fit.account, name)) for name in counts.split()}
    account["masked"] = {f"{code:.7g}": cells for code, cells in fit.account.masked.items()}
    return {"method": fit.method, **{name: plain(getattr(fit, name)) for name in own.split()}, "account": account}
