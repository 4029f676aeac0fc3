"""Trained models: a C program gets the bits that `quickwood.compile` gives."""

from functools import cache

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble

import quickwood as qw
from quickwood.forest import Output
from quickwood.model import forest_of
from tests.export.programs import HOST, Predictor, output_of
from tests.forests import assert_same_bits
from tests.importers.agreement import BINARY, CLASSES, WORDS, X_WITH_NAN, X, Y, awkward_rows, frame_of

pytestmark = pytest.mark.extended

both_exports = pytest.mark.parametrize("to", ["c", "object"])
SMALL = {"n_estimators": 8, "max_depth": 4, "random_state": 0}
CATBOOST = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}


def _onnx():
    import skl2onnx

    fitted = ensemble.GradientBoostingRegressor(**SMALL).fit(X, Y)
    return skl2onnx.to_onnx(fitted, X[:1].astype(np.float32))


def _lightgbm():
    estimator = lightgbm.LGBMRegressor(**SMALL, linear_tree=True, min_data_per_group=5, n_jobs=1, verbose=-1)
    return estimator.fit(frame_of(X_WITH_NAN), Y)


SOURCES = {
    "xgboost": lambda: xgboost.XGBClassifier(**SMALL, n_jobs=1).fit(X_WITH_NAN, BINARY),
    "lightgbm": _lightgbm,
    "scikit-learn": lambda: ensemble.RandomForestClassifier(**SMALL).fit(X_WITH_NAN, WORDS),
    "onnx": _onnx,
}


@cache
def compiled(name):
    source = SOURCES[name]()
    categories = "codes" if name == "lightgbm" else None
    return source, qw.compile(source, threads=1, engine="walk:interleaved", categories=categories)


def assert_agrees(predictor, model, cells, given):
    """`cells` are the rows as C takes them, and `given` as Python does."""
    assert_same_bits(predictor(Output.RAW, cells), model.predict_raw(given))
    if hasattr(model, "classes_"):
        assert_same_bits(predictor(Output.PROBABILITIES, cells), model.predict_proba(given))
        assert_same_bits(model.classes_[predictor(Output.CLASS_INDEX, cells)], model.predict_label(given))
    else:
        assert_same_bits(predictor(Output.LINKED, cells), model.predict(given))


@both_exports
@pytest.mark.parametrize("name", SOURCES)
def test_rows_on_thresholds(name, to, tmp_path):
    source, model = compiled(name)
    forest = forest_of(model)
    assert name != "lightgbm" or (forest.trees.linear and len(forest.trees.sets.members))
    predictor = Predictor(forest, to, tmp_path, isa=HOST)
    for dtype in (np.float32, np.float64):
        rows = awkward_rows(source, dtype, infinite=forest.encoding.allows_infinity)
        assert_agrees(predictor, model, rows, rows)


CATEGORY_CELLS = r"""
#include <stdio.h>
#include <string.h>
#include "%s"

int main(void) {
    char line[99];
    while (fgets(line, sizeof line, stdin)) {
        const double cell = forest_category((size_t)(line[0] - '0'), line + 1, strlen(line) - 2);
        fwrite(&cell, sizeof cell, 1, stdout);
    }
    return 0;
}
"""


@both_exports
@pytest.mark.parametrize("most_one_hot", [2, 99], ids=["target statistics", "one-hot"])
def test_catboost_s_categories_from_their_text(most_one_hot, to, tmp_path):
    from catboost import CatBoostClassifier

    from tests.importers.catboost_tables import CATEGORIES, TABLE, UNSEEN

    options = {"cat_features": CATEGORIES, "one_hot_max_size": most_one_hot}
    source = CatBoostClassifier(**SMALL, **CATBOOST, **options).fit(TABLE, CLASSES)
    model = qw.compile(source, threads=1, engine="walk:interleaved")
    assert bool(forest_of(model).encoding.lookups) == (most_one_hot == 2)
    predictor, cells = Predictor(forest_of(model), to, tmp_path, isa=HOST), UNSEEN.copy()

    lines = "".join(f"{TABLE.columns.get_loc(name)}{text}\n" for name in CATEGORIES for text in UNSEEN[name])
    program = CATEGORY_CELLS % ("forest.c" if to == "c" else "forest.h")
    hashed = output_of(tmp_path, program, given=lines.encode())
    cells[CATEGORIES] = np.frombuffer(hashed).reshape(len(CATEGORIES), -1).T
    assert_agrees(predictor, model, cells.to_numpy(np.float64), UNSEEN)
