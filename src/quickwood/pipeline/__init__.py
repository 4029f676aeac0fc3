"""Names that stored pickles use."""

from quickwood.model.pipeline.branches import Branches

__all__ = ["Branches"]
