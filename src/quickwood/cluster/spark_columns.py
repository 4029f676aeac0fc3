"""Spark's columns and types, as both ways to score take them: in Python workers, and inside the JVM."""

from typing import Any

import pyarrow as pa
from pyspark.sql import functions, types

from quickwood.cluster.job import Job

# Spark has no unsigned or half-precision numbers, and a classifier's labels may be either.
WIDENED = {"uint8": "int16", "uint16": "int32", "uint32": "int64", "uint64": "int64", "halffloat": "float"}


def named(name: str) -> Any:
    return functions.col("`" + name.replace("`", "``") + "`")


def is_vector(kind: Any) -> bool:
    return isinstance(kind, types.ArrayType) or kind.simpleString() == "vector"


def type_to_send(job: Job, column: int, field: Any) -> Any:
    """Return the type in which the model reads a field as one of its columns. Raise if there is none."""
    kind = field.dataType
    is_long = isinstance(kind, types.DecimalType) and not kind.scale and 10**kind.precision > 2**53
    if is_long and column in job.schema.encoding.categories:  # As doubles, two categories could be one.
        return kind
    if isinstance(kind, types.DecimalType | types.NullType):
        return types.DoubleType()
    if not isinstance(kind, types.NumericType | types.BooleanType):
        job.refuse_type(column, field.name, kind.simpleString(), is_text=isinstance(kind, types.StringType))
    return kind


def result_types(job: Job) -> list[Any]:
    """Return the Arrow type of each result."""
    kinds = [result.type for result in job.empty_results()]
    return [pa.type_for_alias(WIDENED[str(it)]) if str(it) in WIDENED else it for it in kinds]
