"""From any source to a model as data: stored objects, pipelines, and the estimators around forests."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from quickwood.errors import ModelError, OptionError, QuickwoodError, option
from quickwood.forest import Composite, Forest, stack_layers
from quickwood.forest.cascade import layers_of, member_name
from quickwood.forest.category_numbers import with_category_numbers
from quickwood.importers import import_forest
from quickwood.importers.category_option import CategoryOption, check_categories, with_categories
from quickwood.importers.options import Rounds
from quickwood.importers.stored_objects import open_if_stored, refusing_damage
from quickwood.importers.unseen_option import check_unseen, refusing_unseen
from quickwood.importers.wrappers import Step, unwrap
from quickwood.model.cascade import Cascade
from quickwood.model.model import Model
from quickwood.model.pipeline import Steps
from quickwood.model.saving import open_if_saved


class Imported(NamedTuple):
    forest: Forest | Composite
    steps: Steps | None = None  # They run in Python, before it.
    compiled_steps: Steps | None = None  # See `Router`.


@dataclass(frozen=True, kw_only=True)
class Importer:
    """It has the options of `compile` that say how to read a source."""

    rounds: Rounds = None
    missing: float | None = None
    categories: CategoryOption = None
    unseen: Literal["source", "error"] = "source"
    trust_pickle: bool = False
    _read_already: dict[int, tuple[object, Forest | Composite]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_categories(self.categories)
        check_unseen(self.unseen)

    def read(self, source: object) -> Imported:
        """Compile as many of a pipeline's last steps as can be."""
        source = open_if_stored(source, self.trust_pickle)
        if isinstance(source, Model) and source.compiled_steps and not self._changes_forests:
            return Imported(self._alone(source.forest), source.steps, source.compiled_steps)
        steps, inner = self._unwrap(source)
        if not steps:
            return Imported(self._after([], inner))
        from quickwood.importers.steps import UncompiledStepError

        n_in_python, reason = 0, ""
        while True:
            try:
                model = self._after(steps[n_in_python:], inner)
                break
            except UncompiledStepError as error:
                if n_in_python == len(steps):
                    raise
                n_in_python = next((at + 1 for at, it in enumerate(steps) if it is error.step), len(steps))
                reason = error.message
        steps = deepcopy(steps)  # Fitting the pipeline again must not reach the model.
        in_python = Steps(steps[:n_in_python], reason) if n_in_python else None
        if in_python and self.unseen == "error":
            raise OptionError(
                option("unseen", "error") + f" cannot see the categories of {in_python.names}, which run in "
                f"Python ({reason}); leave it out, and have the encoders there refuse what they do not know"
            )
        has_bare_form = isinstance(model, Composite) and model.sole_member and self.unseen == "source"
        return Imported(
            model, in_python, Steps(steps[n_in_python:]) if has_bare_form and steps[n_in_python:] else None
        )

    @property
    def _changes_forests(self) -> bool:
        return (
            self.missing is not None or not isinstance(self.categories, str | None) or self.unseen == "error"
        )

    def _unwrap(self, source: Any) -> tuple[list[Step], object]:
        """Return what predicts within a file, search, pipeline or estimator of ours, and its steps."""
        source = open_if_stored(open_if_saved(source)[0], self.trust_pickle)
        with refusing_damage(source):
            steps, source = unwrap(source)
        if isinstance(source, Model):
            own = [step for part in (source.steps, source.compiled_steps) if part for step in part.steps]
            return steps + own, source.forest.forests[0] if source.compiled_steps else source.forest
        if not hasattr(type(source), "_quickwood_model"):
            return steps, source
        if not source.__sklearn_is_fitted__():
            raise ModelError(f"this {type(source).__name__} is not fitted; call fit first")
        return steps, source._quickwood_model().forest

    def _after(self, steps: Sequence[Step], inner: object) -> Forest | Composite:
        """Return a model of what the first of these steps takes."""
        model = self._alone(inner)
        if not steps:
            return model
        from quickwood.importers.steps import UncompiledStepError, attach_steps

        if isinstance(model, Composite):
            raise UncompiledStepError(f"{model.origin} takes no steps before it")
        return attach_steps(model, steps, refuses_unseen=self.unseen == "error")

    def _alone(self, source: object) -> Forest | Composite:
        if id(source) not in self._read_already:
            self._read_already[id(source)] = source, self._read_new(source)
        return self._read_already[id(source)][1]

    def _read_new(self, source: object) -> Forest | Composite:
        if isinstance(source, Cascade):
            return self._cascade(source.layers)
        if layers := layers_of(source):
            return self._cascade(layers)
        if not isinstance(source, Composite):
            model = self._forest(source)
            return self._with_options(model) if isinstance(model, Forest) else self._graph_with_options(model)
        if self._changes_forests or self.rounds is not None:
            given = {"rounds": self.rounds, "missing": self.missing, "unseen": self.unseen == "error" or None}
            name = next((name for name, value in given.items() if value is not None), "categories")
            raise OptionError(
                option(name) + " cannot change this compiled model; compile its source with it instead"
            )
        return with_category_numbers(source, self.categories) if isinstance(self.categories, str) else source

    def _forest(self, source: object) -> Forest | Composite:
        forest = import_forest(source, rounds=self.rounds, missing=self.missing)
        # A compiled or stored forest goes on reading rows as it did.
        return forest if isinstance(source, Forest) else with_category_numbers(forest, "unstated")

    def _graph_with_options(self, model: Composite) -> Composite:
        """For an ONNX graph with steps."""
        if self._changes_forests:
            name = "unseen" if self.unseen == "error" else "categories"
            raise OptionError(
                option(name) + " cannot change a graph whose own steps read its categories; leave it out"
            )
        return with_category_numbers(model, self.categories if isinstance(self.categories, str) else "source")

    def _with_options(self, forest: Forest) -> Forest:
        forest = with_categories(forest, self.categories)
        return refusing_unseen(forest) if self.unseen == "error" else forest

    def _cascade(self, layers: Sequence[Sequence[object]]) -> Composite:
        return stack_layers(
            [
                [self._cascade_member(it, depth, at) for at, it in enumerate(row)]
                for depth, row in enumerate(layers)
            ]
        )

    def _cascade_member(self, source: object, depth: int, position: int) -> Forest:
        name = member_name(depth, position)
        try:
            steps, inner = self._unwrap(source)
            if steps:
                raise ModelError(
                    f"the pipeline's steps {Steps(steps).names} cannot be part of a cascade; "
                    "give only its last step"
                )
            if not isinstance(inner, Cascade | Composite) and isinstance(
                forest := self._forest(inner), Forest
            ):
                # A later layer is given the first one's codes, so it needs lists only to place its own.
                takes_lists = depth == 0 or forest.encoding.positional_categories
                if takes_lists or isinstance(self.categories, str):
                    return self._with_options(forest)
                return forest
        except QuickwoodError as error:
            raise type(error)(f"the cascade's {name}: " + error.message) from None
        kind = "a cascade" if isinstance(inner, Cascade) or layers_of(inner) else "more than a forest"
        raise ModelError(f"the cascade's {name} is itself {kind}; it must be one forest")
