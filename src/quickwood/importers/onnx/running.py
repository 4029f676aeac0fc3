"""onnxruntime's answers, to compare with."""

from pathlib import Path
from typing import Any

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.importers.libraries import Source, first_line, import_library, with_nan
from quickwood.importers.options import Rounds


def load(onnxruntime: Any, path: Path, forest: Forest) -> bytes:
    return path.read_bytes()


def source_of(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source:
    runtime = import_library("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    try:
        graph = model if isinstance(model, bytes) else model.SerializeToString()
        session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # It has a class for each kind.
        raise ModelError(
            f"onnxruntime cannot load the model: {first_line(error)}; try a newer onnxruntime"
        ) from None
    inputs, first = session.get_inputs(), [session.get_outputs()[0].name]
    numeric = [it for it in inputs if it.type != "tensor(string)"]
    ends = np.cumsum([it.shape[-1] for it in numeric[:-1]], dtype=int)

    def predict(rows: Array) -> Any:
        # The graph asks for its inputs of text, though nothing reads them.
        feed = {it.name: np.full((len(rows), it.shape[-1]), "", object) for it in inputs if it not in numeric}
        for given, cells in zip(numeric, np.split(with_nan(rows, forest), ends, axis=1), strict=True):
            kind = given.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32")
            feed[given.name] = cells.astype(kind, copy=False)
        return session.run(first, feed)[0]

    return Source("onnxruntime", None, predict)
