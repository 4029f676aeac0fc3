"""Stratified folds that take a class of any size."""

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.train.randomness import draws


def deal_folds(classes: Array, weights: Array | None, n_folds: int, seed: int) -> Array:
    """Return each row's fold, or -1 if it weighs nothing. Each class is shuffled and dealt in turn."""
    rows = np.arange(len(classes)) if weights is None else np.flatnonzero(weights)
    folds = np.full(len(classes), -1)
    rows = rows[np.argsort(draws(seed, len(rows)))]  # No two draws are equal.
    folds[rows[np.argsort(classes[rows], kind="stable")]] = np.arange(len(rows)) % n_folds
    return folds
