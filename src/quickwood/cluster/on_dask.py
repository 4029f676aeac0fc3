"""Dask: a task for each partition or, for a split forest, a chain of tasks that hand its sums on."""

from typing import Any, TypeAlias

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from quickwood.cluster.job import Job
from quickwood.cluster.worker import Payload, scorer_for
from quickwood.errors import CATEGORY_LISTS, InputError
from quickwood.forest.arrays import Array
from quickwood.tables.schema import Positions

CORES = 1  # A worker runs a task on each of its threads already.

PartialSums: TypeAlias = tuple[Any, Array]  # Rows as the forest takes them, and their sums so far.


class Layout:
    """How a partition becomes the model's rows, and how results join it."""

    def __init__(self, job: Job, positions: Positions, coded: dict[int, Any]) -> None:
        self._coded = coded  # The categories of each column that is read by its codes.
        self._positions, self._input_names, self._result_names = positions, job.input_names, job.result_names
        self._has_steps, self._ignored = job.steps is not None, job.schema.ignored_columns
        self._needs_arrow = job.steps is not None and job.steps.column_names is None

    def rows_of(self, partition: Any) -> Any:
        for at, categories in self._coded.items():
            dtype = partition.dtypes.iloc[at]
            if not (isinstance(dtype, pd.CategoricalDtype) and dtype.categories.equals(categories)):
                raise _unfixed_codes(partition.columns[at])
        rows = partition.iloc[:, [at or 0 for at in self._positions]].set_axis(self._input_names, axis=1)
        # An ignored column may hold anything. Only if it holds numbers can its type count.
        for column in self._ignored:
            if self._positions[column] is None or rows.dtypes.iloc[column].kind not in "biuf":
                rows.isetitem(column, np.ones(len(rows), bool))
        # Dask gives text pd.NA for its gaps, which a pipeline's steps refuse. From Arrow they get their own.
        if self._needs_arrow or (self._has_steps and any(map(_has_na, rows.dtypes))):
            cells = [pa.array(column, from_pandas=True) for _, column in rows.items()]
            return pa.table(cells, self._input_names)
        return rows

    def joined(self, partition: Any, results: list[Any]) -> Any:
        added = pa.table(results, self._result_names).to_pandas().set_axis(partition.index)
        return pd.concat([partition, added], axis=1)


def _has_na(dtype: Any) -> bool:
    values = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    return getattr(values, "na_value", None) is pd.NA


def predict(job: Job, frame: Any, columns: Any, n_parts: int) -> Any:
    labels = list(frame.columns)
    job.refuse_clashes(labels)
    positions, dtypes = job.locate(labels, columns), list(frame.dtypes)
    job.refuse_forgotten([labels[at or 0] for at in positions])
    read = job.read_among(positions).items()
    for column, at in read:
        _check_type(job, column, labels[at], dtypes[at])
    coded = {at: dtypes[at].categories for column, at in read if _is_coded(job, column, dtypes[at])}
    layout, empty = Layout(job, positions, coded), dd.utils.make_meta(frame)
    payloads = job.payloads(n_parts, cloudpickle.dumps, None if job.steps else layout.rows_of(empty))
    meta = layout.joined(empty, job.empty_results())
    if n_parts > 1:
        return _score_in_parts(frame, layout, payloads, meta)
    model = _as_task(payloads[0], f"quickwood-model-{payloads[0].digest}")
    return frame.map_partitions(_score, model, layout, meta=meta, enforce_metadata=False)


def _is_coded(job: Job, column: int, dtype: Any) -> bool:
    """Whether the trees would test a category column's own codes."""
    encoding = job.schema.encoding
    reads_codes = encoding.unlisted_categories == "codes" and encoding.category_numbers != "values"
    is_unlisted = column not in encoding.categories and not encoding.positional_categories
    return isinstance(dtype, pd.CategoricalDtype) and reads_codes and is_unlisted


def _unfixed_codes(label: Any) -> InputError:
    return InputError(
        f"the model reads column {label!r} by its codes, which may differ between partitions; give it the "
        "CategoricalDtype of training, or compile with " + CATEGORY_LISTS
    )


def _check_type(job: Job, column: int, label: Any, dtype: Any) -> None:
    if isinstance(dtype, pd.CategoricalDtype):
        if _is_coded(job, column, dtype) and dd.utils.UNKNOWN_CATEGORIES in dtype.categories:
            raise _unfixed_codes(label)
    elif dtype.kind in "mMc":
        job.refuse_type(column, label, str(dtype), is_text=False)
    elif dtype.kind == "U" or isinstance(dtype, pd.StringDtype):
        job.refuse_type(column, label, str(dtype), is_text=True)


def _as_task(payload: Payload, key: str) -> Any:
    """Under a key of its own, a payload goes to a worker once, and is made again if that worker is lost."""
    return dask.delayed(payload, name=key, traverse=False)


def _score(partition: Any, payload: Payload, layout: Layout) -> Any:
    return layout.joined(partition, scorer_for(payload, CORES).score(layout.rows_of(partition)))


def _score_in_parts(frame: Any, layout: Layout, payloads: list[Payload], meta: Any) -> Any:
    """Built of delayed calls, because Dask would fuse `map_partitions` steps into one task on one worker."""
    from quickwood.cluster.placement import pinned_keys

    first, *middle, last = map(_as_task, payloads, pinned_keys([payload.digest for payload in payloads]))
    select, begin, add, end, join = map(
        dask.delayed, (layout.rows_of, _first_part, _middle_part, _last_part, layout.joined)
    )
    frame = frame.optimize()  # Which may change its partitions, and so its divisions.
    scored = []
    for partition in frame.to_delayed():
        sums = begin(first, select(partition))
        for part in middle:
            sums = add(part, sums)
        scored.append(join(partition, end(last, sums)))
    divisions = frame.divisions if frame.known_divisions else None
    return dd.from_delayed(scored, meta, divisions, verify_meta=False)


def _first_part(part: Payload, rows: Any) -> PartialSums:
    scorer = scorer_for(part, CORES)
    features = scorer.transform(rows)
    return features, scorer.add(features, None)


def _middle_part(part: Payload, sums: PartialSums) -> PartialSums:
    return sums[0], scorer_for(part, CORES).add(*sums)


def _last_part(part: Payload, sums: PartialSums) -> list[Any]:
    scorer = scorer_for(part, CORES)
    return scorer.finish(scorer.add(*sums))
