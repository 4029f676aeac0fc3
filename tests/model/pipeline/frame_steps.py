"""Holding a pipeline of steps that work on pandas frames to its source."""

import warnings

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import quickwood as qw
from tests.importers.agreement import assert_same_bits
from tests.model.pipeline.random_pipelines import NUMBERS, TARGET, TEXTS, TRAINING, WHOLE, edge_rows

IS_HIGH = (np.median(TARGET) < TARGET).astype(int)
COMPLETE = TRAINING.fillna({"height": 171.5, "income": 30.0, "town": "Lima"})
DTYPES = [
    dict.fromkeys(NUMBERS + WHOLE, np.float64),
    dict.fromkeys(NUMBERS + WHOLE, np.float32),
    dict.fromkeys(["height", "debt"], np.float32),
]


def forest(seed):
    """XGBoost's thresholds are values of training, and LightGBM compares in float64: both feel rounding."""
    if seed % 2:
        return XGBRegressor(n_estimators=6, max_depth=6, n_jobs=1)
    return LGBMRegressor(n_estimators=6, min_child_samples=3, verbose=-1, n_jobs=1)


def fitted(steps, columns, seed=0, rows=TRAINING, target=TARGET):
    """The forest is fitted on the finer target in any case, so that it reads every column."""
    with warnings.catch_warnings(action="ignore"):
        last = forest(seed).fit(make_pipeline(*steps).fit_transform(rows[columns], target), TARGET)
    return make_pipeline(*steps, last)


def compiled(source):
    model = qw.compile(source)
    assert model.steps is None, model.plan
    return model


def answer(predictor, rows):
    """Return None for a refusal."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return predictor.predict(rows)
    except (ValueError, TypeError):
        return None


def assert_agrees(model, source, rows):
    ours, theirs = answer(model, rows), answer(source, rows)
    assert (ours is None) == (theirs is None), rows
    if ours is not None:
        assert_same_bits(ours, theirs)


def assert_agrees_in_other_dtypes(model, source, rows):
    """Some steps fail on pandas' nullable dtypes or on categories, though none fails on all."""
    batches = [rows.convert_dtypes(), rows.astype({"town": "category"}), rows.astype({"town": object})]
    batches.append(rows.convert_dtypes(dtype_backend="pyarrow"))
    taken = [batch for batch in batches if answer(source, batch) is not None]
    assert taken
    for batch in taken:
        assert_agrees(model, source, batch)


def assert_agrees_at_edges(model, source, columns, seed=0, dtypes=DTYPES):
    """Rows that the model takes must all agree, and a few of each column's others must be refused."""
    for own in dtypes:
        rows = edge_rows(model, {name: own[name] for name in own if name in columns}, seed)[columns]
        rows = rows.where(rows.notna())  # None is tried apart.
        is_taken = ~_refused(model, rows)
        assert is_taken.mean() > 0.1
        assert_same_bits(model.predict(rows[is_taken]), answer(source, rows[is_taken]))
        for at in np.flatnonzero(~is_taken)[[0, -1]] if not is_taken.all() else ():
            assert answer(source, rows[at : at + 1]) is None, rows[at : at + 1]


def _refused(model, rows):
    """Ask the tables, since halving the batches takes long where many rows are refused."""
    refused, cells = np.zeros(len(rows), bool), np.empty(rows.shape)
    for at, name in enumerate(rows):
        if known := model.forest.encoding.categories.get(at):
            codes = rows[name].map({value: code for code, value in enumerate(known.values)})
            is_unseen = (codes.isna() & rows[name].notna()).to_numpy()
            refused |= is_unseen & (known.unseen == "refuse")
            cells[:, at] = codes.mask(is_unseen, 0)
        elif at not in model.forest.encoding.ignored_columns:
            cells[:, at] = rows[name]
    whole = model.forest.with_narrow(model.forest.narrow_steps([np.asarray(rows[it]).dtype for it in rows]))
    for stage in whole.column_steps:
        for column, table in zip(stage.inputs, stage.tables, strict=True):
            refused |= table.apply(cells[:, column])[1]
    return refused


def assert_agrees_on_odd_cells(model, source, columns):
    """Try each beside ordinary rows and alone, since pandas infers dtypes from the batch."""
    rows = COMPLETE[columns][:3]
    for name in set(columns) & {"town", "rooms" if "town" in columns else "income"}:
        for odd in ["new", np.nan, None] if name in TEXTS else [2.5, np.nan, 0.0, -1.0, np.inf]:
            batch = rows.astype({name: object if name in TEXTS else float})
            batch.loc[0, name] = odd
            if odd is None and answer(source, batch) is None and answer(source, batch[:1]) is None:
                continue  # The model may take it for missing.
            for own in (batch, batch[:1]):
                assert_agrees(model, source, own)


def cases(quick, **all_cases):
    """Number the cases, and mark as extended those that are not named in `quick`."""
    return [
        pytest.param(case, seed, id=name, marks=() if name in quick else pytest.mark.extended)
        for seed, (name, case) in enumerate(all_cases.items())
    ]
