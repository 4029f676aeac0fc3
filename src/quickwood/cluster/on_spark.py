"""Spark: one Arrow UDF over the columns that the trees test. The others never leave the JVM.

The JVM's copying of each cell into Arrow takes several times as long as the forest, so fewest cells wins.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyspark
from pyspark import cloudpickle
from pyspark.sql import functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from quickwood.cluster import jvm, spark_pandas
from quickwood.cluster.job import Job
from quickwood.cluster.spark_columns import is_vector, named, result_types, type_to_send
from quickwood.cluster.sql import SqlFunction
from quickwood.cluster.vectors import matrices_of
from quickwood.cluster.worker import Payload, Scorer, scorer_for
from quickwood.errors import InputError, OptionError, ToolError
from quickwood.model import Model
from quickwood.tables.arrow_frames import stand_in

VERSION = tuple(map(int, pyspark.__version__.split(".")[:2]))
# Earlier ones pass batches through pandas, which takes a third more CPU time and hides a SQL argument's type.
HAS_ARROW_UDFS = VERSION >= (4, 1)
RESULTS = "quickwood results"  # A column that exists only between two projections.


def predict(job: Job, frame: Any, columns: Any, *, in_jvm: bool) -> Any:
    _require_version()
    session, fields = frame.sparkSession, frame.schema.fields
    labels = [field.name for field in fields]
    spell = str if session.conf.get("spark.sql.caseSensitive").lower() == "true" else str.lower
    job.refuse_clashes(labels, spell)
    listed = [columns] if isinstance(columns, str) else []
    vector = next((it for it in fields if it.name in listed and is_vector(it.dataType)), None)
    if in_jvm:
        jvm.require_support(job, frame, vector)
    batches: Callable[..., Iterable[Any]]
    empty, null_is_category = None, []
    if vector:
        _refuse_repeats([vector], labels, spell)
        job.schema.require_unambiguous_numbers()
        inputs = [_vector_column(vector)]
        batches = partial(matrices_of, name=columns, width=job.schema.n_columns)
    else:
        positions = job.locate(labels, columns)
        job.refuse_forgotten([labels[at or 0] for at in positions])
        found = {column: fields[at] for column, at in job.read_among(positions).items()}
        _refuse_repeats(found.values(), labels, spell)
        if in_jvm:
            return jvm.predict(job, frame, positions)
        plain = {column: _plain_column(job, column, field) for column, field in found.items()}
        sent = _needed(job, found)
        given = [None if at is None else _arrow_type(fields[at].dataType) for at in positions]
        inputs, empty = (
            [plain[at] for at in sent],
            pa.table([stand_in(it, 0) for it in given], job.input_names),
        )
        batches = partial(_table_of, names=job.input_names, kinds=given, sent=sent)
        null_is_category = [
            at for at, it in enumerate(sent) if not math.isnan(job.schema.fields[it].null_code)
        ]

    # Numbered, because a label may hold any character.
    struct = pa.struct([(f"r{at}", kind) for at, kind in enumerate(result_types(job))])
    function = _scoring(_shipped(session, job, empty), partial(_score_batches, batches), struct)
    if HAS_ARROW_UDFS:
        scored = _arrow_udf(function, struct)(*inputs)
    else:
        scored = spark_pandas.call(function, struct, frame, inputs, null_is_category)
    results = [named(RESULTS)[f"r{at}"].alias(name) for at, name in enumerate(job.result_names)]
    return frame.select("*", scored.alias(RESULTS)).select("*", *results).drop(RESULTS)


def register(job: Job, session: Any, name: str) -> None:
    _require_version()
    if session.catalog.functionExists(name):  # Spark would let the model replace even a built-in one.
        raise OptionError(
            f"Spark already has a function {name!r}; choose another name or, if it is a model's, "
            f"run DROP TEMPORARY FUNCTION {name} first"
        )
    job.refuse_forgotten(job.input_names)
    kinds = result_types(job)
    returned = pa.struct(list(zip(job.result_names, kinds, strict=True))) if len(kinds) > 1 else kinds[0]
    function = _scoring(_shipped(session, job), partial(_score_arguments, name), returned)
    session.udf.register(name, (_arrow_udf if HAS_ARROW_UDFS else spark_pandas.udf_of)(function, returned))


def _require_version() -> None:
    if VERSION < (3, 5):
        raise ToolError(
            f"scoring on Spark needs PySpark 3.5 or later, and this is {pyspark.__version__}; upgrade it"
        )


def _refuse_repeats(read: Iterable[Any], labels: list[str], spell: Callable[[str], str]) -> None:
    counts = Counter(map(spell, labels))
    if repeated := [field.name for field in read if counts[spell(field.name)] > 1]:
        raise InputError(
            f"the frame has several columns that Spark cannot tell from {repeated[0]!r}; keep only one"
        )


def _arrow_udf(function: Callable[..., Any], returned: Any) -> Any:
    return functions.arrow_udf(function, from_arrow_type(returned))


def _shipped(session: Any, job: Job, rows: Any = None) -> Callable[[], Payload]:
    (payload,) = job.payloads(1, cloudpickle.dumps, rows)
    if not hasattr(session, "_jsc"):  # Spark Connect has no broadcasts, and ships the function's closure.
        return lambda: payload
    broadcast = session.sparkContext.broadcast(payload)
    return lambda: broadcast.value


def _scoring(
    fetch: Callable[[], Payload], score: Callable[[Scorer, Sequence[Any]], list[Any]], returned: Any
) -> Callable[..., Any]:
    scorer: Scorer | None = None  # Held for the task, whose query may have more models than a worker keeps.

    def quickwood(*cells: pa.Array) -> pa.Array:  # Query plans show this name, and Spark reads these hints.
        nonlocal scorer
        scorer = scorer or scorer_for(fetch(), pyspark.TaskContext.get().cpus())
        results = score(scorer, cells)
        if not pa.types.is_struct(returned):
            return results[0].cast(returned)
        typed = [result.cast(field.type) for result, field in zip(results, returned, strict=True)]
        return pa.StructArray.from_arrays(typed, fields=list(returned))

    return quickwood


def _score_batches(batches: Callable[..., Iterable[Any]], scorer: Scorer, cells: Sequence[Any]) -> list[Any]:
    return [*map(pa.concat_arrays, zip(*map(scorer.score, batches(*cells)), strict=True))]


def _score_arguments(name: str, scorer: Scorer, arguments: Sequence[Any]) -> list[Any]:
    if name not in scorer.sql_functions:
        model = scorer.model
        if scorer.steps:
            model = Model(model.forest, model.settings, None, scorer.steps, model.fallback_steps)
        scorer.sql_functions[name] = SqlFunction(Job(model), name)
    function: SqlFunction = scorer.sql_functions[name]
    if not HAS_ARROW_UDFS:
        spark_pandas.refuse_doubts(function, arguments)
    return function.score(arguments)


def _needed(job: Job, fields: dict[int, Any]) -> list[int]:
    """Return the columns that can change a result or be refused, and at least one, to count the rows by."""
    # Beside float32, a small integer keeps a step's arithmetic narrow, unless it has nulls.
    telling = types.StringType | types.ByteType | types.ShortType | types.BooleanType
    kinds = telling if job.has_precisions else types.StringType
    typed = (at for at, field in fields.items() if isinstance(field.dataType, kinds))
    needed = {*job.schema.used_columns, *job.schema.encoding.categories, *typed}
    return sorted(fields.keys() & needed) or [min(fields)]


def _arrow_type(kind: Any) -> Any:
    if isinstance(kind, types.DecimalType | types.NullType):
        return pa.float64()
    return to_arrow_type(kind) if isinstance(kind, types.NumericType | types.BooleanType) else pa.null()


def _table_of(*cells: Any, names: list[str], kinds: list[Any], sent: list[int]) -> Iterable[Any]:
    given, unsent = (
        dict(zip(sent, cells, strict=True)),
        {it: stand_in(it, len(cells[0])) for it in set(kinds)},
    )
    yield pa.table([given.get(at, unsent[kind]) for at, kind in enumerate(kinds)], names)


def _vector_column(field: Any) -> Any:
    kind = field.dataType
    if not isinstance(kind, types.ArrayType):
        return functions.unwrap_udt(named(field.name))
    if not isinstance(kind.elementType, types.FloatType | types.DoubleType):
        raise InputError(f"column {field.name!r} has type {kind.simpleString()}; cast it to array<double>")
    return named(field.name)


def _plain_column(job: Job, column: int, field: Any) -> Any:
    kind = type_to_send(job, column, field)
    return named(field.name) if kind == field.dataType else named(field.name).cast(kind)
