"""A `missing=` value that float32 cannot hold is missing in float32 input, in every model and form."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from scipy.sparse import csr_array
from sklearn.calibration import CalibratedClassifierCV
from xgboost import XGBClassifier

import quickwood as qw
from tests.export.library.host import Failure
from tests.export.library.models import exported
from tests.forests import assert_same_bits

MARKER = -999.9
GAPS = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)).astype(np.float32), columns=["a", "b"])
GAPS.loc[::3, "a"] = np.nan
Y = (GAPS.a.isna() | (GAPS.a > 1)).astype(int)
MARKED = GAPS.fillna(np.float32(MARKER))
FORMS = {
    "array": lambda frame: frame.to_numpy(),
    "masked": lambda frame: np.ma.masked_array(frame.to_numpy(), (frame > 2).to_numpy()),
    "pandas": lambda frame: frame,
    "mixed": lambda frame: frame.astype({"b": float}),
    "Polars": pl.from_pandas,
    "Arrow": lambda frame: pa.table(frame.reset_index(drop=True)),
    "dicts": lambda frame: [dict(zip("ab", row, strict=True)) for row in frame.to_numpy()],
}


def lightgbm():
    return LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)


@cache
def source_of(name):
    forest = lightgbm().fit(GAPS, Y)
    return {
        "forest": lambda: forest,
        "blend": lambda: qw.Blend([forest, XGBClassifier(n_estimators=5, n_jobs=1).fit(GAPS, Y)]),
        "calibrated": lambda: CalibratedClassifierCV(lightgbm(), cv=2).fit(GAPS, Y),
    }[name]()


@cache
def model_of(name):
    return qw.compile(source_of(name), missing=MARKER)


each_model = pytest.mark.parametrize("name", ["forest", "blend", "calibrated"])


@each_model
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_rows", [1, 30, 40_000])
def test_a_batch_gives_what_nan_gives(name, form, n_rows):
    rows, predict = np.arange(n_rows) % len(GAPS), model_of(name).predict_proba
    found, expected = (predict(FORMS[form](frame.iloc[rows])) for frame in (MARKED, GAPS))
    assert_same_bits(found, expected)


@each_model
def test_one_row_gives_what_nan_gives(name):
    predict, row = model_of(name).predict_proba, MARKED.to_numpy()[0]
    expected = predict(GAPS.to_numpy()[0])
    assert not np.array_equal(predict(row.astype(float)), expected)  # Widened, it is another number.
    for given in row, list(row), dict(zip("ab", row, strict=True)), MARKED.iloc[0]:
        assert_same_bits(predict(given), expected)


@pytest.mark.parametrize("name", ["forest", "calibrated"])
def test_a_sparse_matrix_gives_what_nan_gives(name):
    found, expected = (model_of(name).predict_proba(csr_array(it.to_numpy())) for it in (MARKED, GAPS))
    assert_same_bits(found, expected)


def test_a_whole_models_export_takes_only_doubles(tmp_path):
    model_of("blend").export(tmp_path, "c")
    source = (tmp_path / "forest.c").read_text()
    assert "forest_outputs_double" in source
    assert "forest_outputs_float" not in source


@pytest.mark.extended
def test_a_whole_models_library_finds_it_in_arrow_and_refuses_an_array_of_floats(tmp_path):
    model = model_of("blend")
    library = exported(model, tmp_path)
    library.assert_agrees(model, pa.record_batch(MARKED), GAPS)
    with pytest.raises(Failure, match="a float cannot hold the number that means missing; pass doubles"):
        library.predict(MARKED.to_numpy().copy())
