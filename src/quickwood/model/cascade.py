"""`quickwood.Cascade`: a deep forest, as a source to compile."""

from collections.abc import Sequence

from quickwood.errors import ModelError


class Cascade:
    """Layers of classifiers, each a list of whatever `quickwood.compile` takes.

    The first layer reads the input. Each later one reads the input followed by the class probabilities of
    every forest of the layer before, in order. The last layer's probabilities are averaged.
    """

    def __init__(self, layers: Sequence[Sequence[object]]) -> None:
        # Not any sequence: a path is one, and so, nearly, is a scikit-learn forest.
        if not isinstance(layers, list | tuple) or not all(isinstance(one, list | tuple) for one in layers):
            raise ModelError("a cascade takes a list of layers, each a list of forests: [[a, b], [c]]")
        self.layers = tuple(tuple(layer) for layer in layers)

    def __repr__(self) -> str:
        return f"<quickwood.Cascade: {' + '.join(str(len(layer)) for layer in self.layers)} forests>"
