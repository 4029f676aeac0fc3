"""`quickwood.compile`: from any source to a `Model`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, Literal, TypedDict

from quickwood.cpu import Bolt
from quickwood.errors import ModelError, QuickwoodError
from quickwood.forest import CascadeForest, Forest, stack_layers
from quickwood.forest.cascade import member_name
from quickwood.forest.category_numbers import with_category_numbers
from quickwood.importers import import_forest
from quickwood.importers.category_option import CategoryOption, check_categories, with_categories
from quickwood.importers.options import Rounds
from quickwood.importers.stored_objects import open_if_stored, refusing_damage
from quickwood.importers.wrappers import unwrap
from quickwood.model.cascade import Cascade
from quickwood.model.model import Model
from quickwood.model.pipeline import Steps
from quickwood.model.saving import open_if_saved, with_hints
from quickwood.model.settings import Settings


class ImportOptions(TypedDict, total=False):
    """The keywords of `compile` that say how to read the source."""

    rounds: Literal["best", "all"] | int | None
    missing: float | None
    categories: CategoryOption
    trust_pickle: bool


class CompileOptions(ImportOptions, total=False):
    """The keywords of `compile`, for the functions that pass them on."""

    engine: str | Bolt
    device: str
    threads: int | None


def compile(
    source: object,
    *,
    engine: str | Bolt = "auto",
    device: str = "cpu",
    threads: int | None = None,
    rounds: Literal["best", "all"] | int | None = None,
    missing: float | None = None,
    categories: CategoryOption = None,
    trust_pickle: bool = False,
) -> Model:
    """Compile a trained model.

    A .qwf file opens, whatever its name, with the `engine`, `threads` and tuned plan that it was saved with.
    Options that you give override those. `engine="auto"` counts as not given, so use `compile(compile(path))`
    to drop them all. It opens on the CPU unless `device` is given. So that opening a file cannot keep cores
    busy or exhaust memory, a saved `Bolt` opens with `spin=False` and at most the default memory limit.

    Args:
        source: A fitted model, search or pipeline, a `Cascade`, a `Model`, or a model file (.qwf too): its
            path, its bytes, or a binary file object, which is read from its position and left open.
        engine: The algorithm: "bitslice", "walk", "bolt" or a `Bolt`. "auto" picks by forest and batch size.
            Each gives the same results.
        device: "cpu", "cuda", or "cuda:N" for the GPU of that number.
        threads: The most threads that one call uses. None: the cores granted, capped by `OMP_NUM_THREADS`.
            Small calls use one.
        rounds: Which boosting rounds to keep: "best", "all" or a number. None: as the source predicts.
        missing: A value that means missing, as NaN does.
        categories: "codes" or "values", for what numbers in a category column are; or a dict from columns
            to their training categories, in order. None: rows that leave a doubt are refused.
        trust_pickle: Allow pickle and joblib files, which run code when they are opened, and any .skops file.
    """
    settings = Settings(engine=engine, device=device, threads=threads)
    check_categories(categories)
    source, hints = open_if_saved(source)
    steps, source = _unwrap(source, trust_pickle)
    forest = _read(source, partial(_read_forest, rounds=rounds, missing=missing), categories, trust_pickle)
    if hints:
        with suppress(ModelError):  # A hint that does not suit the forest is dropped.
            return Model(forest, *with_hints(settings, hints))
    return Model(forest, settings, steps=steps)


def _read_forest(source: object, rounds: Rounds, missing: float | None) -> Forest:
    forest = import_forest(source, rounds=rounds, missing=missing)
    # A compiled or stored forest goes on reading rows as it did.
    return forest if isinstance(source, Forest) else with_category_numbers(forest, "unstated")


def _read(
    source: object, read_forest: Callable[[object], Forest], categories: CategoryOption, trust_pickle: bool
) -> Forest | CascadeForest:
    layers = _layers_of(source)
    if layers is None:
        return with_categories(read_forest(source), categories)

    def read_member(member: object, depth: int, position: int) -> Forest:
        name = member_name(depth, position)
        try:
            member, _ = open_if_saved(member)
            steps, member = _unwrap(member, trust_pickle)
            if steps:
                raise ModelError(
                    f"the pipeline's steps {steps.names} cannot be part of a cascade; give only its last step"
                )
            if _layers_of(member) is None:
                forest = read_forest(member)
                # A later layer is given the first one's codes, so it needs lists only to place its own.
                takes_lists = depth == 0 or forest.encoding.positional_categories
                takes_option = takes_lists or isinstance(categories, str)
                return with_categories(forest, categories) if takes_option else forest
        except QuickwoodError as error:
            raise type(error)(f"the cascade's {name}: " + error.message) from None
        raise ModelError(f"the cascade's {name} is itself a cascade; it must be one forest")

    return stack_layers(
        [
            [read_member(member, depth, position) for position, member in enumerate(layer)]
            for depth, layer in enumerate(layers)
        ]
    )


def _unwrap(source: Any, trust_pickle: bool) -> tuple[Steps | None, object]:
    """Return what predicts within a stored object, search, pipeline or estimator of ours, and its steps."""
    source = open_if_stored(source, trust_pickle)
    if isinstance(source, Model):
        return source.steps, source.forest
    with refusing_damage(source):
        earlier, source = unwrap(source)
        steps = Steps(deepcopy(earlier)) if earlier else None  # Fitting the pipeline again must not reach it.
    if not hasattr(type(source), "_quickwood_model"):
        return steps, source
    if not source.__sklearn_is_fitted__():
        raise ModelError(f"this {type(source).__name__} is not fitted; call fit first")
    return steps, source._quickwood_model().forest


def _layers_of(source: object) -> Sequence[Sequence[object]] | None:
    return source.layers if isinstance(source, Cascade | CascadeForest) else None
