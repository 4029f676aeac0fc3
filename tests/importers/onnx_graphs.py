"""ONNX graphs built by hand, and onnxruntime's answers for them."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

EACH_WAY = np.array([[-1], [1]], np.float32)  # To the first leaf of a stump at 0, and to the second.
ML_NAMES = ("Tree", "Zip", "Normal", "Label", "Array", "Scaler", "Imputer", "Binar", "OneHot", "Feature")


def node(name, inputs, outputs, **attributes):
    is_ml = name.startswith(ML_NAMES)
    attributes = {
        key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for key, value in attributes.items()
        if value is not None
    }
    return helper.make_node(name, inputs.split(), outputs.split(), domain="ai.onnx.ml" * is_ml, **attributes)


def model_of(*nodes, outputs=None, dtype=np.float32, shape=(None, 1), version=3, **constants):
    """The input is x, and the outputs are the last node's unless they are named."""
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs or nodes[-1].output],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    version = 5 if any(each.op_type == "TreeEnsemble" for each in nodes) else version
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def stumps(weights, prefix, thresholds=None, mode="BRANCH_LEQ"):
    """Return the attributes of trees of one split. `weights[tree][leaf][output]` is NaN for no vote."""
    weights, n_trees = np.array(weights, float), len(weights)
    tree, leaf, output = np.nonzero(~np.isnan(weights))
    return {
        "nodes_treeids": np.repeat(range(n_trees), 3).tolist(),
        "nodes_nodeids": [0, 1, 2] * n_trees,
        "nodes_modes": [mode, "LEAF", "LEAF"] * n_trees,
        "nodes_featureids": [0, 0, 0] * n_trees,
        "nodes_values": np.repeat(np.zeros(n_trees) if thresholds is None else thresholds, 3).tolist(),
        "nodes_truenodeids": [1, 0, 0] * n_trees,
        "nodes_falsenodeids": [2, 0, 0] * n_trees,
        f"{prefix}_treeids": tree.tolist(),
        f"{prefix}_nodeids": (leaf + 1).tolist(),
        f"{prefix}_ids": output.tolist(),
        f"{prefix}_weights": weights[tree, leaf, output].tolist(),
    }


def regressor(weights, thresholds=None, mode="BRANCH_LEQ", reads="x", **changes):
    attributes = stumps(weights, "target", thresholds, mode) | {"n_targets": np.shape(weights)[2]}
    return node("TreeEnsembleRegressor", reads, "y", **attributes | changes)


def classifier(weights, classes, **changes):
    kind = "classlabels_strings" if isinstance(classes[0], str) else "classlabels_int64s"
    return node(
        "TreeEnsembleClassifier", "x", "label y", **stumps(weights, "class") | {kind: classes} | changes
    )


def version_5(weights, thresholds=None, mode=0, dtype=np.float32, **changes):
    """Return trees of one split, in which tree i gives `weights[i][leaf]` to target i."""
    n_trees = len(weights)
    attributes = {
        "n_targets": n_trees,
        "tree_roots": list(range(n_trees)),
        "nodes_modes": np.full(n_trees, mode, np.uint8),
        "nodes_featureids": [0] * n_trees,
        "nodes_splits": np.zeros(n_trees, dtype) if thresholds is None else thresholds.astype(dtype),
        "nodes_truenodeids": list(range(0, 2 * n_trees, 2)),
        "nodes_falsenodeids": list(range(1, 2 * n_trees, 2)),
        "nodes_trueleafs": [1] * n_trees,
        "nodes_falseleafs": [1] * n_trees,
        "leaf_targetids": np.repeat(range(n_trees), 2).tolist(),
        "leaf_weights": np.array(weights, dtype).ravel(),
    }
    return node("TreeEnsemble", "x", "y", **attributes | changes)


def session_of(model):
    """With one thread, onnxruntime adds the trees in order."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(model, rows):
    session = session_of(model)
    return session.run(None, {session.get_inputs()[0].name: rows})
