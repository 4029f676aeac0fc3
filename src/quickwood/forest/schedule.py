"""A composite as the back ends run it: a *working row* of float64, and calls that fill it.

The row starts with `InputColumns`, and has a place for each forest's and formula's results. Column steps are
folded into the forests, and every forest and formula is restated to read that row. A back end

    1. copies `columns.sources` into the row, and runs `columns.emit` on it;
    2. makes each of `calls_for(output)`, in order;
    3. copies `result_columns(output)` to the caller, if the output comes from sums.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest.arrays import Array
from quickwood.forest.column_steps import ColumnSteps, Outcome
from quickwood.forest.composite import Composite, Member, slots_read
from quickwood.forest.folding import Column, fold, only_refusals
from quickwood.forest.forest import Forest, Output
from quickwood.forest.formulas import Formula, Linked
from quickwood.forest.link import Link
from quickwood.forest.working_row import AS_IT_IS, InputColumns

T = TypeVar("T")
MOST_NAMED = 6
LEAST_DEEP_NODES, LEAST_DEEP_LEVELS = 2**16, 12  # Beyond these, walks win, and they wait for memory.


@dataclass(frozen=True, eq=False, kw_only=True)
class ForestCall:
    """Raw scores go into the working row from `first` on. Leaves go into the result, from that tree on."""

    member: Member
    forest: Forest  # Its columns are those of the working row. It has labels only if they are the model's.
    output: Output
    first: int
    takes_sparse: bool  # Whether it is told that the input was a sparse matrix.

    @property
    def inputs(self) -> Array:
        return self.forest.used_columns

    @property
    def width(self) -> int:
        return self.forest.width_of(self.output)


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulaCall:
    formula: Formula  # Its inputs are columns of the working row.
    first: int

    @property
    def inputs(self) -> Array:
        return self.formula.inputs

    @property
    def width(self) -> int:
        return self.formula.width


class Schedule:
    def __init__(self, model: Composite, *, folds_deep_forests: bool = True) -> None:
        """A CPU's best walk of a deep forest needs float32 thresholds, which folding would widen."""
        self.model = model
        given = {column: Column(column, AS_IT_IS) for column in model.used_columns.tolist()}
        for stage, slots in model.stages_with_slots():
            if isinstance(stage, ColumnSteps):
                given |= zip(slots, map(Column, stage.inputs.tolist(), stage.tables), strict=True)
        # What each stage reads, where an earlier stage's result is still a slot.
        stages = [
            (_fold(it, given, folds_deep_forests), it, slots)
            for it, slots in model.stages_with_slots()
            if not isinstance(it, ColumnSteps)
        ]
        read = [it for (_, inputs), _, _ in stages for it in inputs if isinstance(it, Column)]
        # A table that nothing reads still refuses values.
        unread = given.keys() - {slot for _, stage, _ in stages for slot in slots_read(stage).tolist()}
        checked = [given[slot] for slot in sorted(unread) if Outcome.REFUSED in given[slot].table.outcomes]
        self.columns = InputColumns([*read, *(Column(it.source, only_refusals(it.table)) for it in checked)])
        results = [slot for _, _, slots in stages for slot in slots]
        self._place = {slot: at for at, slot in enumerate(results, len(self.columns.sources))}
        self._first_spare = len(self.columns.sources) + len(results)
        self.width = self._first_spare + max(model.width_of(it) for it in Output if it.needs_sums)

        self._calls: list[ForestCall | FormulaCall] = []
        for (own, inputs), stage, slots in stages:
            places = [
                self.columns.position_of(it) if isinstance(it, Column) else self._place[it] for it in inputs
            ]
            first = self._place[slots.start]
            if isinstance(own, Formula):
                self._calls.append(FormulaCall(formula=replace(own, inputs=np.array(places)), first=first))
            elif isinstance(stage, Member):
                decides = stage is model.sole_member and model.decisions is None
                own = replace(own, link=model.link if decides else Link())
                forest = _on_working_row(own, np.array(places, int), self.width)
                takes_sparse = model.reads_input(stage)
                self._calls.append(
                    ForestCall(
                        member=stage, forest=forest, output=Output.RAW, first=first, takes_sparse=takes_sparse
                    )
                )
        self._found: dict[Output, tuple[list[ForestCall | FormulaCall], Array]] = {}

    @property
    def forest_calls(self) -> list[ForestCall]:
        return [call for call in self._calls if isinstance(call, ForestCall)]

    @property
    def notes(self) -> list[str]:
        """What became of the column steps, for people."""
        if not self.model.column_steps:
            return []
        described = dict.fromkeys(
            self.model.encoding.describe_column(it.source) for it in self.columns.tabled
        )
        rest = f", but for a look-up in {', '.join(list(described)[:MOST_NAMED])}" if described else ""
        more = f" and {len(described) - MOST_NAMED:,} more" if len(described) > MOST_NAMED else ""
        return [f"The column steps are folded into the trees{rest}{more}"]

    def map_forests(self, prepare: Callable[[Forest], T]) -> dict[Member, T]:
        """Prepare each forest for a back end, naming the one that it refuses."""
        prepared = {}
        for call in self.forest_calls:
            try:
                prepared[call.member] = prepare(call.forest)
            except ModelError as error:
                if not call.member.name:
                    raise
                raise ModelError(f"the model's {call.member.name}: " + error.message) from None
        return prepared

    def calls_for(self, output: Output) -> list[ForestCall | FormulaCall]:
        return self._find(output)[0]

    def result_columns(self, output: Output) -> Array:
        return self._find(output)[1]

    def _find(self, output: Output) -> tuple[list[ForestCall | FormulaCall], Array]:
        if output not in self._found:
            last, results = self._last_calls(output)
            needed = {*results.tolist(), *(column for call in last for column in call.inputs.tolist())}
            earlier: list[ForestCall | FormulaCall] = []
            for call in reversed(self._calls):
                if not needed.isdisjoint(range(call.first, call.first + call.width)):
                    earlier.append(call)
                    needed.update(call.inputs.tolist())
            self._found[output] = [*reversed(earlier), *last], results
        return self._found[output]

    def _last_calls(self, output: Output) -> tuple[list[ForestCall | FormulaCall], Array]:
        model, calls = self.model, self.forest_calls
        if not output.needs_sums:
            firsts = np.cumsum([0, *(call.forest.n_trees for call in calls)]).tolist()
            return [
                replace(it, output=output, first=at) for it, at in zip(calls, firsts, strict=False)
            ], np.zeros(0, int)
        slots, needs_link = model.slots_of(output)
        scores = np.array([self._place[slot] for slot in slots])
        if not needs_link:
            return [], scores
        link = Linked(inputs=scores, dtype=model.score_dtype, link=model.link, output=output)
        if not link.steps:
            return [], scores
        return [FormulaCall(formula=link, first=self._first_spare)], self._first_spare + np.arange(link.width)


def _fold(
    stage: Member | Formula, given: dict[int, Column], folds_deep: bool
) -> tuple[Forest | Formula, list[Column | int]]:
    """Return what a stage runs, and what that reads: for a forest, in each of its used columns."""
    if isinstance(stage, Formula):
        return stage, [given.get(slot, slot) for slot in stage.inputs.tolist()]
    forest, inputs = stage.forest, [given.get(slot, slot) for slot in stage.used_inputs.tolist()]
    tabled = [it for it in inputs if isinstance(it, Column) and Outcome.KEPT not in it.table.outcomes]
    if len(tabled) < len(inputs) or forest.trees.linear or forest.encoding.lookups:
        return forest, inputs
    if not folds_deep and _is_deep(forest, tabled):
        return forest, inputs
    folded, columns = fold(forest, tabled)
    return folded, [*columns]


def _is_deep(forest: Forest, columns: list[Column]) -> bool:
    """Whether it compares in float32, outgrows the caches, and takes more steps than its tables would."""
    trees = forest.trees
    if trees.n_nodes < LEAST_DEEP_NODES or len(trees.sets) or not forest.encoding.rounds_to_float32:
        return False
    search_steps = sum(len(column.table.edges).bit_length() + 2 for column in columns)
    mean_depth = float(trees.depth[trees.is_leaf].mean())
    return mean_depth > LEAST_DEEP_LEVELS and trees.n_trees * mean_depth > 2 * search_steps


def _on_working_row(forest: Forest, places: Array, width: int) -> Forest:
    """Take the place of each of the forest's used columns."""
    encoding = forest.encoding
    # A column that is not used has no place, and derived columns follow the row.
    place = np.r_[np.full(encoding.n_columns, width - 1), width + np.arange(encoding.n_derived)]
    place[forest.used_columns] = places
    moved = replace(
        encoding,
        n_columns=width,
        feature_column=place[encoding.feature_column],
        lookups=tuple(replace(it, part_column=place[it.part_column]) for it in encoding.lookups),
        categories={
            int(place[at]): encoding.categories[at]
            for at in encoding.hash_columns
            if at in forest.used_columns
        },
        names=None,
        ignored_columns=(),
        positional_categories=(),
        forgotten_categories=(),
    )
    return replace(forest, encoding=moved)
