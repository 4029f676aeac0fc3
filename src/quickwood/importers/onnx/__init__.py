"""ONNX: a graph of one forest, with the steps before it and the operators that converters put after it."""

from typing import Any

from quickwood.forest import Composite, Forest
from quickwood.forest.arrays import require
from quickwood.importers.onnx.graph import read_graph
from quickwood.importers.onnx.messages import parse_model
from quickwood.importers.options import Rounds, refuse_rounds


def read_file(data: bytes, rounds: Rounds) -> Forest | Composite:
    return read_object(parse_model(data), rounds)


def read_object(source: Any, rounds: Rounds) -> Forest | Composite:
    name = type(source).__name__
    require(name == "ModelProto", f"ONNX's {name} is not a model: pass a ModelProto or the path of a file")
    refuse_rounds(rounds, "an ONNX graph, which records no rounds,")
    return read_graph(source)
