"""Explaining a file's rows, a batch at a time, into a table, a plot or each row's reasons."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from quickwood.errors import InputError, OptionError, option
from quickwood.explain import Explanation, require_explainable
from quickwood.explain.explanation import Sign, with_feature_names
from quickwood.explain.picture import Plot
from quickwood.explain.tables import Reasons, ReasonTable, ValueTable, reasons_of
from quickwood.model import Model, split_steps
from quickwood.model.explaining import Features, feature_names
from quickwood.system.files import whole_output
from quickwood.system.progress import progress_bar
from quickwood.tools.reading import DataFile, all_rows, cut_batches, open_rows

ROWS_AT_ONCE, VALUES_AT_ONCE = 2**12, 2**23
DEFAULT_REASONS = 3


class FileExplainer:
    def __init__(
        self,
        model: Model,
        background: DataFile | None,
        interactions: bool,
        features: Features,
        memory_limit: int,
    ) -> None:
        require_explainable(model.forest, background is not None)
        (self._steps, self._model), self._forest = split_steps(model), model.forest
        self._names = feature_names(model.forest, model.steps, model.fallback_steps, features)
        self._interactions, self._features, self._memory_limit = interactions, features, memory_limit
        self._background: Any = None
        self._background_kind: str | None = None
        if background:
            self._background, self._background_kind = all_rows(background, self._steps, self._forest)

    @property
    def has_column_names(self) -> bool:
        return bool(self._steps.column_names if self._steps else self._forest.encoding.names)

    def run(
        self,
        data: DataFile,
        *,
        kept: Sequence[str],
        row: int | None,
        subject: str | None,
        top: int | None,
        sign: Sign | None,
        output: Path | None,
        plot: Path | None,
        image: str | None,
        take_reasons: Callable[[list[dict[str, Any]]], object] | None,
    ) -> None:
        """Write a table to `output`, where "-" is standard output, draw `plot`, and hand on the reasons."""
        from quickwood.tables.files import check_distinct, table_writer, with_empty_rows

        empty = self._explain([])  # It has the names and the shape of what follows.
        wanted = Reasons(top or DEFAULT_REASONS, subject, sign)
        batch_rows = min(max(VALUES_AT_ONCE // math.prod(empty.values.shape[1:]), 1), ROWS_AT_ONCE)
        picture = plot and Plot(plot, image, empty, subject)
        with ExitStack() as stack:
            table = stack.enter_context(
                open_rows(data, self._steps, self._forest, kept, self._background_kind)
            )
            if output:
                values = ReasonTable(empty, kept, wanted) if top else ValueTable(empty, kept, subject)
                check_distinct(values.names)
                path = None if str(output) == "-" else output
                write = stack.enter_context(table_writer(stack.enter_context(whole_output(path)), path))
            report, n_done = stack.enter_context(progress_bar("explaining")), 0
            for first, batch in _chosen(cut_batches(table, batch_rows), row):
                with batch.placing_errors():
                    found = self._explain(batch.features)
                if output:
                    write(with_empty_rows(values.of(found, batch.kept), batch.n_empty_before))
                if picture and len(batch.places):
                    picture.add(found, first + int(batch.positions[0]))
                if take_reasons:
                    raw = self._model.predict_raw(batch.features)
                    cells = dict(zip(kept, batch.kept, strict=True))
                    take_reasons(reasons_of(found, raw, first, batch.positions, cells, wanted))
                n_done += len(batch.places)
                report(n_done, table.share_read(n_done))
            if picture:
                if not n_done:
                    raise InputError("the file has no rows to plot; give at least one")
                picture.save()

    def _explain(self, rows: Any) -> Explanation:
        found = self._model.explain(
            rows,
            background=self._background,
            interactions=self._interactions,
            features=self._features,
            memory_limit=self._memory_limit,
        )
        return with_feature_names(found, self._names)


def _chosen(batches: Iterator[Any], row: int | None) -> Iterator[tuple[int, Any]]:
    """Yield the batches to explain, each after the number of its first row. Empty rows are numbered too."""
    first = 1
    for batch in batches:
        numbers = first + batch.positions
        if row is None:
            yield first, batch
        elif len(numbers) and row <= numbers[-1]:
            if numbers[at := int(np.searchsorted(numbers, row))] != row:
                raise OptionError(
                    option("row", row) + " is an empty row, with nothing to explain; choose another"
                )
            yield row, replace(batch.part(slice(at, at + 1)), n_empty_before=None)
            return
        first = int(numbers.max(initial=first - 1)) + 1
    if row is not None:
        raise OptionError(option("row", row) + f" is past the file's {first - 1:,} rows, counted from 1")
