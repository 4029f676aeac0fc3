"""Spark: one Arrow UDF over the columns that the trees test. The others never leave the JVM.

The JVM's copying of each cell into Arrow takes several times as long as the forest, so fewest cells wins.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import pyarrow as pa
import pyspark
from pyspark import cloudpickle
from pyspark.sql import functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from quickwood.cluster.job import Job
from quickwood.cluster.vectors import matrices_of
from quickwood.cluster.worker import Payload, Scorer, scorer_for
from quickwood.errors import InputError, ToolError
from quickwood.tables.arrow_frames import stand_in

RESULTS = "quickwood results"  # A column that exists only between two projections.
# Spark has no unsigned or half-precision numbers, and a classifier's labels may be either.
WIDENED = {"uint8": "int16", "uint16": "int32", "uint32": "int64", "uint64": "int64", "halffloat": "float"}


def predict(job: Job, frame: Any, columns: Any) -> Any:
    if not hasattr(functions, "arrow_udf"):
        raise ToolError(
            f"scoring on Spark needs PySpark 4.1 or later, and this is {pyspark.__version__}; upgrade it"
        )
    session, fields = frame.sparkSession, frame.schema.fields
    labels = [field.name for field in fields]
    spell = str if session.conf.get("spark.sql.caseSensitive").lower() == "true" else str.lower
    job.refuse_clashes(labels, spell)
    vectors = [field for field in fields if _is_vector(field.dataType)]
    batches: Callable[..., Iterable[Any]]
    empty = None
    if read := [field for field in vectors if isinstance(columns, str) and field.name == columns]:
        job.schema.require_unambiguous_numbers()
        inputs = [_vector_column(read[0])]
        batches = partial(matrices_of, name=columns, width=job.schema.n_columns)
    else:
        positions = job.locate(labels, columns)
        job.refuse_forgotten([labels[at or 0] for at in positions])
        found = {column: fields[at] for column, at in job.read_among(positions).items()}
        plain = {column: _plain_column(job, column, field) for column, field in found.items()}
        read, sent = list(found.values()), _needed(job, found)
        given = [None if at is None else _arrow_type(fields[at].dataType) for at in positions]
        inputs, empty = (
            [plain[at] for at in sent],
            pa.table([stand_in(it, 0) for it in given], job.input_names),
        )
        batches = partial(_table_of, names=job.input_names, kinds=given, sent=sent)
    counts = Counter(map(spell, labels))
    if repeated := [field.name for field in read if counts[spell(field.name)] > 1]:
        raise InputError(
            f"the frame has several columns that Spark cannot tell from {repeated[0]!r}; keep only one"
        )

    # Numbered, because a label may hold any character.
    kinds = [WIDENED.get(str(result.type), result.type) for result in job.empty_results()]
    struct = pa.struct([(f"r{at}", kind) for at, kind in enumerate(kinds)])
    (payload,) = job.payloads(1, cloudpickle.dumps, empty)
    udf = functions.arrow_udf(_scoring(_shipped(session, payload), batches, struct), from_arrow_type(struct))
    results = [_named(RESULTS)[f"r{at}"].alias(name) for at, name in enumerate(job.result_names)]
    return frame.select("*", udf(*inputs).alias(RESULTS)).select("*", *results).drop(RESULTS)


def _shipped(session: Any, payload: Payload) -> Callable[[], Payload]:
    if not hasattr(session, "_jsc"):  # Spark Connect has no broadcasts, and ships the function's closure.
        return lambda: payload
    broadcast = session.sparkContext.broadcast(payload)
    return lambda: broadcast.value


def _scoring(
    fetch: Callable[[], Payload], batches: Callable[..., Iterable[Any]], struct: Any
) -> Callable[..., Any]:
    scorer: Scorer | None = None  # Held for the task, whose query may have more models than a worker keeps.

    def quickwood(*cells: pa.Array) -> pa.Array:  # Query plans show this name, and Spark reads these hints.
        nonlocal scorer
        scorer = scorer or scorer_for(fetch(), pyspark.TaskContext.get().cpus())
        results = map(pa.concat_arrays, zip(*map(scorer.score, batches(*cells)), strict=True))
        typed = [result.cast(field.type) for result, field in zip(results, struct, strict=True)]
        return pa.StructArray.from_arrays(typed, fields=list(struct))

    return quickwood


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


def _named(name: str) -> Any:
    return functions.col("`" + name.replace("`", "``") + "`")


def _is_vector(kind: Any) -> bool:
    return isinstance(kind, types.ArrayType) or kind.simpleString() == "vector"


def _vector_column(field: Any) -> Any:
    kind = field.dataType
    if not isinstance(kind, types.ArrayType):
        return functions.unwrap_udt(_named(field.name))
    if not isinstance(kind.elementType, types.FloatType | types.DoubleType):
        raise InputError(f"column {field.name!r} has type {kind.simpleString()}; cast it to array<double>")
    return _named(field.name)


def _plain_column(job: Job, column: int, field: Any) -> Any:
    kind = field.dataType
    if isinstance(kind, types.DecimalType | types.NullType):
        return _named(field.name).cast("double")
    if not isinstance(kind, types.NumericType | types.BooleanType):
        job.refuse_type(column, field.name, kind.simpleString(), is_text=isinstance(kind, types.StringType))
    return _named(field.name)
