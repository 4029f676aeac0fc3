"""Whether steps that run in Python may give a sparse matrix, on which later steps compute otherwise."""

from collections.abc import Sequence
from typing import Any

from quickwood.importers.wrappers import Step, first_of, is_pipeline, transforming_steps

# Of scikit-learn, by module.
ALWAYS_DENSE = (
    *("cross_decomposition", "decomposition", "discriminant_analysis", "manifold"),
    *("impute._iterative", "impute._knn"),
)
SPARSE_AS_GIVEN = ("Normalizer", "PolynomialFeatures", "SimpleImputer", "MaxAbsScaler", "QuantileTransformer")


def may_hand_on_sparse(steps: Sequence[Step], following: Step) -> bool:
    reader = first_of(following.transformer)
    was_given_a_frame = hasattr(reader, "feature_names_in_")
    return not (was_given_a_frame or _is_centring(reader)) and may_give_sparse(steps)


def may_give_sparse(steps: Sequence[Step]) -> bool:
    """The user's own rows count as dense: a model that cannot take them sparse says so."""
    if not steps:
        return False
    *earlier, (_, last) = steps
    if is_pipeline(last):
        return may_give_sparse([*earlier, *transforming_steps(last, last.steps)])
    library, _, module = type(last).__module__.partition(".")
    if library != "sklearn":
        return True
    if type(last).__name__ in SPARSE_AS_GIVEN:
        return may_give_sparse(earlier)
    return bool(getattr(last, "sparse_output_", not (module.startswith(ALWAYS_DENSE) or _is_centring(last))))


def _is_centring(transformer: Any) -> bool:
    return any(getattr(transformer, name, False) for name in ("with_mean", "with_centering"))
