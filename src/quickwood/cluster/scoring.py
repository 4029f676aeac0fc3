"""`quickwood.cluster.predict`: checks its options, and hands the frame to its library's module."""

import sys
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from quickwood.cluster.job import Job
from quickwood.errors import InputError, OptionError, option
from quickwood.model import Model, compile


def predict(model: object, frame: Any, *, columns: str | Sequence[str] | None = None, parts: int = 1) -> Any:
    """Return a lazy frame with the columns of `frame`, and then the model's predictions.

    Those are the columns that the command `quickwood predict` writes: `prediction` and, for a classifier,
    `proba_LABEL` for each class.

    Args:
        model: A `Model`, or anything that `quickwood.compile` takes.
        frame: A Spark or Dask DataFrame.
        columns: The frame's columns in the model's order, or the name of a Spark column of vectors or
            arrays. None: found by the model's names or, if it has none, all of them.
        parts: On Dask, the number of workers to split the forest across.
    """
    if not isinstance(parts, Integral) or parts < 1:
        raise OptionError(option("parts") + f" must be a positive whole number, not {parts!r}")
    is_spark = _is_frame_of("pyspark.sql", frame)
    if not is_spark and not _is_frame_of("dask.dataframe", frame):
        kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
        raise InputError(f"the frame is a {kind}; expected a pyspark.sql or dask.dataframe DataFrame")
    if is_spark and parts > 1:
        raise OptionError(
            option("parts") + " is for Dask: on Spark, every worker holds the whole model; leave it out"
        )
    job = Job(model if isinstance(model, Model) else compile(model))
    if is_spark:
        from quickwood.cluster import on_spark

        return on_spark.predict(job, frame, columns)
    from quickwood.cluster import on_dask

    return on_dask.predict(job, frame, columns, int(parts))


def _is_frame_of(module: str, frame: object) -> bool:
    """Test without importing the library: if this is its frame, it is imported already."""
    return isinstance(frame, getattr(sys.modules.get(module), "DataFrame", ()))
