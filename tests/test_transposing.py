"""A transposed table is pandas' transpose, in memory or in scratch."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxbiplot as jb
from jaxbiplot.tables import scratch
from jaxbiplot.tables.reshaping import reshaped
from oracle import planted


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["float32", "float64"]), st.booleans())
def test_agrees_with_pandas(height, width, dtype, spill):
    values = np.random.default_rng(height).normal(size=(height, width)).astype(dtype)
    frame = pd.DataFrame(values, [f"r{i}" for i in range(height)], [f"v{j}" for j in range(width)])
    frame.iloc[height // 2, width // 2] = -9999
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reshaped, "PIECE_CELLS", 20)
        patch.setattr(scratch, "KEPT_BYTES", 0 if spill else 1 << 20)
        table = jb.transpose(frame)
        assert_array_equal(jb.read(table, where="variable != 'x'").to_pandas().variable, frame.columns)
    expected = frame.mask(frame == -9999).T.rename_axis("variable")
    pd.testing.assert_frame_equal(table.to_pandas().set_index("variable"), expected)
    assert "Read as missing: -9999" in table.notes[0]


def test_a_plain_array_is_not_copied_and_results_are_labeled():
    values = planted(5, 40)
    table = jb.transpose(values)
    assert np.shares_memory(table.numbers.array, values)
    scores = jb.pca(table).scores()
    assert scores.index.tolist() == list(map(str, range(40)))
    assert_allclose(scores, jb.pca(values.T).scores())


def test_names_come_from_the_labels_that_tell_rows_apart():
    frame = pd.DataFrame({"station": list("AAAB"), "lat": 1.5, "year": [1, 1, 2, 1], "month": [1, 2, 1, 1], "x": 1.0})
    assert jb.transpose(frame).variables == ("A 1 1", "A 1 2", "A 2 1", "B 1 1")
    assert jb.transpose(frame[1:].reset_index(drop=True).drop(columns="month")).variables == ("A 1", "A 2", "B 1")
    table = jb.transpose({"name": ["variable", "A", "A"], "x": [1.0, 2.0, 3.0]})
    assert table.variables == ("variable #0", "A", "A #2")
    assert "row number" in table.notes[-1]


def test_limits(monkeypatch):
    monkeypatch.setattr(reshaped, "MOST_COLUMNS", 3)
    with pytest.raises(ValueError, match=r"4 columns, and the limit is 3\. Keep fewer rows"):
        jb.transpose(np.ones((4, 2)))
    with pytest.raises(ValueError, match="no variables"):
        jb.transpose({"name": ["A"]})
