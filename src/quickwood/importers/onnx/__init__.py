"""ONNX: a graph of one forest, with the operators that converters put around it."""

from typing import Any

from quickwood.forest import Forest
from quickwood.forest.arrays import require
from quickwood.importers.onnx.graph import read_graph
from quickwood.importers.onnx.messages import parse_model
from quickwood.importers.options import Rounds, refuse_rounds


def read_file(data: bytes, rounds: Rounds) -> Forest:
    return read_object(parse_model(data), rounds)


def read_object(source: Any, rounds: Rounds) -> Forest:
    name = type(source).__name__
    require(name == "ModelProto", f"ONNX's {name} is not a model: pass a ModelProto or the path of a file")
    refuse_rounds(rounds, "an ONNX graph, which records no rounds,")
    return read_graph(source)
