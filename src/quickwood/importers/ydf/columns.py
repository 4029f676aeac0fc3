"""The data spec: each column's name and type, its categories, and the boundaries of its bins."""

import re
from enum import IntEnum

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import Categories
from quickwood.forest.arrays import Array, expect, offsets_of, require_within
from quickwood.forest.reduction import MAX_OUTPUTS
from quickwood.importers.ydf.wire import Messages


class Kind(IntEnum):
    NUMERICAL = 1
    CATEGORICAL = 4
    BOOLEAN = 7
    DISCRETIZED = 9


REFUSED_KINDS = {
    2: "a numerical set",
    3: "a numerical list",
    5: "a categorical set (text)",
    6: "a categorical list (text)",
    8: "text",
    10: "a hash",
    11: "a vector sequence (an embedding)",
}
INTEGER_DTYPES = range(1, 9)
TRUTHS = {"false": 0, "true": 1}


class Columns:
    """Every column of the training data, numbered as splits number them. Some are the model's `inputs`."""

    def __init__(self, data_spec: Messages, inputs: Array) -> None:
        columns, _ = data_spec.only((1, 2, 3), "the data spec").messages(1)
        columns.only(range(1, 14), "a column")
        columns.message(5).only((1, 2, 3, 4), "a numerical column")
        columns.message(9).only((1, 2), "a Boolean column")
        self.kind, self.names, self._dtype = columns.integer(1), columns.text(2), columns.integer(12)
        require_within(inputs, 0, len(columns), "column")
        expect(len(np.unique(inputs)) == len(inputs), "the model lists an input column twice")
        self.inputs = inputs
        for column in inputs[~np.isin(self.kind[inputs], list(Kind))]:
            what = REFUSED_KINDS.get(self.kind[column], f"of the unknown type {self.kind[column]}")
            raise ModelError(
                f"column {self.names[column]!r} is {what}, which is not supported; train without that column"
            )

        categorical = columns.message(6).only((1, 2, 3, 4, 5, 7, 8), "a categorical column")
        for column in inputs[categorical.integer(8)[inputs] != 0]:
            raise ModelError(
                f"TensorFlow Decision Forests added 1 to the codes of column {self.names[column]!r} in "
                "training, so a code could mean two things; train on that column as text, or with YDF"
            )
        self.n_categories = categorical.integer(2)  # With the first, which stands for every unseen value.
        self.holds_codes = categorical.integer(5) != 0
        self._entries, owner = categorical.messages(7)
        self._word_start = offsets_of(np.bincount(owner, minlength=len(columns)))

        self._boundaries, owner = (
            columns.message(8).only((1, 2, 3, 4), "a binned column").items(1, np.float32)
        )
        self._boundary_start = offsets_of(np.bincount(owner, minlength=len(columns)))

    @property
    def gap_code(self) -> Array:
        """For each column, the code of the value that YDF reads as missing: -1, or the empty text."""
        return np.where(self.holds_codes, -1, self.n_categories)

    def positions_of(self, columns: Array) -> Array:
        """Return where each of these columns is among the inputs."""
        require_within(columns, 0, len(self.kind), "column")
        position = np.full(len(self.kind), -1)
        position[self.inputs] = np.arange(len(self.inputs))
        found: Array = position[columns]
        expect(np.all(found >= 0), "a split tests a column that is not an input")
        return found

    def lower_boundaries(self, columns: Array, bins: Array) -> Array:
        """Return the least value of a bin of each of these columns."""
        n_boundaries = np.diff(self._boundary_start)[columns]
        expect(np.all((bins > 0) & (bins <= n_boundaries)), "a split tests a bin that its column lacks")
        boundaries: Array = self._boundaries[self._boundary_start[columns] + bins - 1]
        return boundaries

    def categories(self) -> dict[int, Categories]:
        """Return the lists of the inputs, by position."""
        is_listed = (self.kind == Kind.CATEGORICAL) & ~self.holds_codes
        return {at: self._categories_of(column) for at, column in enumerate(self.inputs) if is_listed[column]}

    def classes_of(self, label: int) -> Array:
        """Return a label's classes as YDF gives them, which is as text."""
        require_within(np.array([label]), 0, len(self.kind), "label column")
        expect(self.kind[label] == Kind.CATEGORICAL, "the classifier's label is not categorical")
        n_classes = int(self.n_categories[label]) - 1
        expect(0 < n_classes <= MAX_OUTPUTS, f"the model claims {n_classes} classes")
        if self.holds_codes[label]:
            return np.array([str(code + 1) for code in range(n_classes)])
        return np.array(self._vocabulary_of(label)[1:])

    def _categories_of(self, column: int) -> Categories:
        unseen, *words = self._vocabulary_of(column)
        # YDF spells integers and Booleans as text. Booleans with gaps reach it as objects, like text.
        if set(words) == set(TRUTHS):
            numbers = [TRUTHS[word] for word in words]
        elif self._dtype[column] in INTEGER_DTYPES and all(re.fullmatch("-?[0-9]{1,20}", it) for it in words):
            numbers = [int(word) for word in words]
        else:
            return Categories((unseen, *words, ""), unseen="first")
        unlisted = min(set(range(len(numbers) + 1)).difference(numbers))
        return Categories((unlisted, *numbers), unseen="first", numbers_are_codes=False)

    def _vocabulary_of(self, column: int) -> list[str]:
        entries = self._entries.take(np.arange(*self._word_start[column : column + 2]))
        words, codes = entries.text(1), entries.message(2).only((1, 2), "a category").integer(1)
        is_whole = len(words) == self.n_categories[column] > 0 and sorted(codes) == [*range(len(words))]
        expect(is_whole, f"the categories of column {self.names[column]!r} are damaged")
        return [words[at] for at in np.argsort(codes)]
