"""The binary format of releases up to 3.0, read into the layout of the JSON format.

It is XGBoost's C structs, little-endian: the learner's parameters, two names, the ensemble's parameters, the
trees, each tree's output, DART's weights, and the attributes. What may follow concerns only training.
"""

import struct
from typing import Any

import numpy as np

from quickwood.forest.arrays import require
from quickwood.importers.xgboost.cursor import Cursor

MAGIC = b"binf"  # Releases 0.6 to 1.0 leave it out.
LAST_VERSION = (3, 0)

# Base score, features, classes, whether attributes follow, major and minor release, targets, and spare words.
LEARNER = struct.Struct("<fIIi4xIII4x100s")
ENSEMBLE = struct.Struct("<II152x")  # Trees and, from 1.6, parallel trees.
TREE = struct.Struct("<II12xI124x")  # Roots, nodes, and the width of a leaf.
LENGTH = struct.Struct("<Q")
NODE = np.dtype([("parent", "<i4"), ("left", "<i4"), ("right", "<i4"), ("split", "<u4"), ("value", "<f4")])
STATISTICS = np.dtype([("gain", "<f4"), ("cover", "<f4"), ("weight", "<f4"), ("leaf_children", "<i4")])
FEATURE_BITS = 31  # The bit above them sends missing values left.


def parse(data: bytes) -> dict[str, Any]:
    """Return the document. Its version has no third number, and is 0.0 for every release before 1.0."""
    reader = _Reader(data, "the binary XGBoost model", len(MAGIC) * data.startswith(MAGIC))
    base_score, n_columns, n_classes, has_attributes, major, minor, n_targets, unused = reader.unpack(LEARNER)
    if (major, minor) > LAST_VERSION or any(unused):
        raise reader.damaged("its header is not one that a release of XGBoost wrote")
    objective, kind = reader.string(), reader.string()
    booster: dict[str, Any] = {"name": kind}
    if kind in ("gbtree", "dart"):
        booster["model"] = _ensemble(reader, counts_parallel_trees=(major, minor) >= (1, 6))
        require(booster["model"]["trees"], "the model has no trees; train at least one round")
    if kind == "dart":
        weights = reader.numbers(np.dtype("<f4"), reader.length())
        booster = {"name": kind, "gbtree": booster, "weight_drop": weights}
    n_attributes = reader.length() if has_attributes and len(booster) > 1 else 0
    parameters = {"num_feature": n_columns, "num_class": n_classes, "num_target": n_targets}
    learner = {
        "learner_model_param": _as_text({"base_score": base_score, **parameters}),
        "objective": {"name": objective.removeprefix("gpu:")},  # Before 0.82, training on a GPU renamed it.
        "gradient_booster": booster,
        "attributes": {reader.string(): reader.string() for _ in range(n_attributes)},
    }
    return {"version": [major, minor], "learner": learner}


def _ensemble(reader: "_Reader", counts_parallel_trees: bool) -> dict[str, Any]:
    n_trees, n_parallel = reader.unpack(ENSEMBLE)
    parameters = {"num_trees": n_trees} | ({"num_parallel_tree": n_parallel} if counts_parallel_trees else {})
    return {
        "gbtree_model_param": _as_text(parameters),
        "trees": [_tree(reader) for _ in range(n_trees)],
        "tree_info": reader.numbers(np.dtype("<i4"), n_trees),
    }


def _tree(reader: "_Reader") -> dict[str, Any]:
    n_roots, n_nodes, width = reader.unpack(TREE)
    if n_roots != 1 or width > 1:
        raise reader.damaged(f"a tree claims {n_roots} roots and leaves of {width} values")
    nodes, statistics = reader.numbers(NODE, n_nodes), reader.numbers(STATISTICS, n_nodes)
    default_left, feature = np.divmod(nodes["split"], np.uint32(1 << FEATURE_BITS))
    return {
        "tree_param": _as_text({"num_nodes": n_nodes, "size_leaf_vector": width}),
        "left_children": nodes["left"],
        "right_children": nodes["right"],
        "split_indices": feature,
        "split_conditions": nodes["value"],
        "default_left": default_left,
        "sum_hessian": statistics["cover"],
    }


def _as_text(parameters: dict[str, Any]) -> dict[str, str]:
    return {key: repr(value) for key, value in parameters.items()}


class _Reader(Cursor):
    def length(self) -> int:
        return int(self.unpack(LENGTH)[0])

    def string(self) -> str:
        return self.text(self.length())
