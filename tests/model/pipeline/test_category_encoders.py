"""category_encoders' classes are compiled, and give their source's bits or refuse where it does."""

import category_encoders as ce
import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

import quickwood as qw
from quickwood.importers.steps.category_encoders import READERS
from tests.model.pipeline.frame_steps import (
    COMPLETE,
    DTYPES,
    IS_HIGH,
    assert_agrees,
    assert_agrees_at_edges,
    assert_agrees_in_other_dtypes,
    assert_agrees_on_odd_cells,
    cases,
    compiled,
    fitted,
)
from tests.model.pipeline.random_pipelines import TARGET, TRAINING

COLUMNS = ["town", "height", "rooms", "trade"]
ENCODED = ["trade", "town", "rooms"]
# What these make of a gap that they have seen depends on the dtype, unless they give NaN for it.
BY_DTYPE = ("LeaveOneOutEncoder", "CatBoostEncoder")
HANDLING = [
    ("value", "value"),
    ("return_nan", "return_nan"),
    ("error", "value"),
    ("value", "error"),
]


def check(encoder, seed, rows=TRAINING):
    name = type(encoder).__name__
    target = IS_HIGH if name in ("WOEEncoder", "CountTargetEncoder") else TARGET
    source = fitted([encoder], COLUMNS, seed, rows, target)
    model = compiled(source)
    assert_agrees_at_edges(model, source, COLUMNS, seed, [DTYPES[seed % 3]])
    assert_agrees_on_odd_cells(model, source, COLUMNS)
    assert_agrees_in_other_dtypes(model, source, rows[COLUMNS])


QUICK = {("OneHotEncoder", 1), ("TargetEncoder", 2)}


@pytest.mark.parametrize(
    ("name", "way"),
    [
        pytest.param(name, way, marks=() if (name, way) in QUICK else pytest.mark.extended)
        for at, name in enumerate(READERS)
        for way in range(len(HANDLING))
        if (at + way) % 2 or (name, way) in QUICK
    ],
)
def test_each_encoder_gives_its_sources_bits(name, way):
    unknown, missing = HANDLING[way]
    encoder = getattr(ce, name)(
        cols=ENCODED,
        handle_unknown=unknown,
        handle_missing=missing,
        drop_invariant=way > 1,
        return_df=way != 1,
    )
    is_complete = missing == "error" or (name in BY_DTYPE and missing == "value")
    check(encoder, len(name) + way, COMPLETE if is_complete else TRAINING)


@pytest.mark.parametrize(
    ("encoder", "seed"),
    cases(
        ["rare_counts"],
        indicators=ce.OneHotEncoder(
            cols=ENCODED, handle_unknown="indicator", handle_missing="indicator", use_cat_names=True
        ),
        ignored_gaps=ce.RankHotEncoder(cols=ENCODED, handle_missing="ignore"),
        base_three=ce.BaseNEncoder(cols=ENCODED, base=3, handle_unknown="indicator"),
        invariant=ce.BaseNEncoder(cols=ENCODED, base=1, drop_invariant=True),
        own_order=ce.OrdinalEncoder(
            mapping=[
                {"col": "town", "mapping": {"Lima": 5, "Oslo": 2, None: 3}},
                {"col": "trade", "mapping": {"b": 1, "e": 2}},
            ]
        ),
        own_numbers=ce.OrdinalEncoder(cols=ENCODED, handle_unknown=99, handle_missing=-7),
        rare_counts=ce.CountEncoder(cols=ENCODED, min_group_size=45, normalize=True),
        by_column=ce.CountEncoder(cols=ENCODED, handle_unknown={"town": "error", "rooms": 7}),
        rare_groups=ce.TargetEncoder(min_group_size=35, min_group_name="new", combine_min_nan_groups=False),
        hierarchy=ce.TargetEncoder(
            cols=ENCODED, hierarchy={"trade": {"x": tuple("abcd"), "y": tuple("efgh")}}
        ),
        noise=ce.MEstimateEncoder(cols=ENCODED, randomized=True),
        quantiles=ce.SummaryEncoder(cols=ENCODED, quantiles=(0.1, 0.5, 0.9)),
    ),
)
def test_options_give_their_sources_bits(encoder, seed):
    check(encoder, seed)


@pytest.mark.extended
@pytest.mark.parametrize("return_df", [True, False])
def test_columns_that_are_handed_on_keep_float32_only_in_a_frame(return_df):
    steps = [
        ce.TargetEncoder(return_df=return_df),
        make_column_transformer((StandardScaler(), [1]), remainder="passthrough"),
    ]
    source = fitted(steps, COLUMNS, 1)
    assert_agrees_at_edges(compiled(source), source, COLUMNS)


def test_an_encoder_may_be_given_an_array():
    branch = [SimpleImputer(strategy="most_frequent"), ce.OneHotEncoder()]
    source = fitted(branch, ["town", "trade"])
    assert_agrees_on_odd_cells(compiled(source), source, ["town", "trade"])
    numbers = COMPLETE[["rooms", "height"]].to_numpy()
    source = source.set_params(simpleimputer="passthrough", onehotencoder=ce.CountEncoder(cols=[0]))
    assert_agrees(compiled(source.fit(numbers, TARGET)), source, numbers + np.array([1, 0]))


@pytest.mark.parametrize("name", BY_DTYPE)
def test_an_encoder_stays_in_python_if_its_gaps_depend_on_the_dtype(name):
    source = fitted([getattr(ce, name)()], COLUMNS)
    model, rows = qw.compile(source), TRAINING[COLUMNS]
    gaps = [
        source[0].transform(it).town[rows.town.isna()]
        for it in (rows, rows.convert_dtypes(dtype_backend="pyarrow"))
    ]
    assert [np.isnan(it.to_numpy(float)).all() for it in gaps] == [False, True]
    assert "fill the gaps before it" in model.steps.reason
    assert_agrees_in_other_dtypes(model, source, rows)


@pytest.mark.extended
def test_booleans_with_gaps_are_encoded():
    rows = TRAINING.assign(town=(TRAINING.town == "Lima").astype(object).where(TRAINING.town.notna()))
    source = fitted([ce.TargetEncoder()], COLUMNS, rows=rows)
    model = compiled(source)
    for batch in (rows, rows.dropna(), rows.dropna().astype({"town": bool})):
        assert_agrees(model, source, batch[COLUMNS])


@pytest.mark.parametrize(
    ("encoder", "reason"),
    [
        (ce.HashingEncoder(max_process=1), "HashingEncoder is not known"),
        (ce.TargetEncoder(composite_cols=[("town", "trade")]), "joins columns"),
        (ce.OrdinalEncoder(handle_unknown=lambda value, _: len(value)), "calls a function"),
        (
            ce.OrdinalEncoder(
                mapping=[{"col": it, "mapping": {"Oslo": 0.5, "b": 1}} for it in ("town", "trade")]
            ),
            "rounds its fractions",
        ),
    ],
)
def test_what_no_table_can_say_stays_in_python(encoder, reason):
    source = fitted([encoder], COLUMNS, rows=COMPLETE)
    model = qw.compile(source)
    assert reason in model.steps.reason
    assert_agrees(model, source, COMPLETE[COLUMNS])
