"""Pipelines as people lay them out, through the tools and readers around the model."""

import pickle

import category_encoders
import numpy as np
import pandas as pd
import polars as pl
import pytest
from feature_engine import encoding, imputation, selection
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import quickwood as qw
from tests.model.pipeline.random_pipelines import NUMBERS, TARGET, TEXTS, TRAINING

pytestmark = pytest.mark.extended

X = TRAINING[NUMBERS + TEXTS].fillna(dict.fromkeys(NUMBERS, 1.0))


def fitted(*steps, rows=X):
    return make_pipeline(*steps, LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1)).fit(rows, TARGET)


def with_pca():
    texts = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    return fitted(
        make_column_transformer((texts, TEXTS), remainder="passthrough", sparse_threshold=0), PCA(8)
    )


IN_PYTHON = {
    "scikit-learn": with_pca,
    "category_encoders": lambda: fitted(category_encoders.CatBoostEncoder()),
    "feature-engine": lambda: fitted(imputation.CategoricalImputer(), encoding.MeanEncoder(), PCA(3)),
}


@pytest.mark.parametrize("library", IN_PYTHON)
def test_steps_in_python_take_polars_nulls_and_the_text_of_a_file(library, tmp_path):
    source = IN_PYTHON[library]()
    model = pickle.loads(pickle.dumps(qw.compile(source)))
    assert model.steps
    np.testing.assert_array_equal(model.predict(pl.from_pandas(X)), source.predict(X))
    X.to_csv(tmp_path / "rows.csv", index=False)
    assert qw.check(source, tmp_path / "rows.csv", engine="walk").ok


def test_check_gives_the_source_a_category_column_that_no_tree_reads():
    rows = X.assign(same="a").astype(dict.fromkeys([*TEXTS, "same"], "category"))
    columns = make_column_transformer((StandardScaler(), NUMBERS), remainder="passthrough")
    assert qw.check(fitted(columns.set_output(transform="pandas"), rows=rows), rows, engine="walk").ok


def test_check_gives_the_source_text_in_a_column_that_is_dropped_later():
    rare = encoding.RareLabelEncoder(n_categories=3)
    source = fitted(
        imputation.CategoricalImputer(), rare, selection.DropFeatures(["trade"]), encoding.MeanEncoder()
    )
    assert qw.check(source, X, engine="walk").ok


def test_an_encoder_of_booleans_gives_its_own_answer_for_numbers():
    rows = pd.DataFrame({"debt": X.debt, "owes": X.debt > 0})
    source = fitted(encoding.MeanEncoder(variables=["owes"], ignore_format=True, unseen="encode"), rows=rows)
    for given in (rows, rows.astype({"owes": int})):
        np.testing.assert_array_equal(qw.compile(source).predict(given), source.predict(given))
