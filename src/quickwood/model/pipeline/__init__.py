"""The steps of a scikit-learn pipeline that cannot be compiled, and so run as they are."""

from quickwood.model.pipeline.steps import Steps

__all__ = ["Steps"]
