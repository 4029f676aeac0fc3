"""Scoring in the Python workers of a real Spark."""

import re
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.errors import PythonException
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBRegressor

import quickwood as qw
from quickwood import cluster
from quickwood.cluster.on_spark import HAS_ARROW_UDFS
from quickwood.jit.target import default_target
from tests import stores
from tests.cluster.cases import (
    MIXED,
    N_ROWS,
    NAMED,
    NUMBERS,
    SMALL,
    TABLE,
    assert_scored,
    at_narrow_edges,
    dropping_a_column,
    expected,
    listening_hosts,
    results_for,
    trained,
    watched,
)
from tests.cluster.spark import (
    LOST_IN_PANDAS,
    collected,
    frame_of,
    large_categories,
    on_every_spark,
    predictions,
)
from tests.forests import assert_same_bits

pytestmark = [
    pytest.mark.extended,
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]

MATRIX = TABLE[NUMBERS].to_numpy()


@pytest.mark.parametrize("name", on_every_spark(NAMED, "xgboost, categories", "catboost, text", "pipeline"))
def test_columns_are_found_by_name_and_results_have_the_same_bits(frame, name):
    assert_scored(collected(cluster.predict(trained(name), frame)), results_for(name))


def test_a_model_without_names_reads_the_listed_columns_of_any_numeric_type(frame):
    frame = frame.withColumn("count", functions.col("count").cast("decimal(5,2)"))
    found = collected(cluster.predict(trained("no names"), frame, columns=NUMBERS))
    assert_scored(found.astype({"count": int}), results_for("no names"))


@pytest.mark.parametrize("amount", [TABLE.a, TABLE.a * 0], ids=["one column", "none"])
def test_only_columns_that_the_trees_test_are_sent(frame, amount):
    X = TABLE[["a"]].assign(unused=0.0)
    source = XGBRegressor(**SMALL).fit(X, amount)
    frame = frame.withColumn("unused", functions.raise_error("it was read").cast("double"))
    assert_scored(collected(cluster.predict(source, frame).drop("unused")), expected(source, X))


def test_an_ignored_column_is_not_read(frame):
    model, results = dropping_a_column()
    for given in frame, frame.withColumn("note", functions.current_date()):
        assert_scored(collected(cluster.predict(model, given).drop("note")), results)


@pytest.mark.parametrize("wide", [None, "dropped", "untested"])
def test_steps_keep_the_precision_of_columns_that_are_not_sent(spark, wide):
    source, table, results = at_narrow_edges(wide)
    assert_scored(collected(cluster.predict(source, frame_of(spark, table))), results, table)


@pytest.mark.every_spark
def test_a_column_of_arrays_is_read_with_nulls_as_missing(frame):
    frame = frame.select("id", functions.array("a", "`b.c`", "count").alias("features"))
    found = collected(cluster.predict(trained("no names"), frame, columns="features").drop("features"))
    assert_scored(found, results_for("no names"), TABLE[["id"]])


@pytest.mark.every_spark
def test_dense_and_sparse_vectors_give_one_answer(spark):
    X = np.where(np.random.default_rng(0).random((60, 3)) < 0.5, 0, MATRIX[:60])
    sparse = [Vectors.sparse(3, np.flatnonzero(row), row[row != 0]) for row in X]
    rows = list(enumerate([*map(Vectors.dense, X), *sparse]))
    frame = spark.createDataFrame(spark.sparkContext.parallelize(rows, 1), ["id", "features"])
    scored = cluster.predict(trained("no names"), frame, columns="features")
    assert scored.schema["features"] == frame.schema["features"]
    results = expected(trained("no names"), np.vstack([X, X]))
    assert_scored(collected(scored.drop("features")), results, TABLE[["id"]][:120])


def sales_frame(spark, table):
    """Its columns, and the same as an array and as a vector, where they are numbers."""
    plain = table.assign(store=np.asarray(table.store), id=np.arange(len(table)))
    frame = frame_of(spark, plain)
    if plain.store.dtype.kind != "i":
        return frame
    return frame.withColumn("array", functions.array("store", "x")).withColumn(
        "vector", array_to_vector("array")
    )


@pytest.mark.parametrize("column", ["array", "vector"])
def test_numbers_in_one_column_are_refused_until_the_model_is_told_what_they_are(spark, column):
    values, codes = (sales_frame(spark, table) for table in (stores.sales(), stores.coded(stores.sales())))
    with pytest.raises(qw.QuickwoodError, match=stores.DOUBT):
        cluster.predict(stores.fitted(), values, columns=column)
    for option, frame in [("values", values), ("codes", codes)]:
        model = qw.compile(stores.fitted(), categories=option)
        np.testing.assert_array_equal(predictions(model, frame, columns=column), stores.amounts())


@pytest.mark.parametrize("values", [stores.STORES, stores.COLOURS])
def test_columns_hold_values_and_forgotten_ones_must_be_listed(spark, values):
    frame = sales_frame(spark, stores.sales(values))
    with pytest.raises(qw.QuickwoodError, match=stores.NO_LIST):
        cluster.predict(stores.forgetful(values), frame)
    for model in (stores.fitted(values), stores.forgetful(values, categories={"store": values})):
        np.testing.assert_array_equal(predictions(model, frame), stores.amounts(values))


@pytest.mark.every_spark
def test_a_null_vector_is_refused(frame):
    vectors = functions.when(functions.col("id") > 0, array_to_vector(functions.array("a", "a", "a")))
    with pytest.raises(PythonException, match="'v' holds a null, where the model needs 3 values"):
        cluster.predict(
            trained("no names"), frame.select(vectors.alias("v")).coalesce(1), columns="v"
        ).collect()


@pytest.mark.parametrize("case", LOST_IN_PANDAS)
@pytest.mark.every_spark
def test_nulls_change_no_value_beside_them(spark, case):
    source, keys, amounts = case()
    assert amounts[1] not in amounts[::2]
    assert_same_bits(predictions(source, frame_of(spark, {"id": range(3), "key": keys})), amounts)


def test_whole_decimals_that_one_float_would_merge_are_two_categories(spark):
    source, keys, amounts = large_categories()
    frame = frame_of(spark, {"id": range(3), "key": keys.cast(pa.decimal128(20, 0))})
    assert_same_bits(predictions(source, frame), amounts)


@pytest.mark.every_spark
def test_steps_get_times_with_their_zone(spark):
    """The clocks go back, so both are half past one."""
    times = pd.to_datetime(["2024-10-27 00:30Z", "2024-10-27 01:30Z", None] * 20).tz_convert("Europe/London")
    X = pd.DataFrame({"time": times.as_unit("us")})
    hours = FunctionTransformer(lambda time: np.c_[time.dt.hour, time.dt.tz_convert("UTC").dt.hour])
    source = make_pipeline(make_column_transformer((hours, "time")), XGBRegressor(**SMALL))
    source.fit(X, [0, 9, 1] * 20)
    spark.conf.set("spark.sql.session.timeZone", "Europe/London")
    assert_same_bits(predictions(source, frame_of(spark, X.assign(id=range(60)))), source.predict(X))


@pytest.mark.every_spark
def test_a_result_of_nan_is_not_null(frame):
    model = qw.compile(trained("xgboost, regression")).forest
    model = replace(model, reduction=replace(model.reduction, start=model.reduction.start * np.nan))
    assert np.isnan(cluster.predict(model, frame).first().prediction)


@pytest.mark.parametrize("n_rows", [0, 1])
def test_partitions_may_be_empty(frame, n_rows):
    scored = cluster.predict(trained("pipeline"), frame.where(f"id < {n_rows}"))
    assert scored.dtypes[-2:] == [("proba_elm", "double"), ("proba_oak", "double")]
    results = {name: values[:n_rows] for name, values in results_for("pipeline").items()}
    assert_scored(collected(scored), results, TABLE[:n_rows])


def test_a_worker_compiles_once_for_its_own_cpu_and_one_thread_and_not_until_asked(
    spark, frame, tmp_path, monkeypatch
):
    pipeline, witness, results = watched(tmp_path)
    own_target, jobs = default_target().name, spark.sparkContext.statusTracker().getJobIdsForGroup
    monkeypatch.setenv("QUICKWOOD_ISA", "generic")
    earlier = jobs()
    scored = cluster.predict(qw.compile(pipeline, threads=8), frame)
    assert jobs() == earlier
    assert not witness.seen("opened")
    for _ in range(2):
        assert_scored(collected(scored), results)
    assert len(witness.seen("scored")) == 16  # Each batch once, however many results it has.
    assert sorted(witness.seen("opened")) == sorted(set(witness.seen("scored")))
    assert len(witness.seen("opened")) < 8  # Fewer than the tasks.
    assert set(witness.seen("scored", "threads")) == {1}
    assert set(witness.seen("scored", "target")) == {own_target}


def test_the_model_travels_in_one_broadcast_and_not_with_the_tasks(spark, frame, tmp_path, monkeypatch):
    pipeline, witness, _ = watched(tmp_path)
    witness.ballast = bytes(300_000)  # Spark itself broadcasts a function only from 1 MB.
    commands, wrap = [], spark._jvm.SimplePythonFunction

    def spy(command, *others):
        commands.append((len(command), len(others[-2])))
        return wrap(command, *others)

    monkeypatch.setitem(vars(spark._jvm), "SimplePythonFunction", spy)
    cluster.predict(pipeline, frame)
    ((n_bytes, n_broadcasts),) = commands
    assert n_bytes < 20_000
    assert n_broadcasts == 1


def test_a_worker_killed_in_mid_job_loses_no_row(frame, tmp_path):
    pipeline, witness, results = watched(tmp_path, fatal_value=TABLE.a[N_ROWS // 2])
    assert_scored(collected(cluster.predict(pipeline, frame)), results)
    assert (tmp_path / "died").exists()
    assert len(witness.seen("scored")) > 8


def test_a_workers_refusal_reaches_the_driver(frame):
    frame = frame.select(functions.array("a", "count").alias("features")).coalesce(1)
    with pytest.raises(PythonException, match="'features' holds a row of 2 values; the model expects 3"):
        cluster.predict(trained("no names"), frame, columns="features").collect()


REFUSALS = {
    "the input is missing column 'a'": ("`b.c`, count", {}),
    "column 'a' has type string, and the model reads numbers there": ("town a, `b.c`, count", {}),
    "column 'a' has type date, and the model reads numbers": ("current_date() a, `b.c`, count", {}),
    "the result 'prediction' clashes with the frame's column 'Prediction'": ("*, 1 Prediction", {}),
    "the frame has several columns that Spark cannot tell from 'a'": ("*, 1 A", {}),
    "the frame has no column 'features'": ("*", {"columns": "features"}),
    "column 'v' has type array<string>; cast it to array<double>": ("array(town) v", {"columns": "v"}),
    "parts= is for Dask": ("*", {"parts": 2}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_frame_that_does_not_fit_is_refused_before_any_job(frame, message):
    selection, options = REFUSALS[message]
    with pytest.raises(qw.QuickwoodError, match=re.escape(message)):
        cluster.predict(trained("xgboost, regression"), frame.selectExpr(selection.split(", ")), **options)


def called(frame, model, arguments):
    """Return the ids, and what the model gives for them as a function that SQL calls."""
    name = f"model_{uuid.uuid4().hex}"
    cluster.register(model, frame.sparkSession, name)
    return frame.selectExpr("id", f"{name}({arguments}) AS result")


@pytest.mark.parametrize(
    "name", on_every_spark(["lightgbm, multiclass", "catboost, text"], "lightgbm, multiclass")
)
def test_a_registered_model_finds_a_structs_fields_by_name(frame, name):
    found = called(frame, trained(name), "struct(*)").select("id", "result.*")
    assert found.dtypes[1:] == cluster.predict(trained(name), frame).dtypes[len(TABLE.columns) :]
    assert_scored(collected(found), results_for(name), TABLE[["id"]])


@pytest.mark.every_spark
def test_a_registered_model_takes_its_columns_in_order_and_gives_a_lone_result_bare(frame):
    found = called(frame, trained("no names"), "a, `b.c`, cast(count AS decimal(5, 2))")
    assert_same_bits(collected(found).result, results_for("no names")["prediction"])


@pytest.mark.every_spark
def test_a_registered_pipeline_computes_in_the_precision_of_its_arguments(spark):
    source, table, results = at_narrow_edges()
    found = called(frame_of(spark, table), source, "dropped, a, untested")
    assert_same_bits(collected(found).result, results["prediction"])


def test_a_registered_pipeline_runs_its_steps_in_python(frame):
    steps = make_column_transformer((FunctionTransformer(lambda X: X.cumsum(axis=1)), NUMBERS))
    source = make_pipeline(steps, XGBRegressor(**SMALL)).fit(TABLE[MIXED], TABLE.a)
    assert_same_bits(collected(called(frame, source, "struct(*)")).result, source.predict(TABLE[MIXED]))


@pytest.mark.parametrize("case", LOST_IN_PANDAS)
@pytest.mark.every_spark
def test_a_registered_model_is_right_or_refuses_beside_nulls(spark, case):
    source, keys, amounts = case()
    found = called(frame_of(spark, {"id": range(3), "key": keys}), source, "key")
    if HAS_ARROW_UDFS:
        assert_same_bits(collected(found).result, amounts)
    else:
        with pytest.raises(PythonException, match=r"column 'key' holds .* before Spark 4\.1; upgrade"):
            found.collect()


def test_a_registered_model_names_the_columns_that_it_wants(frame):
    with pytest.raises(PythonException, match=r"given 1 columns; pass the model's 3, in this order: 'a', "):
        called(frame.coalesce(1), trained("xgboost, regression"), "a").collect()


def test_a_registered_model_replaces_no_function(spark):
    cluster.register(trained("no names"), spark, "amount")
    for name in ("AMOUNT", "sum"):
        with pytest.raises(qw.OptionError, match=f"Spark already has a function '{name}'; choose another"):
            cluster.register(trained("no names"), spark, name)
    spark.sql("DROP TEMPORARY FUNCTION amount")
    cluster.register(trained("no names"), spark, "amount")


@pytest.mark.every_spark
def test_spark_listens_only_on_loopback(frame):
    assert listening_hosts() == {"127.0.0.1"}
