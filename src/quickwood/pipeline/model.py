"""Pickles from release 0.1 name this class for a model with a pipeline's steps, and must keep opening."""

from quickwood.model import Model

PipelineModel = Model
