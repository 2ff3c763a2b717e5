"""The commands `ca`, `mca`, `famd` and `mfa`."""

import argparse
from pathlib import Path
from typing import Any

import jaxbiplot as jb
from jaxbiplot.cli.commands import Options, given, open_table, report
from jaxbiplot.cli.options import add_biplot, add_output, add_summary, add_table, as_choices, as_names

FIT = "rank weights missing device form rows columns classes transform anomalies standardize solver"


def add_commands(command: Any) -> None:
    groups = add_table, _add_fit, add_biplot, add_output, add_summary
    ca = command("ca", "Correspondence analysis of a table of counts, or of two labels.", *groups)
    ca.add_argument("--rows", metavar="COLUMN", help="of a long table: the label to cross with --columns")
    ca.add_argument("--columns", metavar="COLUMN")
    ca.add_argument("--solver", choices=("auto", "exact", "randomized"), help="(default: auto)")
    mca = command("mca", "Multiple correspondence analysis of categorical columns.", *groups, _add_categories)
    mca.add_argument("--form", choices=("indicator", "burt"), help="(default: indicator)")
    groups += (_add_categories, _add_numbers)  # type: ignore[assignment]
    famd = command("famd", "Factor analysis of numeric and categorical columns together.", *groups)
    mfa = command("mfa", "Multiple factor analysis of several blocks of columns.", *groups)
    add = mfa.add_argument_group("the blocks").add_argument
    add("--block", action="append", type=_as_block, required=True, metavar="NAME=A,B", help="one for each block")
    add("--standardize", type=as_names, nargs="?", const=True, metavar="NAME,NAME", help="only these (default: all)")
    add("--no-standardize", dest="standardize", action="store_false", help="only center the numeric variables")
    add("--consensus", type=int, metavar="K", help="list the K units that the blocks disagree on most, and least")
    add("--partial", type=int, metavar="K", help="draw the partial points of as many; 0 for none")
    add("--block-plot", type=Path, metavar="FILE", help="draw the blocks' RV, contributions and partial axes")
    for parser in (ca, mca, famd, mfa):
        parser.set_defaults(handler=_fit)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the fit").add_argument
    add("--rank", type=int, metavar="N", help="how many dimensions to keep (default: 2)")
    add("--weights", metavar="COLUMN", help="what each row counts for")
    add("--missing", choices=("fit", "drop", "error"), help="with fit, the default, a missing label is a category")
    add("--device", help="as for pca")


def _add_categories(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("categories").add_argument
    add("--factors", type=as_names, metavar="A,B", help="numeric columns whose values are categories")
    add("--classes", type=_as_classes, metavar="HOW", help="cut numbers into classes: 5; or as in age=3,rain=0:1:10")


def _add_numbers(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("numbers").add_argument
    add("--transform", type=as_choices, metavar="HOW", help="as for pca")
    add("--anomalies", type=as_names, metavar="A,B", help="as for pca")


def _as_block(text: str) -> tuple[str, list[str]]:
    name, _, columns = text.partition("=")
    if not (name and as_names(columns)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and its columns, as in winter=Dec,Jan,Feb")
    return name, as_names(columns)


def _as_classes(text: str) -> Any:
    def value(word: str) -> Any:
        return [float(edge) for edge in word.split(":") if edge] if ":" in word else int(word)

    try:
        pairs = [pair.rpartition("=") for pair in as_names(text)]
        return {name: value(word) for name, _, word in pairs} if "=" in text else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of classes, or like age=3,rain=0:1:10") from None


def _fit(options: Options) -> None:
    method, own = options["command"], given(options, f"{FIT} variables supplementary")
    if "factors" in options:
        own["categorical"] = options["factors"]
    if "dims" in options:
        own.setdefault("rank", max(*options["dims"], 2))
    if method == "mfa":
        if len(blocks := dict(options["block"])) < len(options["block"]) or "variables" in own:
            raise ValueError("Name each block once in --block, which takes the place of --variables.")
        own["blocks"], options["look"] = blocks, options.get("look", {}) | given(options, "partial")
    # The method chooses its columns, since text may be among them.
    reading = {name: value for name, value in options.items() if name not in ("variables", "supplementary")}
    named = given(own, "variables blocks rows columns") and not given(options, "into transpose")
    table = open_table(reading | ({"variables": []} if named else {}))
    if table.store.names == tuple(range(len(table.store.names))):
        own |= {key: _numbered(own[key]) for key in given(own, "variables supplementary blocks categorical weights")}
    report(options, getattr(jb, method)(table, **own))


def _numbered(names: Any) -> Any:
    """An array's columns are named by number."""
    if isinstance(names, dict):
        return {block: _numbered(own) for block, own in names.items()}
    return list(map(_numbered, names)) if isinstance(names, list) else int(names) if names.isdecimal() else names
