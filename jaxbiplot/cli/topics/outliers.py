"""The commands outliers, control and robust-pca."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jaxbiplot as jb
from jaxbiplot.cli.options import add_biplot, add_cells, add_fit, add_output, add_summary, add_table, as_names

Options = dict[str, Any]


def add_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    def add(name: str, about: str, handler: Callable[[Options], None], drawn: str) -> Callable[..., Any]:
        parser = command(name, about, add_table, add_cells, add_fit)
        parser.set_defaults(handler=handler)
        option = parser.add_argument_group(name).add_argument
        option("--within", type=as_names, metavar="A,B", help="judge each unit within its group of these labels")
        option("--robust", action="store_true", help="judge by the minimum covariance determinant fit")
        option("--last", type=int, metavar="N", help="add the predictivity in so many last components")
        option("-o", "--output", type=Path, metavar="FILE", help=f"draw {drawn}: .png, .pdf, .svg, .jpg or .webp")
        option("--json", action="store_true", help="print the result as JSON")
        return option

    option = add("outliers", "List the most unusual units, and what makes them so.", _outliers, "their contributions")
    option("-k", type=int, help="how many (default: 10)")
    option("--by", choices=("distance", "t2", "residual", "last"), help="(default: distance)")
    option = add("control", "Judge every unit against control limits.", _control, "the chart")
    option("--alpha", type=float, help="the share of a normal batch that passes a limit (default: 0.01)")
    option("--distances", action="store_true", help="give the distribution of the distances instead")
    groups = add_table, add_cells, add_fit, add_biplot, add_output, add_summary
    robust = command("robust-pca", "Fit principal components that outliers cannot move.", *groups)
    robust.add_argument("--support", type=float, metavar="SHARE", help="of the units that is trusted (default: 0.5)")
    robust.set_defaults(handler=_robust, robust=True)


def _fit(options: Options) -> "jb.Fit":
    from jaxbiplot.analysis.outliers import pooled
    from jaxbiplot.cli.commands import FIT, given, open_table

    table = open_table(options)
    fit = (jb.robust_pca if "robust" in options else jb.pca)(table, **given(options, f"{FIT} support"))
    return pooled(fit, options.get("within"))


def _robust(options: Options) -> None:
    from jaxbiplot.cli.commands import report

    report(options, _fit(options))


def _show(options: Options, result: Any, text: str, tables: dict[str, Any], **facts: Any) -> None:
    if "output" in options:
        jb.plot(result).savefig(options["output"])
    if options.get("json"):
        as_json = {"orient": "records", "date_format": "iso", "default_handler": str}
        records = {name: json.loads(frame.reset_index().to_json(**as_json)) for name, frame in tables.items()}
        text = json.dumps({**facts, **records, "notes": result.notes})
    print(text)


def _outliers(options: Options) -> None:
    from jaxbiplot.cli.commands import as_text, given

    found = jb.outliers(fit := _fit(options), **given(options, "k by last"))
    why = jb.explain(fit, units=found)
    _show(options, why, f"{as_text(found)}\n\n{why}", {"outliers": found, "causes": why.causes})


def _control(options: Options) -> None:
    from jaxbiplot.cli.commands import given

    arguments = given(options, "alpha last")
    if "distances" in options:
        if arguments:
            raise ValueError(f"--{next(iter(arguments))} is for the control chart: leave out --distances.")
        found = jb.distance_distribution(_fit(options))
        _show(options, found, str(found), {"tails": found.tails}, n_units=found.n_units, largest=found.largest)
        return
    chart = jb.control_chart(_fit(options), **arguments)
    facts = {name: getattr(chart, name) for name in ("n_units", "alpha", "t2_limit", "residual_limit", "beyond")}
    _show(options, chart, str(chart), {"farthest": chart.farthest}, **{k: v for k, v in facts.items() if v == v})
