"""The cells before an ensemble as one `Operation` for each input column, attached to the forest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import Composite, Forest
from quickwood.forest.arrays import Array
from quickwood.importers.onnx.casts import FLOAT32, FLOAT64, TEXT, cast
from quickwood.importers.onnx.cells import NO_CUTS, Cell, column_cuts, run, with_ancestors
from quickwood.importers.onnx.messages import WAY_OUT
from quickwood.importers.onnx.values import Derived
from quickwood.importers.steps import Flow, UncompiledStepError, attach
from quickwood.importers.steps.flow import Traced
from quickwood.importers.steps.operations import Encoder, Operation


@dataclass(frozen=True, eq=False, kw_only=True)
class _Subgraph(Operation):
    """All that the graph makes of one column."""

    cells: Sequence[Cell]

    examples = (0.0,)
    shape = "curve"

    def refuses(self, position: int, cells: Array) -> Array:
        return run(self.cells, cells)[1]

    def cuts_before(self, cuts: Mapping[int, Array], dtype: np.dtype[Any]) -> dict[int, Array]:
        # A cell that no tree reads may still refuse values.
        needed = dict.fromkeys(self.cells, NO_CUTS)
        for output, own in cuts.items():
            needed[self.cells[output]] = np.append(needed[self.cells[output]], own)
        return {0: column_cuts(needed)}


@dataclass(frozen=True, eq=False, kw_only=True)
class _TextSubgraph(Encoder):
    cells: Sequence[Cell]

    def refuses(self, position: int, cells: Array) -> Array:
        return run(self.cells, cells)[1]


def attach_subgraphs(forest: Forest, given: Derived) -> Composite:
    """Return a model of the graph's inputs, from a forest that reads `given`."""
    compared = FLOAT64 if given.dtype == FLOAT64 else FLOAT32
    cells, table = [cast(cell, given.dtype, compared) for cell in given.cells.flat], given.table
    guards = _guards_of([cells[at] for at in forest.used_columns])
    checked = range(len(cells), len(cells) + len(guards))
    cells += guards
    by_source: dict[int, list[int]] = {}
    for at, cell in enumerate(cells):
        by_source.setdefault(cell.source, []).append(at)
    traced: dict[int, Traced] = {}
    for source, places in by_source.items():
        operation = _operation([cells[at] for at in places], is_text=table.dtype_at(source) == TEXT)
        column = Traced(source)
        traced |= {at: Traced(source, column, operation, output) for output, at in enumerate(places)}
    # The cells round for themselves, so the user's dtypes change nothing.
    flow = Flow(tuple(traced[at] for at in range(len(cells))), (None,) * len(cells))
    forest = replace(forest, encoding=replace(forest.encoding, n_columns=len(cells)))
    try:
        model = attach(forest, flow, table.n_columns or 0, table.names, checked=checked)
    except UncompiledStepError as error:
        raise ModelError("the graph cannot be compiled, as " + error.message + f"; {WAY_OUT}") from None
    return replace(model, encoding=replace(model.encoding, spaces_are_underscores=table.names is not None))


def _guards_of(cells: list[Cell]) -> list[Cell]:
    """Return one guard for each cell that is assumed to be level, by these cells or by their guards."""
    found: dict[Cell, Cell] = {}
    while cells:
        guards = {guard.parents[0]: guard for cell in with_ancestors(cells) for guard in cell.guards}
        cells = [guard for assumed, guard in guards.items() if assumed not in found]
        found |= guards
    return list(found.values())


def _operation(cells: list[Cell], is_text: bool) -> Operation:
    shared: dict[str, Any] = {"n_columns": 1, "positions": [0] * len(cells), "cells": cells}
    if not is_text:
        return _Subgraph(transform=partial(_transform, cells), **shared)
    words = dict.fromkeys(column_cuts(dict.fromkeys(cells, NO_CUTS)).tolist())
    # "None" is how skl2onnx lists a gap that was None in training.
    categories = [None if word == "None" else word for word in words] + ["None"] * ("None" in words)
    return _TextSubgraph(
        transform=partial(_transform, cells), takes_objects=True, categories=[categories], **shared
    )


def _transform(cells: list[Cell], matrix: Array) -> Array:
    return np.array(run(cells, matrix[:, 0])[0], np.float64).T
