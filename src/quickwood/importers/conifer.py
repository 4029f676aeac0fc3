"""conifer's models and their saved JSON, evaluated as its Python back end does: in float64, with no link.

conifer tests the dot product of the whole row with a split's weights. One NaN or infinity therefore spoils
every split, whichever column it tests, so such values are refused.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.forest import Encoding, FeatureRule, Forest, Link, Reduction, assemble_trees
from quickwood.forest.arrays import Array, expect, require
from quickwood.importers.document import Section
from quickwood.importers.nodes import number_features, spread
from quickwood.importers.options import Rounds, count_rounds

LEAF = -2  # In place of a feature.
MODEL_FIELDS = frozenset(
    {"n_classes", "n_features", "n_trees", "trees", "init_predict", "norm", "splitting_convention"}
    | {"feature_map", "library", "max_depth", "config", "metadata"}
)
TREE_FIELDS = frozenset(
    {"feature", "weight", "threshold", "value", "children_left", "children_right"}
    | {"parent", "depth", "iLeaf"}  # The hardware back ends derive these from the children.
)


@dataclass(frozen=True, kw_only=True)
class Tree:
    """Arrays with an entry for each node. A row goes left if its value is at most the threshold."""

    left: Array  # -1 at a leaf
    right: Array
    column: Array
    threshold: Array
    value: Array


def read_file(data: bytes, rounds: Rounds) -> Forest:
    return _read(Section.parse(data), rounds)


def read_object(source: Any, rounds: Rounds) -> Forest:
    name = type(source).__name__
    require(hasattr(source, "trees"), f"conifer's {name} is not a model: pass what a converter returns")
    trees = [[_saved_fields(tree, tree._tree_fields) for tree in row] for row in source.trees]
    fields = _saved_fields(source, [*source._ensemble_fields, *getattr(source, "_optional_fields", ())])
    return _read(Section(fields | {"trees": trees}, "the model"), rounds)


def _forest_of(
    trees: list[Tree],
    *,
    n_columns: int,
    names: tuple[str, ...] | None,
    initial: Array,
    norm: float,
    origin: str,
) -> Forest:
    """Return the forest that gives `(sum of leaves + initial) * norm`. Trees take the outputs in turn."""

    def join(field: str) -> Array:
        return np.concatenate([getattr(tree, field) for tree in trees])

    expect(np.isfinite(norm), f"the model multiplies its scores by {norm}")
    left = join("left")
    is_split = left != -1
    feature, features = number_features(join("column")[is_split], FeatureRule.PLAIN, n_columns)
    return Forest(
        encoding=Encoding(
            n_columns=n_columns,
            feature_column=features.column,
            feature_rule=features.rule,
            names=names,
            allows_missing=False,
            allows_infinity=False,
        ),
        trees=assemble_trees(
            node_counts=np.array([len(tree.left) for tree in trees]),
            tree_output=np.arange(len(trees)) % len(initial),
            left=left,
            right=join("right"),
            feature=spread(feature, is_split),
            threshold=join("threshold"),
            missing_left=np.zeros(len(left), bool),
            leaf_value=join("value")[~is_split, None],
        ),
        # The same bits if the norm is 1 or the initial scores are 0, as every converter leaves them.
        reduction=Reduction(np.zeros(len(initial)), scale=norm, bias=initial * norm),
        link=Link(),
        origin=origin,
    )


def _saved_fields(source: object, names: list[str]) -> dict[str, Any]:
    """Each class lists the attributes that define it. The others belong to a back end."""
    return {
        key: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for key, value in vars(source).items()
        if key in names
    }


def _read(model: Section, rounds: Rounds) -> Forest:
    model.only(MODEL_FIELDS)
    n_columns, n_classes, n_claimed = map(model.integer, ("n_features", "n_classes", "n_trees"))
    expect(n_classes > 0, f"the model claims {n_classes} classes")
    n_outputs = 1 if n_classes == 2 else n_classes
    # Early releases knew only one convention, and did not record it.
    convention = model.text("splitting_convention") if "splitting_convention" in model else "<="
    require(
        convention in ("<", "<="),
        f"the splitting convention {convention!r} is not supported; compile the model that conifer converted",
    )
    rows = model.items("trees")
    # After early stopping, scikit-learn's converter claims the rounds that were asked for.
    expect(len(rows) <= n_claimed, f"the model claims {n_claimed} rounds but holds {len(rows)}")
    trees: list[Tree] = []
    for index, row in enumerate(rows[: count_rounds(rounds, len(rows))]):
        expect(
            isinstance(row, list) and len(row) == n_outputs,
            f"round {index} does not have a tree for each of the model's {n_outputs} outputs",
        )
        for fields in row:
            trees.append(_read_tree(Section(fields, f"tree {len(trees)}"), n_columns, convention))
    return _forest_of(
        trees,
        n_columns=n_columns,
        names=_read_names(model, n_columns),
        initial=_read_initial(model, n_outputs),
        norm=model.number("norm"),
        origin=f"conifer, from {model.text('library')}" if "library" in model else "conifer",
    )


def _read_initial(model: Section, n_outputs: int) -> Array:
    initial = model.floats("init_predict")
    # One score serves every output. A random forest of two classes repeats its own.
    is_shared = len(initial) > 0 and np.all(initial == initial[0])
    expect(
        len(initial) == n_outputs or is_shared,
        f"'init_predict' has {len(initial)} values for {n_outputs} outputs",
    )
    return np.resize(initial, n_outputs)


def _read_names(model: Section, n_columns: int) -> tuple[str, ...] | None:
    if "feature_map" not in model:
        return None
    mapping = model.section("feature_map")
    names = sorted(mapping.fields, key=mapping.integer)
    is_whole = len(names) == n_columns and all(mapping.integer(name) == at for at, name in enumerate(names))
    expect(is_whole, f"'feature_map' does not name each of the model's {n_columns} features once")
    are_defaults = all(name in (f"feat_{at}", f"f{at}") for at, name in enumerate(names))
    return None if are_defaults else tuple(names)


def _read_tree(tree: Section, n_columns: int, convention: str) -> Tree:
    tree.only(TREE_FIELDS)
    column, left, right = map(tree.integers, ("feature", "children_left", "children_right"))
    threshold, value = map(tree.floats, ("threshold", "value"))
    lengths = {len(field) for field in (column, left, right, threshold, value)}
    expect(len(lengths) == 1, f"the node arrays of {tree.name} differ in length")
    is_split = column != LEAF
    expect(np.all(left[is_split] != -1), f"{tree.name}: a split's child -1 is out of range")
    if "weight" in tree:  # Early releases have none, and the leaves that pad a VHDL tree have none.
        weights = tree.items("weight")
        expect(not is_split[len(weights) :].any(), f"a split of {tree.name} has no weights")
        for node in np.flatnonzero(is_split):
            column[node] = _weighted_column(weights[node], n_columns, f"{tree.name}, node {node}")
    return Tree(
        left=np.where(is_split, left, -1),
        right=right,
        column=column,
        threshold=np.nextafter(threshold, -np.inf) if convention == "<" else threshold,
        value=value,
    )


def _weighted_column(weights: object, n_columns: int, where: str) -> int:
    """Return the column that a split tests. conifer reads it from the weights, whatever `feature` says."""
    row = Section({"weight": weights}, where).floats("weight")
    expect(len(row) == n_columns, f"{where} has {len(row)} weights for {n_columns} features")
    columns = np.flatnonzero(row)
    require(
        row[columns].tolist() == [1],
        f"{where} is an oblique split, which is not supported; train without oblique splits",
    )
    return int(columns[0])
