"""The three kinds of model: what their headers say, and how their leaves become a prediction.

YDF's own engines differ in the last bits, and the arithmetic here is that of the usual choice: float32, with
the initial prediction first, and a mean as a sum of leaves that were divided beforehand.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from quickwood.forest import Function, Labels, Link, Reduction
from quickwood.forest.arrays import FEWER_NODES, Array, expect, require
from quickwood.importers.options import Rounds, count_rounds, refuse_rounds
from quickwood.importers.ydf.trees import Nodes
from quickwood.importers.ydf.wire import Messages

CLASSIFIER, REGRESSOR, ANOMALY_DETECTOR = 1, 2, 6  # The fields of a `Node` that hold its value.
VALUE_FIELDS = {CLASSIFIER: (1, 2), REGRESSOR: (1, 2, 3, 4, 5), ANOMALY_DETECTOR: (1,)}
MAX_LEAF_VALUES = 2**30


class Task(IntEnum):
    CLASSIFICATION = 1
    REGRESSION = 2
    RANKING = 3
    CATEGORICAL_UPLIFT = 4
    NUMERICAL_UPLIFT = 5
    ANOMALY_DETECTION = 6
    SURVIVAL_ANALYSIS = 7


LOSSES = {
    1: ("binomial log likelihood", Link(Function.SIGMOID)),
    2: ("squared error", Link()),
    3: ("multinomial log likelihood", Link(Function.SOFTMAX)),
    4: ("LambdaMART NDCG@5", Link()),
    5: ("cross-entropy NDCG", Link()),
    6: ("binary focal loss", Link(Function.SIGMOID)),
    7: ("Poisson", Link(Function.EXP, lowest=-19.0, highest=19.0)),
    8: ("mean absolute error", Link()),
    9: ("LambdaMART NDCG", Link()),
    10: ("Cox proportional hazard", Link()),
}


@dataclass(frozen=True)
class Outputs:
    leaf_value: Array  # float32 (n_leaves, leaf_width)
    reduction: Reduction
    link: Link


class Ensemble(ABC):
    header_file: str
    n_header_fields: int
    node_format_field: int
    tasks: tuple[Task, ...]
    description: str

    def __init__(self, header: Messages, classes: Array | None) -> None:
        self.header = header.only(range(1, self.n_header_fields + 1), self.header_file)
        self.n_shards, self.n_trees = int(header.integer(1)[0]), int(header.integer(2)[0])
        require(self.n_trees > 0, "the model has no trees; train at least one")
        self.node_format = header.text(self.node_format_field)[0] or "TFE_RECORDIO"
        self.n_classes = 0 if classes is None else len(classes)
        self.labels = None
        if classes is not None:
            self.labels = Labels(classes=(classes,), predict_dtype=None, threshold_is_inclusive=True)
        self.n_outputs = self.n_classes if self.n_classes > 2 else 1

    def count_kept_trees(self, rounds: Rounds) -> int:
        refuse_rounds(rounds, f"a YDF {self.description}")
        return self.n_trees

    @abstractmethod
    def read_outputs(self, nodes: Nodes) -> Outputs: ...


class BoostedTrees(Ensemble):
    header_file = "gradient_boosted_trees_header.pb"
    n_header_fields = 11
    node_format_field = 7
    tasks = (Task.CLASSIFICATION, Task.REGRESSION, Task.RANKING, Task.SURVIVAL_ANALYSIS)

    def __init__(self, header: Messages, classes: Array | None) -> None:
        super().__init__(header, classes)
        loss = int(header.integer(3)[0])
        require(
            loss in LOSSES, f"YDF's loss number {loss} is not supported; train with the task's default loss"
        )
        loss_name, self._link = LOSSES[loss]
        self.description = f"gradient boosted trees, {loss_name}"
        fits = {Function.SIGMOID: self.n_classes == 2, Function.SOFTMAX: self.n_classes > 2}
        require(
            fits.get(self._link.function, self.n_classes == 0),
            f"the loss ({loss_name}) is not supported for a model with {self.n_classes} classes; "
            "train with the task's default loss",
        )
        options = header.message(10).only((1, 2, 3, 4), "the loss's configuration")
        for field, known in {1: (1, 2), 2: (1, 2), 3: (1, 2), 4: (1,)}.items():  # All steer training alone.
            options.message(field).only(known, "the loss's configuration")
        self._initial, _ = header.items(4, np.float32)
        per_round = header.integer(5, default=1)[0]
        expect(
            per_round == len(self._initial) == self.n_outputs and self.n_trees % self.n_outputs == 0,
            f"the model's {self.n_trees} trees, in rounds of {per_round} with {len(self._initial)} initial "
            f"predictions, do not suit its {self.n_outputs} outputs",
        )

    def count_kept_trees(self, rounds: Rounds) -> int:
        return count_rounds(rounds, self.n_trees // self.n_outputs) * self.n_outputs

    def read_outputs(self, nodes: Nodes) -> Outputs:
        link = replace(self._link, labels=self.labels)
        if self.header.integer(9)[0]:  # `output_logits`
            link = replace(link, labels=replace(self.labels, predicts_raw=True)) if self.labels else Link()
        return Outputs(_regression_values(nodes), Reduction(self._initial), link)


class RandomForest(Ensemble):
    """Also a CART model, which is a forest of one tree."""

    header_file = "random_forest_header.pb"
    n_header_fields = 8
    node_format_field = 7
    tasks = (Task.CLASSIFICATION, Task.REGRESSION)
    description = "random forest"

    def read_outputs(self, nodes: Nodes) -> Outputs:
        reduction = Reduction(np.zeros(self.n_outputs, np.float32))
        if self.labels is None:
            return Outputs(_regression_values(nodes) / np.float32(self.n_trees), reduction, Link())
        leaves = _values_of(nodes, CLASSIFIER)
        require(
            len(leaves) * self.n_outputs <= MAX_LEAF_VALUES,
            f"the model's leaves hold more than the limit of {MAX_LEAF_VALUES:,} values; {FEWER_NODES}",
        )
        winner_takes_all = self.header.integer(3, default=1)[0]
        shares = self._votes(leaves) if winner_takes_all else self._frequencies(leaves)
        # Of two classes only the second has a score. Rounding can take a sum of shares past 1.
        return Outputs(shares[:, -self.n_outputs :], reduction, Link(highest=1.0, labels=self.labels))

    def _votes(self, leaves: Messages) -> Array:
        winner = leaves.integer(1)
        expect(np.all((winner > 0) & (winner <= self.n_classes)), "a leaf votes for an unknown class")
        shares = np.zeros((len(leaves), self.n_classes), np.float32)
        shares[np.arange(len(leaves)), winner - 1] = 1 / np.float32(self.n_trees)
        return shares

    def _frequencies(self, leaves: Messages) -> Array:
        distributions = leaves.message(2).only((1, 2), "a leaf's distribution")
        counts, leaf = distributions.items(1, np.float64)
        width = self.n_classes + 1  # The first count is of unseen labels.
        expect(
            np.all(np.bincount(leaf, minlength=len(leaves)) == width), "a leaf lacks a count for each class"
        )
        totals = distributions.real(2, np.float64) * self.n_trees
        shares: Array = (counts.reshape(-1, width)[:, 1:] / totals[:, None]).astype(np.float32)
        return shares


class IsolationForest(Ensemble):
    """Its score is `2 ** -(mean path length / expected path length)` (Liu, Ting and Zhou, 2008)."""

    header_file = "isolation_forest_header.pb"
    n_header_fields = 5
    node_format_field = 3
    tasks = (Task.ANOMALY_DETECTION,)
    description = "isolation forest"

    def read_outputs(self, nodes: Nodes) -> Outputs:
        self.header.message(5).only((), "the isolation forest's score")
        n_sampled = self.header.integer(4)
        expect(n_sampled[0] > 1, f"the isolation forest's trees were each grown on {n_sampled[0]} rows")
        depth = nodes.shape.depth[nodes.shape.is_leaf].astype(np.float32)
        lengths = depth + _expected_length(_values_of(nodes, ANOMALY_DETECTOR).integer(1))
        link = Link(Function.EXP, scale=-math.log(2) / float(_expected_length(n_sampled)[0]))
        return Outputs(lengths[:, None] / np.float32(self.n_trees), Reduction(np.zeros(1, np.float32)), link)


ENSEMBLES: dict[str, type[Ensemble]] = {
    "GRADIENT_BOOSTED_TREES": BoostedTrees,
    "RANDOM_FOREST": RandomForest,
    "ISOLATION_FOREST": IsolationForest,
}


def _values_of(nodes: Nodes, field: int) -> Messages:
    expect(nodes.leaves.has(field).all(), "a leaf has no value that suits the model's task")
    return nodes.leaves.message(field).only(VALUE_FIELDS[field], "a leaf")


def _regression_values(nodes: Nodes) -> Array:
    return _values_of(nodes, REGRESSOR).real(1, np.float32)[:, None]


def _expected_length(n_rows: Array) -> Array:
    """Return the mean depth of a leaf in a tree that would isolate this many rows."""
    others = np.maximum(n_rows, 2) - 1.0
    length = 2 * (np.log(others) + np.euler_gamma) - 2 * others / (others + 1)
    return np.select([n_rows > 2, n_rows == 2], [length, 1.0]).astype(np.float32)
