"""Whatever the steps, every tree reaches the source's leaf, or both refuse the row."""

import warnings

import numpy as np
import polars as pl
import pytest

import quickwood as qw
from quickwood.forest import Output, composite_reference, qwf
from tests.importers.agreement import assert_same_bits
from tests.model.pipeline.random_pipelines import NUMBERS, WHOLE, edge_rows, random_pipeline

DTYPES = {
    "float64": dict.fromkeys(NUMBERS + WHOLE, np.float64),
    "float32": dict.fromkeys(NUMBERS + WHOLE, np.float32),
    "mixed": dict.fromkeys(["height", "debt"], np.float32),
}
SEEDS = [*range(3), *(pytest.param(seed, marks=pytest.mark.extended) for seed in (*range(3, 30), 104))]


def taken_rows(model, rows):
    """Return which rows a model takes, by halving those that it does not."""
    try:
        model.predict(rows)
    except ValueError:
        half = len(rows) // 2
        return np.append(taken_rows(model, rows[:half]), taken_rows(model, rows[half:])) if half else [False]
    return np.ones(len(rows), bool)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_pipeline_gives_its_sources_bits(seed):
    source = random_pipeline(seed)
    model = qw.compile(source)
    assert model.steps is None, model.plan
    stored = qw.compile(qwf.dumps(model.forest))
    for dtypes in DTYPES.values():
        rows = edge_rows(model, dtypes, seed)
        is_taken = taken_rows(model, rows)
        assert is_taken.mean() > 0.3
        with warnings.catch_warnings(action="ignore"):
            for at in np.flatnonzero(~is_taken)[:3]:
                with pytest.raises(Exception, match=r"(?i)nan|unknown|inf|positive"):
                    source.predict(rows[at : at + 1])
            # The source also refuses values that no tree reads, and a None that its encoder does not know.
            rows = rows[is_taken][taken_rows(source, rows[is_taken])]
            expected = source.predict(rows)
        assert_same_bits(model.predict(rows), expected)
        assert_same_bits(stored.predict(rows), expected)


@pytest.mark.parametrize("seed", [*SEEDS[::3], pytest.param(59, marks=pytest.mark.extended)])
def test_a_polars_frame_gives_the_bits_that_the_source_gives_it(seed):
    source = random_pipeline(seed)
    model = qw.compile(source)
    for dtypes in DTYPES.values():
        rows = edge_rows(model, dtypes, seed).dropna(subset="town")
        rows = pl.from_pandas(rows[taken_rows(model, rows)], nan_to_null=False)
        with warnings.catch_warnings(action="ignore"):
            for taker in (model, source):
                rows = rows.filter(pl.Series(taken_rows(taker, rows)))
            assert_same_bits(model.predict(rows), source.predict(rows))


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_folding_keeps_the_references_leaves_and_counts(seed):
    model = qw.compile(random_pipeline(seed))
    frame = edge_rows(model, DTYPES["float64"], seed)
    frame = frame[taken_rows(model, frame)]
    rows = model.backend.reader.rows_of(frame)
    for output, method in ((Output.LEAVES, model.apply), (Output.TEST_COUNTS, model.salient_features)):
        assert_same_bits(method(frame), composite_reference.predict(model.forest, output, rows))
    assert_same_bits(
        np.array([model.predict(it) for it in frame[-50:].dropna().to_dict("records")]),
        model.predict(frame[-50:].dropna()),
    )
