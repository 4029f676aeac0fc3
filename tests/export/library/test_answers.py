"""A library gives Python's bits for every kind of model and input, and refuses what Python does."""

import itertools
import math

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier

import quickwood as qw
from quickwood.errors import InputError
from tests.export.library.host import REFUSED, Failure
from tests.export.library.models import (
    FRAME,
    SMALL,
    SOURCES,
    exported,
    library_of,
    model_of,
    records_of,
    source_of,
)
from tests.forests import assert_same_bits
from tests.importers.agreement import X_WITH_NAN, Y, awkward_rows
from tests.model.pipeline.random_pipelines import TRAINING, edge_rows, random_pipeline
from tests.model.pipeline.test_random_pipelines import DTYPES

extended = pytest.mark.extended
every_model = pytest.mark.parametrize(
    "name", [name if name == "lightgbm" else pytest.param(name, marks=extended) for name in SOURCES]
)
ODD_CELLS = [None, math.nan, math.inf, -1e300, 0, 10, 10.0, 10.5, -0.0, True, 2**53 + 1, -(2**63)]
ODD_CELLS += ["", "10", "red", "Red", "red ", "Köln", "007", 7, "<unseen>", "<none>", "a\0b", "é" * 99]


def batch_of(records):
    return pa.RecordBatch.from_pylist(
        [it if isinstance(it, dict) else {f"c{at}": cell for at, cell in enumerate(it)} for it in records]
    )


def assert_alike(library, model, X, may_refuse=False):
    """Return whether the input is taken."""
    try:
        expected = model.predict_raw(X)
    except InputError:
        with pytest.raises(Failure) as failure:
            library.predict(X)
        assert failure.value.args[0] == REFUSED
        return False
    try:
        found = library.predict(X)["raw"]
    except Failure as failure:
        assert may_refuse and "cast it" in failure.args[1]
        return False
    assert_same_bits(found, expected.astype(float).reshape(len(X), -1))
    return True


@every_model
def test_records_and_arrow_batches(name):
    library, model, records = library_of(name), model_of(name), records_of(name)
    assert len(records) > 512
    for given in (records, records[7:8], batch_of(records), batch_of(records).slice(11, 600)):
        library.assert_agrees(model, given)


@every_model
def test_any_cell_in_any_column(name):
    library, model, record = library_of(name), model_of(name), records_of(name)[0]
    n_taken = 0
    for key, cell in itertools.product(record if name != "no names" else range(len(record)), ODD_CELLS):
        changed = record.copy()
        changed[key] = cell
        if cell in (math.inf, -1e300) and not model.forest.forests[0].encoding.allows_infinity:
            # As the source does. Python lets it pass if no tree tests it on the row's way.
            with pytest.raises(Failure, match=f"row 0, column '{key}'"):
                library.predict([changed])
            continue
        n_taken += assert_alike(library, model, [changed])
        assert_alike(library, model, batch_of([changed]))
    assert 0 < n_taken < len(record) * len(ODD_CELLS)


@every_model
@pytest.mark.parametrize("sign", [None, "positive", "negative"])
def test_reasons(name, sign):
    library, model, records = library_of(name), model_of(name), records_of(name)[-200:]
    asked = {"n_reasons": 3, "sign": {None: 0, "positive": 1, "negative": -1}[sign]}
    subjects = [it.decode() for it in library.model.subjects[: library.model.n_raw]]
    explained = model.explain(records)
    for subject in [None] * (name not in ("outputs", "targets")) + subjects[-2:]:
        found = library.predict(records, wanted=[], subject=subject and subject.encode(), **asked)
        reasons = [
            [(explained.feature_names[column], value) for column, value in row if column >= 0]
            for row in found["reasons"].tolist()
        ]
        expected = explained.top(3, output=subject, sign=sign)
        assert reasons == [[reason for reason in row if reason[1]] for row in expected]
        if subject:
            assert set(found["subjects"]) == {subjects.index(subject)}
        elif name == "lightgbm":
            assert [subjects[at] for at in found["subjects"]] == model.predict_label(records).tolist()


def test_names_come_in_any_order_and_spelling_among_others():
    library, records = library_of("lightgbm"), records_of("lightgbm")[:20]
    expected = library.predict(records)["raw"]
    stored = [{key.replace(" ", "_"): cell for key, cell in it.items()} for it in records]
    shuffled = [{"x" * 999: "y", "": 1, **dict(reversed(it.items()))} for it in records]
    for given in (stored, shuffled, batch_of(shuffled), [list(it.values()) for it in records]):
        assert_same_bits(library.predict(given)["raw"], expected)


@extended
def test_a_pipeline_s_unread_column_may_be_absent_or_of_any_type():
    library, records = library_of("pipeline"), records_of("pipeline")[:20]
    without = [{key: cell for key, cell in it.items() if key != "id"} for it in records]
    for given in (without, batch_of(without), batch_of([it | {"id": [[1]]} for it in records])):
        library.assert_agrees(model_of("pipeline"), given, records)


TEXT_TYPES = [pa.large_string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int8(), pa.string())]


@pytest.mark.parametrize("kind", TEXT_TYPES, ids=str)
def test_every_layout_of_text(kind):
    records = [it | {"colour": "a colour of over twelve bytes"} for it in records_of("lightgbm")[:3]]
    records += records_of("lightgbm")
    batch = batch_of(records)
    changed = batch.set_column(3, "colour", pa.array(batch["colour"].to_pylist(), kind))
    library_of("lightgbm").assert_agrees(model_of("lightgbm"), changed.slice(1), records[1:])
    # A struct's own offset adds to its children's.
    library_of("lightgbm").assert_agrees(
        model_of("lightgbm"), changed.slice(1).to_struct_array()[2:], records[3:]
    )


@extended
def test_a_block_tells_apart_many_categories_that_are_nearly_alike(tmp_path):
    texts = [f"{'a' * size}{end}" for size in range(40) for end in ("", "\0", "b", *"0123456")]
    frame = pd.DataFrame(
        {"text": pd.Categorical(texts * 3), "whole": pd.Categorical(np.arange(1200) % 300 * 256)}
    )
    options = {"cat_smooth": 0, "min_data_per_group": 1, "min_child_samples": 1, "min_data_in_bin": 1}
    random = np.random.default_rng(0)
    source = lightgbm.LGBMRegressor(**options, n_jobs=1, verbose=-1).fit(frame, random.normal(size=1200))
    model = qw.compile(source, engine="walk:interleaved")
    library, records = (
        exported(model, tmp_path),
        frame.sample(3000, replace=True, random_state=0).to_dict("records"),
    )
    batch = batch_of(records)
    for text in (batch["text"], batch["text"].cast("large_string"), batch["text"].dictionary_encode()):
        library.assert_agrees(model, batch.set_column(0, "text", text), records)


@extended
@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "statistics", "pipeline", "no missing", "no names"])
def test_every_type_of_number(name):
    batch, n_taken = batch_of(records_of(name)[:50]), 0
    numeric = [at for at, it in enumerate(batch.schema.types) if not pa.types.is_string(it)]
    for code, has_nulls, is_coded in itertools.product("?bBhHiIqQfd", (False, True), (False, True)):
        cells = (np.arange(50) % 4 * 10).astype(code)
        cells = pa.array(cells, mask=np.arange(50) % 7 == 0 if has_nulls else None)
        for columns in [*([at] for at in numeric), numeric]:
            changed = batch
            for at in columns:
                changed = changed.set_column(
                    at, batch.schema.names[at], cells.dictionary_encode() if is_coded else cells
                )
            n_taken += assert_alike(library_of(name), model_of(name), changed, may_refuse=name == "pipeline")
    assert n_taken > 20


@extended
def test_large_integers_are_rounded_as_in_python(tmp_path):
    values = 2**60 + 2**36 * np.arange(-8, 8)
    source = xgboost.XGBRegressor(n_estimators=3, min_child_weight=0, reg_lambda=0)
    model = qw.compile(
        source.fit(pd.DataFrame({"time": values}), np.arange(16) % 5), engine="walk:interleaved"
    )
    library = exported(model, tmp_path)
    for kind in ("int64", "uint64"):
        library.assert_agrees(model, pa.record_batch({"time": (values + 1).astype(kind)}))
    library.assert_agrees(model, [{"time": it + 1} for it in values.tolist()])


@extended
@pytest.mark.parametrize("name", ["no missing", "no names", "outliers"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arrays(name, dtype):
    rows = awkward_rows(source_of(name), dtype, missing=name == "no names", infinite=name == "no names")
    library_of(name).assert_agrees(model_of(name), rows)


@extended
@pytest.mark.parametrize("categories", [None, "codes", "values"])
def test_an_array_s_numbers_mean_what_they_do_in_python(categories, tmp_path):
    frame = FRAME[["age", "grade"]]
    source = lightgbm.LGBMRegressor(**SMALL, min_data_per_group=5, verbose=-1).fit(frame, Y)
    model = qw.compile(source, categories=categories, engine="walk:interleaved")
    library, rows = exported(model, tmp_path), np.array([[0.5, it] for it in (0, 1, 2, 10, 20, 30, np.nan)])
    for given in (rows, rows.astype(np.float32), rows.tolist()):
        assert assert_alike(library, model, given) == bool(categories)
    library.assert_agrees(model, [{"age": age, "grade": grade} for age, grade in rows.tolist()])
    # An object's functions take codes, and are there only if that is known to be meant.
    assert hasattr(library.functions, "forest_outputs_double") == (categories == "codes")
    assert ("forest_outputs_double" in (tmp_path / "forest.h").read_text()) == (categories == "codes")


@extended
def test_a_marker_of_missing_values_is_compared_in_the_input_s_precision(tmp_path):
    model = qw.compile(source_of("no names"), missing=0.1, engine="walk:interleaved")
    library, rows = exported(model, tmp_path), np.nan_to_num(X_WITH_NAN, nan=0.1)
    narrow = rows.astype(np.float32)
    for given in (
        rows,
        narrow,
        narrow.astype(float),
        *(pa.record_batch([*it.T], [*"abcde"]) for it in (rows, narrow)),
        pa.record_batch([*narrow.T[:3], pa.nulls(len(rows), "float32"), rows.T[4]], [*"abcde"]),
    ):
        library.assert_agrees(model, given)
        assert library.predict(given, n_reasons=1)["reasons"]["value"][:, 0].tolist() == [
            row[0][1] for row in model.explain(given).top(1)
        ]


@extended
@pytest.mark.parametrize("seed", range(4))
def test_a_random_pipeline(seed, tmp_path):
    model = qw.compile(random_pipeline(seed), engine="walk:interleaved")
    library, rows = exported(model, tmp_path, reasons=False), edge_rows(model, DTYPES["float64"], seed)
    records = rows[len(TRAINING) :][:400].to_dict("records")
    assert sum(assert_alike(library, model, [record]) for record in records) > 100


def test_the_model_describes_itself():
    described, model = library_of("lightgbm").model, model_of("lightgbm")
    assert (described.name, described.fingerprint.decode(), described.task) == (
        b"forest",
        model.fingerprint,
        1,
    )
    assert described.names[: described.n_columns] == [b"age", b"body_mass", b"dose", b"colour", b"grade"]
    assert [(it.type, it.categories.items()) for it in described.columns[2:5]] == [
        (0, []),
        (1, FRAME.colour.cat.categories.tolist()),
        (1, [10, 20, 30]),
    ]
    assert described.classes[0].items() == ["high", "low", "middle"]
    assert not any(map(library_of("lightgbm").functions.quickwood_get_model, (0, 2)))


@extended
def test_a_user_s_text_stays_text(tmp_path):
    odd = ['"; }; /*', "*/ ??/", "a\\", "{{ name }}", "forest_x", "%s%n", "```\n# x", "日本", "😀"]
    frame = pd.DataFrame({text: pd.Categorical(np.resize(odd, 90)) for text in odd[:3]}).assign(
        **{odd[6]: 1.0}
    )
    source = HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2).fit(frame, np.resize(odd, 90))
    model = qw.compile(source, engine="walk:interleaved")
    library = exported(model, tmp_path)
    library.assert_agrees(model, frame.to_dict("records"))
    assert library.model.classes[0].items() == sorted(odd)
    assert sum(line.startswith("```") for line in (tmp_path / "README.md").read_text().splitlines()) == 4
