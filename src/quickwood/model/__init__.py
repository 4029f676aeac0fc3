"""The compiled model: `compile` makes it, `settings` say how it runs, and `saving` stores it."""

from quickwood.model.blend import Blend
from quickwood.model.cascade import Cascade
from quickwood.model.compiler import CompileOptions, ImportOptions, compile
from quickwood.model.model import Model
from quickwood.model.settings import Settings
from quickwood.model.variants import forest_of, split_steps, with_category_meaning

__all__ = [
    "Blend",
    "Cascade",
    "CompileOptions",
    "ImportOptions",
    "Model",
    "Settings",
    "compile",
    "forest_of",
    "split_steps",
    "with_category_meaning",
]
