"""LightGBM: boosters, estimators and text files. An object is asked for its text, so there is one reader."""

from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.forest import Encoding, Forest, Function, Labels, Link, Reduction
from quickwood.forest.arrays import Array, expect, require
from quickwood.importers.lightgbm.categories import read_lists
from quickwood.importers.lightgbm.objectives import link_of
from quickwood.importers.lightgbm.text import ModelText, text_of
from quickwood.importers.lightgbm.trees import read_trees
from quickwood.importers.nodes import Features
from quickwood.importers.options import Rounds, count_rounds
from quickwood.importers.wrappers import class_names

ZERO_BAND = float(np.float32(1e-35))
FORMAT_VERSIONS = ("v2", "v3", "v4")


def read_file(data: bytes, rounds: Rounds) -> Forest:
    model = ModelText.parse(text_of(data))
    return _to_forest(model, model.category_lists(), rounds)


def read_object(source: Any, rounds: Rounds) -> Forest:
    ancestors = class_names(source)
    name = type(source).__name__
    if "Booster" in ancestors:
        return _read_booster(source, rounds)
    require("LGBMModel" in ancestors, f"LightGBM's {name} is not a model: pass a Booster or an estimator")
    require(source.__sklearn_is_fitted__(), f"this {name} is not fitted; call fit first")
    skips_trees = source.get_params().get("pred_early_stop")
    require(
        not skips_trees,
        "LightGBM's pred_early_stop is not supported: it skips trees for some rows; turn it off",
    )
    forest = _read_booster(source.booster_, rounds)
    # With an objective of the user's own, a classifier predicts raw scores.
    if "LGBMClassifier" not in ancestors or callable(source.objective_):
        return forest
    require(len(source.classes_) > 1, f"this {name} was fitted on one class; compile its booster_ instead")
    labels = Labels(
        classes=(source.classes_.copy(),),
        predict_dtype=source.classes_.dtype,
        # In rf mode LightGBM's is the sum of the trees, where our raw score is their mean.
        has_decision_function=hasattr(source, "decision_function") and forest.reduction.divisor == 1,
    )
    return replace(forest, link=replace(forest.link, labels=labels))


def _read_booster(booster: Any, rounds: Rounds) -> Forest:
    model = ModelText.parse(type(booster).model_to_string(_WithoutLists(booster), num_iteration=-1))
    n_best = booster.best_iteration if booster.best_iteration > 0 else None
    return _to_forest(model, booster.pandas_categorical, rounds, n_best)


class _WithoutLists:
    """A view of a booster that can be saved even if JSON cannot hold its categories, such as intervals."""

    pandas_categorical = None

    def __init__(self, booster: Any) -> None:
        self._booster = booster

    def __getattr__(self, name: str) -> Any:
        return getattr(self._booster, name)


def _to_forest(model: ModelText, lists: object, rounds: Rounds, n_best: int | None = None) -> Forest:
    header = model.header
    require(
        "version" in header,
        "the model has no version line; load and save it with a current LightGBM",
    )
    version = header.text("version")
    require(
        version in FORMAT_VERSIONS,
        f"version {version!r} of LightGBM's format is not supported; "
        "load and save it with LightGBM 4, or upgrade quickwood",
    )
    model.require_known_fields()
    n_outputs, n_columns = header.count("num_tree_per_iteration"), header.count("max_feature_idx") + 1
    whole = n_outputs > 0 and len(model.trees) % n_outputs == 0
    expect(whole, f"the model's {len(model.trees)} trees do not make rounds of {n_outputs}")
    n_rounds = count_rounds(rounds, len(model.trees) // n_outputs, n_best)
    objective, *settings = header.fields.get("objective", "custom").split(" ")
    link = link_of(objective, settings, n_outputs)
    trees, features = read_trees(model.trees[: n_rounds * n_outputs], n_columns, n_outputs)
    if version == "v2" and "average_output" in header and link.function is not Function.IDENTITY:
        link = _link_of_old_forest(link, trees.leaf_value, model.has_end_line)
    return Forest(
        encoding=_read_encoding(model, lists, features, n_columns),
        trees=trees,
        reduction=Reduction(np.zeros(n_outputs), divisor=n_rounds if "average_output" in header else 1.0),
        link=link,
        origin=f"LightGBM, {objective}",
    )


def _link_of_old_forest(link: Link, leaves: Array, has_end_line: bool) -> Link:
    """Up to 2.2.2, rf mode keeps outputs in its leaves and applies no link. 2.2.3 keeps raw scores."""
    greatest_output = 1 if link.function in (Function.SIGMOID, Function.SOFTMAX) else np.inf
    if link.function is not Function.SIGNED_SQUARE and np.any((leaves < 0) | (leaves > greatest_output)):
        return link
    require(
        not has_end_line,
        "LightGBM 2.2.3 applies the objective's link in rf mode, earlier releases do not, and the file does "
        "not say which wrote it. If 2.2.3 did, change its line version=v2 to version=v3; if not, delete its "
        "line 'end of trees'",
    )
    return Link(labels=link.labels)


def _read_encoding(model: ModelText, lists: object, features: Features, n_columns: int) -> Encoding:
    names = tuple(name for name in model.header.text("feature_names").split(" ") if name)
    expect(len(names) == n_columns, f"the model has {len(names)} names for {n_columns} columns")
    is_unnamed = all(name == f"Column_{column}" for column, name in enumerate(names))
    tied, positional = read_lists([] if lists is None else lists, model, names)
    return Encoding(
        n_columns=n_columns,
        feature_column=features.column,
        feature_rule=features.rule,
        names=None if is_unnamed else names,
        spaces_are_underscores=True,
        categories=tied,
        positional_categories=positional,
        unlisted_categories="codes" if lists is None else "refuse",
        integer_arrays_are_float32=True,
        zero_band=ZERO_BAND,
    )
