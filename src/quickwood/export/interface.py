"""The declarations that C programs see, which both kinds of export share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from quickwood.errors import ModelError
from quickwood.export.folder import MARK
from quickwood.export.text import check_name, lines_of, quoted, template
from quickwood.forest import Categories, Composite, Forest, Output
from quickwood.forest.category_numbers import export_refusal
from quickwood.forest.column_steps import Outcome
from quickwood.forest.encoding import NONE, UNSEEN
from quickwood.forest.narrow_marker import narrow_marker

FLOAT, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
# Each output's name in C, and the constant for its width.
OUTPUTS = {
    Output.RAW: ("raw_scores", "N_RAW_SCORES"),
    Output.LINKED: ("outputs", "N_OUTPUTS"),
    Output.PROBABILITIES: ("probabilities", "N_PROBABILITIES"),
    Output.CLASS_INDEX: ("class_index", "N_TARGETS"),
}
FOR_ANY_OTHER = {
    "missing": "For any other, give NAN.",
    "refuse": "The model has no answer for any other.",
    "first": "For any other, give 0.",
}


class Status(IntEnum):
    SUCCESS = 0
    REFUSED = 1
    SCRATCH_TOO_SMALL = 2
    UNSUPPORTED_CPU = 3


@dataclass(frozen=True)
class Function:
    """One output, for rows of one type."""

    output: Output
    row_dtype: np.dtype[Any]
    stem: str  # The model's name and the output's.

    @property
    def width(self) -> str:
        """The constant for the numbers in a row of results, without the model's name."""
        return OUTPUTS[self.output][1]

    @property
    def symbol(self) -> str:
        return f"{self.stem}_{'float' if self.row_dtype == FLOAT else 'double'}"


@dataclass(frozen=True)
class Interface:
    forest: Forest | Composite
    name: str
    takes_scratch: bool

    def __post_init__(self) -> None:
        check_name(self.name)
        if refusal := export_refusal(self.forest):
            raise ModelError(refusal)

    @property
    def heading(self) -> str:
        """The first line of the file, which opens a comment."""
        return f"{MARK} The model is {quoted(self.forest.origin)}, with {self.forest.n_trees:,} trees."

    @property
    def row_dtypes(self) -> list[np.dtype[Any]]:
        return [DOUBLE] if self.why_no_floats else [FLOAT, DOUBLE]

    @property
    def why_no_floats(self) -> str:
        if isinstance(self.forest, Composite) and self.forest.precisions:
            return "the pipeline's steps round otherwise in float32, and these are their answers in float64"
        if isinstance(self.forest, Composite) and narrow_marker(self.forest) is not None:
            return "a float cannot hold the number that means missing"
        return "a float cannot hold a category's hash" if self.forest.encoding.hash_columns else ""

    @property
    def outputs(self) -> list[Output]:
        link = self.forest.link
        absent = {Output.PROBABILITIES: not link.has_probabilities, Output.CLASS_INDEX: not link.labels}
        return [output for output in OUTPUTS if not absent.get(output)]

    @property
    def functions(self) -> list[Function]:
        return [
            Function(output, dtype, f"{self.name}_{OUTPUTS[output][0]}")
            for output in self.outputs
            for dtype in self.row_dtypes
        ]

    def out_type(self, output: Output) -> str:
        return "int64_t" if output is Output.CLASS_INDEX else f"{self.name}_score"

    def signature(self, function: Function) -> str:
        values = {
            "symbol": function.symbol,
            "row_type": function.row_dtype,
            "out_type": self.out_type(function.output),
            "takes_scratch": self.takes_scratch,
        }
        return template("signature.h", self.name, values)

    def declarations(self, **sizes: int) -> str:
        forest, encoding, labels = self.forest, self.forest.encoding, self.forest.link.labels
        values = {
            "takes_scratch": self.takes_scratch,
            "n_features": encoding.n_columns,
            "n_raw_scores": forest.width_of(Output.RAW),
            "n_outputs": forest.n_outputs,
            "outputs_follow_raw": forest.outputs_follow_raw,
            "has_steps": isinstance(forest, Composite) and bool(forest.column_steps),
            "why_no_floats": self.why_no_floats,
            "n_targets": forest.width_of(Output.CLASS_INDEX) if labels else 0,
            "n_probabilities": forest.width_of(Output.PROBABILITIES) * forest.link.has_probabilities,
            "has_binary_targets": forest.has_binary_scores and forest.n_outputs > 1,
            "score_type": forest.score_dtype,
            "function": forest.link.function.value,
            "lists": self._lists(),
            "has_marker": not math.isnan(encoding.missing_value),
            "marker": repr(float(encoding.missing_value)),
            "refusals": _refusals_of(forest),
            "hashed_columns": list(self._hashed),
            "hashing": self.hashing("static inline double") if self.takes_scratch else "",
        }
        for output, (stem, _) in OUTPUTS.items():
            own = [function for function in self.functions if function.output is output]
            values[stem] = "\n".join(f"{self.signature(function)};" for function in own)
        statuses = {status.name.lower(): status.value for status in Status}
        return template("interface.h", self.name, values | statuses | sizes)

    def hashing(self, returns: str) -> str:
        """Return the function that turns a hashed category's text into a cell, if the model needs it."""
        values = {"returns": returns, "hashed": self._hashed}
        return template("hashing.c", self.name, values) if self._hashed else ""

    @property
    def _hashed(self) -> dict[int, Categories]:
        return {column: it for column, it in sorted(self.forest.encoding.categories.items()) if it.hashed}

    def _lists(self) -> Iterator[str]:
        """These are macros, so that a list takes no room in a program that does not use it."""
        encoding, labels = self.forest.encoding, self.forest.link.labels
        if encoding.names:
            yield self._list("The columns of a row.", "FEATURE_NAMES", [*map(quoted, encoding.names)])
        if ignored := encoding.ignored_columns:
            note = "The model ignores these columns. They keep their place in a row, and may hold any number."
            yield self._list(note, "IGNORED_COLUMNS", [*map(str, ignored)], count="N_IGNORED_COLUMNS")
        for column, known in sorted(encoding.categories.items()):
            if not known.hashed:
                yield self._categories(self._title(column), f"CATEGORIES_{column}", known)
        if not encoding.positional_categories:
            for column in _unlisted_columns(self.forest):
                is_code = column in encoding.forgotten_categories
                held = (
                    "position among the categories of the training frame"
                    if is_code
                    else "own number, as in training"
                )
                yield f"/* {self._title(column)} holds a category's {held}. */"
        for position, known in enumerate(encoding.positional_categories):
            title = f"Category column {position} (the model does not say which column of the row that is)"
            yield self._categories(title, f"CATEGORY_LIST_{position}", known)
        for target, classes in enumerate(labels.classes if labels else ()):
            suffix = f"_{target}" * (self.forest.width_of(Output.CLASS_INDEX) > 1)
            names = [quoted(str(name)) for name in classes]
            note = f"The classes{f' of target {target}' * bool(suffix)}, by index."
            yield self._list(note, f"CLASS_NAMES{suffix}", names, count=f"N_CLASSES{suffix}")

    def _title(self, column: int) -> str:
        names = self.forest.encoding.names
        return f"Column {column}, {quoted(names[column])}," if names else f"Column {column}"

    def _categories(self, title: str, macro: str, known: Categories) -> str:
        are_numbers = all(map(_is_c_number, known.values))
        items = [str(value) if are_numbers else quoted(str(value)) for value in known.values]
        note = f"{title} holds a category's position in this list, from 0. {FOR_ANY_OTHER[known.unseen]}"
        encoding = self.forest.encoding
        if encoding.missing_value in known.values and not encoding.rounds_to_float32:
            note += f" The category {encoding.missing_value:g} is missing: give NAN for it."
        note = "\n * ".join([note, *_notes_on_gaps(known)])
        return self._list(note, macro, items, count=f"N_{macro}")

    def _list(self, note: str, macro: str, items: Sequence[str], count: str | None = None) -> str:
        define = f"#define {self.name.upper()}_"
        lines = [f"/* {note} */", *([f"{define}{count} {len(items)}"] if count else [])]
        return "\n".join([*lines, " \\\n".join([f"{define}{macro} {{", *lines_of(items or ["0"]), "}"])])


def _notes_on_gaps(known: Categories) -> Iterator[str]:
    if known.nulls_are_none:
        yield f"For a missing value, give {known.none_code}, and not NAN: training's gaps were not NaN."
    elif known.none_code is not None:
        yield f"For a missing value, give NAN. For what would be None in a frame, give {known.none_code}."
    for placeholder in (UNSEEN, NONE):
        if placeholder in known.values:
            yield f"The entry {quoted(placeholder)} only keeps a place, and is not a category."


def _unlisted_columns(model: Forest | Composite) -> list[int]:
    """Return the category columns that the model has no list for."""
    encoding = model.encoding
    if isinstance(model, Forest):
        in_sets = model.columns_in_sets
    else:
        slots = (int(it.inputs[column]) for it in model.members for column in it.forest.columns_in_sets)
        in_sets = [slot for slot in slots if slot < encoding.n_columns]
    return sorted({*in_sets, *encoding.forgotten_categories}.difference(encoding.categories))


def _is_c_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 2**63


def _refusals_of(model: Forest | Composite) -> str:
    missing = not all(it.encoding.allows_missing for it in model.forests)
    infinite = not all(it.encoding.allows_infinity for it in model.forests)
    stages = model.column_steps if isinstance(model, Composite) else ()
    by_steps = any(Outcome.REFUSED in table.outcomes for stage in stages for table in stage.tables)
    return " or ".join(
        ["missing"] * missing + ["infinite"] * infinite + ["one that a step refuses"] * by_steps
    )
