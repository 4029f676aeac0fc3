"""Yggdrasil Decision Forests: live models, and the folders that they are saved as.

An object is asked to save itself, so there is one reader. Fields have the numbers of YDF's `.proto` files.
Each `only` lists those that YDF 0.17 has, where a new one could change predictions.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from quickwood.forest import Encoding, Forest
from quickwood.forest.arrays import require
from quickwood.importers.options import Rounds
from quickwood.importers.wrappers import class_names
from quickwood.importers.ydf.columns import Columns
from quickwood.importers.ydf.ensembles import ENSEMBLES, Task
from quickwood.importers.ydf.folder import DATA_SPEC, Folder
from quickwood.importers.ydf.trees import read_nodes, read_trees


def read_file(path: Path, rounds: Rounds) -> Forest:
    folder = Folder(path)
    model = folder.message("header.pb").only(range(1, 17), "header.pb")
    name, task, label = model.text(1)[0], int(model.integer(2)[0]), int(model.integer(3)[0])
    require(
        name in ENSEMBLES, f"the YDF model {name!r} is not supported; train one of {', '.join(ENSEMBLES)}"
    )
    kind = ENSEMBLES[name]
    task_name = Task(task).name if task in list(Task) else f"number {task}"
    require(
        task in kind.tasks,
        f"the YDF task {task_name} is not supported for {name}; "
        f"train it for {' or '.join(it.name for it in kind.tasks)}",
    )
    postprocessors, _ = model.messages(16)
    require(
        not postprocessors.integer(1, default=1).any(),
        "the YDF model is calibrated, or has another postprocessor, which is not supported; "
        "compile it as it was before `calibrate`",
    )

    columns = Columns(folder.message(DATA_SPEC), inputs=model.integers(5)[0])
    classes = columns.classes_of(label) if task == Task.CLASSIFICATION else None
    ensemble = kind(folder.message(kind.header_file), classes)
    n_kept = ensemble.count_kept_trees(rounds)
    nodes = read_nodes(folder.nodes(ensemble.n_shards, ensemble.node_format), ensemble.n_trees, n_kept)
    outputs = ensemble.read_outputs(nodes)
    trees_per_round = ensemble.n_outputs // outputs.leaf_value.shape[1]
    trees, features = read_trees(nodes, columns, outputs.leaf_value, np.arange(n_kept) % trees_per_round)
    encoding = Encoding(
        n_columns=len(columns.inputs),
        feature_column=features.column,
        feature_rule=features.rule,
        names=tuple(columns.names[column] for column in columns.inputs),
        categories=columns.categories(),
        rounds_to_float32=True,
    )
    origin = f"YDF {ensemble.description}"
    return Forest(
        encoding=encoding, trees=trees, reduction=outputs.reduction, link=outputs.link, origin=origin
    )


def read_object(source: Any, rounds: Rounds) -> Forest:
    is_model = "GenericModel" in class_names(source)
    require(is_model, f"YDF's {type(source).__name__} is not a model: pass what a learner's train returns")
    with TemporaryDirectory() as path:
        source.save(path)
        return read_file(Path(path), rounds)
