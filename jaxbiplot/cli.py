"""The command line. It mirrors the Python names, and imports nothing heavy until there is work to do."""

import argparse
import gc
import json
import sys
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jaxbiplot as jb
from jaxbiplot.files import check_destination

_FIGURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".webp")
_FORMATS = {"output": _FIGURES, "scree": _FIGURES, "export": (".parquet", ".csv")}
_FIT = "rank standardize missing min_observed solver tol ddof device seed"
_PLOT = "categorical cmap dims scaling mark arrows title"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jaxbiplot: error: {message} (see '{self.prog} --help')\n")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _numbers(text: str) -> list[float]:
    return list(map(float, _names(text)))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="jaxbiplot", description="Gabriel's biplot for millions to billions of rows.")
    parser.add_argument("--version", action="version", version=f"jaxbiplot {jb.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str) -> argparse.ArgumentParser:
        # An option that is not given is not passed on, so its default is written once, in the Python function.
        return commands.add_parser(name, help=about, description=about, argument_default=argparse.SUPPRESS)

    pca = command("pca", "Fit principal components to a table, print a summary, and draw the biplot.")
    pca.add_argument("files", nargs="+", metavar="FILE", help="Parquet, CSV or .npy files; or a glob or a folder")
    add = pca.add_argument_group("the table").add_argument
    add("--variables", type=_names, metavar="A,B", help="columns to analyze (default: numbers that aren't labels)")
    add("--supplementary", type=_names, metavar="A,B", help="columns to keep out of the fit")
    add("--na-values", type=_names, metavar="X,Y", help="what stands for a missing value, as in --na-values=-1,M")
    add("--weights", metavar="COLUMN", help="relative weights of the rows")
    add("--column-weights", type=_numbers, metavar="W,W", help="one weight for each variable")
    add("--missing", choices=("fit", "drop", "error"), help="what to do with gaps (default: fit)")
    add("--min-observed", type=int, metavar="N", help="values that a row needs (default: half the median row's)")

    demo = command("demo", "Draw the biplot of simulated station-years. It needs no input and no network.")
    demo.add_argument("--rows", type=int, default=5_000_000, metavar="N", help="how many (default: 5,000,000)")
    demo.set_defaults(output=Path("demo.png"), color="lat")
    for each in (pca, demo):
        _add_shared_options(each)
    return parser


def _add_shared_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the fit").add_argument
    add("--rank", type=int, metavar="N", help="dimensions to keep (default: 2)")
    add("--standardize", action="store_true", help="divide each variable by its standard deviation")
    add("--solver", choices=("auto", "exact", "randomized"), help="(default: auto)")
    add("--tol", type=float, help="relative error in the randomized solver's eigenvalues (default: 1e-6)")
    add("--ddof", type=int, metavar="N", help="divide variances by n - N (default: 0)")
    add("--device", help="cpu, gpu or gpu:N (default: all that JAX uses)")
    add("--seed", type=int, metavar="N", help="of the randomized solver (default: 0)")
    add = parser.add_argument_group("the biplot").add_argument
    add("--color", metavar="COLUMN", help="color by the mean or the categories of a column")
    add("--categorical", action="store_true", help="take a numeric --color as categories")
    add("--cmap", metavar="NAME", help="a Matplotlib color map")
    add("--dims", type=int, nargs=2, metavar="N", help="the dimensions to draw (default: 1 2)")
    add("--scaling", choices=("gh", "jk", "symmetric"), help="(default: gh)")
    add("--mark", action="append", metavar="UNIT", help="ring and name the rows with this label; may be repeated")
    add("--arrows", type=_names, metavar="A,B", help="the variables to draw")
    add("--title")
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=Path, metavar="FILE", help="draw the biplot: .png, .pdf, .svg, .jpg or .webp")
    add("--scree", type=Path, metavar="FILE", help="draw the scree plot")
    add("--export", type=Path, metavar="FILE", help="write each row's results: .parquet or .csv")
    add("--outliers", type=int, metavar="K", help="list the K most unusual units")
    add("--json", action="store_true", help="print the summary as JSON")


def _given(options: dict[str, Any], names: str) -> dict[str, Any]:
    return {name: options[name] for name in names.split() if name in options}


def _check_outputs(options: dict[str, Any], sources: Sequence[Path]) -> None:
    outputs = _given(options, " ".join(_FORMATS))
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise ValueError("Two outputs have the same name.")
    for option, path in outputs.items():
        if path.suffix.lower() not in _FORMATS[option]:
            raise ValueError(
                f"Cannot write {path}: --{option} takes a name that ends in {', '.join(_FORMATS[option])}."
            )
        check_destination(path, sources)


def _open(options: dict[str, Any]) -> "jb.Table":
    """The table, with its column names in `options` spelled as it spells them: an array's are numbers."""
    if options["command"] == "demo":
        return jb.simulate_stations(options["rows"])
    if options["files"][0].lower().endswith(".npy"):

        def number(name: str) -> Hashable:
            return int(name) if name.isdecimal() else name

        for option, value in _given(options, "variables supplementary weights color arrows").items():
            options[option] = list(map(number, value)) if isinstance(value, list) else number(value)
    labels = options.get("supplementary", [])
    if "weights" in options and "variables" not in options:
        labels = [*labels, options["weights"]]
    return jb.read(options["files"], labels=labels, **_given(options, "variables na_values"))


def _run(options: dict[str, Any]) -> None:
    if "output" not in options and (unused := _given(options, f"color {_PLOT}")):
        raise ValueError(f"--{next(iter(unused))} is for the biplot: add -o biplot.png to draw it.")
    table = _open(options)
    _check_outputs(options, list(table.files))
    if "color" in options:
        table.store.positions([options["color"]])
    if "dims" in options:
        options.setdefault("rank", max(*options["dims"], 2))
    fit = jb.pca(table, **_given(options, f"weights column_weights {_FIT}"))
    outliers = jb.outliers(fit, options["outliers"]) if "outliers" in options else None
    if not options.get("json"):
        print(fit if outliers is None else f"{fit}\n\n{outliers.to_string(float_format='{:.4g}'.format)}", flush=True)

    if "output" in options:
        jb.plot(fit, **_given(options, f"color {_PLOT}")).savefig(options["output"])
    if "scree" in options:
        jb.scree(fit).savefig(options["scree"])
    if "export" in options:
        jb.export(fit, options["export"])
    if options.get("json"):
        summary = fit.to_dict()
        if outliers is not None:
            summary["outliers"] = json.loads(outliers.reset_index().to_json(orient="records", date_format="iso"))
        print(json.dumps(summary))
    for path in _given(options, " ".join(_FORMATS)).values():
        print(f"Wrote {path}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        _run(options)
    except KeyboardInterrupt:
        print("jaxbiplot: stopped", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As in `jaxbiplot pca ... | head`.
        sys.stdout = sys.stderr
        return 141
    except (ValueError, OSError, MemoryError) as error:
        print(f"jaxbiplot: error: {' '.join(str(error).split()) or type(error).__name__}", file=sys.stderr)
        return 1
    return 0


def program() -> NoReturn:
    """`main`, in a process of its own."""
    # Loading the libraries makes a million objects that live to the end. Searching them for cycles again and again,
    # and once more on exit, would take a fifth of the time.
    gc.set_threshold(1_000_000)
    status = main()
    gc.freeze()
    sys.exit(status)
