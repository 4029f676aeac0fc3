"""Scoring a Parquet table on one Spark worker, against XGBoost's own predict in a pandas UDF."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
from pyspark.sql import SparkSession, functions

from benchmarks.agreement import differ
from benchmarks.portability.subjects import Subjects
from benchmarks.results import Results
from benchmarks.timing import best_seconds
from quickwood import cluster

WORKLOAD = "xgb-500x6"
N_ROWS, N_FILES = 2_000_000, 4
N_CHECKED = 100_000
RESULTS = ["prediction", "proba_0", "proba_1"]


def measure(subjects: Subjects) -> Results:
    """Time each whole job, from the model on the driver to the last scored row, in a warm session."""
    trained = subjects.trained(WORKLOAD)
    names = [f"f{at}" for at in range(trained.rows.shape[1])]
    jobs = {
        "quickwood": lambda frame: cluster.predict(trained.estimator, frame, columns=names),
        "jvm": lambda frame: cluster.predict(trained.estimator, frame, columns=names, jvm=True),
        "xgboost": lambda frame: _through_xgboost(trained.booster, frame, names),
    }
    with tempfile.TemporaryDirectory() as folder, local_session(Path(folder)) as spark:
        frame = spark.read.parquet(write_table(Path(folder) / "table", trained.rows, names))
        few, began = frame.where(f"id < {N_CHECKED}"), time.perf_counter()
        jobs["jvm"](few)
        export_seconds = time.perf_counter() - began
        for name in ("quickwood", "jvm"):
            _check(jobs[name](few), jobs["xgboost"](few))
        contenders = {name: lambda rows, job=job: run_job(job(rows)) for name, job in jobs.items()}
        floors = {"empty": lambda rows: run_job(_through_nothing(rows, names)), "reading": run_job}
        best = best_seconds(contenders | floors, [frame], seconds=0)
    return {
        "workload": WORKLOAD,
        "pyspark": pyspark.__version__,
        "n_rows": N_ROWS,
        **{f"{name}_seconds": seconds for name, seconds in best.items()},
        "export_seconds": export_seconds,
    }


@contextmanager
def local_session(folder: Path) -> Iterator[SparkSession]:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
        yield spark


def write_table(folder: Path, rows: np.ndarray, names: list[str]) -> str:
    folder.mkdir()
    random = np.random.default_rng(0)
    for at, ids in enumerate(np.array_split(np.arange(N_ROWS), N_FILES)):
        drawn = rows[random.integers(len(rows), size=len(ids))]
        pq.write_table(
            pa.table([ids, *drawn.T], ["id", *names]), folder / f"{at}.parquet", compression="zstd"
        )
    return str(folder)


def _through_xgboost(booster: Any, frame: Any, names: list[str]) -> Any:
    """The booster is broadcast, loaded once a worker, and given whole batches with no DMatrix."""
    shipped = frame.sparkSession.sparkContext.broadcast(booster)

    @functions.pandas_udf("float")
    def probability(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.Series]:
        model = shipped.value
        model.set_param({"nthread": 1})
        for columns in batches:
            yield pd.Series(model.inplace_predict(np.column_stack(columns)))

    second = functions.col("second")
    results = (second > 0.5).cast("long"), (1 - second).cast("float"), second
    scored = frame.withColumn("second", probability(*names))
    return scored.withColumns(dict(zip(RESULTS, results, strict=True))).drop("second")


def _through_nothing(frame: Any, names: list[str]) -> Any:
    def first(*cells: pa.Array) -> pa.Array:
        return cells[0]

    return frame.withColumn("first", functions.arrow_udf(first, "float")(*names))


def run_job(frame: Any) -> None:
    """Make every column of every row, and write them nowhere."""
    frame.write.format("noop").mode("overwrite").save()


def _check(ours: Any, theirs: Any) -> None:
    found, expected = (
        frame.select("id", *RESULTS).toArrow().sort_by("id").to_pandas().to_numpy(np.float64)
        for frame in (ours, theirs)
    )
    if ours.dtypes != theirs.dtypes or len(found) != N_CHECKED or differ(found, expected).any():
        raise SystemExit("on Spark, quickwood's results differ from XGBoost's")
