"""Pipelines by input column, against the definition of Shapley values."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import quickwood as qw
from quickwood.errors import InputError, OptionError
from quickwood.forest.column_steps import ColumnSteps, ColumnTable, Outcome
from tests.explain.definition import by_cover, mixing, shapley
from tests.explain.trained import on_numbers, one_hot, rows_on_edges
from tests.model.pipeline.random_pipelines import NUMBERS, TARGET, TEXTS, TRAINING, edge_rows, random_pipeline

NAMES = TRAINING.columns.tolist()
# Folding swaps the children of splits in the first three.
SEEDS = [20, *(pytest.param(seed, marks=pytest.mark.extended) for seed in (25, 38, *range(8)))]


def assert_follows(model, rows, worth, **options):
    base, values, pairs = shapley(worth, rows.shape[1])
    found = model.explain(rows, **options)
    assert_allclose(found.base_values.reshape(base.shape), base, atol=2e-5)
    assert_allclose(found.values.reshape(values.shape), values, atol=2e-5)
    found = model.explain(rows, interactions=True, **options)
    assert_allclose(found.values.reshape(pairs.shape), pairs, atol=2e-5)


def accepted(model, rows):
    def is_accepted(at):
        try:
            return model.predict(rows.iloc[[at]]) is not None
        except InputError:
            return False

    return rows.iloc[[*filter(is_accepted, range(len(rows)))]]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_pipeline_against_a_background(seed):
    source = random_pipeline(seed)
    model = qw.compile(source)
    assert not model.steps
    rows = edge_rows(model, dict.fromkeys(NUMBERS, ["f8", "f4"][seed % 2]), seed)
    rows = accepted(model, rows[-40:])
    with warnings.catch_warnings(action="ignore"):
        worth = mixing(source.predict, rows[:5], rows[5:9])
    assert_follows(model, rows[:5], worth, background=rows[5:9])


def test_a_column_is_one_player_with_its_one_hot_features_and_its_indicator():
    (source, model), rows = one_hot(), TRAINING[:12].replace({"trade": {"a": "new"}})
    features = source[:-1].get_feature_names_out()
    owner = [next(at for at, name in enumerate(NAMES) if f"_{name}" in it) for it in features]
    game = by_cover(qw.compile(source[-1]).forest, source[:-1].transform(rows))
    assert_follows(model, rows, lambda known: game(known[owner]))
    found, by_feature = model.explain(rows), model.explain(rows, features="transformed")
    assert found.feature_names == NAMES
    assert abs(by_feature.values @ np.eye(len(NAMES))[owner] - found.values).max() > 1e-3
    record = rows.drop(columns=["id", "debt", "floor"]).iloc[1].to_dict()
    assert model.explain(record).top(2) == found.top(2)[1]
    assert found.top(8, groups={"place": TEXTS})[0].count(("place", found.values[0, [2, 6]].sum())) == 1


def test_transformed_features_are_explained_as_the_forest_alone_is(tmp_path):
    (source, model), rows, others = one_hot(), TRAINING[:70], TRAINING[70:80]
    alone, transform = qw.compile(source[-1]), source[:-1].transform
    model.save(tmp_path / "model.qwf")
    for background in (None, others):
        expected = alone.explain(
            transform(rows), background=None if background is None else transform(others)
        )
        for own in (qw.compile(tmp_path / "model.qwf"), model):
            found = own.explain(rows, background=background, features="transformed")
            assert found.feature_names == source[:-1].get_feature_names_out().tolist()
            assert_array_equal(found.values, expected.values)
            assert_array_equal(found.base_values, expected.base_values)
    assert_array_equal(found._data, expected._data)
    without_id = model.explain(rows.drop(columns="id"), background=others, features="transformed")
    assert_array_equal(without_id.values, expected.values)
    with pytest.raises(OptionError, match="features= must be 'input' or 'transformed', not 'raw'"):
        model.explain(rows, features="raw")


@pytest.mark.extended
def test_shap_is_shown_the_cells_that_were_given():
    rows = TRAINING[:4].assign(town=["Köln", "Atlantis", np.nan, "007"])
    converted = one_hot()[1].explain(rows).to_shap()
    assert converted.feature_names == NAMES
    assert_array_equal(converted.data[:, [1, 3, 4]], rows[["height", "income", "rooms"]])
    assert list(map(str, converted.display_data[:, 2])) == ["Köln", "?", "nan", "007"]


def test_float32_rows_take_their_own_tables_even_against_float64():
    source, model, X = on_numbers()
    rows = rows_on_edges(model)
    assert abs(source.predict(rows) - source.predict(rows.astype(float))).max() > 0.01
    for background in (None, X[:9]):
        found = model.explain(rows, background=background)
        assert_allclose(found.values.sum(axis=1) + found.base_values, source.predict(rows), atol=1e-9)


def test_sparse_rows_are_explained_by_input_column():
    _, model, X = on_numbers()
    for background in (None, X[20:30], sparse.csr_array(X[20:30])):
        found = model.explain(sparse.csr_array(X[:20]), background=background)
        expected = model.explain(X[:20], background=None if background is None else X[20:30])
        assert_allclose(found.values, expected.values, atol=1e-12)
        assert_array_equal(found._data, X[:20])
    assert model.explain(sparse.csr_array(X[:2]), features="transformed").values.shape == (2, 6)


@pytest.mark.extended
def test_after_a_step_in_python_the_players_are_its_outputs():
    X, forest = on_numbers()[2], RandomForestRegressor(3, max_depth=4, random_state=0)
    source = make_pipeline(PCA(2), make_union(MaxAbsScaler(), StandardScaler()), forest).fit(X, TARGET)
    model = qw.compile(source)
    found = model.explain(X[:5], background=X[5:9])
    rows = pd.DataFrame(source[0].transform(X[:9]))
    worth = mixing(lambda mixed: source[1:].predict(mixed.to_numpy()), rows[:5], rows[5:])
    assert found.feature_names == ["pca0", "pca1"]
    assert_allclose(found.values, shapley(worth, 2)[1][..., 0], atol=1e-9)
    assert model.explain(X[0], features="transformed").feature_names == [*source[:-1].get_feature_names_out()]


def test_a_table_that_no_tree_reads_refuses_values_too():
    X, whole = on_numbers()[2], on_numbers()[1].forest
    above_nine = ColumnTable([9.0], [Outcome.KEPT, Outcome.REFUSED, Outcome.KEPT], np.zeros(3))
    model = qw.Model(replace(whole, stages=(*whole.stages, ColumnSteps(inputs=[1], tables=(above_nine,)))))
    with pytest.raises(InputError, match=f"row {(X[:, 1] > 9).argmax()}, column 1 holds"):
        model.explain(X)


def test_a_refused_value_is_named_by_its_input_column():
    rows = TRAINING[:600].copy()
    rows.loc[77, "income"] = np.inf
    with pytest.raises(InputError, match="row 77, column 'income' holds inf"):
        one_hot()[1].explain(rows)
    with pytest.raises(InputError, match="in the background: row 77, column 'income' holds inf"):
        one_hot()[1].explain(rows[:2], background=rows)
