"""From a file's text to the categories of training, as the model spells them."""

import reprlib
import unicodedata
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.errors import InputError, at_row
from quickwood.forest.arrays import EXACT_INTEGERS
from quickwood.forest.categories import Category
from quickwood.tables.fields import CategoryField, Field
from quickwood.tables.files.spelling import COMPARISONS, WHOLE, loose_form, plain_form
from quickwood.tables.hashed import HashedField

# All in lower case, as cells are before they are compared with these.
MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "?", "#n/a", "<na>"})
TRUTH = {"true": "1", "false": "0"}
PROGRAMS_GAPS = ("NA", "NaN", "nan")  # What R and NumPy write is not the category "Na" or "Nan".
MOST_DIGITS = 12  # Of a code that has lost its leading zeros, where only hashes can be tried.
# Each spelling that is tried may share a 32-bit hash with another category, so few must be known.
MOST_GUESSED_HASHES = 2**12


def holds_text(field: Field) -> bool:
    return isinstance(field, CategoryField) and (field.has_text or not field.has_numbers)


def category_reader(field: Field, *, has_nulls: bool = False) -> "CategoryReader":
    """`has_nulls`: the file marks its missing values, so no word stands for one."""
    assert isinstance(field, CategoryField)
    return (HashReader if isinstance(field, HashedField) else CategoryReader)(field, has_nulls)


class CategoryReader:
    """Reads one column, a chunk at a time. Errors number the rows within the chunk."""

    def __init__(self, field: CategoryField, has_nulls: bool) -> None:
        self._field, self._gaps = field, frozenset() if has_nulls else MISSING
        self._has_warned = False

    def read(self, cells: Any) -> Any:
        """A category called "NA" or "?" is not missing. A cell that matches none is left as it is."""
        known = self._field.categories
        if known.unseen == "keep" and not (known.values or known.hashed):  # Free text.
            return cells
        encoded = (
            cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        ).dictionary_encode()
        values = []
        for at, cell in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(self._respell(cell))
            except InputError as error:
                row = pc.index(encoded.indices, at).as_py()
                raise InputError(
                    at_row(row) + f", {self._field.label} holds {reprlib.repr(cell)}, " + error.message
                ) from None
        return self._array_of(values, encoded.indices)

    def _array_of(self, values: list[Any], indices: Any) -> Any:
        texts = pa.array([it if isinstance(it, str) else None for it in values], pa.string()).take(indices)
        if self._field.categories.hashed or not self._field.has_numbers:
            return texts
        # Only a union holds both the text and the numbers of a list such as 2, 4, "more".
        cells = [None if isinstance(it, str | None) else it for it in values]
        is_wide = any(isinstance(it, int) and abs(it) >= EXACT_INTEGERS for it in cells)
        numbers = (
            pa.array(cells)
            if is_wide
            else pa.array([it if it is None else float(it) for it in cells], pa.float64())
        )
        return pa.UnionArray.from_sparse(texts.is_null().cast(pa.int8()), [texts, numbers.take(indices)])

    def _respell(self, cell: str) -> Category | None:
        if cell in self._field.codes:
            return cell
        word = plain_form(cell).strip('"')  # Arrow sees no quotes after a space.
        is_gap = word.lower() in self._gaps
        for depth, (form, _) in enumerate(
            COMPARISONS[:1] if is_gap and word in PROGRAMS_GAPS else COMPARISONS
        ):
            if matches := self._by_form[depth].get(form(word)):
                return _the_one(matches)
        if is_gap:
            return None
        if self._field.categories.unseen == "missing":
            self._warn_once(cell, "unseen in training, so it counts as missing")
        return cell

    @cached_property
    def _by_form(self) -> list[dict[str, list[Category]]]:
        tables: list[dict[str, list[Category]]] = [{} for _ in COMPARISONS]
        for table, (_, form) in zip(tables, COMPARISONS, strict=True):
            for value in self._field.categories.values:
                table.setdefault(form(plain_form(str(value)).strip('"')), []).append(value)
        return tables

    def _warn_once(self, cell: str, remark: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"{self._field.label} holds {reprlib.repr(cell)}, {remark}", stacklevel=1)


class HashReader(CategoryReader):
    """A hash cannot be compared loosely, so the likely spellings of a cell are each tried."""

    _field: HashedField

    def _respell(self, cell: str) -> Category | None:
        word = cell.strip().strip('"')
        is_gap, spellings = word.lower() in self._gaps, _typed_spellings(cell, word)
        can_guess = len(self._field._known) <= MOST_GUESSED_HASHES
        if len(spellings) == 1 and not (is_gap or can_guess):
            return cell
        if (known := next(filter(self._field.knows, spellings), None)) is not None:
            return known
        unseen = self._field.categories.unseen
        guesses = _loose_spellings(word) if can_guess and not (is_gap and word in PROGRAMS_GAPS) else []
        if matches := list(filter(self._field.knows, guesses)):
            if unseen == "hash" or len(matches) > 1:  # Its tables have every category of training.
                return _the_one(matches)
            raise InputError(
                f"which may be {matches[0]!r}, or a category that no tree tests; correct the file or, "
                "if it is right, use Parquet"
            )
        if is_gap and (not word or unseen != "missing"):
            return None
        if is_gap:  # It may be a category that no tree tests, so it cannot be refused.
            self._warn_once(cell, "which is read as a category, since CatBoost has no missing one")
        return cell


def _the_one(matches: Sequence[Category]) -> Category:
    if len(matches) > 1:
        raise InputError(
            f"which could be the category {matches[0]!r} or {matches[1]!r}; spell it as training did"
        )
    return matches[0]


def _typed_spellings(cell: str, word: str) -> list[str]:
    """A hash does not say whether training had text, an integer or a Boolean."""
    truths = [TRUTH[word.lower()], word.title(), word.lower()] if word.lower() in TRUTH else []
    whole = [f"{found[1] or ''}{found[2]}", loose_form(word)] if (found := WHOLE.fullmatch(word)) else []
    return list(dict.fromkeys([cell, word, *whole, *truths]))


def _loose_spellings(word: str) -> list[str]:
    if (number := loose_form(word)).isdecimal():
        return [number.zfill(width) for width in range(len(number) + 1, MOST_DIGITS + 1)]
    plain = plain_form(word)
    cases = [plain, plain.lower(), plain.upper(), plain.title(), plain.capitalize()]
    return list(dict.fromkeys([*cases, *(unicodedata.normalize("NFD", it) for it in cases)]))
