"""The declarations that C programs see, which both kinds of export share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from quickwood.errors import OptionError
from quickwood.export.folder import MARK
from quickwood.export.text import check_name, lines_of, quoted, template
from quickwood.forest import Categories, Forest, Output
from quickwood.forest.category_numbers import export_refusal

FLOAT, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
# Each output's name in C, and the constant for its width.
OUTPUTS = {
    Output.RAW: ("raw_scores", "N_OUTPUTS"),
    Output.LINKED: ("outputs", "N_OUTPUTS"),
    Output.PROBABILITIES: ("probabilities", "N_PROBABILITIES"),
    Output.CLASS_INDEX: ("class_index", "N_TARGETS"),
}
UNSEEN = {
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
    forest: Forest
    name: str
    takes_scratch: bool

    def __post_init__(self) -> None:
        check_name(self.name)
        if refusal := export_refusal(self.forest):
            raise OptionError(refusal)

    @property
    def heading(self) -> str:
        """The first line of the file, which opens a comment."""
        return f"{MARK} The model is {quoted(self.forest.origin)}, with {self.forest.n_trees:,} trees."

    @property
    def row_dtypes(self) -> list[np.dtype[Any]]:
        return [DOUBLE] if self.forest.encoding.hash_columns else [FLOAT, DOUBLE]  # A float holds no hash.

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

    def signature(self, function: Function) -> str:
        values = {
            "symbol": function.symbol,
            "row_type": function.row_dtype,
            "out_type": "int64_t" if function.output is Output.CLASS_INDEX else f"{self.name}_score",
            "takes_scratch": self.takes_scratch,
        }
        return template("signature.h", self.name, values)

    def declarations(self, **sizes: int) -> str:
        forest, encoding, labels = self.forest, self.forest.encoding, self.forest.link.labels
        values = {
            "takes_scratch": self.takes_scratch,
            "n_features": encoding.n_columns,
            "n_outputs": forest.n_outputs,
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
        note = f"{title} holds a category's position in this list, from 0. {UNSEEN[known.unseen]}"
        encoding = self.forest.encoding
        if encoding.missing_value in known.values and not encoding.rounds_to_float32:
            note += f" The category {encoding.missing_value:g} is missing: give NAN for it."
        return self._list(note, macro, items, count=f"N_{macro}")

    def _list(self, note: str, macro: str, items: Sequence[str], count: str | None = None) -> str:
        define = f"#define {self.name.upper()}_"
        lines = [f"/* {note} */", *([f"{define}{count} {len(items)}"] if count else [])]
        return "\n".join([*lines, " \\\n".join([f"{define}{macro} {{", *lines_of(items or ["0"]), "}"])])


def _unlisted_columns(forest: Forest) -> list[int]:
    """Return the category columns that the model has no list for."""
    encoding = forest.encoding
    return sorted({*forest.columns_in_sets, *encoding.forgotten_categories}.difference(encoding.categories))


def _is_c_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 2**63


def _refusals_of(forest: Forest) -> str:
    missing, infinite = not forest.encoding.allows_missing, not forest.encoding.allows_infinity
    return " or ".join(["missing"] * missing + ["infinite"] * infinite)
