"""Models whose categories a careless caller could misnumber, for the server and the clusters."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import quickwood as qw
from quickwood.model import forest_of
from tests.tables.trained import regressor

STORES, COLOURS = (1, 2, 3), ("blue", "green", "red")
DOUBT = "could be a value or a code.*categories="
NO_LIST = "did not keep the categories of training.*categories="


def sales(values=STORES):
    """Sorted by category, so that a slice has fewer of them."""
    store = pd.Categorical.from_codes(np.arange(120) // 40, values)
    return pd.DataFrame({"store": store, "x": np.random.default_rng(0).normal(size=120)})


def coded(frame):
    return frame.assign(store=frame.store.cat.codes)


@cache
def fitted(values=STORES):
    frame = sales(values)
    return regressor("xgboost").fit(frame, frame.store.cat.codes * 10 + frame.x)


def amounts(values=STORES):
    return fitted(values).predict(sales(values))


def forgetful(values, **options):
    """The model as XGBoost before 3.1 stored it, with codes and no categories."""
    forest = forest_of(qw.compile(fitted(values)))
    encoding = replace(forest.encoding, categories={}, forgotten_categories=(0,))
    return qw.compile(replace(forest, encoding=encoding), **options)
