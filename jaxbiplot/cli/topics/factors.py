"""The command for factor analysis."""

import argparse
from typing import Any

import jaxbiplot as jb

_CELLS = "weights column_weights transform anomalies missing min_observed device"


def add_commands(command: Any) -> None:
    from jaxbiplot.cli.options import add_biplot, add_cells, add_output, add_summary, add_table

    def add_factors(parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument_group("the factors").add_argument
        add("--rank", type=int, metavar="N", help="how many (default: 2)")
        add("--rotation", choices=("varimax",), help="(default: none)")
        add("--correlation", action="store_true", help="the file holds a correlation matrix")
        add("--n-units", type=int, metavar="N", help="the units behind that matrix, for the chi-square test")
        add("--ddof", type=int, metavar="N", help="standardize with n - N (default: 0)")
        add("--device", help="cpu, gpu or gpu:N")

    about = "Fit common factors by minimum residuals, print the loadings, and draw the biplot."
    groups = add_table, add_cells, add_factors, add_biplot, add_output, add_summary
    command("factor-analysis", about, *groups).set_defaults(handler=_factor_analysis)


def _factor_analysis(options: dict[str, Any]) -> None:
    from jaxbiplot.cli.commands import given, open_table, report

    if "correlation" in options and (unused := given(options, "export outliers color")):
        raise ValueError(f"--{next(iter(unused))} needs rows, and a correlation matrix has none.")
    if "dims" in options:
        options.setdefault("rank", max(*options["dims"], 2))
    table, own = open_table(options), given(options, f"{_CELLS} rank rotation correlation n_units ddof")
    report(options, jb.factor_analysis(table, options.get("variables"), **own))
