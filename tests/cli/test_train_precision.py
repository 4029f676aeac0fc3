"""A file's large numbers reach training, and then prediction, with all their digits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

STEPS = np.arange(400)


def written(path, start):
    frame = pd.DataFrame({"t": start + STEPS, "label": STEPS // 10 % 2})
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_offset_changes_no_prediction(run, tmp_path, suffix):
    def predictions(start):
        data, model, out = (tmp_path / f"{start}.{end}" for end in (suffix, "qwf", "out.csv"))
        run("train", written(data, start), "--trees", 20, "--folds", 0, "-o", model)
        run("predict", model, data, "-o", out)
        return pd.read_csv(out).to_numpy()

    assert_array_equal(moved := predictions(1_700_000_000), predictions(0))
    assert np.mean(moved[:, 0] == STEPS // 10 % 2) > 0.99


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_integers_beyond_float64_are_refused(run, tmp_path, suffix):
    result = run("train", written(tmp_path / f"rows.{suffix}", 2**60), "--trees", 2, "--folds", 0)
    assert "column 't' holds integers that differ only" in result.refusal
