"""Pipelines before the boosting libraries give their bits on the GPU."""

import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import quickwood as qw
from quickwood.errors import InputError
from tests.forests import assert_same_bits

pytest.importorskip(
    "tests.model.pipeline.test_random_pipelines"
)  # A machine with a GPU may lack its libraries.

import xgboost

from tests.model.pipeline.random_pipelines import NUMBERS, TARGET, TRAINING, WHOLE, edge_rows, random_pipeline
from tests.model.pipeline.test_random_pipelines import DTYPES, taken_rows
from tests.model.pipeline.typical import numbers_of, typical_pipeline

pytestmark = pytest.mark.extended


def test_frames_and_records_with_text(arrays):
    source = typical_pipeline()
    model = qw.compile(source, device="cuda")
    for dtypes in DTYPES.values():
        rows = edge_rows(model, dtypes, 0)[250:500]
        assert_same_bits(model.predict_proba(rows), source.predict_proba(rows))
        assert_same_bits(model.predict(rows), source.predict(rows))
    assert_same_bits(model.predict_proba(TRAINING.iloc[7].to_dict()), source.predict_proba(TRAINING[7:8])[0])
    assert "folded into the trees" in str(model.plan)

    codes = arrays.upload(numbers_of(model, TRAINING))
    with pytest.raises(InputError, match="looks its categories up on the host"):
        model.predict(codes)
    found = qw.compile(source, device="cuda", categories="codes").predict_proba(codes)
    assert_same_bits(arrays.download(found), source.predict_proba(TRAINING))


@pytest.mark.parametrize("seed", [3, 8])
def test_a_random_pipeline_answers_and_refuses_as_on_the_cpu(device, seed):
    on_cpu = qw.compile(random_pipeline(seed))
    model, rows = qw.compile(on_cpu, device="cuda"), edge_rows(on_cpu, DTYPES["float64"], seed)[250:650]
    is_taken = taken_rows(on_cpu, rows)
    assert_same_bits(model.predict(rows[is_taken]), on_cpu.predict(rows[is_taken]))
    with pytest.raises(InputError) as on_the_cpu:
        on_cpu.predict(rows)
    with pytest.raises(InputError) as found:
        model.predict(rows)
    assert str(found.value) == str(on_the_cpu.value)


def test_arrays_get_the_steps_answers_for_their_own_dtype(arrays):
    X = TRAINING[NUMBERS + WHOLE].to_numpy(np.float32)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    branches = [("numbers", numbers, [0, 1, 2, 4]), ("rooms", OneHotEncoder(), [3])]
    forest = xgboost.XGBRegressor(n_estimators=8, max_depth=4, n_jobs=1)
    source = make_pipeline(ColumnTransformer(branches, sparse_threshold=1), forest).fit(X, TARGET)
    model, margin = qw.compile(source, device="cuda"), np.linspace(-1, 1, len(X), dtype=np.float32)
    assert (source.predict(X) != source.predict(X.astype(np.float64))).any()
    whole = np.nan_to_num(X).astype(np.int16)
    for rows in (X, X.astype(np.float64), whole):
        given, resident = source[0].transform(rows), arrays.upload(rows)
        for method, options, answer in (
            (model.predict, {}, source.predict(rows)),
            (model.predict, {"base_margin": margin}, forest.predict(given, base_margin=margin)),
            (model.apply, {}, forest.apply(given).astype(np.int32)),
        ):
            assert_same_bits(method(rows, **options), answer)
            assert_same_bits(arrays.download(method(resident, **options)), answer)
    assert_same_bits(model.salient_features(X), qw.compile(source).salient_features(X))
    X[200, 3] = 99
    with pytest.raises(InputError, match="row 200, column 3 holds 99"):
        model.predict(arrays.upload(X))
