"""A source as a tree: steps, and then a forest or a wrapper whose members are such trees themselves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from quickwood.errors import ModelError
from quickwood.forest import Composite, Forest
from quickwood.importers.meta.linear import is_linear_model
from quickwood.importers.meta.members import Model, Models
from quickwood.importers.wrappers import Step


@dataclass(frozen=True)
class Joined:
    members: dict[str, "Part"]
    join: Callable[[Models], Model]


@dataclass(frozen=True)
class Leaf:
    name: str  # The members' names on the way here.
    steps: list[Step]  # Those of every pipeline on the way here.
    model: Model


@dataclass(frozen=True)
class Part:
    steps: list[Step]
    inner: Model | Joined

    @classmethod
    def joining(cls, steps: list[Step], joined: Joined) -> "Part":
        """A lone member's steps become the whole's, and a forest that only gets another link stays one."""
        if len(joined.members) > 1:
            return cls(steps, joined)
        ((name, member),) = joined.members.items()
        if isinstance(member.inner, Forest) and isinstance(own := joined.join({name: member.inner}), Forest):
            return cls(steps + member.steps, own)
        return cls(steps + member.steps, replace(joined, members={name: replace(member, steps=[])}))

    def without_first(self, n_steps: int) -> "Part":
        return replace(self, steps=self.steps[n_steps:])

    def leaves(self, outer: Sequence[Step] = (), path: str = "") -> Iterator[Leaf]:
        steps = [*outer, *self.steps]
        if not isinstance(self.inner, Joined):
            yield Leaf(path, steps, self.inner)
            return
        for name, member in self.inner.members.items():
            yield from member.leaves(steps, ".".join(filter(None, [path, name])))

    def assemble(self, models: Iterator[Model]) -> Model:
        """Take a model in place of each of the `leaves`."""
        if not isinstance(self.inner, Joined):
            return next(models)
        return self.inner.join({name: it.assemble(models) for name, it in self.inner.members.items()})

    def fold(self, in_python: Sequence[Step] = (), refuses_unseen: bool = False) -> Model:
        """Return a model of what these earlier steps give, or raise `UncompiledStepError`."""
        # Only a sole forest can fall back on running its steps in Python for a sparse matrix.
        earlier = in_python if isinstance(self.inner, Joined) else ()
        return self.assemble(_folded(leaf, earlier, refuses_unseen) for leaf in self.leaves())


def _folded(leaf: Leaf, in_python: Sequence[Step], refuses_unseen: bool) -> Model:
    model, steps = leaf.model, leaf.steps
    if not steps:
        return model
    from quickwood.importers.steps import UncompiledStepError, attach_steps
    from quickwood.importers.steps.tracing import trace
    from quickwood.model.pipeline.sparsity import may_hand_on_sparse

    if in_python and may_hand_on_sparse(in_python, steps[0]):
        error = UncompiledStepError("")  # The cause is still the earlier step.
        error.step = steps[0]
        raise error
    try:
        if isinstance(model, Composite):
            raise UncompiledStepError(f"{model.origin} takes no steps before it")
        whole = attach_steps(
            model, steps, refuses_unseen=refuses_unseen, keeps_bits=not is_linear_model(model)
        )
    except UncompiledStepError as error:
        error.step = error.step or steps[-1]
        raise
    if leaf.name and model.encoding.absent_entries == "refuse" and trace(steps).is_sparse:
        raise ModelError(
            f"the model's {leaf.name} takes no sparse matrix here, and {steps[-1].name!r} gives one; "
            "fit the pipeline with dense output"
        )
    return whole
