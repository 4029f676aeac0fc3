"""`predict` and `register`: each checks its options, and hands over to the module for the user's library."""

import re
import sys
from collections.abc import Sequence
from importlib import import_module
from numbers import Integral
from typing import Any

from quickwood.cluster.job import Job
from quickwood.errors import InputError, OptionError, option
from quickwood.model import Model, compile

# The library that each class belongs to. Its module here is `on_` and its name in lower case.
FRAMES = {
    "pyspark.sql.DataFrame": "Spark",
    "pyspark.sql.connect.dataframe.DataFrame": "Spark",  # In 3.5, it is no subclass of that.
    "dask.dataframe.DataFrame": "Dask",
    "polars.LazyFrame": "Polars",
    "duckdb.DuckDBPyRelation": "DuckDB",
    "pyarrow.RecordBatchReader": "Arrow",
    "pyarrow.dataset.Dataset": "Arrow",
    "pyarrow.dataset.Scanner": "Arrow",
}
CONNECTIONS = {
    "duckdb.DuckDBPyConnection": "DuckDB",
    "pyspark.sql.SparkSession": "Spark",
    "pyspark.sql.connect.session.SparkSession": "Spark",
}


def predict(
    model: object,
    frame: Any,
    *,
    columns: str | Sequence[str] | None = None,
    parts: int = 1,
    jvm: bool = False,
) -> Any:
    """Return a lazy frame of the same kind, with the columns of `frame` and then the model's predictions.

    Those are the columns that the command `quickwood predict` writes: `prediction` and, for a classifier,
    `proba_LABEL` for each class.

    Args:
        model: A `Model`, or anything that `quickwood.compile` takes.
        frame: A Spark or Dask DataFrame, a Polars LazyFrame, a DuckDB relation, or an Arrow Dataset, Scanner
            or RecordBatchReader. A Scanner gives a RecordBatchReader.
        columns: The frame's columns in the model's order, or the name of a Spark column of vectors or
            arrays. None: found by the model's names or, if it has none, all of them.
        parts: On Dask, the number of workers to split the forest across.
        jvm: On Spark, whether to score with an exported jar, and not in Python workers. That is faster for a
            whole table, but a later filter no longer spares Spark any reading.
    """
    if not isinstance(parts, Integral) or parts < 1:
        raise OptionError(option("parts") + f" must be a positive whole number, not {parts!r}")
    if not (library := _library_of(frame, FRAMES)):
        raise InputError(
            f"the frame is a {_kind_of(frame)}; expected a pyspark.sql or dask.dataframe DataFrame, a Polars "
            "LazyFrame, a DuckDB relation, or an Arrow Dataset, Scanner or RecordBatchReader. "
            "Pass rows in memory to the model's own predict"
        )
    if jvm and library != "Spark":
        raise OptionError(option("jvm") + f" is for Spark, and this frame is {library}'s; leave it out")
    if library == "Dask":
        return _module_for(library).predict(_job_of(model), frame, columns, int(parts))
    if parts > 1:
        raise OptionError(
            option("parts") + f" is for Dask: on {library}, every worker holds the whole model; leave it out"
        )
    if library == "Spark":
        return _module_for(library).predict(_job_of(model), frame, columns, in_jvm=jvm)
    return _module_for(library).predict(_job_of(model), frame, columns)


def register(model: object, connection: Any, name: str) -> None:
    """Make a model a function that SQL can call.

    The function takes the model's columns in the model's order, or one struct that has them by name. NULL is
    missing. It returns the model's one result or, if there are several, a struct of `predict`'s columns.

    Args:
        model: A `Model`, or anything that `quickwood.compile` takes.
        connection: A DuckDB connection or a SparkSession.
        name: The function's name: letters, digits and underscores.
    """
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
        raise OptionError(
            option("name") + f" must be letters, digits and underscores, with no digit first, not {name!r}"
        )
    if not (library := _library_of(connection, CONNECTIONS)):
        raise InputError(
            f"the connection is a {_kind_of(connection)}; expected a DuckDB connection or a SparkSession"
        )
    _module_for(library).register(_job_of(model), connection, name)


def _job_of(model: object) -> Job:
    return Job(model if isinstance(model, Model) else compile(model))


def _module_for(library: str) -> Any:
    return import_module(f"quickwood.cluster.on_{library.lower()}")


def _kind_of(given: object) -> str:
    return f"{type(given).__module__.partition('.')[0]}.{type(given).__name__}"


def _library_of(given: object, classes: dict[str, str]) -> str | None:
    """Test without importing the libraries: if this is one's object, it is imported already."""
    for path, library in classes.items():
        module, _, name = path.rpartition(".")
        if isinstance(given, getattr(sys.modules.get(module), name, ())):
            return library
    return None
