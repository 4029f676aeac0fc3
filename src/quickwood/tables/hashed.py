"""Category columns whose model knows only the hashes of their values, as CatBoost's do."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.forest import Categories, Ensemble
from quickwood.forest.arrays import Array
from quickwood.forest.city_hash import category_hash
from quickwood.tables.fields import CategoryField, number_of
from quickwood.tables.native.lookup import Lookup

MOST_REMEMBERED, LONGEST_REMEMBERED = 2**16, 256  # Texts for each column, and characters in each.


class _Codes(dict[Any, float]):
    """What the trees see for any text or integer. Hashing takes microseconds, so texts are remembered."""

    def __init__(self, categories: Categories) -> None:
        self._listed = {value: float(code) for code, value in enumerate(categories.values)}
        self._gives_hashes = categories.unseen == "hash"

    def __contains__(self, value: object) -> bool:
        return isinstance(value, str)

    def __missing__(self, value: Any) -> float:
        if isinstance(value, int | np.integer | np.bool_):  # Not kept as keys, which floats would equal.
            return self[str(int(value))]
        if isinstance(value, bytes):
            return self._of(value)
        if not isinstance(value, str):
            raise KeyError(value)
        code = self._of(value.encode(errors="surrogatepass"))
        if len(self) >= MOST_REMEMBERED:
            self.clear()
        if len(value) <= LONGEST_REMEMBERED:
            self[value] = code
        return code

    def _of(self, text: bytes) -> float:
        hashed = category_hash(text)
        return float(hashed) if self._gives_hashes else self._listed.get(hashed, math.nan)


class HashedField(CategoryField):
    def __init__(self, model: Ensemble, column: int, categories: Categories) -> None:
        super().__init__(model.encoding, column, categories)
        self._model = model
        self.codes = _Codes(categories)
        self.has_text = self.has_numbers = True

    @cached_property
    def lookup(self) -> Lookup | None:
        """Native code finds the texts that are remembered, and leaves all else."""
        return Lookup(self.codes, {}, is_fixed=False)

    def translate(self, value: Any) -> float | None:
        try:
            return self.codes[value]
        except (KeyError, TypeError):
            return None

    def read_numbers(self, values: Array, first_row: int) -> Array:
        if values.dtype.kind == "f" and len(values):
            row = int(np.isnan(values).argmax())  # A gap is what makes a frame's integers floats.
            raise self.refusal(values[row], first_row + row)
        distinct, positions = np.unique(values, return_inverse=True)
        return self._read_usual(distinct.tolist())[positions]

    def knows(self, text: str) -> bool:
        """As far as the model tells: it keeps only the categories that its trees can tell apart."""
        hashed = category_hash(text.encode(errors="surrogatepass"))
        return bool(self._known.searchsorted(hashed) < self._known.searchsorted(hashed, "right"))

    @cached_property
    def _known(self) -> Array:
        return self._model.known_hashes(self._column)

    def _objection(self, value: Any) -> str:
        number = number_of(value)
        if number is not None and math.isnan(number):
            return "which is missing, and CatBoost has no missing category; fill it as training did"
        return "and CatBoost takes only text and integers as categories"
