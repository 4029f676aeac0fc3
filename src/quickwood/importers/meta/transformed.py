"""`TransformedTargetRegressor`: the inverse of the target's transform, after the regressor."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import Forest, Function, Link
from quickwood.forest.arrays import Array
from quickwood.forest.composite import WholeModel
from quickwood.forest.formulas import Interpolation
from quickwood.forest.joining import Builder, side_by_side
from quickwood.importers.meta.members import WholeModels, Wrapper, fitted, origin_of, response
from quickwood.importers.meta.scalers import SCALERS, class_of, unscaling
from quickwood.importers.wrappers import transforming_steps

# By `inverse_func`: the links that give it, one after another.
FUNCTIONS: dict[object, list[Link]] = {
    None: [],
    np.exp: [Link(Function.EXP)],
    np.expm1: [Link(Function.EXPM1)],
    np.square: [Link(Function.SQUARE)],
    np.log: [Link(Function.LOG)],
    np.log1p: [Link(Function.LOG1P)],
    np.sqrt: [Link(Function.LOG), Link(Function.EXP, scale=0.5)],
}
LEAST_TAIL = 1e-7  # Nearer than this to 0 or 1, a normal QuantileTransformer gives its extreme value.
LEAST_POWER = np.spacing(1.0)  # Below this, a PowerTransformer's power is a logarithm.


def read(source: Any) -> Wrapper:
    transformers = _flattened(source.transformer_)
    return Wrapper(fitted({"regressor_": source.regressor_}), partial(_join, source, transformers))


def _flattened(transformer: Any) -> list[Any]:
    name = class_of(transformer)
    if name == "Pipeline":
        return [
            it for _, step in transforming_steps(transformer, transformer.steps) for it in _flattened(step)
        ]
    if name not in INVERSES:
        raise ModelError(
            f"the target's transformer {type(transformer).__name__} is not supported; "
            f"{', '.join(INVERSES)} are. Compile the regressor_, and invert its predictions yourself"
        )
    if name == "FunctionTransformer" and (
        transformer.inv_kw_args or transformer.inverse_func not in [*FUNCTIONS]
    ):
        function = getattr(transformer.inverse_func, "__name__", repr(transformer.inverse_func))
        known = ", ".join(getattr(it, "__name__", "") for it in FUNCTIONS if it)
        raise ModelError(
            f"the target's inverse_func, {function}, is not supported; NumPy's {known} are, with no "
            "arguments. Compile the regressor_, and apply the function to its predictions"
        )
    return [transformer]


def _join(source: Any, transformers: list[Any], models: WholeModels) -> WholeModel:
    (model,) = models.values()
    is_column = model.n_outputs == 1 and source._training_dim == 2
    if isinstance(model, Forest) and model.link.is_identity and not model.link.labels:
        is_function = [class_of(it) for it in transformers] == ["FunctionTransformer"]
        if is_function and len(links := FUNCTIONS[transformers[0].inverse_func]) == 1:
            link = replace(links[0], predicts_a_column=is_column)
            return replace(model, link=link, origin=f"{model.origin}, then {link.function.value}")
    builder, (member,) = side_by_side(models, "regressor")
    slots = response(builder, member, "predict")
    for transformer in reversed(transformers):
        slots = INVERSES[type(transformer).__name__](builder, transformer, slots)
    link = Link(predicts_a_column=is_column)
    return builder.finish(slots, link, origin_of(source), dtype=model.score_dtype, raw=member.raw)


def _through(builder: Builder, slots: Array, *links: Link) -> Array:
    for link in links:
        slots = builder.linked(slots, link)
    return slots


def _invert_function(builder: Builder, transformer: Any, slots: Array) -> Array:
    return _through(builder, slots, *FUNCTIONS[transformer.inverse_func])


def _invert_scaler(builder: Builder, scaler: Any, slots: Array) -> Array:
    return builder.scaled(slots, *unscaling(scaler))


def _invert_power(builder: Builder, transformer: Any, slots: Array) -> Array:
    if transformer.standardize:
        slots = _invert_scaler(builder, transformer._scaler, slots)
    results = []
    for slot, power in zip(slots[:, None], transformer.lambdas_.tolist(), strict=True):
        if transformer.method == "box-cox":
            results.append(_through(builder, slot, *_root(power, Function.EXP)))
            continue
        # Yeo and Johnson's has a branch for each sign. Each gives 0 at 0, so the other sign is clipped.
        above = _through(builder, slot, Link(lowest=0), *_root(power, Function.EXPM1))
        below = _through(builder, slot, Link(scale=-1, lowest=0), *_root(2 - power, Function.EXPM1))
        results.append(builder.weighted_sum([above, below], [1, -1]))
    return np.concatenate(results)


def _root(power: float, exponential: Function) -> list[Link]:
    """Return the links of `(1 + power * x) ** (1 / power)`, as the exponential of its logarithm."""
    if abs(power) < LEAST_POWER:
        return [Link(exponential)]
    return [Link(Function.LOG1P, scale=power), Link(exponential, scale=1 / power)]


def _invert_quantiles(builder: Builder, transformer: Any, slots: Array) -> Array:
    is_normal, results = transformer.output_distribution == "normal", []
    if is_normal:
        slots = builder.linked(slots, Link(Function.NORMAL_CDF))
    for slot, y in zip(slots[:, None], np.array(transformer.quantiles_, np.float64).T, strict=True):
        x = np.array(transformer.references_)
        if is_normal:
            inner = np.unique([*x.clip(LEAST_TAIL, 1 - LEAST_TAIL), 1 - LEAST_TAIL])
            y = np.r_[y[0], np.interp(inner, x, y), y[-1]]
            x = np.r_[math.nextafter(inner[0], 0), inner, math.nextafter(inner[-1], 1)]
        results.append(builder.add(Interpolation(inputs=slot, x=x, y=y[:, None])))
    return np.concatenate(results)


INVERSES: dict[str, Callable[[Builder, Any, Array], Array]] = {
    **dict.fromkeys(SCALERS, _invert_scaler),
    "FunctionTransformer": _invert_function,
    "PowerTransformer": _invert_power,
    "QuantileTransformer": _invert_quantiles,
}
