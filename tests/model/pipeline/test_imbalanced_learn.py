"""imbalanced-learn's samplers do nothing at prediction, wherever they stand."""

import pickle

import pytest
from imblearn import FunctionSampler
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_resampling
from imblearn.under_sampling import RandomUnderSampler
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import quickwood as qw
from tests.importers.agreement import assert_same_bits
from tests.model.pipeline.frame_steps import COMPLETE
from tests.model.pipeline.random_pipelines import NUMBERS, TARGET

IS_RARE = (TARGET > 10).astype(int)
MIXED = ["town", *NUMBERS]


def over():
    return SMOTE(random_state=0)


def under():
    return RandomUnderSampler(random_state=0)


def encode(scaler=None):
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]), (scaler or StandardScaler(), NUMBERS)
    )


def trees():
    return RandomForestClassifier(4, max_depth=5, random_state=0)


PIPELINES = {
    "alone": (make_resampling(over(), trees()), NUMBERS),
    "first": (make_resampling(over(), StandardScaler(), trees()), NUMBERS),
    "before_text": (make_resampling(under(), encode(), trees()), MIXED),
    "in_the_middle": (make_resampling(encode(), over(), under(), StandardScaler(), trees()), MIXED),
    "nested": (make_pipeline(encode(), make_resampling(over(), StandardScaler(), trees())), MIXED),
    "nested_first": (make_pipeline(make_resampling(under(), encode(), trees())), MIXED),
    "in_a_branch": (
        make_pipeline(encode(make_resampling(FunctionSampler(), StandardScaler())), trees()),
        MIXED,
    ),
    "searched": (
        GridSearchCV(make_resampling(encode(), over(), trees()), {"smote__k_neighbors": [2, 3]}, cv=2),
        MIXED,
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_resampling_pipeline_is_compiled_whole(name):
    source, columns = PIPELINES[name]
    rows = COMPLETE[columns]
    model = qw.compile(source.fit(rows, IS_RARE))
    assert model.steps is None, model.plan
    assert list(model.feature_names_in_) == columns
    for batch in (rows, rows.astype(dict.fromkeys(NUMBERS, "float32"))):
        assert_same_bits(model.predict_proba(batch), source.predict_proba(batch))


def test_samplers_are_left_out_of_the_steps_that_run_in_python():
    rows = COMPLETE[NUMBERS]
    source = make_resampling(under(), PCA(2), over(), StandardScaler(), trees()).fit(rows, IS_RARE)
    model = pickle.loads(pickle.dumps(qw.compile(source)))
    assert model.steps.names == "'pca' (PCA)"
    assert_same_bits(model.predict_proba(rows), source.predict_proba(rows))
