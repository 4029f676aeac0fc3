"""A source as a tree: steps, and then a forest or a wrapper whose members are such trees themselves."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from quickwood.errors import ModelError
from quickwood.forest import Composite, Forest
from quickwood.forest.composite import WholeModel
from quickwood.forest.recoding import UnsharedInputError
from quickwood.importers.meta.linear import is_linear_model
from quickwood.importers.meta.members import WholeModels
from quickwood.importers.wrappers import Step
from quickwood.model.pipeline import Steps
from quickwood.model.pipeline.branches import Branch, Branches, on_joined_columns
from quickwood.model.pipeline.sparsity import may_give_sparse, may_hand_on_sparse


@dataclass(frozen=True)
class Joined:
    members: dict[str, "Part"]
    join: Callable[[WholeModels], WholeModel]


@dataclass(frozen=True)
class Innermost:
    name: str  # The members' names on the way here.
    steps: list[Step]  # Those of every pipeline on the way here.
    model: WholeModel


@dataclass(frozen=True)
class Part:
    steps: list[Step]
    inner: WholeModel | Joined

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

    def innermost(self, outer: Sequence[Step] = (), path: str = "") -> Iterator[Innermost]:
        steps = [*outer, *self.steps]
        if not isinstance(self.inner, Joined):
            yield Innermost(path, steps, self.inner)
            return
        for name, member in self.inner.members.items():
            yield from member.innermost(steps, ".".join(filter(None, [path, name])))

    def assemble(self, models: Iterator[WholeModel]) -> WholeModel:
        """Take a model in place of each of the `innermost`."""
        if not isinstance(self.inner, Joined):
            return next(models)
        return self.inner.join({name: it.assemble(models) for name, it in self.inner.members.items()})

    def fold(self, in_python: Sequence[Step] = (), refuses_unseen: bool = False) -> WholeModel:
        """Return a model of what these earlier steps give."""
        # Only a sole forest can fall back on running its steps in Python for a sparse matrix.
        earlier = in_python if isinstance(self.inner, Joined) else ()
        meanings = {it.model.encoding.absent_entries for it in self.innermost() if not it.steps}
        if meanings == {"zero", "missing"} and may_give_sparse(in_python):
            raise _Unfolded(None)  # Each member must read a sparse matrix in its own way.
        return self.assemble(_folded(inner, earlier, refuses_unseen) for inner in self.innermost())


def fold_last_steps(whole: Part, refuses_unseen: bool) -> tuple[WholeModel, Steps | None]:
    """Return a model, and copies of the steps before it: fitting them again must not reach it."""
    steps, n_in_python, reason = whole.steps, 0, ""
    while True:
        try:
            model = whole.without_first(n_in_python).fold(steps[:n_in_python], refuses_unseen)
            return model, Steps(deepcopy(steps[:n_in_python]), reason) if n_in_python else None
        except _Unfolded as error:
            reason = error.reason or reason
            culprits = [at for at in range(n_in_python, len(steps)) if steps[at] is error.step]
            if not culprits:  # The cause lies in a member.
                break
            n_in_python = culprits[0] + 1
        except UnsharedInputError as error:
            reason = str(error)
            break
    parts = list(whole.without_first(len(steps)).innermost())
    branches = Branches([Branch(it.name, deepcopy(it.steps), it.model) for it in parts])
    model = whole.assemble(on_joined_columns([it.model for it in parts]))
    return model, Steps([*deepcopy(steps), Step("members", branches)], reason)


class _Unfolded(Exception):
    def __init__(self, step: object, reason: str = "") -> None:
        """Without a reason, the step stays in Python only because the one before it does."""
        self.step, self.reason = step, str(reason)


def _folded(inner: Innermost, in_python: Sequence[Step], refuses_unseen: bool) -> WholeModel:
    model, steps = inner.model, inner.steps
    if not steps:
        return model
    from quickwood.importers.steps import UncompiledStepError, attach_steps
    from quickwood.importers.steps.tracing import trace

    if in_python and may_hand_on_sparse(in_python, steps[0]):
        raise _Unfolded(steps[0])
    if isinstance(model, Composite):
        raise _Unfolded(steps[-1], f"{model.origin} takes no steps before it")
    try:
        whole = attach_steps(
            model, steps, refuses_unseen=refuses_unseen, keeps_bits=not is_linear_model(model)
        )
    except UncompiledStepError as error:
        raise _Unfolded(error.step or steps[-1], error.message) from None
    if inner.name and model.encoding.absent_entries == "refuse" and trace(steps).is_sparse:
        raise ModelError(
            f"the model's {inner.name} takes no sparse matrix here, and {steps[-1].name!r} gives one; "
            "fit the pipeline with dense output"
        )
    return whole
