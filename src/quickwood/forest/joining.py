"""Building a composite from forests, formulas and other composites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.forest.composite import UNREAD, Composite, Member, Stage
from quickwood.forest.encoding import Encoding
from quickwood.forest.forest import Forest, Output
from quickwood.forest.formulas import FLOAT64, Linked, WeightedSum
from quickwood.forest.link import Link
from quickwood.forest.recoding import with_shared_lists
from quickwood.forest.reduction import Reduction
from quickwood.forest.shared_input import shared_encoding, why_not_sparse


@dataclass(frozen=True)
class Included:
    """A model that has become part of another, and the slots that it fills there."""

    model: Forest | Composite
    scores: Array
    raw: Array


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
        moved = np.r_[slots, self._n_slots + np.arange(model.first_slots[-1] - len(slots)), UNREAD]
        for stage in model.stages:
            own = replace(stage, inputs=moved[stage.inputs])
            self.add(
                replace(own, name=".".join(filter(None, [name, own.name])))
                if isinstance(own, Member)
                else own
            )
        return Included(model, moved[model.scores], moved[model.raw])

    def output_of(self, included: Included, output: Output) -> Array:
        if output is Output.RAW:
            return included.raw
        model = included.model
        link = Linked(inputs=included.scores, dtype=model.score_dtype, link=model.link, output=output)
        return self.add(link) if link.steps else included.scores

    def mean(
        self, parts: Sequence[Array], weights: Sequence[float] | None = None, dtype: np.dtype[Any] = FLOAT64
    ) -> Array:
        """Add the weighted mean of slots, which is summed in order and then divided, as NumPy's is."""
        factors = np.ones(len(parts)) if weights is None else np.asarray(weights, np.float64)
        return self.add(
            WeightedSum(
                inputs=np.stack(parts, axis=1).ravel(),
                dtype=dtype,
                weights=np.tile(factors, (len(parts[0]), 1)),
                bias=np.zeros(len(parts[0])),
                divisor=float(factors.sum()),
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
    ) -> Composite:
        """`raw` is what `predict_raw` gives, if that is not the scores."""
        return Composite(
            encoding=self.encoding,
            stages=tuple(self._stages),
            scores=scores,
            raw=scores if raw is None else raw,
            reduction=Reduction(np.zeros(len(scores), dtype)),
            link=link,
            origin=origin,
            sparse_refusal=self._sparse_refusal,
        )


def side_by_side(models: Mapping[str, Forest | Composite], kind: str) -> tuple[Builder, list[Included]]:
    """Start a composite of named models that all read the input. `kind` is its name in errors."""
    models = dict(zip(models, with_shared_lists(list(models.values())), strict=True))
    encodings = {name: model.encoding for name, model in models.items()}
    own_refusals = (model.sparse_refusal for model in models.values() if isinstance(model, Composite))
    sparse_refusal = next(filter(None, own_refusals), None) or why_not_sparse(encodings, kind)
    builder = Builder(shared_encoding(encodings, len(models), kind), sparse_refusal)
    return builder, [builder.include(model, name) for name, model in models.items()]
