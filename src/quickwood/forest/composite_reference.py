"""The slow, plain predictor that defines what a `Composite` means. Every back end must give its bits."""

import numpy as np

from quickwood.errors import InputError, at_row
from quickwood.forest import reference
from quickwood.forest.arrays import Array
from quickwood.forest.column_steps import ColumnSteps
from quickwood.forest.composite import UNREAD, Composite, Member, Stage
from quickwood.forest.encoding import NONE
from quickwood.forest.forest import Output
from quickwood.forest.rows import Rows


@np.errstate(all="ignore")
def predict(
    model: Composite, output: Output, rows: Rows, margin: Array | None = None, first_row: int = 0
) -> Array:
    """Return `output` for every row, with the steps as they compute in float64. See `with_narrow`."""
    slots = Slots(model, rows.read(0, rows.n_rows), rows, first_row)
    for stage, own in model.stages_with_slots():
        slots.put(own, slots.run(stage, margin))
    if output is Output.LEAVES:
        return np.hstack([reference.predict(it.forest, output, slots.rows_of(it)) for it in model.members])
    if output is Output.TEST_COUNTS:
        counts = (
            model.by_input_column(it, reference.predict(it.forest, output, slots.rows_of(it)))
            for it in model.members
        )
        return np.asarray(sum(counts))
    taken, needs_link = model.slots_of(output)
    if needs_link:
        return reference.finish(model, output, slots.take(taken).astype(model.score_dtype))
    return slots.take(taken).astype(model.dtype_of(output)).reshape(rows.n_rows, *model.row_shape_of(output))


def check_block(model: Composite, block: Array, rows: Rows, first_row: int) -> None:
    """Raise for a value that a step or a forest refuses."""
    own = Rows(
        n_rows=len(block), dtype=block.dtype, read=lambda *_: block, compact=rows.compact, sparse=rows.sparse
    )
    predict(model, Output.RAW, own, first_row=first_row)


class Slots:
    """A block's values in float64, by slot."""

    def __init__(self, model: Composite, block: Array, rows: Rows, first_row: int = 0) -> None:
        self._model, self._first_row, self._is_sparse, self._n_rows = (
            model,
            first_row,
            rows.sparse,
            len(block),
        )
        used = (block if rows.compact else block[:, model.used_columns]).astype(np.float64)
        self._values = dict(zip(model.used_columns.tolist(), used.T, strict=True))

    def put(self, slots: range, values: Array) -> None:
        self._values |= zip(slots, values.reshape(self._n_rows, len(slots)).astype(np.float64).T, strict=True)

    def take(self, slots: Array) -> Array:
        return np.array([self._values[slot] for slot in slots.tolist()]).reshape(len(slots), self._n_rows).T

    def rows_of(self, member: Member) -> Rows:
        block, is_sparse = self.take(member.used_inputs), self._is_sparse and self._model.reads_input(member)
        return Rows(
            n_rows=len(block),
            dtype=block.dtype,
            read=lambda *span: block[slice(*span)],
            compact=True,
            sparse=is_sparse,
        )

    def run(self, stage: Stage, margin: Array | None = None) -> Array:
        """Return a stage's results, once those of the stages before it have been put here."""
        if isinstance(stage, ColumnSteps):
            return self._look_up(stage)
        if not isinstance(stage, Member):
            return reference.apply_steps(stage.steps, self.take(stage.inputs).astype(stage.dtype))
        forest, rows = stage.forest, self.rows_of(stage)
        features = reference.encode(forest, rows.read(0, rows.n_rows), rows)
        reference.check_values(
            forest, features, self._first_row, lambda column: self._describe(stage, column)
        )
        return reference.add_leaves(forest, features, reference.find_leaves(forest.trees, features), margin)

    def _look_up(self, stage: ColumnSteps) -> Array:
        cells = self.take(stage.inputs)
        values, refused = np.empty_like(cells), np.empty(cells.shape, bool)
        for at, table in enumerate(stage.tables):
            values[:, at], refused[:, at] = table.apply(cells[:, at])
        if not refused.any():
            return values
        row, at = divmod(int(refused.argmax()), stage.width)
        encoding, column, cell = self._model.encoding, int(stage.inputs[at]), cells[row, at].item()
        listed = encoding.categories.get(column)
        shown = listed.values[int(cell)] if listed and cell in range(len(listed.values)) else cell
        shown = None if shown == NONE else shown
        raise InputError(
            at_row(self._first_row + row) + f", {encoding.describe_column(column)} "
            f"{'is missing' if cell != cell else f'holds {shown!r}'}, which the model's pipeline refuses; "
            "put a value like those of training in its place, or drop the row"
        )

    def _describe(self, member: Member, column: int) -> str:
        source = self._model.source_columns[member.inputs[column]]
        return (
            f"column {column} of {member.name}"
            if source == UNREAD
            else self._model.encoding.describe_column(source)
        )
