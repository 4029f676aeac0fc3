"""The other engines: how each is built, and the settings among which its best is found."""

import importlib.metadata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.timing import Predict
from benchmarks.workloads import Trained, Workload

BOOSTERS = ("XGBoost", "LightGBM", "CatBoost")
TREELITE_LIBRARIES = ("XGBoost", "LightGBM", "scikit-learn")
EVERY_LIBRARY = (*BOOSTERS, "scikit-learn")
WIDE = 100  # Columns. On wider rows tl2cgen spends more time quantising than it saves.

Settings = dict[str, Any]


@dataclass(frozen=True)
class Peer:
    name: str
    distributions: tuple[str, ...]  # Any one of these provides it.
    libraries: tuple[str, ...]  # Whose models it takes.
    load: Callable[..., Predict]  # From a trained workload, the folder of its build, and one of `settings`.
    build: Callable[[Trained, Path], None] | None = None  # The slow part, which leaves files in the folder.
    settings: tuple[Settings, ...] = ({},)

    @property
    def version(self) -> str | None:
        """None if the peer is not installed."""
        for distribution in self.distributions:
            try:
                return importlib.metadata.version(distribution)
            except importlib.metadata.PackageNotFoundError:
                continue
        return None


def _load_xgboost(trained: Trained, folder: Path) -> Predict:
    return partial(trained.booster.inplace_predict, validate_features=False)


def _load_lightgbm(trained: Trained, folder: Path) -> Predict:
    return partial(trained.booster.predict, num_threads=1)


def _load_catboost(trained: Trained, folder: Path) -> Predict:
    return partial(trained.estimator.predict_proba, thread_count=1)


def _load_scikit_learn(trained: Trained, folder: Path) -> Predict:
    return trained.estimator.predict_proba


def _load_ydf(trained: Trained, folder: Path) -> Predict:
    return trained.outputs


def _save_booster(trained: Trained, folder: Path) -> None:
    model = folder / ("model.txt" if trained.workload.library == "LightGBM" else "model.json")
    trained.booster.save_model(
        str(model), **{"format": "json"} if trained.workload.library == "CatBoost" else {}
    )


def _load_lignum(trained: Trained, folder: Path, binned: bool = True) -> Predict:
    import lignum

    library = folder / "trees.so"
    model = lignum.load(
        str(next(folder.glob("model.*"))), binned=binned, compiled=library if library.exists() else None
    )
    return partial(model.predict, n_jobs=1, strategy="serial")


def _compile_lignum(trained: Trained, folder: Path) -> None:
    import lignum

    _save_booster(trained, folder)
    model = lignum.load(str(next(folder.glob("model.*"))))
    model.compile(
        flags="-O2 -march=native", work_dir=str(folder / "work"), jobs=1, library=folder / "trees.so"
    )


def _without_ranking(trained: Trained) -> Any:
    """Return the booster for a converter that refuses rankers, which predict just as regressors do."""
    if not trained.workload.group_size:
        return trained.booster
    regressor = trained.booster.copy()
    regressor.set_param({"objective": "reg:squarederror"})
    return regressor


def _load_daal4py(trained: Trained, folder: Path) -> Predict:
    import daal4py

    daal4py.daalinit(1)
    is_forest = trained.workload.library == "scikit-learn"
    model = daal4py.mb.convert_model(_as_treelite(trained) if is_forest else _without_ranking(trained))
    return model.predict_proba if model.is_classifier_ else model.predict


def _convert_to_onnx(trained: Trained, folder: Path) -> None:
    import onnxmltools
    import skl2onnx
    from onnx import TensorProto, helper
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("rows", FloatTensorType([None, trained.rows.shape[1]]))]
    if trained.workload.library == "CatBoost":
        from catboost.utils import convert_to_onnx_object

        graph = convert_to_onnx_object(trained.estimator)
        zip_map = next(node for node in graph.graph.node if node.op_type == "ZipMap")
        graph.graph.output[-1].CopyFrom(
            helper.make_tensor_value_info(zip_map.input[0], TensorProto.FLOAT, None)
        )
        graph.graph.node.remove(zip_map)
    elif trained.workload.library == "scikit-learn":
        graph = skl2onnx.to_onnx(trained.estimator, trained.rows[:1], options={"zipmap": False})
    elif trained.workload.library == "LightGBM":
        graph = onnxmltools.convert_lightgbm(trained.estimator, initial_types=inputs, zipmap=False)
    elif trained.workload.group_size:
        graph = onnxmltools.convert_xgboost(_without_ranking(trained), initial_types=inputs)
    else:
        graph = onnxmltools.convert_xgboost(trained.estimator, initial_types=inputs)
    (folder / "model.onnx").write_bytes(graph.SerializeToString())


def _load_onnxruntime(trained: Trained, folder: Path) -> Predict:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3  # Errors only: a warning about the unused labels would be timed.
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    name, wanted = session.get_inputs()[0].name, [session.get_outputs()[-1].name]
    return lambda rows: session.run(wanted, {name: rows})[0]


def _as_treelite(trained: Trained) -> Any:
    import treelite

    if trained.workload.library == "XGBoost":
        return treelite.frontend.from_xgboost(trained.booster)
    if trained.workload.library == "LightGBM":
        return treelite.frontend.from_lightgbm(trained.booster)
    return treelite.sklearn.import_model(trained.estimator)


def _compile_tl2cgen(trained: Trained, folder: Path) -> None:
    import tl2cgen

    model, branches = _as_treelite(trained), folder / "branches.json"
    tl2cgen.annotate_branch(model, tl2cgen.DMatrix(trained.rows), branches, nthread=1)
    params = {
        "annotate_in": str(branches),
        "quantize": int(trained.rows.shape[1] < WIDE),
        "parallel_comp": max(
            1, min(model.num_tree, trained.n_nodes // 2000)
        ),  # gcc is slow on huge functions.
    }
    tl2cgen.export_lib(model, "gcc", folder / "trees.so", params, nthread=1, options=["-march=native"])


def _load_tl2cgen(trained: Trained, folder: Path) -> Predict:
    import tl2cgen

    predictor = tl2cgen.Predictor(folder / "trees.so", nthread=1)
    return lambda rows: predictor.predict(tl2cgen.DMatrix(rows))


def _load_nvforest(trained: Trained, folder: Path, layout: str, chunk_size: int) -> Predict:
    import nvforest

    model = nvforest.load_from_treelite_model(
        _as_treelite(trained), device="cpu", layout=layout, default_chunk_size=chunk_size, precision="single"
    )
    return getattr(model, "predict_proba", model.predict)


_NVFOREST_SETTINGS = tuple(
    {"layout": layout, "chunk_size": chunk_size}
    for layout in ("depth_first", "breadth_first", "layered")
    for chunk_size in (1, 64, 512)
)

# Those that take longest to build come last.
PEERS = {
    peer.name: peer
    for peer in (
        Peer("XGBoost", ("xgboost", "xgboost-cpu"), ("XGBoost",), _load_xgboost),
        Peer("LightGBM", ("lightgbm",), ("LightGBM",), _load_lightgbm),
        Peer("CatBoost", ("catboost",), ("CatBoost",), _load_catboost),
        Peer("scikit-learn", ("scikit-learn",), ("scikit-learn",), _load_scikit_learn),
        Peer("YDF", ("ydf",), ("YDF",), _load_ydf),
        Peer("lignum", ("pylignum",), BOOSTERS, _load_lignum, _save_booster, ({}, {"binned": False})),
        Peer("daal4py", ("scikit-learn-intelex",), EVERY_LIBRARY, _load_daal4py),
        Peer("onnxruntime", ("onnxruntime",), EVERY_LIBRARY, _load_onnxruntime, _convert_to_onnx),
        Peer(
            "nvForest",
            ("nvforest-cu12", "nvforest-cu13"),
            TREELITE_LIBRARIES,
            _load_nvforest,
            None,
            _NVFOREST_SETTINGS,
        ),
        Peer("lignum compiled", ("pylignum",), BOOSTERS, _load_lignum, _compile_lignum),
        Peer("tl2cgen", ("tl2cgen",), TREELITE_LIBRARIES, _load_tl2cgen, _compile_tl2cgen),
    )
}


def peers_of(workload: Workload) -> list[Peer]:
    return [peer for peer in PEERS.values() if workload.library in peer.libraries]
