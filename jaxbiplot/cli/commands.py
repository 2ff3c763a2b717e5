"""What each command does with its options."""

import json
import sys
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import Any

import jaxbiplot as jb
from jaxbiplot.environment import need
from jaxbiplot.files import check_destination

Options = dict[str, Any]
_FIGURES, _TABLES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".webp"), (".parquet", ".csv")
_FORMATS = {"output": _FIGURES, "scree": _FIGURES, "maps": _FIGURES, "export": (*_TABLES, ".nc"), "save": (".npz",)}
_FORMATS |= {"h_plots": _FIGURES, "spread_level": _FIGURES}
_FORMATS |= {"loading_plot": _FIGURES, "block_plot": _FIGURES}
_PAGES = (".html", ".htm")
_LONG = 1_000_000  # Rows.
_READ = "na_values where sheet stations keep_estimated keep_flagged units area_weights client"
_PIVOT = "into values station time element combine coverage date_format"
FIT = "weights column_weights transform anomalies missing min_observed "
FIT += "rank standardize rotation solver tol ddof device seed"
_PLOT = "color categorical cmap dims scaling mark arrows axes place zero outline inside title"


def run(options: Options) -> None:
    rows = options.get("output", Path()).suffix.lower() in _FORMATS["export"]
    if options["command"] == "project" and rows and "export" not in options:
        options["export"] = options.pop("output")
    if "output" not in options and options["command"] != "explore" and (unused := given(options, _PLOT)):
        raise ValueError(f"--{next(iter(unused))} is for the biplot: add -o biplot.png to draw it.")
    if "into" not in options and (unused := given(options, _PIVOT)):
        raise ValueError(f"{next(iter(unused))} is for pivoting: add --pivot months, days or stations.")
    with ExitStack() as stack:
        if "scheduler" in options:
            need("dask", "distributed")
            from distributed import Client

            options["client"] = stack.enter_context(Client(options["scheduler"]))
        own = {"read": _read, "project": _project, "update": _update, "merge": _merge}
        options.get("handler", own.get(options["command"], _pca))(options)
    for path in given(options, " ".join(_FORMATS)).values():
        print(f"Wrote {path}", file=sys.stderr)


def given(options: Options, names: str) -> Options:
    return {name: options[name] for name in names.split() if name in options}


def wants_report(options: Options) -> bool:
    return "can_report" in options and options.get("output", Path()).suffix.lower() in _PAGES


def check_outputs(options: Options, sources: Sequence[Path]) -> None:
    outputs = given(options, " ".join(_FORMATS))
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise ValueError("Two outputs have the same name.")
    for option, path in outputs.items():
        formats = _TABLES if options["command"] == "read" else _FORMATS[option]
        formats += _PAGES if option == "output" and "can_report" in options else ()
        if path.suffix.lower() not in formats:
            raise ValueError(
                f"Cannot write {path}: --{option.replace('_', '-')} takes a name that ends in {', '.join(formats)}."
            )
        check_destination(path, sources)


def open_table(options: Options, fit: "jb.Fit | None" = None) -> "jb.Table":
    """The table, with its column names in `options` spelled as it spells them: an array's are numbers."""
    if options["command"] == "demo":
        table = jb.simulate_stations(options["rows"])
        check_outputs(options, [])
        return table
    if options["files"][0].lower().endswith(".npy"):

        def number(name: str) -> Hashable:
            return int(name) if name.isdecimal() else name

        for option, value in given(options, "variables supplementary weights color arrows anomalies").items():
            options[option] = list(map(number, value)) if isinstance(value, list) else number(value)
    labels, variables = options.get("supplementary", []), options.get("variables")
    if "weights" in options and variables is None:
        labels = [*labels, options["weights"]]
    if fit is not None and variables is None and not given(options, "into transpose"):
        variables = fit.grid or ()  # The fit says which are the variables.
    table = jb.read(options["files"], variables, labels=labels, **given(options, _READ))
    check_outputs(options, table.local_files)
    if "into" in options:
        table = jb.pivot(table, **given(options, _PIVOT))
    table = jb.transpose(table) if "transpose" in options else table
    if "color" in options:
        table.store.positions(
            [name for name in [options["color"]] if name not in ("distance", "predictivity", "residual")]
        )
    if table.grid is None and ("maps" in options or options.get("export", Path()).suffix.lower() == ".nc"):
        raise ValueError(f"{table.name} is not a grid, so it has no maps to draw or to write as NetCDF.")
    if options.get("output", Path()).suffix.lower() in _FIGURES + _PAGES and table.n_rows > _LONG:
        Thread(target=_load_drawing).start()
    return table


def _load_drawing() -> None:
    """These imports take seconds, which can pass while a long table is fitted."""
    for name in "jaxbiplot.plots.biplot", "datashader":
        import_module(name)


def _read(options: Options) -> None:
    from jaxbiplot.analysis.export import write_table

    table = open_table(options)
    print(f"{table}\n\n{table.head().to_string(index=False, max_cols=24, max_colwidth=24)}", flush=True)
    if "output" in options:
        write_table(table, options["output"])


def _pca(options: Options) -> None:
    table = open_table(options)
    if "dims" in options:
        options.setdefault("rank", max(*options["dims"], 2))
    report(options, jb.pca(table, **given(options, FIT)))


def _update(options: Options) -> None:
    fit = jb.load(options["fit"])
    report(options, jb.update(fit, open_table(options, fit), **given(options, "weights missing")))


def _merge(options: Options) -> None:
    check_outputs(options, [])
    report(options, jb.merge(*map(jb.load, options["fits"])))


def _project(options: Options) -> None:
    from jaxbiplot.analysis.export import write_results

    fit = jb.load(options["fit"])
    table = open_table(options, fit)
    if (found := _outliers(options, fit, table)) is not None:
        print(as_text(found), flush=True)
    elif not given(options, " ".join(_FORMATS)):
        write_results(fit, table, sys.stdout.buffer, as_csv=True)
    _write(options, fit, table, found)


def _outliers(options: Options, fit: "jb.Fit", data: "jb.Table | None") -> Any:
    """Those that are asked for. A report takes 0 for none."""
    wanted = "outliers" in options and (options["outliers"] or not wants_report(options))
    return jb.outliers(fit, options["outliers"], data) if wanted else None


def as_text(frame: Any) -> str:
    return frame.to_string(float_format="{:.4g}".format)


def report(options: Options, fit: "jb.Fit", **more: Any) -> None:
    """`more` are other results to print, which have `to_dict`."""
    lists = {"north": jb.north(fit).rename_axis("dimension")} if "north" in options else {}
    if (found := _outliers(options, fit, None)) is not None:
        lists["outliers"] = found
    if "consensus" in options:
        lists["consensus"] = jb.consensus(fit, options["consensus"])
    if "dimensions" in options:
        lists["dimensions"] = jb.dimensions(fit).rules.to_frame()
    if "save" in options:
        jb.save(fit, options["save"])
    if not options.get("json"):
        print("\n\n".join([str(fit), *map(str, more.values()), *map(as_text, lists.values())]), flush=True)
    _write(options, fit, None, found)
    if options.get("json"):
        as_json = {"orient": "records", "date_format": "iso", "default_handler": str}
        records = {name: json.loads(frame.reset_index().to_json(**as_json)) for name, frame in lists.items()}
        print(json.dumps({**fit.to_dict(), **{name: each.to_dict() for name, each in more.items()}, **records}))


def plot_options(options: Options) -> Options:
    look = given(options, _PLOT) | options.get("look", {})
    return {{"place": "supplementary", "inside": "coverage"}.get(name, name): value for name, value in look.items()}


def _write(options: Options, fit: "jb.Fit", data: "jb.Table | None", outliers: Any) -> None:
    if "output" in options:
        look = plot_options(options)
        if wants_report(options):
            found = given(options, "outliers") if outliers is None else {"outliers": outliers}
            jb.report(fit, options["output"], data, **found, **look)
        else:
            jb.plot(fit, data=data, **look).savefig(options["output"])
    if "scree" in options:
        jb.scree(fit, errors="north" in options).savefig(options["scree"])
    for name in given(options, "loading_plot block_plot"):
        getattr(jb, name)(fit, dims=options.get("dims")).savefig(options[name])
    if "maps" in options:
        jb.eof_maps(fit, data).savefig(options["maps"])
    if "export" in options:
        jb.export(fit, options["export"], data)
