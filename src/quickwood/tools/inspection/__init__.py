"""`quickwood.inspect`: what a model is, what it expects and how it will run."""

from quickwood.tools.inspection.report import Inspection, inspect

__all__ = ["Inspection", "inspect"]
