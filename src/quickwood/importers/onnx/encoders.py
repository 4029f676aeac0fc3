"""`LabelEncoder` and `OneHotEncoder`, which look the input's values up in lists."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quickwood.forest.arrays import EXACT_INTEGERS, Array
from quickwood.importers.onnx.casts import FLOAT32, FLOAT64, INT64, TEXT
from quickwood.importers.onnx.cells import Cell, child_of, refusing, tested
from quickwood.importers.onnx.messages import Operator
from quickwood.importers.onnx.preprocessing import require_exact
from quickwood.importers.onnx.tensors import as_type, each_cell, require_room
from quickwood.importers.onnx.values import Derived

FIRST_OPSET_TO_MATCH_NAN = 4


def encode_labels(operator: Operator, given: Derived | Array) -> Derived | Array:
    keys, values = _listed(operator, "keys"), _listed(operator, "values")
    operator.require(len(keys) == len(values), "needs a value for each key")
    operator.require(keys.dtype == given.dtype, "has keys of another type than its input's")
    default = _default(operator, values.dtype)
    entries = dict(zip(keys[::-1].tolist(), values[::-1].tolist(), strict=True))  # The first of equal keys.
    of_nan = values[keys != keys][: operator.opset >= FIRST_OPSET_TO_MATCH_NAN]
    held = FLOAT64 if values.dtype.kind in "iu" else values.dtype
    look_up = partial(_look_up, entries, default, of_nan[0] if len(of_nan) else default, held)
    if not isinstance(given, Derived):  # skl2onnx writes a constant of text so.
        return look_up(given.ravel()).astype(values.dtype).reshape(given.shape)
    return each_cell(operator, lambda cell: tested(cell, look_up, keys.tolist()), given, dtype=values.dtype)


def encode_one_hot(operator: Operator, tensor: Derived) -> Derived:
    listed, takes_unseen = operator.labels("cats"), operator.integer("zeros", 1)
    require_exact(operator, listed)
    operator.require((listed.dtype == TEXT) == (tensor.dtype == TEXT), "has categories of another type")
    require_room(operator, tensor.cells.size * len(listed))
    categories = listed.tolist()
    look_up = partial(_look_up, {category: at for at, category in enumerate(categories)}, -1, -1, INT64)

    def indicators(cell: Cell) -> list[Cell]:
        place = tested(cell, look_up, categories)
        place = place if takes_unseen else refusing(place, lambda places: places < 0)
        return [child_of(place, function=partial(_indicate, at)) for at in range(len(categories))]

    cells = as_type(operator, tensor, TEXT if tensor.dtype == TEXT else INT64).cells
    wide = np.array([indicators(cell) for cell in cells.flat], object).reshape(*cells.shape, -1)
    return replace(tensor, dtype=FLOAT32, cells=wide)


def _indicate(place: int, places: Array) -> Array:
    indicator: Array = (places == place).astype(FLOAT32)
    return indicator


def _look_up(entries: dict[Any, Any], default: Any, of_nan: Any, dtype: np.dtype[Any], cells: Array) -> Array:
    return np.array(
        [entries.get(cell, default) if cell == cell else of_nan for cell in cells.tolist()], dtype
    )


def _listed(operator: Operator, name: str) -> Array:
    lists = [
        operator.integers(f"{name}_int64s"),
        operator.floats(f"{name}_floats"),
        operator.words(f"{name}_strings"),
        *([operator.tensor(f"{name}_tensor").ravel()] if f"{name}_tensor" in operator else []),
    ]
    given = [it for it in lists if len(it)]
    operator.require(len(given) == 1, f"needs exactly one list of {name}")
    require_exact(operator, given[0])
    return given[0]


def _default(operator: Operator, dtype: np.dtype[Any]) -> Any:
    by_kind = {"O": operator.word("default_string", "_Unused"), "f": operator.real("default_float", -0.0)}
    default = np.array([by_kind.get(dtype.kind, operator.integer("default_int64", -1))], object)
    if "default_tensor" in operator:
        default = operator.tensor("default_tensor")
        operator.require(
            default.size == 1 and default.dtype == dtype, "needs one default of its values' type"
        )
    operator.require(
        dtype.kind not in "iu" or abs(default.item()) < EXACT_INTEGERS, "has too large a default"
    )
    return default.item()
