"""The notebook, the README's example and the benchmark script all run."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import jaxbiplot as jb

ROOT = Path(__file__).parents[1]


@pytest.mark.filterwarnings("default")  # Jupyter's own warnings are not ours to mend.
def test_the_notebook_shows_its_figures():
    notebook = nbformat.read(ROOT / "notebooks/first_biplot.ipynb", as_version=4)
    NotebookClient(notebook).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3


def test_the_readme_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jb.simulate_stations(5000).to_pandas().to_parquet("stations.parquet")
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], {})
    assert {path.name for path in tmp_path.iterdir()} == {"stations.parquet", "biplot.png", "rows.parquet"}


def test_the_benchmark_script():
    pytest.importorskip("sklearn", reason="the benchmark extra is not installed")
    command = [sys.executable, ROOT / "benchmarks/run.py", "small", "--share", "0.1", "--rounds", "1"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ours = next(line for line in table.splitlines() if "| jaxbiplot |" in line)
    assert float(ours.split("|")[6]) < 1e-4
