"""Every public function and command on a data frame, beside a library that does the job or else plain NumPy and pandas.

A peer gets what ours gets from a fit: the mean and the whitener. It reads the rows again, as ours does, but with
any gaps already filled by means. The floor is one pass over the table, and writing the result. A job that needs no
rows is listed with its time alone.
"""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import chdtrc

import jaxbiplot as jb
import survey_data as data
from jaxbiplot.cli import main
from machine import floor

HEADINGS = "Job", "Rows", "jaxbiplot, ms", "Peer, ms", "Speed-up", "Over the floor", "Error"
_NO_ROWS = "no rows"
_NO_GAPS = "update", "merge", "jaxbiplot update"  # They refuse a fit of gaps.


class Inputs:
    """Each is made when a job first asks for it."""

    def __init__(self, rows: int, width: int, gaps: float, folder: Path, dtype: str):
        self.rows, self.folder, self.names = rows, folder, data.names(width)
        self.values, self.codes = data.frame(data.numbers(rows, width, gaps).astype(dtype)), data.groups(rows)
        self.x, self.stations = (
            (data.mean_filled if gaps else np.asarray)(self.values.to_numpy()),
            np.arange(rows) // 20,
        )
        labels = {"station": self.stations, "year": 1990 + np.arange(rows) % 20, "lat": self.stations % 1000 / 20}
        self.table = self.values.assign(**labels, zone=pd.Categorical.from_codes(self.codes, list("abcdefg")))
        self.fit, self.queries = jb.pca(self.table), list(range(0, rows, rows // 50))
        self.mean, self.whitener = self.fit.mean.astype("float32"), self.fit.spectrum.whitener.astype("float32").T
        self.blocks = {"first": self.names[: width // 2], "second": self.names[width // 2 :]}

    cva = cached_property(lambda self: jb.cva(self.table, "zone"))
    batches = cached_property(lambda self: jb.batches(self.table, "zone"))
    mfa = cached_property(lambda self: jb.mfa(self.table, self.blocks))
    classes = cached_property(lambda self: (data.frame(self.x) // 4 % 5).astype("int8").astype("category"))
    words = cached_property(
        lambda self: self.classes.apply(lambda c: c.cat.rename_categories("w{}".format).astype(str))
    )
    saved = cached_property(lambda self: jb.save(self.fit, self.folder / "fit.npz"))
    saved_cva = cached_property(lambda self: jb.save(self.cva, self.folder / "cva.npz"))

    @cached_property
    def long(self) -> pd.DataFrame:
        number = np.arange(self.rows)
        keys = {"station": number // 600, "year": 1950 + number // 12 % 50, "month": number % 12 + 1}
        return pd.DataFrame(keys | {"tavg": self.x[:, 0]})

    @cached_property
    def file(self) -> Path:
        self.table.to_parquet(path := self.folder / "table.parquet")
        return path

    def white(self, count: int | None = None) -> np.ndarray:
        return (self.x - self.mean) @ self.whitener[:, :count]

    def squared(self, count: int | None = None) -> np.ndarray:
        return np.einsum("ij,ij->i", z := self.white(count), z)

    def fitted(self) -> np.ndarray:
        return self.white(2) @ self.fit.arrows.T.astype("float32") + self.mean

    def scatters(self) -> list[np.ndarray]:
        return [np.cov(self.x[self.codes == k].T) for k in range(data.GROUPS)]

    def assigned(self) -> np.ndarray:
        means = data.group_means(z := self.white(), self.codes)[1]
        return np.exp((logs := z @ means.T - (means**2).sum(1) / 2) - logs.max(1, keepdims=True))

    def anomalies(self) -> np.ndarray:
        return self.x - data.group_means(self.x, self.stations)[1][self.stations]

    def picture(self, color: str | None = None) -> None:
        import datashader as ds
        from matplotlib.figure import Figure

        points = pd.DataFrame(self.white(2), columns=["x", "y"], copy=False).assign(
            **({color: self.table[color]} if color else {})
        )
        how = {None: ds.count(), "lat": ds.mean("lat"), "zone": ds.count_cat("zone")}[color]
        figure = Figure((10, 7), 150)
        figure.add_subplot().imshow(ds.tf.shade(ds.Canvas(612, 420).points(points, "x", "y", how)).to_pil())
        drawn(figure)

    def exported(self) -> None:
        z = self.white()
        results = {"PC1": z[:, 0], "PC2": z[:, 1], "distance": np.einsum("ij,ij->i", z, z) ** 0.5, "share": z[:, 2]}
        table = pa.Table.from_pandas(self.table.drop(columns=self.names).assign(**results))
        pq.write_table(table, self.folder / "peer.parquet", use_dictionary=["station", "year", "zone"])

    def command(self, line: str) -> None:
        words = line.format(file=self.file, out=self.folder, fit=self.saved, cva=self.saved_cva).split()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said := io.StringIO()):
            assert main(words) == 0, said.getvalue()


def drawn(figure: Any) -> None:
    figure.savefig(io.BytesIO(), format="png")


def _nearest(i: Inputs) -> Any:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=min(11, i.rows), algorithm="brute").fit(z := i.white()).kneighbors(z[i.queries])


def _burt(table: pd.DataFrame) -> np.ndarray:
    from sklearn.preprocessing import OneHotEncoder

    indicators = OneHotEncoder(dtype="float32").fit_transform(table)
    return np.linalg.eigh((indicators.T @ indicators).toarray())


def _kmeans(i: Inputs) -> Any:
    from sklearn.cluster import MiniBatchKMeans

    return MiniBatchKMeans(min(1000, i.rows), batch_size=8192, n_init=1, random_state=0).fit(i.white(2))


def _pivot(i: Inputs) -> Any:
    return i.long.pivot(index=["station", "year"], columns="month", values="tavg")


def _moments(x: np.ndarray) -> np.ndarray:
    return np.linalg.eigh((y := x - x.mean(0)).T @ y)


def _top(values: np.ndarray) -> np.ndarray:
    return np.argpartition(values, -10)[-10:]


def _estimator(kind: Any, i: Inputs) -> Any:
    return kind(3).fit_transform(i.x)


def _ours_for_sklearn(i: Inputs) -> Any:
    from jaxbiplot.sklearn import PCA

    return _estimator(PCA, i)


def _sklearns(i: Inputs) -> Any:
    from sklearn.decomposition import PCA

    return _estimator(PCA, i)


def _read_and(i: Inputs, job: Callable[[Inputs], Any]) -> Any:
    pd.read_parquet(i.file)
    return job(i)


def _command(line: str, peer: Any) -> tuple[Any, Any]:
    return lambda i: i.command(line), peer and (lambda i: _read_and(i, peer))


JOBS: dict[str, tuple[Callable[[Inputs], Any], Any]] = {
    "pca": (lambda i: jb.pca(i.table), lambda i: _moments(i.x)),
    "pca, transform": (lambda i: jb.pca(i.table, transform="log"), lambda i: _moments(np.log(i.x))),
    "pca, anomalies": (lambda i: jb.pca(i.table, anomalies="station"), lambda i: _moments(i.anomalies())),
    "pca, where": (
        lambda i: jb.pca(i.table, where="year > 1995"),
        lambda i: _moments(data.frame(i.x)[i.table["year"] > 1995].to_numpy()),
    ),
    "svd": (lambda i: jb.svd(i.x, 3), lambda i: i.x @ np.linalg.eigh(i.x.T @ i.x)[1][:, -3:]),
    "sklearn.PCA": (_ours_for_sklearn, _sklearns),
    "robust_pca": (lambda i: jb.robust_pca(i.table), None),
    "refit": (lambda i: jb.refit(i.fit, 10), lambda i: _moments(np.delete(i.x, _top(i.squared()), 0))),
    "update": (lambda i: jb.update(i.fit, i.table), lambda i: _moments(i.x)),
    "factor_analysis": (lambda i: jb.factor_analysis(i.table), lambda i: _moments(i.x)),
    "fit_model": (lambda i: jb.fit_model(i.table, "tukey"), lambda i: (_moments(i.x), i.x.mean(1))),
    "diagnose": (lambda i: jb.diagnose(i.table), lambda i: (_moments(i.x), i.white(3))),
    "cva": (lambda i: jb.cva(i.table, "zone"), lambda i: (_moments(i.x), data.group_means(i.x, i.codes))),
    "aod": (lambda i: jb.aod(i.table, "zone"), lambda i: (_moments(i.x), data.group_means(i.x, i.codes))),
    "batches": (lambda i: jb.batches(i.table, "zone"), Inputs.scatters),
    "batches, paired": (
        lambda i: jb.compare(jb.batches(i.table, "decade")),
        lambda i: i.values.groupby([i.stations, i.table["year"] // 10]).mean(),
    ),
    "ca": (lambda i: jb.ca(data.frame(i.x)), lambda i: _moments(i.x / np.sqrt(i.x.sum(1, keepdims=True)))),
    "mca": (lambda i: jb.mca(i.classes), lambda i: _burt(i.classes)),
    "mca, of text": (lambda i: jb.mca(i.words), lambda i: _burt(i.words)),
    "famd": (
        lambda i: jb.famd(i.table, [*i.names, "zone"]),
        lambda i: _moments(np.hstack([i.x, pd.get_dummies(i.table["zone"], dtype="float32")])),
    ),
    "mfa": (lambda i: jb.mfa(i.table, i.blocks), lambda i: _moments(i.x)),
    "fit.scores": (lambda i: i.fit.scores(), lambda i: i.white(2)),
    "fit.scores, new data": (lambda i: i.fit.scores(i.table), lambda i: i.white(2)),
    "fit.distances": (lambda i: i.fit.distances(), lambda i: i.squared() ** 0.5),
    "fit.unit_predictivity": (
        lambda i: i.fit.unit_predictivity(),
        lambda i: i.white() ** 2 @ np.ones((len(i.names), 2), "float32"),
    ),
    "fit.reconstruct": (lambda i: i.fit.reconstruct(), Inputs.fitted),
    "residuals": (lambda i: jb.residuals(i.fit), lambda i: i.x - i.fitted()),
    "predictivities": (
        lambda i: jb.predictivities(i.fit).units(),
        lambda i: (s := (i.white() ** 2).cumsum(1)) / s[:, -1:],
    ),
    "last_predictivity": (
        lambda i: jb.last_predictivity(i.fit),
        lambda i: i.white() ** 2 @ np.ones((len(i.names), 2), "float32"),
    ),
    "t_squared": (lambda i: jb.t_squared(i.fit), lambda i: (i.squared(2), i.squared())),
    "control_chart": (lambda i: jb.control_chart(i.fit), lambda i: (i.squared(2) > 9, i.squared() > 20)),
    "distance_distribution": (lambda i: jb.distance_distribution(i.fit), lambda i: np.histogram(i.squared(), 1000)),
    "outliers": (lambda i: jb.outliers(i.fit), lambda i: chdtrc(11, (d := i.squared())[_top(d)])),
    "outliers, within": (
        lambda i: jb.outliers(i.fit, within="station"),
        lambda i: _top(data.numpy_pca(i.anomalies())[1]),
    ),
    "explain": (lambda i: jb.explain(i.fit), lambda i: _top(i.squared())),
    "neighbors": (lambda i: jb.neighbors(i.fit, i.queries), _nearest),
    "unit_distances": (lambda i: jb.unit_distances(i.fit, i.queries), _NO_ROWS),
    "separation": (lambda i: jb.separation(i.fit, 1, 2), _NO_ROWS),
    "group_distances": (lambda i: jb.group_distances(i.fit, "zone"), None),
    "cluster": (lambda i: jb.cluster(i.fit, 5), _kmeans),
    "supplementary": (
        lambda i: jb.supplementary(i.fit, ["lat", "zone"]),
        lambda i: (data.group_means(z := i.white(2), i.codes), i.table["lat"].to_numpy() @ z),
    ),
    "shapes": (lambda i: jb.shapes(i.fit), lambda i: np.einsum("ij,ij->i", z := i.white(2), z)),
    "north": (lambda i: jb.north(i.fit), lambda i: ((z := i.white(2))[1:] * z[:-1]).sum(0)),
    "classify": (lambda i: jb.classify(i.cva), Inputs.assigned),
    "confusion": (lambda i: jb.confusion(i.cva), lambda i: np.bincount(7 * i.codes + i.assigned().argmax(1))),
    "consensus": (lambda i: jb.consensus(i.mfa), lambda i: _top(i.squared(4))),
    "export": (lambda i: jb.export(i.fit, i.folder / "rows.parquet"), Inputs.exported),
    "read, to_pandas": (lambda i: jb.read(i.file).to_pandas(), lambda i: pd.read_parquet(i.file)),
    "pivot": (lambda i: jb.pivot(i.long), _pivot),
    "transpose": (lambda i: jb.transpose(i.x[:100_000]), _NO_ROWS),
    "simulate_stations": (lambda i: jb.simulate_stations(i.rows), None),
    "plot": (lambda i: drawn(jb.plot(i.fit)), Inputs.picture),
    "plot, by a mean": (lambda i: drawn(jb.plot(i.fit, "lat")), lambda i: i.picture("lat")),
    "plot, by category": (lambda i: drawn(jb.plot(i.fit, "zone")), lambda i: i.picture("zone")),
    "plot, bags": (lambda i: drawn(jb.plot(i.fit, "zone", outline="bag")), None),
    "bimodel": (lambda i: drawn(jb.bimodel(i.fit)), lambda i: [i.picture() for _ in range(4)]),
    "plot_neighbors": (lambda i: drawn(jb.plot_neighbors(i.fit, [1, 2])), None),
    "report": (lambda i: jb.report(i.fit, i.folder / "report.html"), None),
    "explore, opening": (lambda i: jb.explore(i.fit, "lat"), None),
    "merge": (lambda i: jb.merge(i.fit, i.fit), _NO_ROWS),
    "save, load": (lambda i: jb.load(jb.save(i.fit, i.folder / "again.npz")), _NO_ROWS),
    "compare": (lambda i: jb.compare(i.batches), _NO_ROWS),
    "manova": (lambda i: jb.manova(i.cva), _NO_ROWS),
    "combinations": (lambda i: jb.combinations(i.fit, {"both": {"v0": 1, "v1": 1}}), _NO_ROWS),
    "dimensions": (lambda i: jb.dimensions(i.fit), _NO_ROWS),
    "regressions": (lambda i: jb.regressions(i.fit), _NO_ROWS),
    "sheaves": (lambda i: jb.sheaves(i.fit), _NO_ROWS),
    "scree": (lambda i: drawn(jb.scree(i.fit)), _NO_ROWS),
    "loading_plot": (lambda i: drawn(jb.loading_plot(i.fit)), _NO_ROWS),
    "block_plot": (lambda i: drawn(jb.block_plot(i.mfa)), _NO_ROWS),
    "h_plots": (lambda i: drawn(jb.h_plots(i.batches)), _NO_ROWS),
    "spread_level": (lambda i: drawn(jb.spread_level(i.batches)), _NO_ROWS),
    "jaxbiplot pca -o": _command("pca {file} --color lat -o {out}/x.png", lambda i: (_moments(i.x), i.picture("lat"))),
    "jaxbiplot project": _command("project {fit} {file} -o {out}/x.parquet", Inputs.exported),
    "jaxbiplot update": _command("update {fit} {file}", lambda i: _moments(i.x)),
    "jaxbiplot cva": _command("cva {file} --groups zone", lambda i: data.numpy_cva(i.x, i.codes)),
    "jaxbiplot compare": _command("compare {file} --groups zone", Inputs.scatters),
    "jaxbiplot classify": _command("classify {cva} {file} --confusion", Inputs.assigned),
    "jaxbiplot mfa": _command("mfa {file} --block a=v0,v1,v2 --block b=v3,v4,zone", lambda i: _moments(i.x)),
    "jaxbiplot read -o": _command(
        "read {file} -o {out}/x.parquet", lambda i: i.table.to_parquet(i.folder / "y.parquet")
    ),
}


def survey(options: Any, folder: Path, seconds: Callable[..., float]) -> Iterator[tuple[Any, list[str]]]:
    for rows in options.rows:
        inputs, exact = (Inputs(rows, options.width, options.gaps, folder, dtype) for dtype in ("float32", "float64"))
        for name, (ours, peer) in JOBS.items():
            if not options.only.search(name) or (options.gaps and name in _NO_GAPS):
                continue
            own = seconds(partial(ours, inputs))
            other = seconds(partial(peer, inputs)) if callable(peer) else None
            beside = ["", ""] if other is None else [data.ms(other), f"{other / own:.2f}x"]
            found = [] if name.startswith(("jaxbiplot", "read")) else data.columns(ours(inputs))
            least = floor(inputs.x, 1, sum(column.nbytes for column in found))
            over = f"{own / least:,.0f}x" if peer != _NO_ROWS and rows >= 10**6 else ""
            error = data.error(found, data.columns(ours(exact))) if found else ""
            print(*(cells := [name, f"{rows:,}", data.ms(own), *beside, over, error]), file=sys.stderr)
            yield (-rows, other is None, -own if other is None else other / own), cells
