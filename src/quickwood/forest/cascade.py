"""A deep forest (Zhou and Feng, 2017) as data: layers of classifiers, each reading those before it.

A later layer's columns are the input's, then the probabilities of each forest of the layer before. The last
layer's probabilities are added in order and divided by their count, as `np.mean` does.

Back ends keep a *working row*: the input's used columns, then the probabilities of every forest but the
last layer's. Each forest is restated as a `Member` that reads that row, so one buffer serves all layers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import reference
from quickwood.forest.arrays import Array, require
from quickwood.forest.cascade_input import shared_encoding, why_not_sparse
from quickwood.forest.forest import Ensemble, Forest, Output
from quickwood.forest.link import Labels, Link
from quickwood.forest.reduction import Reduction
from quickwood.forest.rows import Rows

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class Member:
    name: str
    forest: Forest  # Its columns are those of the working row.
    is_first_layer: bool
    first_column: int | None  # Of its probabilities in the working row; None in the last layer.
    first_tree: int  # Among the cascade's.


@dataclass(frozen=True, eq=False, kw_only=True)
class CascadeForest(Ensemble):
    """Made and checked by `stack_layers`. Its own reduction and link act on the last layer."""

    layers: tuple[tuple[Forest, ...], ...]
    sparse_refusal: str | None

    @cached_property
    def forests(self) -> tuple[Forest, ...]:
        return tuple(forest for layer in self.layers for forest in layer)

    @cached_property
    def n_trees(self) -> int:
        return sum(forest.n_trees for forest in self.forests)

    @cached_property
    def used_columns(self) -> Array:
        used = np.unique(np.concatenate([forest.used_columns for forest in self.forests]))
        given: Array = used[used < self.encoding.n_columns]
        return given

    @property
    def working_width(self) -> int:
        n_appended = len(self.forests) - len(self.layers[-1])
        return max(len(self.used_columns) + n_appended * self.n_outputs, 1)

    @property
    def working_dtype(self) -> np.dtype[Any]:
        """Float64 holds every value exactly, and float32 does if every forest rounds to it anyway."""
        return np.dtype(np.float32 if self.encoding.rounds_to_float32 else np.float64)

    @property
    def rounds_integers(self) -> bool:
        """Whether the first layer alone would round an integer array, which one working row cannot mimic."""
        return any(forest.encoding.integer_arrays_are_float32 for forest in self.layers[0])

    @cached_property
    def members(self) -> tuple[Member, ...]:
        members: list[Member] = []
        previous = column = len(self.used_columns)
        n_trees = 0
        for depth, layer in enumerate(self.layers):
            start = column
            for position, forest in enumerate(layer):
                members.append(
                    Member(
                        name=member_name(depth, position),
                        forest=self._on_working_row(forest, previous),
                        is_first_layer=depth == 0,
                        first_column=column if depth + 1 < len(self.layers) else None,
                        first_tree=n_trees,
                    )
                )
                column, n_trees = column + self.n_outputs, n_trees + forest.n_trees
            previous = start
        return tuple(members)

    def map_members(self, prepare: Callable[[Forest], T]) -> dict[Member, T]:
        """Prepare each forest for a back end, naming the one that it refuses."""
        prepared = {}
        for member in self.members:
            try:
                prepared[member] = prepare(member.forest)
            except ModelError as error:
                raise ModelError(f"the cascade's {member.name}: " + error.message) from None
        return prepared

    def steps(self, output: Output) -> Iterator[tuple[Member, Output]]:
        """Yield what to ask of each forest, in order, to get this output."""
        for member in self.members:
            if not output.needs_sums:
                yield member, output
            if output.needs_sums or member.first_column is not None:
                yield member, Output.PROBABILITIES

    def _on_working_row(self, forest: Forest, first_appended: int) -> Forest:
        columns, n_columns = forest.encoding.feature_column, self.encoding.n_columns
        places = np.where(
            columns < n_columns,
            np.searchsorted(self.used_columns, columns),
            columns - n_columns + first_appended,
        )
        encoding = replace(
            forest.encoding,
            n_columns=self.working_width,
            feature_column=np.minimum(places, self.working_width - 1),  # An unused feature has no place.
            names=None,
            categories={},
            positional_categories=(),
            forgotten_categories=(),
        )
        return replace(forest, encoding=encoding)

    @np.errstate(all="ignore")
    def check_block(self, block: Array, rows: Rows, first_row: int) -> None:
        """Raise for a value that a forest refuses. What a later one tests depends on those before it."""
        working = np.zeros((len(block), self.working_width))
        working[:, : len(self.used_columns)] = block if rows.compact else block[:, self.used_columns]
        for member, forest in zip(self.members, self.forests, strict=True):
            own = replace(Rows.of_array(working), sparse=rows.sparse and member.is_first_layer)
            reference.check_values(forest, reference.encode(member.forest, working, own), first_row)
            if (column := member.first_column) is not None:
                probabilities = reference.predict(member.forest, Output.PROBABILITIES, own)
                working[:, column : column + self.n_outputs] = probabilities


def member_name(depth: int, position: int) -> str:
    return f"layers[{depth}][{position}]"


def stack_layers(layers: Sequence[Sequence[Forest]]) -> CascadeForest:
    """Return the cascade of these forests, or refuse it, naming the one that does not fit."""
    require(layers, "the cascade has no layers; give it at least one")
    named: dict[str, Forest] = {}
    for depth, layer in enumerate(layers):
        require(layer, f"the cascade's layers[{depth}] is empty; give it a forest, or leave it out")
        named |= {member_name(depth, position): forest for position, forest in enumerate(layer)}
    classes = _shared_classes(named)
    _check_widths(layers, len(classes))
    encodings = {name: forest.encoding for name, forest in named.items()}
    dtype = np.result_type(*(forest.score_dtype for forest in layers[-1]))
    return CascadeForest(
        layers=tuple(map(tuple, layers)),
        encoding=shared_encoding(encodings, len(layers[0])),
        sparse_refusal=why_not_sparse(encodings),
        reduction=Reduction(np.zeros(len(classes), dtype), len(layers[-1])),
        link=Link(labels=Labels(classes=(classes,), predict_dtype=classes.dtype)),
        origin=f"a cascade of {' + '.join(str(len(layer)) for layer in layers)} forests",
    )


def _shared_classes(forests: dict[str, Forest]) -> Array:
    found: dict[str, Array] = {}
    for name, forest in forests.items():
        targets = forest.link.labels.classes if forest.link.labels else ()
        require(forest.link.has_probabilities, f"the cascade's {name} is not a classifier; each must be one")
        require(
            not forest.encoding.lookups,
            f"the cascade's {name} has {forest.cpu_only_part}, which it cannot; "
            "train that forest on numbers alone",
        )
        require(len(targets) == 1, f"the cascade's {name} has {len(targets)} targets; it must have one")
        found[name] = targets[0]
    first, classes = next(iter(found.items()))
    for name, own in found.items():
        require(
            own.tolist() == classes.tolist(),
            f"the cascade's {name} has the classes {own}, but {first} has {classes}; "
            "fit both on the same classes",
        )
    return classes


def _check_widths(layers: Sequence[Sequence[Forest]], n_classes: int) -> None:
    n_columns = layers[0][0].encoding.n_columns
    for depth, layer in enumerate(layers):
        n_appended = len(layers[depth - 1]) * n_classes if depth else 0
        parts = f"the input's {n_columns} and {n_appended} probabilities" if depth else "as layers[0][0] does"
        for position, forest in enumerate(layer):
            require(
                forest.encoding.n_columns == n_columns + n_appended,
                f"the cascade's {member_name(depth, position)} takes {forest.encoding.n_columns} columns; "
                f"it must take {n_columns + n_appended}, {parts}",
            )
