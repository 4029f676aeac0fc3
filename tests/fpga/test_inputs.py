"""Rows that a design's words cannot carry as they are: category values, doubles and distant numbers."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import quickwood as qw
from quickwood import fpga
from quickwood.errors import InputError, ModelError
from quickwood.model import Model
from tests.forests import edge_rows, random_forest
from tests.fpga.designs import trained

QUIET = {"n_jobs": 1, "verbose": -1}
STORES = pd.DataFrame({"store": pd.Categorical([1, 2, 3] * 100), "size": 0.0})
SALES = np.tile([10.0, 50.0, 20.0], 100)
ON_STORES = {
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=3, enable_categorical=True, n_jobs=1),
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=3, **QUIET),
}


def assert_within_bound(design, rows, expected):
    assert np.abs(design.predict_raw(rows) - expected).max() <= design.error_bound


@pytest.mark.parametrize("library", ON_STORES)
def test_numbers_that_could_be_values_or_codes(library, tmp_path):
    source = ON_STORES[library]().fit(STORES, SALES)
    values, expected = STORES[:3].to_numpy(float), source.predict(STORES[:3])
    design = fpga.build(source, STORES, "engines")
    assert_within_bound(design, STORES[:3], expected)
    for call in (design.predict, lambda rows: fpga.build(source, rows)):
        with pytest.raises(InputError, match="could be a value or a code"):
            call(values)
    with pytest.raises(ModelError, match=r"takes their codes.*categories='codes'"):
        design.write(tmp_path)

    listed = qw.compile(source, categories={"store": [1, 2, 3]}, engine="walk")
    assert_within_bound(design.with_model(listed, categories="values"), values, expected)
    design = fpga.build(listed, categories="codes")
    assert_within_bound(design, values - [1, 0], expected)
    design.write(tmp_path)
    assert "its code: a position among its `categories`" in (tmp_path / "README.md").read_text()
    assert json.loads((tmp_path / "quickwood.json").read_text())["inputs"][0]["categories"] == [1, 2, 3]


def test_lists_that_belong_to_no_column_are_delivered(tmp_path):
    frame = pd.DataFrame({"idle": pd.Categorical(["a"] * 300), "size": 0.0, "store": STORES["store"]})
    source = lightgbm.LGBMRegressor(n_estimators=3, **QUIET).fit(frame, SALES, categorical_feature=["store"])
    assert_within_bound(fpga.build(source, frame), frame, source.predict(frame))
    fpga.build(source, categories="codes").write(tmp_path)
    assert "its code: a position among the training frame's" in (tmp_path / "README.md").read_text()
    assert json.loads((tmp_path / "quickwood.json").read_text())["unplaced_categories"] == [["a"], [1, 2, 3]]


def test_a_double_keeps_its_side_of_a_threshold():
    source = lightgbm.LGBMRegressor(n_estimators=3, **QUIET).fit(
        np.tile([[0.2], [0.4]], (50, 1)), [0, 9] * 50
    )
    rows = np.array([[0.3], [np.float32(0.3)]])
    assert np.ptp(source.predict(rows)) > 1
    assert_within_bound(fpga.build(source), rows, source.predict(rows))


@pytest.mark.parametrize("seed", range(4))
def test_every_double_is_within_the_bound_or_refused(seed):
    forest = random_forest(seed, n_categories=5, dtype=np.float64, zero_band=1e-35, missing_value=0.3)
    design, rows = fpga.build(Model(forest)), edge_rows(forest, 200, np.float64, seed)
    n_refused = 0
    for row, expected in zip(rows, qw.compile(forest, engine="walk").predict_raw(rows), strict=True):
        try:
            assert_within_bound(design, row, expected)
        except InputError:
            n_refused += 1
    assert n_refused < len(rows) // 2


def test_timestamps_that_float32_merges_are_refused():
    times = 1_700_000_000.0 + np.arange(400)[:, None]
    source = lightgbm.LGBMRegressor(n_estimators=9, **QUIET).fit(times, np.arange(400) // 25 % 2)
    for call in (fpga.build(source).predict, lambda rows: fpga.build(source, rows)):
        with pytest.raises(InputError, match=r"closer together than float32.*input_bits=32"):
            call(times)
    assert_within_bound(fpga.build(source, times, input_bits=32), times, source.predict(times))


def test_a_row_beyond_the_linear_ranges_is_right_or_refused():
    source, X = trained("linear-cancer")
    design, model = fpga.build(source, X, "pipeline"), qw.compile(source, engine="walk")
    near, far = X * np.float32(1.0001), X * 100
    assert_within_bound(design, near, model.predict_raw(near))
    with pytest.raises(InputError, match=r"linear leaves hold from .* wider input_ranges"):
        design.predict(far)
    wider = fpga.build(
        source, None, "pipeline", input_ranges=dict(enumerate(zip(0 * far[0], far.max(0), strict=True)))
    )
    assert_within_bound(wider, far, model.predict_raw(far))
