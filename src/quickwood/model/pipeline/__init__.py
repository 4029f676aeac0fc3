"""scikit-learn pipelines: the earlier steps run as they are, and the last is compiled."""

from quickwood.model.pipeline.steps import Steps

__all__ = ["Steps"]
