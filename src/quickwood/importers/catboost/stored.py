"""What a CatBoost model holds, as both of its file formats give it. Nothing here is checked yet."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from quickwood.forest.arrays import Array

UNSUPPORTED_FEATURES = "{} features are not supported; train on numbers and categories"
NAN_TREATMENTS = ("AsIs", "AsFalse", "AsTrue")
EMPTY_BUCKET = 2**64 - 1
CTR_TYPES = (
    "Borders",
    "Buckets",
    "BinarizedTargetMeanValue",
    "FloatTargetMeanValue",
    "Counter",
    "FeatureFreq",
)


class Number(NamedTuple):
    column: int
    name: str
    borders: Array
    missing_is_above: bool


class Category(NamedTuple):
    column: int
    name: str


class Projection(NamedTuple):
    """What a statistic is kept by. Features are numbered among those of their own kind."""

    categories: tuple[int, ...]
    above: tuple[tuple[int, float], ...]
    equal: tuple[tuple[int, int], ...]


class Counts(NamedTuple):
    """For each key: a count for each class; or a sum and a count; or one count."""

    keys: Array
    rows: Array
    denominator: int


@dataclass(frozen=True, kw_only=True)
class Statistic:
    """A CTR, as CatBoost calls it."""

    projection: Projection
    kind: str
    counts: Counts | None
    target_border: int
    prior: tuple[float, float]
    shift: float
    scale: float
    borders: Array


@dataclass(frozen=True, kw_only=True)
class Stored:
    """Tests are numbered through numbers' borders, then one-hot values, then statistics' borders."""

    numbers: list[Number]
    categories: list[Category]
    one_hots: list[tuple[int, Array]]  # A category feature, and the hashes that trees test it for.
    statistics: list[Statistic]

    tree_sizes: Array  # How many tests each tree lists: one a level if it is symmetric, or else one a node.
    tests: Array
    # Unless trees are symmetric: how far on each node's two children are. A step of 0 ends at its own leaf.
    steps: Array | None
    node_leaf: Array | None
    leaf_values: Array  # (n_leaves, n_outputs)
    leaf_weights: Array
    scale: float
    bias: Array
    info: dict[str, Any]
