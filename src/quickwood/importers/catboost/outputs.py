"""What a model's loss and classes make of its raw scores."""

import math
import re
from typing import Any

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest import Function, Labels, Link
from quickwood.forest.arrays import Array, expect, require, require_within
from quickwood.forest.encoding import NUMERAL
from quickwood.forest.reduction import MAX_OUTPUTS
from quickwood.importers.catboost import fields
from quickwood.importers.document import Section

BINARY, MULTI_LABEL = ("Logloss", "CrossEntropy", "Focal"), ("MultiLogloss", "MultiCrossEntropy")
MULTI_CLASS = {"MultiClass": Function.SOFTMAX, "MultiClassOneVsAll": Function.SIGMOID}
REGRESSIONS = {
    "Poisson": Function.EXP,
    "Tweedie": Function.EXP,
    "RMSEWithUncertainty": Function.MEAN_AND_VARIANCE,
}
LABEL_TYPES = {"Integer": np.int64, "Float": np.float64, "String": object, "Boolean": bool}
KIND_OF_TYPE = {float: "Float", int: "Integer", bool: "Boolean"}


class Metadata:
    """A .cbm file holds each entry as bytes, and a JSON file holds some of them parsed."""

    def __init__(self, entries: dict[str, Any]) -> None:
        self._entries = entries

    def section(self, *path: str) -> Section:
        """Return the object at a path, or an empty one."""
        entry = self._entries.get(path[0]) or {}
        found = Section.parse(entry, path[0]) if isinstance(entry, str | bytes) else Section(entry, path[0])
        for key in path[1:]:
            found = found.section(key) if found.fields.get(key) else Section({}, key)
        return found

    @property
    def loss(self) -> str:
        """A sum of models keeps its loss apart from the parameters."""
        places = self.section("loss_function"), self.section("params", "loss_function")
        return next((place.text("type") for place in places if "type" in place), "")

    @property
    def classes(self) -> Section:
        """Early releases use another key. With the user's own loss, they are only among the parameters."""
        if self._entries.get("class_params"):
            return self.section("class_params").only(fields.CLASSES)
        classes = self.section("multiclass_params").only(fields.CLASSES).fields
        names = classes.get("class_names") or self.section("params", "data_processing_options").fields.get(
            "class_names"
        )
        if not isinstance(names, list):
            return Section(classes, "multiclass_params")
        # Those releases store numbers as text, and predict them as floats.
        if self.loss not in fields.OWN_LOSSES and all(
            isinstance(it, str) and NUMERAL.fullmatch(it) for it in names
        ):
            names = list(map(float, names))
        return Section(classes | {"class_names": names}, "multiclass_params")

    @property
    def release(self) -> str:
        info = self._entries.get("catboost_version_info")
        found = re.search(r"tags/v([0-9.]{1,20})", repr(info))
        return f"CatBoost {found[1]}" if found else "CatBoost"

    @property
    def n_best(self) -> int | None:
        metrics = self.section("training", "metrics")
        return metrics.integer("best_iteration") + 1 if "best_iteration" in metrics else None

    @property
    def threshold(self) -> float:
        """The raw score above which a row has the second class."""
        text = self._entries.get("binclass_probability_threshold", 0.5)
        try:
            probability = float(text)
        except (ValueError, TypeError, OverflowError):
            probability = math.nan
        expect(0 <= probability <= 1, f"the model's probability threshold is {str(text)[:40]!r}")
        return (
            -math.inf
            if probability == 0
            else math.inf
            if probability == 1
            else -math.log(1 / probability - 1)
        )


def link_of(metadata: Metadata, width: int, kind: str | None) -> tuple[Link, Array]:
    """Return the link, and each leaf value's output. `kind` is an object's class; a file takes its loss's."""
    loss, places = metadata.loss, np.arange(width)
    classes, classifying = metadata.classes, (*BINARY, *MULTI_LABEL, *MULTI_CLASS)
    require(
        loss in ("", *classifying, *REGRESSIONS, *fields.PLAIN_LOSSES, *fields.OWN_LOSSES),
        f"the CatBoost loss {loss[:40]!r} is unknown to quickwood, and so is its link; upgrade quickwood",
    )
    has_own_classes = loss in fields.OWN_LOSSES and bool(classes.fields.get("class_names"))
    is_classifier = loss in classifying or has_own_classes or kind == "CatBoostClassifier"
    if not is_classifier or kind in ("CatBoostRegressor", "CatBoostRanker"):
        function = REGRESSIONS.get(loss) if kind in (None, "CatBoostRegressor") else None
        expect(function is not Function.MEAN_AND_VARIANCE or width == 2, f"{loss} needs two outputs")
        return Link(function or Function.IDENTITY), places

    is_raw = kind == "CatBoost"
    names: tuple[Array, ...]
    if loss in MULTI_LABEL:
        function, names = Function.SIGMOID, (np.arange(2),) * width
    elif width == 1:
        function, names = Function.SIGMOID, (_class_names(classes, 2),)
    else:
        function = MULTI_CLASS.get(loss, Function.SOFTMAX)
        if "class_to_label" in classes:  # Training may have seen only some of the classes.
            places = classes.floats("class_to_label").astype(np.int64)
        n_classes = max(classes.integer("classes_count") if "classes_count" in classes else 0, width)
        n_classes = max(n_classes, len(classes.items("class_names")) if "class_names" in classes else 0)
        require(
            n_classes <= MAX_OUTPUTS,
            f"the model has {n_classes} classes; the limit is {MAX_OUTPUTS:,}, so merge some",
        )
        require_within(places, 0, n_classes, "class")
        expect(len(np.unique(places)) == len(places) == width, "the model's classes do not match its outputs")
        names = (_class_names(classes, n_classes),)
    labels = Labels(
        classes=names,
        predict_dtype=None if is_raw else names[0].dtype,
        from_raw=True,
        threshold=metadata.threshold,
        predicts_raw=is_raw,
        predicts_a_column=width > 1 and loss not in MULTI_LABEL,
    )
    return Link(function, labels=labels), places


def _class_names(classes: Section, n_classes: int) -> Array:
    names = classes.items("class_names") if "class_names" in classes else []
    if not names:
        return np.arange(n_classes)
    types = set(map(type, names))
    evident = next((kind for plain, kind in KIND_OF_TYPE.items() if plain in types), "String")
    kind = classes.text("class_label_type") if "class_label_type" in classes else evident
    require(
        kind in LABEL_TYPES, f"classes of the type {kind[:40]!r} are not supported; train on text or numbers"
    )
    expected = str if kind == "String" else int | float
    expect(
        len(names) == n_classes and all(isinstance(name, expected) for name in names),
        "the model's class names are damaged",
    )
    try:
        return np.array(names, LABEL_TYPES[kind])
    except (ValueError, OverflowError):
        raise DamageError("the model's class names are damaged") from None
