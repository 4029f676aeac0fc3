"""A compiler for decision forests: the training library's answers, many times faster."""

from importlib import import_module
from typing import TYPE_CHECKING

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
from quickwood.model import Blend, Cascade, Model, compile
from quickwood.tables.read_table import read_table

# The tools load on first use, so that a program that only predicts starts sooner.
if TYPE_CHECKING:
    from quickwood.tools.bench import bench
    from quickwood.tools.check import check
    from quickwood.tools.inspection import inspect
    from quickwood.tools.tune import tune
else:
    _TOOL_MODULES = {"bench": "bench", "check": "check", "inspect": "inspection", "tune": "tune"}

    def __getattr__(name: str) -> object:
        if name not in _TOOL_MODULES:
            raise AttributeError(f"module 'quickwood' has no attribute {name!r}")
        return getattr(import_module(f"quickwood.tools.{_TOOL_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_TOOL_MODULES]


__all__ = [
    "Blend",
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
