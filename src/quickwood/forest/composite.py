"""A whole model as data: column steps, forests, and formulas on their results.

Pipelines, blends, calibrated classifiers, stacks and cascades all take this one form. A row has numbered
*slots*. The first are the input's columns; each stage then reads earlier slots and adds its results as new
ones. A calibrated classifier after a scaler, on two columns:

    slots    stage          reads
    0, 1                    (the input)
    2, 3     ColumnSteps    0, 1       the scaled columns
    4        Member         2, 3       the forest's raw score
    5        WeightedSum    4          the calibrator's line

The model's link turns its `scores`, here slot 5, into outputs and labels. `composite_reference` defines all
this, `joining` builds it, and `schedule` restates it for the back ends.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from textwrap import indent
from typing import Any, Self, TypeAlias

import numpy as np

from quickwood.forest.arrays import Array, expect, freeze, offsets_of, require_within
from quickwood.forest.column_steps import ColumnSteps
from quickwood.forest.forest import Ensemble, Forest, Output
from quickwood.forest.formulas import Formula, Linked
from quickwood.forest.precision import SPARSE_COLUMN, Precision

UNREAD = -1


@dataclass(frozen=True, eq=False, kw_only=True)
class Member:
    """A stage that gives a forest's raw scores."""

    forest: Forest
    inputs: Array  # int32: the slot of each of the forest's columns; one that it never tests may be UNREAD
    name: str = ""  # For people, such as "layers[1][0]".

    def __post_init__(self) -> None:
        freeze(self, "inputs", np.int32, (self.forest.encoding.n_columns,))
        expect(np.all(self.used_inputs != UNREAD), "a forest tests a column that it is not given")

    @property
    def width(self) -> int:
        return self.forest.n_outputs

    @property
    def used_inputs(self) -> Array:
        slots: Array = self.inputs[self.forest.used_columns]
        return slots

    def titled(self, text: str) -> str:
        """Return a description of this forest under its name, if it has one."""
        return f"{self.name}: {self.forest.origin}\n{indent(text, '  ')}" if self.name else text


Stage: TypeAlias = ColumnSteps | Member | Formula


def slots_read(stage: Stage) -> Array:
    return stage.used_inputs if isinstance(stage, Member) else stage.inputs


@dataclass(frozen=True, eq=False, kw_only=True)
class Composite(Ensemble):
    """Its encoding describes the input and has no features. Its reduction only sizes and types the scores."""

    stages: tuple[Stage, ...]
    scores: Array  # int32: the slots that the link is applied to
    raw: Array  # int32: the slots that `predict_raw` gives
    decisions: Array | None = None  # int32: each target's class position, where the link does not decide it
    sparse_refusal: str | None = None  # Why a sparse matrix has no one meaning, if it has none.

    def __post_init__(self) -> None:
        n_columns, n_slots = self.encoding.n_columns, int(self.first_slots[-1])
        freeze(self, "scores", np.int32, (self.n_outputs,))
        freeze(self, "raw", np.int32, (None,))
        require_within(np.append(self.scores, self.raw), n_columns, n_slots, "slot")
        for stage, slots in self.stages_with_slots():
            stop = n_columns if isinstance(stage, ColumnSteps) else slots.start
            require_within(stage.inputs, UNREAD if isinstance(stage, Member) else 0, stop, "slot")
        results = self.source_columns[np.append(self.scores, self.raw)]
        expect(np.all(results == UNREAD), "one of the model's results is only a column")
        named = [column for precision in self.precisions for column in precision.named_columns()]
        require_within(np.array(named), 0, n_columns, "column")
        expect(
            not np.isin(self.encoding.ignored_columns, self.used_columns).any(), "an ignored column is read"
        )
        is_plain = self.reduction.is_sum and not (self.reduction.adjusts or self.reduction.start.any())
        is_bare = not (self.encoding.n_features or self.encoding.lookups)
        expect(self.members and len(self.raw) and is_plain and is_bare, "the model's stages are damaged")
        self.check_labels()
        if self.decisions is not None:
            self._check_decisions()

    def _check_decisions(self) -> None:
        """Only a link's choice among as many classes is sure to be a position in a target's list."""
        freeze(self, "decisions", np.int32, (None,))
        n_classes: dict[int, int] = {}
        for stage, slots in self.stages_with_slots():
            if isinstance(stage, Linked) and stage.output is Output.CLASS_INDEX and stage.link.labels:
                n_classes |= zip(slots, stage.link.labels.n_classes, strict=True)
        found = tuple(n_classes.get(slot) for slot in self.slots_of(Output.CLASS_INDEX)[0].tolist())
        expect(self.link.labels and found == self.link.labels.n_classes, "the model's decisions are damaged")

    def slots_of(self, output: Output) -> tuple[Array, bool]:
        """Return the slots that an output comes from, and whether the link is still to be applied."""
        if output is Output.CLASS_INDEX and self.decisions is not None:
            return self.decisions, False
        return (self.raw, False) if output is Output.RAW else (self.scores, True)

    @cached_property
    def first_slots(self) -> Array:
        """Each stage's first slot, and then how many there are."""
        first: Array = self.encoding.n_columns + offsets_of(np.array([it.width for it in self.stages], int))
        return first

    def stages_with_slots(self) -> Iterator[tuple[Stage, range]]:
        for stage, first in zip(self.stages, self.first_slots.tolist(), strict=False):
            yield stage, range(first, first + stage.width)

    @cached_property
    def members(self) -> tuple[Member, ...]:
        return tuple(stage for stage in self.stages if isinstance(stage, Member))

    @cached_property
    def column_steps(self) -> tuple[ColumnSteps, ...]:
        return tuple(stage for stage in self.stages if isinstance(stage, ColumnSteps))

    @property
    def forests(self) -> tuple[Forest, ...]:
        return tuple(member.forest for member in self.members)

    @cached_property
    def n_trees(self) -> int:
        return sum(forest.n_trees for forest in self.forests)

    @cached_property
    def source_columns(self) -> Array:
        """For each slot, the one input column that it comes from; UNREAD for a forest's or a formula's."""
        parts = [it.inputs if isinstance(it, ColumnSteps) else [UNREAD] * it.width for it in self.stages]
        return np.concatenate([np.arange(self.encoding.n_columns), *parts]).astype(np.int64)

    @cached_property
    def used_columns(self) -> Array:
        columns = np.unique(self.source_columns[np.concatenate([slots_read(it) for it in self.stages])])
        given: Array = columns[columns != UNREAD]
        return given

    @cached_property
    def layers(self) -> list[list[Member]]:
        """The forests, by how many others lie between each and the input."""
        depths, layers = np.zeros(self.first_slots[-1], int), dict[int, list[Member]]()
        for stage, slots in self.stages_with_slots():
            depth = int(depths[stage.inputs[stage.inputs != UNREAD]].max(initial=0))
            if isinstance(stage, Member):
                layers.setdefault(depth, []).append(stage)
            depths[slots] = depth + isinstance(stage, Member)
        return list(layers.values())

    @cached_property
    def sole_member(self) -> Member | None:
        """The one forest, if the scores are its raw scores, as a pipeline's are."""
        last, slots = list(self.stages_with_slots())[-1]
        is_sole = self.members == (last,) and self.scores.tolist() == self.raw.tolist() == list(slots)
        return self.members[0] if is_sole and self.members[0].forest.score_dtype == self.score_dtype else None

    @property
    def outputs_follow_raw(self) -> bool:
        return self.decisions is None and np.array_equal(self.raw, self.scores)

    def width_of(self, output: Output) -> int:
        return len(self.raw) if output is Output.RAW else super().width_of(output)

    def by_input_column(self, member: Member, numbers: Array) -> Array:
        """Turn a last axis of a forest's columns into one of the input's, adding those that come from one."""
        totals = np.zeros((self.encoding.n_columns + 1, *numbers.T.shape[1:]), numbers.dtype)
        np.add.at(totals, np.append(self.source_columns, UNREAD)[member.inputs], numbers.T)
        return np.ascontiguousarray(totals[:UNREAD].T)

    def known_hashes(self, column: int) -> Array:
        """Those that are not listed are in the forests' own look-ups."""
        own = [
            it.forest.known_hashes(at)
            for it in self.members
            for at in it.forest.encoding.hash_columns
            if self.source_columns[it.inputs[at]] == column
        ]
        return np.unique(np.concatenate([super().known_hashes(column), *own]))

    def reads_input(self, member: Member) -> bool:
        """Whether a forest is given nothing but the input's own columns."""
        return bool(np.all((member.inputs != UNREAD) & (member.inputs < self.encoding.n_columns)))

    @cached_property
    def rounds_integers_unevenly(self) -> bool:
        """Whether only some forests would round an integer array, which one row of floats cannot mimic."""
        rounding = (
            it.forest.encoding.integer_arrays_are_float32 for it in self.members if self.reads_input(it)
        )
        return any(rounding) and not self.encoding.integer_arrays_are_float32

    # The steps' answers depend on the dtypes of the input. Without more, these are the answers for float64.

    @cached_property
    def precisions(self) -> tuple[Precision, ...]:
        return tuple(own.precision for stage in self.column_steps for own in stage.narrow)

    @property
    def minds_all_integers(self) -> bool:
        return any(precision.promoted or precision.signed for precision in self.precisions)

    def narrow_steps(
        self, dtypes: Sequence[np.dtype[Any]], is_polars: bool = False
    ) -> tuple[bool, ...] | None:
        """Return which `precisions` are float32 for columns of these dtypes; None if no tables suit."""
        if SPARSE_COLUMN in dtypes:  # scikit-learn makes a sparse matrix of such columns.
            return None
        found = [precision.dtype_for(dtypes, is_polars) for precision in self.precisions]
        return None if any(it is None for it in found) else tuple(dtype == np.float32 for dtype in found)

    def with_narrow(self, chosen: Sequence[bool]) -> Self:
        """Return the model for input of which `narrow_steps` gave this. It has no `precisions`."""
        remaining = iter(chosen)
        stages = (
            it.with_narrow([*islice(remaining, len(it.narrow))]) if isinstance(it, ColumnSteps) else it
            for it in self.stages
        )
        return replace(self, stages=tuple(stages))


WholeModel: TypeAlias = Forest | Composite
