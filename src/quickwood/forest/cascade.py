"""A deep forest (Zhou and Feng, 2017) as a composite: layers of classifiers, each reading the one before.

A later layer's columns are the input's, then the probabilities of each forest of the layer before. The last
layer's probabilities are averaged.
"""

from collections.abc import Sequence

import numpy as np

from quickwood.forest.arrays import Array, require
from quickwood.forest.composite import Composite
from quickwood.forest.forest import Forest, Output
from quickwood.forest.joining import Builder
from quickwood.forest.link import Labels, Link
from quickwood.forest.shared_input import shared_encoding, why_not_sparse

ORIGIN = "a cascade of"


def member_name(depth: int, position: int) -> str:
    return f"layers[{depth}][{position}]"


def layers_of(model: object) -> list[list[Forest]] | None:
    """Return what `stack_layers` was given, if it made this model."""
    if not (isinstance(model, Composite) and model.origin.startswith(ORIGIN)):
        return None
    return [[member.forest for member in layer] for layer in model.layers]


def stack_layers(layers: Sequence[Sequence[Forest]]) -> Composite:
    """Return the cascade of these forests, or refuse it, naming the one that does not fit."""
    require(layers, "the cascade has no layers; give it at least one")
    named: dict[str, Forest] = {}
    for depth, layer in enumerate(layers):
        require(layer, f"the cascade's layers[{depth}] is empty; give it a forest, or leave it out")
        named |= {member_name(depth, position): forest for position, forest in enumerate(layer)}
    classes = _shared_classes(named)
    _check_widths(layers, len(classes))
    encodings = {name: forest.encoding for name, forest in named.items()}
    builder = Builder(
        shared_encoding(encodings, len(layers[0]), "cascade"), why_not_sparse(encodings, "cascade")
    )
    probabilities: list[Array] = []
    for depth, layer in enumerate(layers):
        inputs = np.concatenate([np.arange(builder.encoding.n_columns), *probabilities])
        members = [builder.include(it, member_name(depth, at), inputs) for at, it in enumerate(layer)]
        probabilities = [builder.output_of(member, Output.PROBABILITIES) for member in members]
    dtype = np.result_type(*(forest.score_dtype for forest in layers[-1]))
    return builder.finish(
        builder.mean(probabilities, dtype=dtype),
        Link(labels=Labels(classes=(classes,), predict_dtype=classes.dtype)),
        f"{ORIGIN} {' + '.join(str(len(layer)) for layer in layers)} forests",
        dtype=dtype,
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
