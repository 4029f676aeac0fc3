"""How far rounding alone can move a composite's outputs and labels.

Each library has its own `exp`, and adds in its own order. What follows can magnify that: an isotonic
calibrator may climb by a tenth between neighbouring floats, and a label turns on a tie. So each value that is
only known to rounding is nudged in turn, and the reference predictor shows what that does.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quickwood.forest import Composite, Output, Rows, reference
from quickwood.forest.arrays import Array
from quickwood.forest.column_steps import ColumnSteps
from quickwood.forest.composite import Member, Stage, slots_read
from quickwood.forest.composite_reference import Slots
from quickwood.importers.agreement import OUTPUT_ULPS

NUDGE_ULPS = 8


def tolerance_of(model: Composite, ours: Array, theirs: Array) -> Array:
    """Return how far each row's outputs may differ where nothing magnifies rounding, as a column."""
    dtypes = {ours.dtype, theirs.dtype, *(forest.score_dtype for forest in model.forests)}
    coarsest = max(float(np.finfo(it).eps) for it in dtypes if it.kind == "f")
    sizes = np.abs(np.where(np.isfinite(theirs), theirs, 0)).max(axis=1, keepdims=True).astype(np.float64)
    # Near zero, an output is only as exact as the larger numbers that were added to make it.
    return np.asarray(OUTPUT_ULPS * coarsest * np.maximum(sizes, max(float(np.median(sizes)), 1.0)))


@np.errstate(all="ignore")
def nudged_outputs(model: Composite, output: Output, block: Array, rows: Rows, is_narrow: bool) -> Array:
    """Return (n_nudges, n_rows, width), first with no nudge. `is_narrow`: the input has float32 columns."""
    slots, stages = Slots(model, block, rows), list(model.stages_with_slots())
    for stage, own in stages:
        slots.put(own, slots.run(stage))
    every = np.arange(model.encoding.n_columns, model.first_slots[-1])
    exact, results = slots.take(every), [_finish(model, output, slots)]
    for position, slot, step in _nudges(model, stages, is_narrow):
        value = slots.take(np.array([slot]))
        slots.put(range(slot, slot + 1), value + step * np.maximum(np.abs(value), 1))
        changed = {slot}
        for stage, own in stages[position + 1 :]:
            if not changed.isdisjoint(slots_read(stage).tolist()):
                slots.put(own, slots.run(stage))
                changed.update(own)
        results.append(_finish(model, output, slots))
        for at in changed:
            slots.put(range(at, at + 1), exact[:, at - every[0]])
    return np.stack(results)


def _nudges(
    model: Composite, stages: list[tuple[Stage, range]], is_narrow: bool
) -> Iterator[tuple[int, int, float]]:
    # scikit-learn's linear models, and the scalers before them, compute in the input's precision.
    is_coarse = is_narrow and any(forest.trees.linear for forest in model.forests)
    for position, (stage, own) in enumerate(stages):
        if isinstance(stage, ColumnSteps) or (isinstance(stage, Member) and not stage.forest.trees.linear):
            continue
        dtype: Any = stage.forest.score_dtype if isinstance(stage, Member) else stage.dtype
        if getattr(stage, "output", None) is not Output.CLASS_INDEX:
            step = NUDGE_ULPS * float(np.finfo(np.float32 if is_coarse else dtype).eps)
            yield from ((position, slot, way * step) for slot in own for way in (-1, 1))


def _finish(model: Composite, output: Output, slots: Slots) -> Array:
    taken, needs_link = model.slots_of(output)
    values = slots.take(taken)
    result = reference.finish(model, output, values.astype(model.score_dtype)) if needs_link else values
    return result.reshape(len(values), -1).astype(model.dtype_of(output))
