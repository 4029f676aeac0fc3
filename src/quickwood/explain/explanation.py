"""SHAP values as the user holds them."""

import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from quickwood.errors import OptionError, ToolError, option
from quickwood.forest import Encoding, Ensemble, Output
from quickwood.forest.arrays import Array
from quickwood.forest.encoding import NONE, UNSEEN

Groups = Mapping[str, Iterable[str | int]]
Sign = Literal["positive", "negative"]
TIE = 1e-12  # Rounding parts the sums of classes that tie. The first of those is the prediction.


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What each feature adds to each row's raw score. `Model.explain` makes it."""

    _values: Array  # (n_rows, n_features[, n_features], n_outputs)
    _base: Array  # (n_outputs,)
    _data: Array  # (n_rows, n_features), as the trees read it.
    _forest: Ensemble
    _encoding: Encoding  # Of the features.
    _is_single: bool
    _names: Sequence[str]

    @property
    def values(self) -> Any:
        """The SHAP values: float64 `(n_rows, n_features)`.

        Interactions add a second axis of features, and several outputs a last axis. One row has no first.
        """
        return self._as_asked(self._values)

    @property
    def base_values(self) -> Any:
        """The raw score before any feature is known: `(n_rows,)` or `(n_rows, n_outputs)`."""
        return self._as_asked(np.tile(self._base, (len(self._values), 1)))

    @cached_property
    def feature_names(self) -> list[str]:
        """The names of the model's columns or, if it has none, "f0", "f1" and so on."""
        return list(self._names)

    def top(
        self,
        k: int = 3,
        *,
        groups: Groups | None = None,
        output: Any = None,
        sign: Literal["positive", "negative"] | None = None,
    ) -> list[Any]:
        """Return each row's `k` strongest reasons, as (name, signed value), the largest in size first.

        Args:
            k: How many reasons to give.
            groups: A name for each group of features, given by name or position, whose values are summed.
            output: The class, or else the output's position. By default it is the second of two classes,
                and among more the one with the row's highest score.
            sign: "positive" keeps only the reasons for that output, and "negative" only those against it,
                so a row may have fewer than `k`. A group counts by its sum.
        """
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise OptionError(option("k") + f" must be a positive whole number, not {k!r}")
        if not isinstance(sign, str | None) or sign not in (None, "positive", "negative"):
            raise OptionError(option("sign") + f" must be 'positive', 'negative' or None, not {sign!r}")
        values, names = values_for(self, outputs_for(self, output)), self.feature_names
        if groups is not None:
            values, names = _grouped(values, names, groups)
        rows = zip(*(part.tolist() for part in strongest(values, k, sign)), strict=True)
        reasons = [
            [(names[at], value) for at, value in zip(*row, strict=True) if value or not sign] for row in rows
        ]
        return reasons[0] if self._is_single else reasons

    def to_shap(self) -> Any:
        """Return a `shap.Explanation`, for that package's plots."""
        try:
            import shap
        except ModuleNotFoundError as error:
            raise ToolError(f"to_shap needs the shap package ({error}); pip install shap") from None
        first = 0 if self._is_single else slice(None)
        return shap.Explanation(
            self.values,
            self.base_values,
            self._data[first],
            cells_of(self)[first] if self._encoding.categories else None,
            feature_names=self.feature_names,
            output_names=output_names(self._forest) if len(self._base) > 1 else None,
        )

    def __repr__(self) -> str:
        return f"<quickwood explanation: values of shape {self.values.shape}>"

    def _as_asked(self, array: Array) -> Any:
        array = array[..., 0] if len(self._base) == 1 else array
        return array[0] if self._is_single else array


def with_feature_names(explanation: Explanation, names: Sequence[str]) -> Explanation:
    return replace(explanation, _names=names)


def strongest(values: Array, k: int, sign: Sign | None) -> tuple[Array, Array]:
    """Return the positions of each row's `k` largest in size, and those. The other sign counts as 0."""
    if sign:
        values = np.where(values > 0 if sign == "positive" else values < 0, values, 0.0)
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(values, order, 1)


def n_scores(forest: Ensemble) -> int:
    """Count the raw scores, which are the outputs that are explained."""
    return forest.width_of(Output.RAW)


def classes_of(forest: Ensemble) -> list[Any]:
    """Return the classes if each output is one of them."""
    labels = forest.link.labels
    return labels.classes[0].tolist() if labels and labels.n_classes == (n_scores(forest),) else []


def output_names(forest: Ensemble) -> list[str]:
    return [str(name) for name in classes_of(forest) or range(n_scores(forest))]


def _binary_class(forest: Ensemble) -> list[Any]:
    """Return the class that a lone score favours, if it decides between two."""
    labels = forest.link.labels
    return (
        labels.classes[0][1:].tolist()
        if labels and labels.n_classes == (2,) and n_scores(forest) == 1
        else []
    )


def choices_of(forest: Ensemble) -> Sequence[Any]:
    """Return what `output=` calls each raw score."""
    return classes_of(forest) or _binary_class(forest) or range(n_scores(forest))


def subject_of(forest: Ensemble, position: int) -> str | None:
    """Say what an output is the score of, if that needs saying."""
    if classes := classes_of(forest) or _binary_class(forest):
        return f"class {classes[position]}"
    return f"output {position}" if n_scores(forest) > 1 else None


def position_of(forest: Ensemble, output: Any) -> int:
    for position, choice in enumerate(choices := choices_of(forest)):
        if isinstance(output, Hashable) and output in (choice, str(choice)):
            return position
    refusal = option("output") + f" must be one of {reprlib.repr(list(choices))}, not {output!r}"
    if not classes_of(forest) and _binary_class(forest):
        refusal += ": the model has one score, and the values for the other class are its values negated"
    raise OptionError(refusal)


def outputs_for(explanation: Explanation, output: Any) -> Array:
    """Return the position of the output that each row's reasons are about."""
    forest, values, classes = explanation._forest, explanation._values, classes_of(explanation._forest)
    if output is not None:
        return np.full(len(values), position_of(forest, output))
    if len(classes) > 2:
        scores = values.sum(axis=tuple(range(1, values.ndim - 1))) + explanation._base
        least = scores.max(axis=1, keepdims=True) - TIE * abs(scores).max(axis=1, keepdims=True)
        best: Array = (scores >= least).argmax(axis=1)
        return best
    if n_scores(forest) > 1 and not classes:
        raise OptionError(f"the model has {n_scores(forest)} outputs; choose one with " + option("output"))
    return np.full(len(values), n_scores(forest) - 1)


def values_for(explanation: Explanation, outputs: Array) -> Array:
    """Return (n_rows, n_features), for an output of each row."""
    values: Array = explanation._values[np.arange(len(outputs)), ..., outputs]
    return values.sum(axis=2) if values.ndim == 3 else values


def cells_of(explanation: Explanation) -> Array:
    """Return the rows as objects, with categories by name. A hashed or unseen one has none."""
    cells = explanation._data.astype(object)
    for column, known in explanation._encoding.categories.items():
        codes = explanation._data[:, column]
        positions = np.where(np.isin(codes, np.arange(len(known.values))), codes, -1).astype(int)
        shown = [{UNSEEN: "?", NONE: None}.get(value, value) for value in known.values]  # type: ignore[arg-type]
        cells[:, column] = "?" if known.hashed else np.array([*shown, np.nan], object)[positions]
    return cells


def _grouped(values: Array, names: list[str], groups: Groups) -> tuple[Array, list[str]]:
    if not isinstance(groups, Mapping):
        raise OptionError(option("groups") + " must be a dict from each group's name to its features")
    columns = {key: column for column, name in enumerate(names) for key in (column, name)}
    owner = np.full(len(names), -1)
    for number, (group, members) in enumerate(groups.items()):
        for member in (
            members if isinstance(members, Iterable) and not isinstance(members, str) else [members]
        ):
            if not isinstance(member, Hashable) or member not in columns:
                raise OptionError(
                    f"the group {group!r} has {member!r}, which is not a feature of the model; correct it in "
                    + option("groups")
                )
            if owner[columns[member]] not in (-1, number):
                raise OptionError(
                    f"the feature {names[columns[member]]!r} is in two groups; list it once in "
                    + option("groups")
                )
            owner[columns[member]] = number
    alone = np.flatnonzero(owner < 0)
    if taken := [names[column] for column in alone if names[column] in groups]:
        raise OptionError(
            f"the group {taken[0]!r} has the name of a feature that is not in it; rename it in "
            + option("groups")
        )
    sums = [values[:, owner == number].sum(axis=1) for number in range(len(groups))]
    return np.column_stack([*sums, values[:, alone]]), [*groups, *(names[column] for column in alone)]
