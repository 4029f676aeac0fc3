"""Members' own steps, where some cannot be compiled, as one step that runs them all.

Each fold of a calibrated pipeline has its own PCA, say. Each branch then runs one member's steps and reads
their output as its forest would. The branches' numbers, side by side, are the input of the compiled model.
Members that cannot share one reading of a column are branches too, even if they have no steps.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from quickwood.forest import Composite, Encoding, Forest, qwf
from quickwood.forest.arrays import Array, require
from quickwood.forest.composite import UNREAD
from quickwood.forest.joining import Builder
from quickwood.importers.wrappers import Step
from quickwood.model.pipeline.steps import Steps
from quickwood.tables import CompositeReader, RowReader


class Branch:
    def __init__(self, name: str, steps: Sequence[Step], model: Forest | Composite) -> None:
        require(
            isinstance(model, Forest) or not model.precisions,
            f"the model's {name} is a compiled pipeline, which cannot stand beside steps that run in "
            "Python; give its source instead",
        )
        self.name, self.steps, self.model = name, Steps(steps) if steps else None, model
        self.n_columns = self.steps.n_columns if self.steps else model.encoding.n_columns
        self.column_names = self.steps.column_names if self.steps else model.encoding.names
        self._reader = RowReader(model) if isinstance(model, Forest) else CompositeReader(model)

    def numbers(self, X: Any) -> Array:
        """Return the columns that the model uses."""
        given = self.steps.transform(X, self.model.encoding.n_columns)[0] if self.steps else X
        rows = self._reader.rows_of(given)
        block = rows.read(0, rows.n_rows)
        return block if rows.compact else block[:, self.model.used_columns]

    def output_names(self) -> list[str]:
        own = (self.steps and self.steps.output_names) or self.model.encoding.names
        return [f"{self.name}: {own[at] if own else at}" for at in self.model.used_columns]


class Branches:
    """A step that runs the steps of each member of an ensemble. Only a model's pickle needs this name."""

    __module__ = "quickwood.pipeline"

    def __init__(self, branches: Sequence[Branch]) -> None:
        self.branches, first = list(branches), branches[0]
        for other in branches:
            require(
                other.n_columns == first.n_columns,
                f"the model's {other.name} takes {other.n_columns} columns, and {first.name} takes "
                f"{first.n_columns}; fit both on the same columns",
            )
        if first.n_columns is not None:
            self.n_features_in_ = first.n_columns
        elif first.steps and hasattr(first.steps.first, "build_analyzer"):  # They take texts.
            self.build_analyzer = first.steps.first.build_analyzer
        named = [it for it in branches if it.column_names]
        named.sort(key=lambda it: not it.steps and it.model.encoding.spaces_are_underscores)
        for other in named:
            require(
                _spelled_alike(other) == _spelled_alike(named[0]),
                f"the model's {other.name} and {named[0].name} name or order their columns differently; "
                "fit both on the same columns",
            )
            self.feature_names_in_ = named[0].column_names

    def transform(self, X: Any) -> Array:
        return np.hstack([branch.numbers(X) for branch in self.branches], dtype=np.float64)

    def get_feature_names_out(self, _: object = None) -> list[str]:
        return [name for branch in self.branches for name in branch.output_names()]

    def __getstate__(self) -> list[tuple[Any, ...]]:
        """Plain data and the versioned format, so that later releases open the pickle."""
        return [
            (it.name, [tuple(step) for step in it.steps.steps] if it.steps else [], qwf.dumps(it.model))
            for it in self.branches
        ]

    def __setstate__(self, state: list[tuple[Any, ...]]) -> None:
        branches = [Branch(name, [Step(*it) for it in steps], qwf.loads(data)) for name, steps, data in state]
        Branches.__init__(self, branches)


def on_joined_columns(models: Sequence[Forest | Composite]) -> Iterator[Composite]:
    """Yield each model as one that reads the columns that all of them use, side by side."""
    widths, none = [len(model.used_columns) for model in models], np.zeros(0, int)
    encoding = Encoding(n_columns=sum(widths), feature_column=none, feature_rule=none)
    for model, stop, width in zip(models, np.cumsum(widths), widths, strict=True):
        builder, inputs = Builder(encoding), np.full(model.encoding.n_columns, UNREAD)
        inputs[model.used_columns] = range(stop - width, stop)
        yield builder.finish_as(builder.include(model, "", inputs))


def _spelled_alike(branch: Branch) -> list[str]:
    """LightGBM stores "a b" as "a_b"."""
    return [name.replace(" ", "_") for name in branch.column_names or ()]
