"""Scalers that act on a model's results: on a stack's features, or on a transformed target."""

from typing import Any

import numpy as np

from quickwood.forest.arrays import Array

SCALERS = ("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler")


def class_of(transformer: object) -> str | None:
    """Return the name of scikit-learn's own class. A subclass may do anything."""
    kind = type(transformer)
    is_changed = not {"transform", "inverse_transform"}.isdisjoint(getattr(transformer, "__dict__", ()))
    return kind.__name__ if kind.__module__.startswith("sklearn.") and not is_changed else None


def unscaling(scaler: Any) -> tuple[Array, Array]:
    """Return the slopes and offsets of `inverse_transform`."""
    zeros = np.zeros(scaler.n_features_in_)
    if class_of(scaler) == "MinMaxScaler":
        return 1 / (zeros + scaler.scale_), -(zeros + scaler.min_) / scaler.scale_
    centre = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    return zeros + (1 if scaler.scale_ is None else scaler.scale_), zeros + (0 if centre is None else centre)
