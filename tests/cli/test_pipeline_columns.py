"""Each kind of column reaches a pipeline's steps as it did in training, however the rows arrive."""

import joblib
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import quickwood as qw
from quickwood.errors import InputError
from quickwood.tables.files import csv_chunks

WORDS = ["01", "02", np.nan]


def table_of(values, dtype=None):
    cells = pd.Series(values * 12, dtype=dtype)
    return pd.DataFrame({"cell": cells, "side": "left"}), np.arange(len(cells)) % len(values)


def encoder():
    return OneHotEncoder(handle_unknown="ignore")


def filler(**options):
    return SimpleImputer(strategy="constant", fill_value="gap", **options)


def every_column(X, y):
    return np.ones(X.shape[1])


def catboost():
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return CatBoostRegressor(9, cat_features=[0, 1], one_hot_max_size=3, **quiet)


CASES = {
    "Booleans with gaps": (table_of([True, False, np.nan], object), [encoder()]),
    "nullable integers": (table_of([1, 2, None], "Int64"), [encoder()]),
    "wide integers": (table_of([2**60, 2**60 + 1]), [encoder()]),
    "integers beside filled text": (table_of([1, 2]), [filler(), encoder()]),
    "a marker of gaps": (table_of(["a", "b", "?"]), [filler(missing_values="?"), encoder()]),
    "frozen": (table_of(WORDS), [FrozenEstimator(encoder().fit(table_of(WORDS)[0]))]),
    "nested": (table_of(WORDS), [make_pipeline("passthrough", encoder())]),
    "hashed Booleans": (table_of([True, False]), [FunctionTransformer(), catboost()]),
    "hashed gaps": (table_of(WORDS), [filler(), catboost()]),
}


def assert_agrees(source, rows, expected, run, folder):
    joblib.dump(source, folder / "model")
    rows.to_csv(folder / "rows.csv", index=False, na_rep="NA")
    rows.to_parquet(folder / "rows.parquet")
    for data in ("rows.csv", "rows.parquet"):
        result = run("predict", folder / "model", folder / data, "--trust-pickle", "--engine", "walk")
        assert_allclose(result.table["prediction"], expected)
    model, lists = qw.compile(source, engine="walk"), rows.astype(object).where(rows.notna(), None)
    for given in (lists.to_numpy().tolist(), rows.astype(object).to_numpy().tolist()):
        assert_allclose(model.predict(given), expected)
        assert_allclose(model.predict(given[0]), expected[0])


@pytest.mark.parametrize("name", CASES)
def test_a_column_of(name, run, tmp_path):
    (rows, target), steps = CASES[name]
    last = [] if isinstance(steps[-1], CatBoostRegressor) else [DecisionTreeRegressor()]
    source = make_pipeline(*steps, *last).fit(rows, target)
    expected = source.predict(rows)
    assert len(set(expected)) == len(set(target))
    assert_agrees(source, rows, expected, run, tmp_path)


def test_gaps_in_a_pipeline_without_names(run, tmp_path):
    rows, target = table_of(["a", "b", np.nan])
    source = make_pipeline(filler(), encoder(), DecisionTreeRegressor()).fit(rows.to_numpy(), target)
    assert_agrees(source, rows, target, run, tmp_path)


def test_text_passes_through_a_selector(run, tmp_path):
    rows, target = table_of(["01", "02"])
    rows = rows.assign(side=1.5)
    selector = SelectKBest(every_column, k="all").set_output(transform="pandas")
    encode = make_column_transformer((encoder(), ["cell"]))
    source = make_pipeline(selector, encode, DecisionTreeRegressor()).fit(rows, target)
    assert_agrees(source, rows, target, run, tmp_path)


def as_text(rows):
    return rows.astype(str)


def looked_up(rows):
    return rows.map({"1": 5.0, "2": 7.0}.get).astype(float)


def summed(rows):
    return (rows["cell"] + rows["more"]).to_frame().astype(float)


@pytest.mark.parametrize(
    ("values", "steps", "refused_as"),
    [
        ([1, 2], [FunctionTransformer(as_text), encoder()], "integers"),
        (["1", "2"], [FunctionTransformer(looked_up)], "text"),
        ([1, 2], [FunctionTransformer(summed)], None),
    ],
)
def test_a_type_that_only_the_users_code_knows_is_refused_where_it_matters(
    run, tmp_path, values, steps, refused_as
):
    rows, target = table_of(values)
    rows = rows.assign(more=3)
    encode = make_column_transformer((make_pipeline(*steps), ["cell", "more"]))
    joblib.dump(make_pipeline(encode, DecisionTreeRegressor()).fit(rows, target), model := tmp_path / "model")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows.to_parquet(tmp_path / "rows.parquet")
    untyped, typed = (
        run("predict", model, tmp_path / name, "--trust-pickle") for name in ("rows.csv", "rows.parquet")
    )
    assert (list(typed.table["prediction"]), typed.err) == (list(target), "")
    if refused_as:
        assert f"other results for column 'cell' as {refused_as} than as floats" in untyped.refusal
    else:
        assert untyped == typed


class Unrecorded:
    def fit(self, X, y):
        return self

    def transform(self, X):
        return X.drop(columns="side")


def test_a_first_step_that_records_no_columns_gets_the_rows_as_they_are():
    rows, target = table_of([1, 2])
    model = qw.compile(make_pipeline(Unrecorded(), DecisionTreeRegressor()).fit(rows, target))
    assert_allclose(model.predict(rows), target)
    with pytest.raises(InputError, match="step 'unrecorded' refuses the rows"):
        model.predict({"cell": 1, "side": "left"})


@pytest.mark.parametrize("chunk_characters", [2**10, 2**21])
def test_a_value_that_shows_the_type_may_come_late(run, tmp_path, monkeypatch, chunk_characters):
    monkeypatch.setattr(csv_chunks, "CHUNK_CHARACTERS", chunk_characters)
    rows, target = table_of(["1", "2", "9"])
    encode = make_column_transformer((FunctionTransformer(looked_up), ["cell"]))
    joblib.dump(make_pipeline(encode, DecisionTreeRegressor()).fit(rows, target), tmp_path / "model")
    (tmp_path / "rows.csv").write_text("cell,side\n" + "9,left\n" * 1000 + "2,left\n")
    refusal = run("predict", tmp_path / "model", tmp_path / "rows.csv", "--trust-pickle").refusal
    assert "other results for column 'cell' as text" in refusal


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("cell,side\n1,left\none,left\n", 3),
        ("@relation r\n@attribute cell {1,one}\n@attribute side string\n@data\n1,left\none,left\n", 6),
        ("@relation r\n@attribute cell numeric\n@attribute side string\n@data\n1,left\none,left\n", 6),
    ],
    ids=["CSV", "nominal ARFF", "numeric ARFF"],
)
@pytest.mark.parametrize("is_users_step", [True, False])
def test_text_for_a_step_of_the_users_is_pointed_to_parquet(run, tmp_path, text, line, is_users_step):
    rows, target = table_of([1.0, 2.0])
    step = FunctionTransformer(looked_up) if is_users_step else SimpleImputer()
    encode = make_column_transformer((step, ["cell"]))
    joblib.dump(make_pipeline(encode, DecisionTreeRegressor()).fit(rows, target), tmp_path / "model")
    (tmp_path / "rows").write_text(text)
    refusal = run("predict", tmp_path / "model", tmp_path / "rows", "--trust-pickle").refusal
    assert f"line {line}, column 'cell' holds 'one', which is not a number" in refusal
    assert ("if the pipeline takes it as text, use a Parquet file" in refusal) == is_users_step
