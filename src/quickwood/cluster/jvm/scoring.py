"""The frame that Spark gets from a model's jar: which columns go in, and the types that come out."""

from typing import Any

from pyspark.sql import DataFrame, types
from pyspark.sql.pandas.types import from_arrow_type

from quickwood.cluster.job import Job
from quickwood.cluster.jvm.shipping import shipped_scoring
from quickwood.cluster.spark_columns import is_vector, named, result_types, type_to_send
from quickwood.errors import InputError, ModelError, OptionError, option

# Arrow's letter for each type that the jar reads.
FORMATS = {
    types.BooleanType: "b",
    types.ByteType: "c",
    types.ShortType: "s",
    types.IntegerType: "i",
    types.LongType: "l",
    types.FloatType: "f",
    types.DoubleType: "g",
    types.StringType: "U",
}
NULL_FORMAT = "n"
WAY_OUT = "; leave out " + option("jvm")


def predict(job: Job, frame: Any, columns: Any) -> Any:
    session, fields = frame.sparkSession, frame.schema.fields
    _require_support(job, frame, columns)
    labels = [field.name for field in fields]
    positions = job.locate(labels, columns)
    job.refuse_forgotten([labels[at or 0] for at in positions])
    read = job.read_among(positions)

    # Numbered, because labels may repeat. A column that needs a cast is read from a copy after the others.
    numbered = [f"c{at}" for at in range(len(fields))]
    inputs, casts = [], list[Any]()
    for column, at in enumerate(positions):
        if at is None:
            continue
        kind = type_to_send(job, column, fields[at]) if column in read else fields[at].dataType
        if column in read and type(kind) not in FORMATS:
            cause = f"column {labels[at]!r} has type {kind.simpleString()}, which a jar cannot read; "
            raise InputError(cause + "cast it, or leave out " + option("jvm"))
        if kind != fields[at].dataType:
            casts.append(named(numbered[at]).cast(kind).alias(f"cast{len(casts)}"))
            at = len(fields) + len(casts) - 1
        inputs.append((job.input_names[column], FORMATS.get(type(kind), NULL_FORMAT), at))

    scoring = shipped_scoring(job.model, session)
    for name, letter, ordinal in inputs:
        scoring.addInput(name, letter, ordinal)
    if refusal := scoring.refusal():
        raise InputError(f"in the JVM, {refusal}, or leave out " + option("jvm"))

    kinds = [from_arrow_type(it) for it in result_types(job)]
    scored = _scored(scoring, frame.toDF(*numbered).select("*", *casts), kinds)
    results = [named(f"r{at}").cast(kind) for at, kind in enumerate(kinds)]
    return scored.select(*numbered, *results).toDF(*labels, *job.result_names)


def _require_support(job: Job, frame: Any, columns: Any) -> None:
    if not hasattr(frame.sparkSession, "_jsc"):
        raise OptionError("Spark Connect gives its clients no way into the JVM" + WAY_OUT)
    if frame.isStreaming:
        raise OptionError("a stream cannot be scored inside the JVM" + WAY_OUT)
    if job.steps:
        raise ModelError(f"{job.steps.description}, so the model cannot run inside the JVM" + WAY_OUT)
    if any(it.name == columns and is_vector(it.dataType) for it in frame.schema if isinstance(columns, str)):
        raise InputError(f"column {columns!r} holds whole rows, which are read only in Python" + WAY_OUT)


def _scored(scoring: Any, source: Any, kinds: list[Any]) -> Any:
    """Return the source with the results as `r0` and so on, in the widest type of their kind."""
    session = source.sparkSession
    results = [types.StructField(f"r{at}", _widest(kind)) for at, kind in enumerate(kinds)]
    own = session._jsparkSession
    schema = own.parseDataType(types.StructType([*source.schema, *results]).json())
    relation = scoring.relation(own.sqlContext(), source._jdf.queryExecution(), schema)
    return DataFrame(own.baseRelationToDataFrame(relation), session)


def _widest(kind: Any) -> Any:
    if isinstance(kind, types.IntegralType):
        return types.LongType()
    return types.DoubleType() if isinstance(kind, types.FloatType) else kind
