"""Seeded random pipelines in which the libraries' steps hand columns to each other."""

import category_encoders as ce
import numpy as np
import pytest
from feature_engine import discretisation, encoding, imputation, outliers, selection, transformation
from feature_engine.scaling import MeanNormalizationScaler
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline

import quickwood as qw
from quickwood.forest import qwf
from tests.model.pipeline.frame_steps import (
    assert_agrees_at_edges,
    compiled,
    fitted,
)
from tests.model.pipeline.random_pipelines import NUMBERS, TEXTS, WHOLE, _pick

COLUMNS = ["town", *NUMBERS, "trade", *WHOLE]


def _for_numbers(rng):
    some = rng.choice([*NUMBERS, "floor"], 2, replace=False).tolist()
    scaler = ColumnTransformer(
        [("scale", preprocessing.StandardScaler(), some)],
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    return _pick(
        rng,
        outliers.Winsorizer("quantiles", "both", 0.1, add_indicators=True, variables=some),
        transformation.YeoJohnsonTransformer(some),
        transformation.ArcSinhTransformer(some),
        discretisation.EqualFrequencyDiscretiser(some),
        MeanNormalizationScaler(some),
        scaler.set_output(transform="pandas"),
    )


def _steps(rng):
    encoder = _pick(
        rng,
        ce.TargetEncoder(cols=TEXTS),
        ce.CatBoostEncoder(cols=TEXTS),
        ce.BinaryEncoder(cols=[*TEXTS, "rooms"]),
        encoding.OneHotEncoder(variables=TEXTS),
    )
    texts = make_pipeline(imputation.CategoricalImputer(), encoding.RareLabelEncoder(0.11, 2), encoder)
    middle = [texts, _for_numbers(rng), _for_numbers(rng)]
    last = _pick(rng, "passthrough", preprocessing.MinMaxScaler(), selection.DropConstantFeatures(tol=0.85))
    first = [imputation.AddMissingIndicator(), imputation.MeanMedianImputer()]
    return [*first, *(middle[at] for at in rng.permutation(3)), last]


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(3))
def test_a_random_pipeline_gives_its_sources_bits(seed):
    source = fitted(_steps(np.random.default_rng(seed)), COLUMNS, seed)
    stored = qw.compile(qwf.dumps(compiled(source).forest))
    assert_agrees_at_edges(stored, source, COLUMNS, seed)
