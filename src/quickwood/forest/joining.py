"""Building a composite from forests, formulas and other composites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest.arrays import FLOAT64, Array
from quickwood.forest.composite import UNREAD, Composite, Member, Stage
from quickwood.forest.encoding import Encoding
from quickwood.forest.forest import Forest, Output
from quickwood.forest.formulas import Linked, WeightedSum
from quickwood.forest.link import Link
from quickwood.forest.recoding import UnsharedInputError, with_shared_lists
from quickwood.forest.reduction import Reduction
from quickwood.forest.shared_input import shared_encoding, why_not_sparse


@dataclass(frozen=True)
class Included:
    """A model that has become part of another, and the slots that it fills there."""

    model: Forest | Composite
    scores: Array
    raw: Array
    decisions: Array | None = None


class Builder:
    """Collects stages. Each method that adds some returns the slots that they fill."""

    def __init__(self, encoding: Encoding, sparse_refusal: str | None = None) -> None:
        self.encoding, self._sparse_refusal = encoding, sparse_refusal
        self._stages: list[Stage] = []
        self._n_slots = encoding.n_columns

    def add(self, stage: Stage) -> Array:
        self._stages.append(stage)
        self._n_slots += stage.width
        return np.arange(self._n_slots - stage.width, self._n_slots)

    def include(self, model: Forest | Composite, name: str, inputs: Array | None = None) -> Included:
        """Add a model that reads the input or, if given, these slots. Column steps read only the input."""
        slots = np.arange(model.encoding.n_columns) if inputs is None else inputs
        if isinstance(model, Forest):
            scores = self.add(Member(forest=model, inputs=slots, name=name))
            return Included(model, scores, scores)
        moved = self._add_stages(model, model.stages, name, slots)
        decisions = None if model.decisions is None else moved[model.decisions]
        return Included(model, moved[model.scores], moved[model.raw], decisions)

    def columns_for(self, model: Forest | Composite) -> Array:
        """Add only the steps before a model's one forest, and return the slots that the forest would read."""
        slots = np.arange(model.encoding.n_columns)
        if isinstance(model, Forest):
            return slots
        inputs: Array = self._add_stages(model, model.stages[:-1], "", slots)[model.stages[-1].inputs]
        return inputs

    def _add_stages(self, model: Composite, stages: Sequence[Stage], name: str, inputs: Array) -> Array:
        """Return where each of the model's slots lies here."""
        moved: Array = np.r_[inputs, self._n_slots + np.arange(model.first_slots[-1] - len(inputs)), UNREAD]
        for stage in stages:
            own = replace(stage, inputs=moved[stage.inputs])
            self.add(
                replace(own, name=".".join(filter(None, [name, own.name])))
                if isinstance(own, Member)
                else own
            )
        return moved

    def output_of(self, included: Included, output: Output) -> Array:
        if output is Output.RAW:
            return included.raw
        if output is Output.CLASS_INDEX and included.decisions is not None:
            return included.decisions
        return self.linked(included.scores, included.model.link, output, included.model.score_dtype)

    def linked(
        self, slots: Array, link: Link, output: Output = Output.LINKED, dtype: np.dtype[Any] = FLOAT64
    ) -> Array:
        stage = Linked(inputs=slots, dtype=dtype, link=link, output=output)
        return self.add(stage) if stage.steps else slots

    def scaled(self, slots: Array, slopes: Any, offsets: Any = 0.0, dtype: np.dtype[Any] = FLOAT64) -> Array:
        """Add `slope * value + offset` for each slot. One number may stand for all."""
        ones = np.ones(len(slots))
        weights, bias = (ones * slopes)[:, None], ones * offsets
        return self.add(WeightedSum(inputs=slots, dtype=dtype, weights=weights, bias=bias))

    def mean(
        self, parts: Sequence[Array], weights: Sequence[float] | None = None, dtype: np.dtype[Any] = FLOAT64
    ) -> Array:
        """Add the weighted mean of slots, which is summed in order and then divided, as NumPy's is."""
        factors = np.ones(len(parts)) if weights is None else np.asarray(weights, np.float64)
        return self.weighted_sum(parts, factors, dtype, float(factors.sum()))

    def weighted_sum(
        self, parts: Sequence[Array], weights: Any, dtype: np.dtype[Any] = FLOAT64, divisor: float = 1.0
    ) -> Array:
        return self.add(
            WeightedSum(
                inputs=np.stack(parts, axis=1).ravel(),
                dtype=dtype,
                weights=np.tile(weights, (len(parts[0]), 1)),
                bias=np.zeros(len(parts[0])),
                divisor=divisor,
            )
        )

    def finish(
        self,
        scores: Array,
        link: Link,
        origin: str,
        *,
        dtype: np.dtype[Any] = FLOAT64,
        raw: Array | None = None,
        decisions: Array | None = None,
    ) -> Composite:
        """`raw` is what `predict_raw` gives, if that is not the scores."""
        return Composite(
            encoding=self.encoding,
            stages=tuple(self._stages),
            scores=scores,
            raw=scores if raw is None else raw,
            decisions=decisions,
            reduction=Reduction(np.zeros(len(scores), dtype)),
            link=link,
            origin=origin,
            sparse_refusal=self._sparse_refusal,
        )

    def finish_as(self, last: Included) -> Composite:
        """Return a composite that answers as this part of it does."""
        model = last.model
        return self.finish(
            last.scores,
            model.link,
            model.origin,
            dtype=model.score_dtype,
            raw=last.raw,
            decisions=last.decisions,
        )


def side_by_side(models: Mapping[str, Forest | Composite], kind: str) -> tuple[Builder, list[Included]]:
    """Start a composite of named models that all read the input. `kind` is its name in errors."""
    builder, models = on_one_input(models, kind)
    return builder, [builder.include(model, name) for name, model in models.items()]


def on_one_input(
    models: Mapping[str, Forest | Composite], kind: str
) -> tuple[Builder, dict[str, Forest | Composite]]:
    """Return an empty builder whose input suits all the models, and the models as they must read it."""
    models = dict(zip(models, with_shared_lists(list(models.values())), strict=True))
    encodings = {name: model.encoding for name, model in models.items()}
    own_refusals = (model.sparse_refusal for model in models.values() if isinstance(model, Composite))
    sparse_refusal = next(filter(None, own_refusals), None) or why_not_sparse(encodings, kind)
    try:
        return Builder(shared_encoding(encodings, len(models), kind), sparse_refusal), models
    except ModelError as error:
        raise UnsharedInputError(error.message) from None
