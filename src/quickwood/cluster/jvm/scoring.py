"""The frame that Spark gets from a model's jar: which columns go in, and the types that come out."""

from typing import Any

from pyspark.sql import DataFrame, types
from pyspark.sql.pandas.types import from_arrow_type

from quickwood.cluster.job import Job
from quickwood.cluster.jvm.shipping import shipped_scoring
from quickwood.cluster.spark_columns import named, result_types, type_to_send
from quickwood.errors import InputError, ModelError, OptionError, ToolError, option
from quickwood.tables.schema import Positions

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
WAY_OUT = "leave out " + option("jvm")


def require_support(job: Job, frame: Any, vector: Any) -> None:
    """`vector` is the field that holds whole rows, if the model is to read one."""
    if not hasattr(frame.sparkSession, "_jsc"):
        raise OptionError("Spark Connect gives its clients no way into the JVM; " + WAY_OUT)
    if frame.isStreaming:
        raise OptionError("a stream cannot be scored inside the JVM; " + WAY_OUT)
    if job.steps:
        raise ModelError(f"{job.steps.description}, so the model cannot run inside the JVM; " + WAY_OUT)
    if vector:
        raise InputError(f"column {vector.name!r} holds whole rows, which only Python reads; " + WAY_OUT)


def predict(job: Job, frame: Any, positions: Positions) -> Any:
    inputs, casts = _inputs(job, frame.schema.fields, positions)
    try:
        scoring = shipped_scoring(job.model, frame.sparkSession)
    except ModelError as error:
        raise ModelError("the JVM needs an exported jar, and " + error.message + "; or " + WAY_OUT) from None
    for name, letter, ordinal in inputs:
        scoring.addInput(name, letter, ordinal)
    if failure := scoring.loadFailure():
        raise ToolError(f"the driver's JVM cannot load the model: {failure}; or " + WAY_OUT)
    if refusal := scoring.refusal():
        raise InputError(f"in the JVM, {refusal}, or " + WAY_OUT)

    kinds = [from_arrow_type(it) for it in result_types(job)]
    given = [types.StructField(f"quickwood result {at}", _widest(kind)) for at, kind in enumerate(kinds)]
    scored = _scored(scoring, frame.select("*", *casts.values()), given)
    results = zip(given, kinds, job.result_names, strict=True)
    scored = scored.select("*", *(named(it.name).cast(kind).alias(name) for it, kind, name in results))
    return scored.drop(*casts, *(it.name for it in given))


def _inputs(
    job: Job, fields: list[Any], positions: Positions
) -> tuple[list[tuple[str, str, int]], dict[str, Any]]:
    """Return each input's name, format and place in a row; and by name, the casts to add to the rows."""
    inputs, casts, read = [], dict[str, Any](), job.read_among(positions)
    for column, at in enumerate(positions):
        if at is None:
            continue
        field = fields[at]
        kind = type_to_send(job, column, field) if column in read else field.dataType
        letter = FORMATS.get(type(kind), NULL_FORMAT)
        if column not in read:  # Only a number's type can matter, to the precision of a pipeline's steps.
            letter = NULL_FORMAT if isinstance(kind, types.StringType) else letter
        elif letter == NULL_FORMAT:
            cause = f"column {field.name!r} has type {kind.simpleString()}, which a jar cannot read"
            raise InputError(f"{cause}; cast it, or " + WAY_OUT)
        elif kind != field.dataType:
            name, at = f"quickwood cast {column}", len(fields) + len(casts)
            casts[name] = named(field.name).cast(kind).alias(name)
        inputs.append((job.input_names[column], letter, at))
    return inputs, casts


def _scored(scoring: Any, source: Any, results: list[Any]) -> Any:
    """Return the source's columns, and then these results."""
    session, query = source.sparkSession, source._jdf.queryExecution()
    own = session._jsparkSession
    schema = own.parseDataType(types.StructType([*source.schema, *results]).json())
    scored = own.baseRelationToDataFrame(scoring.relation(own.sqlContext(), query, schema))
    plan = _with_columns_of(query.analyzed(), scored.queryExecution().analyzed(), session.sparkContext)
    return DataFrame(scored.ofRows(own, plan), session)


def _with_columns_of(source: Any, scan: Any, context: Any) -> Any:
    """Return a scan's plan with the source's own columns, so that `frame.id` and aliases still find them."""
    kept, made = source.output(), scan.output()
    columns = [(kept if at < kept.size() else made).apply(at) for at in range(made.size())]
    arguments = context._gateway.new_array(context._jvm.Object, scan.productArity())
    for at in range(len(arguments)):  # The second is its columns. The others differ between releases.
        arguments[at] = context._jvm.PythonUtils.toSeq(columns) if at == 1 else scan.productElement(at)
    return scan.makeCopy(arguments)


def _widest(kind: Any) -> Any:
    """The jar gives only longs, doubles, Booleans and text."""
    if isinstance(kind, types.IntegralType):
        return types.LongType()
    return types.DoubleType() if isinstance(kind, types.FloatType) else kind
