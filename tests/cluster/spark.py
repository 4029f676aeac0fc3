"""A real Spark, with two task slots and a second attempt for each task, and frames for it."""

import os
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lightgbm import LGBMRegressor
from pyspark import SparkContext
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from xgboost import XGBRegressor

from quickwood import cluster
from tests.cluster.cases import (
    SMALL,
    TABLE,
)
from tests.system_tools import require_tool

BATCH_ROWS = 280  # Each partition is then one large batch and one small, which take different paths.


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    require_tool("java")
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # Quicker to start.
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.execution.arrow.maxRecordsPerBatch": BATCH_ROWS,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)  # For the witness.
        session = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
    yield session
    session.stop()
    gateway, SparkContext._gateway, SparkContext._jvm = SparkContext._gateway, None, None
    gateway.shutdown()
    gateway.proc.communicate(timeout=60)  # The JVM ends when its input does.


@pytest.fixture(scope="module")
def frame(spark):
    """Four partitions, with nulls for gaps."""
    return frame_of(spark, TABLE).repartition(4).localCheckpoint()


def frame_of(spark, table):
    """Spark 3.5 makes no frame from Arrow. A file keeps the types and the nulls."""
    path = str(Path(spark.conf.get("spark.local.dir"), f"{uuid.uuid4()}.parquet"))
    pq.write_table(pa.table(table), path, compression="none")
    return spark.read.parquet(path)


def on_every_spark(names, *chosen):
    return [pytest.param(it, marks=[pytest.mark.every_spark] * (it in chosen)) for it in names]


def collected(scored):
    batches = scored._collect_as_arrow()  # Spark 3.5 has no `toArrow`.
    table = pa.Table.from_batches(batches) if batches else to_arrow_schema(scored.schema).empty_table()
    return table.sort_by("id").to_pandas()


def predictions(model, frame, **options):
    return collected(
        cluster.predict(model, frame, **options).select("id", "prediction")
    ).prediction.to_numpy()


def large_categories():
    """Return a model, a column that float64 would spoil, and the predictions for it."""
    X = pd.DataFrame({"key": pd.Categorical([2**53, 2**53 + 1, None] * 50)})
    source = LGBMRegressor(n_estimators=3, min_data_per_group=1, verbose=-1).fit(X, [0, 9, 1] * 50)
    return source, pa.array([2**53, 2**53 + 1, None]), source.predict(X[:3])


def large_numbers():
    """In float64, the second number is a tie between two float32s, and then rounds down."""
    keys, X = [2**60, 2**60 + 2**36 + 1, None], pd.DataFrame({"key": [2.0**60, 2.0**60 + 2**37, np.nan] * 50})
    source = XGBRegressor(**SMALL).fit(X, [0, 9, 1] * 50)
    return source, pa.array(keys), source.predict(X[:3])


def null_as_a_category():
    X = pd.DataFrame({"key": pd.Series([1.5, None, 2.5] * 50, dtype=object)})
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    source = make_pipeline(encoder, XGBRegressor(**SMALL)).fit(X, [0, 9, 1] * 50)
    keys = [1.5, None, np.nan]
    return source, pa.array(keys), source.predict(pd.DataFrame({"key": pd.Series(keys, dtype=object)}))


LOST_IN_PANDAS = [large_categories, large_numbers, null_as_a_category]
