"""Commands on how units resemble each other: neighbors, distances and cluster."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jaxbiplot as jb
from jaxbiplot.cli.options import add_cells, add_table, as_names

Options = dict[str, Any]
FIT = "weights column_weights transform anomalies missing min_observed rank standardize"
_UNIT = "labels, as in USW00094728,1936 or station=7,year=1936, or a row's number; may be repeated"


def _as_unit(text: str) -> Any:
    parts = as_names(text)
    if "=" in text:
        pairs = (part.partition("=") for part in parts)
        return {name: int(value) if name == "row" else value for name, _, value in pairs}
    return tuple(parts) if len(parts) > 1 else int(text) if text.isdecimal() and text == str(int(text)) else text


def add_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    def add(name: str, about: str, metric: str, handler: Callable[[Options], None]) -> Callable[..., Any]:
        parser = command(name, about, add_table, add_cells)
        parser.set_defaults(handler=handler)
        option = parser.add_argument_group(name).add_argument
        option("--rank", type=int, metavar="N", help="dimensions of the biplot metric (default: 2)")
        option("--standardize", action="store_true", help="divide each variable by its standard deviation")
        option("--metric", choices=("standardized", "biplot"), help=f"(default: {metric})")
        option("-o", "--output", type=Path, metavar="FILE", help="draw the figure: .png, .pdf, .svg, .jpg or .webp")
        option("--json", action="store_true", help="print the result as JSON")
        return option

    option = add("neighbors", "List the rows most like some units.", "standardized", _neighbors)
    option("--unit", action="append", type=_as_unit, required=True, help=_UNIT)
    option("-k", type=int, help="neighbors of each (default: 10)")
    option("--within", type=as_names, metavar="A,B", help="only rows that share these labels with the unit")
    option("--across", type=as_names, metavar="A,B", help="only rows that don't")
    option = add("distances", "Measure between units, or between groups of them.", "standardized", _distances)
    option("--unit", action="append", type=_as_unit, help=f"{_UNIT}. For two, say what separates them")
    option("--groups", type=as_names, metavar="A,B", help="give median distances among these labels' groups")
    option = add("cluster", "Cluster the units, and draw the dendrogram.", "biplot", _cluster)
    option("-k", type=int, help="clusters (default: at the widest gap in the heights)")
    option("--height", type=float, help="cut the tree here instead")
    option("--linkage", choices=("complete", "single"), help="(default: complete)")
    option("--leaves", type=int, metavar="N", help="the most rows that the tree joins")


def _fit(options: Options, names: str) -> tuple["jb.Fit", Options]:
    """The fit, and the named options for the verb."""
    from jaxbiplot.cli.commands import given, open_table

    return jb.pca(open_table(options), **given(options, FIT)), given(options, f"metric {names}")


def _show(options: Options, result: Any, frame: Any, draw: Callable[[], Any], **facts: Any) -> None:
    from jaxbiplot.cli.commands import as_text

    if "output" in options:
        draw().savefig(options["output"])
    if options.get("json"):
        table = json.loads(frame.to_json(orient="split", date_format="iso", default_handler=str))
        print(json.dumps({**table, **facts}))
    else:
        sys.stdout.write(f"{as_text(frame) if result is frame else result}\n")


def _neighbors(options: Options) -> None:
    fit, arguments = _fit(options, "k within across")
    found = jb.neighbors(fit, options["unit"], **arguments)
    _show(options, found, found, lambda: jb.plot_neighbors(fit, options["unit"], **arguments))


def _distances(options: Options) -> None:
    if "groups" in options and "unit" in options:
        raise ValueError("Give --unit or --groups, and not both.")
    (fit, arguments), units = _fit(options, "groups"), options.get("unit")
    if "groups" in options:
        among = jb.group_distances(fit, **arguments)
        _show(options, among, among.medians, lambda: jb.plot_distances(among), approximate=among.approximate)
    elif len(matrix := jb.unit_distances(fit, units, **arguments)) == 2 and units and len(units) == 2:
        apart = jb.separation(fit, *units, **arguments)
        _show(options, apart, apart.to_pandas(), lambda: jb.plot(apart), distance=apart.distance)
    else:
        _show(options, matrix, matrix, lambda: jb.plot_distances(matrix))


def _cluster(options: Options) -> None:
    fit, arguments = _fit(options, "k height linkage leaves")
    found = jb.cluster(fit, **arguments)
    facts = {"approximate": found.approximate, "radius": found.radius}
    _show(options, found, found.to_pandas(), lambda: jb.dendrogram(found), **facts)
