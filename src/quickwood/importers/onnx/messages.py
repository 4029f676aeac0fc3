"""ONNX's protocol buffers as checked Python values. Only this module imports the `onnx` package."""

from enum import IntEnum
from typing import Any

import numpy as np

from quickwood.errors import DamageError, ModelError
from quickwood.forest.arrays import Array, require

# By their codes in `TensorProto.DataType`. Text is held as objects.
ELEMENT_TYPES = {
    1: "f4",
    2: "u1",
    3: "i1",
    4: "u2",
    5: "i2",
    6: "i4",
    7: "i8",
    8: "O",
    9: "?",
    10: "f2",
    11: "f8",
    12: "u4",
    13: "u8",
}
ML_DOMAIN = "ai.onnx.ml"
WAY_OUT = "compile the model that the graph came from, or convert its forest alone"


class Kind(IntEnum):
    """The codes in `AttributeProto.AttributeType`."""

    FLOAT = 1
    INT = 2
    STRING = 3
    TENSOR = 4
    FLOATS = 6
    INTS = 7
    STRINGS = 8


def require_supported(condition: object, problem: str) -> None:
    require(condition, f"{problem}; {WAY_OUT}")


def parse_model(data: bytes) -> Any:
    """Return a `ModelProto`. Tensors that are kept in other files are not fetched."""
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise ModelError("reading ONNX needs the onnx package: pip install 'quickwood[onnx]'") from None
    try:
        return onnx.load_model_from_string(data)
    except (DecodeError, UnicodeDecodeError):
        raise DamageError("the ONNX file is damaged or truncated") from None


def dtype_of(code: int, what: str) -> np.dtype[Any]:
    require_supported(code in ELEMENT_TYPES, f"{what} has ONNX's element type {code}, which is not supported")
    return np.dtype(ELEMENT_TYPES[code])


def read_tensor(tensor: Any, what: str) -> Array:
    from onnx import numpy_helper

    is_external = tensor.data_location == tensor.EXTERNAL
    require(not is_external, f"{what} is kept in another file; save the model without external data")
    dtype = dtype_of(tensor.data_type, what)
    try:
        return np.asarray(numpy_helper.to_array(tensor), dtype)
    except (ValueError, TypeError, OverflowError):
        raise DamageError(f"{what} is damaged: its data does not fit its type and shape") from None


class Operator:
    """A node of the graph. Reading an attribute uses it up, so that none can be overlooked."""

    def __init__(self, node: Any) -> None:
        self.node, self.name = node, str(node.op_type)
        self.full_name = self.name if node.domain in ("", "ai.onnx") else f"{node.domain}.{self.name}"
        self.opset = 0  # Of its domain. `check_versions` fills it in.
        self.inputs, self.outputs = list(node.input), list(node.output)
        self._unread = {attribute.name: attribute for attribute in node.attribute}
        self.require(len(self._unread) == len(node.attribute), "has two attributes of one name")

    def __contains__(self, name: str) -> bool:
        return name in self._unread

    def refusal(self, problem: str, way_out: str = WAY_OUT) -> ModelError:
        return ModelError(f"the operator {self.name} {problem}; {way_out}")

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise self.refusal(problem)

    def ignore(self, *names: str) -> None:
        """For attributes that cannot change a result."""
        for name in names:
            self._unread.pop(name, None)

    def require_all_read(self) -> None:
        if self._unread:
            raise self.refusal(
                f"has the attribute {next(iter(self._unread))!r}, which quickwood does not know and which "
                "could change predictions",
                "upgrade quickwood, or compile the model that it was converted from",
            )

    def integer(self, name: str, default: int) -> int:
        return int(self._take(name, Kind.INT).i) if name in self else default

    def real(self, name: str, default: Any) -> float:
        return float(self._take(name, Kind.FLOAT).f if name in self else default)

    def word(self, name: str, default: str) -> str:
        return self._decode(name, self._take(name, Kind.STRING).s) if name in self else default

    def tensor(self, name: str) -> Array:
        return read_tensor(self._take(name, Kind.TENSOR).t, f"the tensor {name!r}")

    def integers(self, name: str) -> Array:
        """A list that is absent is empty, here and below."""
        return np.fromiter(self._take(name, Kind.INTS).ints if name in self else (), np.int64)

    def words(self, name: str) -> Array:
        encoded = list(self._take(name, Kind.STRINGS).strings) if name in self else []
        decoded = {word: self._decode(name, word) for word in set(encoded)}
        return np.array([decoded[word] for word in encoded], object)

    def numbers(self, name: str) -> Array:
        """Return the numbers in a tensor, as a list."""
        values = self.tensor(name).ravel() if name in self else np.zeros(0, np.float32)
        self.require(values.dtype.kind in "iuf", f"has a tensor {name!r} that does not hold numbers")
        return values

    def floats(self, name: str) -> Array:
        """Return a list of float32, or the tensor that may stand for it from version 3."""
        listed = np.fromiter(self._take(name, Kind.FLOATS).floats if name in self else (), np.float32)
        held = self.numbers(f"{name}_as_tensor")
        self.require(not (len(listed) and len(held)), f"has both {name!r} and '{name}_as_tensor'")
        return held if len(held) else listed

    def labels(self, prefix: str) -> Array:
        """Return the list of integers or of text whose name starts so."""
        numbers, words = self.integers(f"{prefix}_int64s"), self.words(f"{prefix}_strings")
        is_one = bool(len(numbers)) != bool(len(words))
        self.require(is_one, f"needs values in exactly one of '{prefix}_int64s' and '{prefix}_strings'")
        return numbers if len(numbers) else words

    def _take(self, name: str, kind: Kind) -> Any:
        self.require(name in self, f"lacks the attribute {name!r}")
        attribute = self._unread.pop(name)
        self.require(attribute.type == kind, f"has an attribute {name!r} whose type is not {kind.name}")
        return attribute

    def _decode(self, name: str, text: bytes) -> str:
        try:
            return text.decode()
        except UnicodeDecodeError:
            raise self.refusal(f"has text in {name!r} that is not UTF-8") from None
