"""What a model's callers rely on, and whether a new model may take its place."""

import math
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from quickwood.forest import Composite, Encoding, Forest, Function
from quickwood.forest.category_numbers import array_refusal
from quickwood.forest.formulas import Linked
from quickwood.serve.columns import holds_text
from quickwood.serve.served import Served
from quickwood.serve.tensors import DATATYPES


class Change(NamedTuple):
    reason: str  # One of `metrics.REFUSAL_REASONS`.
    detail: str


@dataclass(frozen=True, kw_only=True)
class Interface:
    columns: tuple[str, ...]  # As a message names each. None are known of a pipeline that takes any dict.
    types: tuple[str | None, ...]  # None for a column that a pipeline never reads.
    optional: frozenset[int]  # The columns that a request with names may leave out.
    missing_values: tuple[float, ...]  # Beside NaN.
    codes: dict[str, tuple[Any, ...]]  # The categories that a caller may give by their positions.
    takes_arrays: bool
    outputs: dict[str, str]  # The datatype and shape of each that is given by default.
    function: str  # What turns the raw scores into outputs, and so gives them their scale.
    classes: list[list[Any]]

    @classmethod
    def of(cls, served: Served) -> Self:
        schema, link = served.columns.schema, served.forest.link
        encoding = schema.encoding if schema else served.forest.encoding
        positions = range(schema.n_columns if schema else 0)
        coded = sorted(set(encoding.categories).difference(encoding.valued_columns)) if schema else []
        lists = enumerate(encoding.positional_categories if schema else ())
        missing_values = {forest.encoding.missing_value for forest in served.forest.forests}
        valued = set(encoding.valued_columns if served.steps or isinstance(served.forest, Composite) else ())
        empties = {kind: served.empty[kind] for kind in served.usual_outputs}
        return cls(
            columns=tuple(repr(encoding.names[at]) if encoding.names else "unnamed" for at in positions),
            types=tuple(_type(encoding, at, at in valued) for at in positions),
            optional=frozenset(encoding.ignored_columns if encoding.names else ()),
            missing_values=tuple(sorted(it for it in missing_values if not math.isnan(it))),
            codes={encoding.describe_column(at): encoding.categories[at].values for at in coded}
            | {f"category column {at}": known.values for at, known in lists},
            takes_arrays=bool(served.steps) or array_refusal(served.forest) is None,
            outputs={kind: f"{DATATYPES[it.dtype]} {[-1, *it.shape[1:]]}" for kind, it in empties.items()},
            function=_function_of(served.forest),
            classes=[list(map(str, names.tolist())) for names in link.labels.classes] if link.labels else [],
        )

    def change_from(self, old: Self) -> Change | None:
        """Return how a request that suited the old model could be misread, or its answer misunderstood."""
        return next(self._changes_from(old), None)

    def _changes_from(self, old: Self) -> Iterator[Change]:
        if len(self.columns) != len(old.columns):
            yield Change("columns", f"it has {len(self.columns)} columns, not {len(old.columns)}")
        if (at := _first_difference(self.columns, old.columns)) is not None:
            reason = "order" if sorted(self.columns) == sorted(old.columns) else "columns"
            yield Change(reason, f"its column {at} is {self.columns[at]}, not {old.columns[at]}")
        for at, (kind, old_kind) in enumerate(zip(self.types, old.types, strict=True)):
            if kind and old_kind and kind != old_kind:
                yield Change("types", f"its column {at} ({self.columns[at]}) holds {kind}, not {old_kind}")
        for at in sorted(old.optional - self.optional):
            yield Change(
                "columns", f"it needs column {at} ({self.columns[at]}), which callers could leave out"
            )
        if self.missing_values != old.missing_values:
            new, before = (" or ".join(map(str, it.missing_values or [math.nan])) for it in (self, old))
            yield Change("types", f"the number that means missing is {new}, not {before}")
        if self.codes.keys() != old.codes.keys():
            found, wanted = (reprlib.repr(list(it.codes)) for it in (self, old))
            yield Change("categories", f"it has codes for {found}, not {wanted}")
        for label, values in self.codes.items():
            # A list may grow or shrink at its end, where no other code moves.
            if (at := _first_difference(values, old.codes[label])) is not None:
                yield Change(
                    "categories", f"code {at} of {label} is {values[at]!r}, not {old.codes[label][at]!r}"
                )
        if old.takes_arrays and not self.takes_arrays:
            yield Change("categories", "it refuses arrays, whose numbers could be values or codes")
        if self.classes and old.classes and self.classes != old.classes:
            found, wanted = (" and ".join(map(reprlib.repr, it.classes)) for it in (self, old))
            yield Change("classes", f"its classes are {found}, not {wanted}")
        if self.outputs != old.outputs:
            yield Change("outputs", f"its outputs are {self.outputs}, not {old.outputs}")
        if self.function != old.function:
            yield Change("outputs", f"its output function is {self.function}, not {old.function}")


def _first_difference(new: Sequence[Any], old: Sequence[Any]) -> int | None:
    return next((at for at, pair in enumerate(zip(new, old, strict=False)) if pair[0] != pair[1]), None)


def _type(encoding: Encoding, column: int, is_by_value: bool) -> str | None:
    """A pipeline is given values, whatever its steps make of them and wherever they run."""
    if column in encoding.ignored_columns:
        return None
    if (known := encoding.categories.get(column)) is None:
        return "category codes" if column in encoding.forgotten_categories else "numbers"
    if not is_by_value:
        return "text categories" if holds_text(known) else "numeric categories"
    return "text" if holds_text(known) else "numbers"


def _function_of(model: Forest | Composite) -> str:
    """Where the model's link does not take the raw scores, they have the scale of its last forests'."""
    if isinstance(model, Forest) or model.outputs_follow_raw:
        return model.link.function.value
    links = [member.forest.link for member in model.layers[-1]]
    if not model.link.labels:  # A transformed target changes that scale. A calibrator does not.
        links += [model.link, *(stage.link for stage in model.stages if isinstance(stage, Linked))]
    functions = {link.function for link in links} - {Function.IDENTITY} or {Function.IDENTITY}
    return " and ".join(sorted(function.value for function in functions))
