"""A compiler for decision forests: the training library's answers, many times faster."""

from quickwood.cpu import Bolt
from quickwood.errors import (
    DeviceError,
    InputError,
    ModelError,
    OptionError,
    QuickwoodError,
    ServerError,
    ToolError,
)
from quickwood.explain import Explanation
from quickwood.model import Cascade, Model, compile
from quickwood.tables.read_table import read_table
from quickwood.tools.bench import bench
from quickwood.tools.check import check
from quickwood.tools.inspection import inspect
from quickwood.tools.tune import tune

__all__ = [
    "Bolt",
    "Cascade",
    "DeviceError",
    "Explanation",
    "InputError",
    "Model",
    "ModelError",
    "OptionError",
    "QuickwoodError",
    "ServerError",
    "ToolError",
    "bench",
    "check",
    "compile",
    "inspect",
    "read_table",
    "tune",
]
