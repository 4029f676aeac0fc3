"""Scoring inside the JVM of a real Spark, with an exported jar."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lightgbm import LGBMRegressor
from py4j.protocol import Py4JJavaError
from pyspark.sql import functions
from sklearn.ensemble import RandomForestClassifier

import quickwood as qw
from quickwood import cluster
from quickwood.cluster import jvm
from quickwood.cluster.job import Job
from tests.cluster.cases import (
    AMOUNT,
    CLASS,
    NAMED,
    NUMBERS,
    QUICK,
    SMALL,
    TABLE,
    assert_scored,
    at_narrow_edges,
    dropping_a_column,
    expected,
    results_for,
    trained,
    watched,
    with_a_refused_row,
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


@pytest.mark.parametrize("name", on_every_spark(NAMED, QUICK))
def test_results_have_the_bits_and_types_that_python_gives(frame, name):
    if name == "pipeline":  # A jar's steps compute only in float64.
        frame = frame.withColumn("b.c", functions.col("`b.c`").cast("double"))
    scored = cluster.predict(trained(name), frame.coalesce(1), jvm=True)  # A full batch, and part of one.
    assert scored.dtypes == cluster.predict(trained(name), frame).dtypes
    assert_scored(collected(scored), results_for(name))


@pytest.mark.parametrize("kind", ["decimal(5,2)", "tinyint", "smallint", "int", "float"])
def test_a_model_without_names_reads_the_listed_columns_of_any_numeric_type(frame, kind):
    frame = frame.withColumn("count", functions.col("count").cast(kind))
    found = collected(cluster.predict(trained("no names"), frame, columns=NUMBERS, jvm=True))
    assert_scored(found.astype({"count": int}), results_for("no names"))


def test_booleans_are_read_and_each_target_has_its_labels(spark):
    X = TABLE[["a"]].assign(flag=AMOUNT > 2)
    source = RandomForestClassifier(**SMALL).fit(X, np.c_[X.flag, CLASS > 0])
    frame = frame_of(spark, X.assign(id=TABLE.id))
    found, in_python = (collected(cluster.predict(source, frame, jvm=it)) for it in (True, False))
    pd.testing.assert_frame_equal(found, in_python, check_exact=True)
    assert found.prediction_0.tolist() == X.flag.tolist()


def test_an_ignored_column_may_be_absent_or_of_any_type(frame):
    model, results = dropping_a_column()
    for given in frame, frame.withColumn("note", functions.current_date()):
        assert_scored(collected(cluster.predict(model, given, jvm=True).drop("note")), results)


@pytest.mark.parametrize("case", LOST_IN_PANDAS)
def test_nulls_change_no_value_beside_them(spark, case):
    source, keys, amounts = case()
    assert_same_bits(predictions(source, frame_of(spark, {"id": range(3), "key": keys}), jvm=True), amounts)


@pytest.mark.every_spark
def test_other_columns_pass_untouched(frame):
    """Java's own types have no such day, and no such text."""
    odd = ["date'1582-10-10' day", "cast(x'ff00' AS string) bytes", "map(id, array(town)) nested", "1 `*`"]
    frame = frame.withMetadata("id", {"comment": "the key"}).selectExpr("*", *odd)
    scored = cluster.predict(trained(QUICK), frame, jvm=True)
    assert scored.schema.fields[: len(frame.columns)] == frame.schema.fields
    shown = ["id", "string(day)", "hex(bytes)", "string(nested)"]
    assert sorted(scored.selectExpr(shown).collect()) == sorted(frame.selectExpr(shown).collect())


@pytest.mark.every_spark
def test_the_frames_own_references_still_find_its_columns(spark, frame):
    scored, few = cluster.predict(trained(QUICK), frame.alias("t"), jvm=True), spark.range(5)
    assert "town" not in scored.drop(frame.town).columns
    assert scored.select("t.id").columns == ["id"]
    assert scored.join(few, frame.id == few.id).count() == 5
    assert scored.join(frame.select("id", functions.col("a").alias("again")), "id").where(
        "a = again"
    ).count() == len(TABLE)


@pytest.mark.every_spark
def test_nothing_runs_until_it_is_asked_for_and_partitions_may_be_empty(spark, frame):
    jobs = spark.sparkContext.statusTracker().getJobIdsForGroup
    earlier = jobs()
    scored = cluster.predict(trained(QUICK), frame.where("id < 1").repartition(3), jvm=True)
    assert jobs() == earlier
    first = {name: values[:1] for name, values in results_for(QUICK).items()}
    assert_scored(collected(scored), first, TABLE[:1])


def test_a_refused_value_fails_its_task(spark):
    scored = cluster.predict(trained(QUICK), frame_of(spark, with_a_refused_row()), jvm=True)
    with pytest.raises(Py4JJavaError, match="'town' holds 'Oban', which is not among its categories"):
        scored.collect()


def test_steps_that_would_compute_in_float32_are_refused(spark):
    source, table, _ = at_narrow_edges()
    with pytest.raises(qw.InputError, match=r"cast it to float64, or leave out jvm="):
        cluster.predict(source, frame_of(spark, table), jvm=True)
    wide = table.drop(columns="id").astype(float)
    found = predictions(source, frame_of(spark, wide.assign(id=table.id)), jvm=True)
    assert_same_bits(found, expected(source, wide)["prediction"])


def test_what_needs_python_is_refused_before_any_job(spark, frame, tmp_path):
    source, keys, _ = large_categories()
    decimals = frame_of(spark, {"key": keys.cast(pa.decimal128(20, 0))})
    stream = spark.readStream.schema(frame.schema).parquet(str(tmp_path))
    flagged = pd.DataFrame({"count": TABLE["count"] % 2, "town": TABLE.town.astype("category")})
    unsure = LGBMRegressor(**SMALL, verbose=-1).fit(flagged, AMOUNT)
    calls = {
        "which columns its lists of categories belong to": (unsure, frame, None),
        "so the model cannot run inside the JVM": (watched(tmp_path)[0], frame, None),
        "column 'v' holds whole rows": (trained("no names"), frame.selectExpr("array(a, a, a) v"), "v"),
        "column 'key' has type decimal(20,0), which a jar cannot read": (source, decimals, None),
        "a stream cannot be scored inside the JVM": (trained(QUICK), stream, None),
    }
    for cause, (model, rows, columns) in calls.items():
        with pytest.raises(qw.QuickwoodError, match=re.escape(cause) + ".*leave out jvm="):
            cluster.predict(model, rows, columns=columns, jvm=True)


def test_spark_connect_is_refused():
    """Its session has no context, and its client may lack all that the JVM's classes need."""
    frame = SimpleNamespace(sparkSession=object())
    with pytest.raises(qw.OptionError, match="Spark Connect gives its clients no way into the JVM"):
        jvm.require_support(Job(qw.compile(trained(QUICK))), frame, None)


def test_only_spark_has_a_jvm():
    with pytest.raises(qw.OptionError, match="jvm= is for Spark, and this frame is Arrow's"):
        cluster.predict(trained(QUICK), pa.table(TABLE).to_reader(), jvm=True)
