"""LightGBM's text format: a header and then trees, each a block of `key=value` lines, and a trailer."""

import array
import json
import re
from dataclasses import dataclass
from itertools import compress, repeat
from typing import Any, Self

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest.arrays import Array, expect
from quickwood.importers.document import decode, field_names, is_count, require_known

CATEGORIES_KEY = "pandas_categorical:"
TRAILER = re.compile(rf"\n(end of trees|feature[ _]importances:|parameters:|{CATEGORIES_KEY})")
LAST_LINE = re.compile(r"\nshrinkage=\S+\n")
TRUNCATED = "the model is truncated"
MOST_DIGITS = 15  # Float64 holds every whole number of so many.

HEADER_FIELDS = field_names(
    """average_output feature_infos feature_names label_index max_feature_idx monotone_constraints num_class
    num_tree_per_iteration objective tree tree_sizes version"""
)
TREE_FIELDS = field_names(
    """cat_boundaries cat_threshold decision_type internal_count internal_value internal_weight is_linear
    leaf_coeff leaf_const leaf_count leaf_features leaf_value leaf_weight left_child num_cat num_features
    num_leaves right_child shrinkage split_feature split_gain threshold"""
)


def text_of(data: bytes) -> str:
    """Return a file's text, without the line ends and trailing spaces that an editor may have given it."""
    text = decode(data, "the model").lstrip()
    # Not `splitlines`: a column's name may hold a character at which it would split.
    lines = text.split("\n" if "\n" in text.rstrip() else "\r")
    return "\n".join(line.rstrip(" \r\n") for line in lines)


class Block:
    """The header, or one tree."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        lines = map(str.partition, filter(str.strip, text.split("\n")), repeat("="))
        self.fields = {key: value for key, _, value in lines}

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def text(self, key: str) -> str:
        if key not in self.fields:
            raise DamageError(f"{self.name} has no {key!r}")
        return self.fields[key]

    def count(self, key: str) -> int:
        text = self.text(key).strip()
        if not is_count(text):
            raise DamageError(f"{key!r} of {self.name} is not a whole number")
        return int(text)


def join(blocks: list[Block], key: str, counts: Array, kind: type[int] | type[float]) -> Array:
    """Return one field of several blocks, each of which must hold its count of numbers."""
    texts = [block.fields.get(key, "") for block in compress(blocks, counts.tolist())]
    if not any("." in text for text in texts):
        fits = np.array_equal([text.count(" ") + 1 for text in texts], counts[counts != 0])
        if fits and (plain := _plain_integers(" ".join(texts))) is not None:
            return plain.astype(np.int64 if kind is int else np.float64, copy=False)
    numbers: array.array[Any] = array.array("q" if kind is int else "d")
    for block, count in zip(blocks, counts.tolist(), strict=True):
        words = block.text(key).split() if count else []
        if len(words) != count:
            raise DamageError(f"{key!r} of {block.name} has {len(words)} values; expected {count}")
        try:
            numbers.fromlist(list(map(kind, words)))
        except (ValueError, OverflowError):
            expected = "whole numbers" if kind is int else "numbers"
            raise DamageError(f"{key!r} of {block.name} is not a list of {expected}") from None
    return np.asarray(numbers)


def _plain_integers(text: str) -> Array | None:
    """Read whole numbers with one space between them, as most of a model's are. None for any other text."""
    characters = np.frombuffer(f" {text} ".encode(errors="replace"), np.uint8)
    spaces = np.flatnonzero(characters == ord(" "))
    is_negative = characters[spaces[:-1] + 1] == ord("-")
    n_digits = np.diff(spaces) - 1 - is_negative
    digits = characters - np.uint8(ord("0"))
    if np.count_nonzero(digits < 10) != n_digits.sum() or n_digits.min() < 1 or n_digits.max() > MOST_DIGITS:
        return None
    numbers = digits[spaces[1:] - 1].astype(np.int64)
    for place in range(1, n_digits.max()):
        longer = np.flatnonzero(n_digits > place)
        numbers[longer] += digits[spaces[longer + 1] - 1 - place].astype(np.int64) * 10**place
    # As a float, -0 keeps its sign.
    return None if np.any(is_negative & (numbers == 0)) else np.where(is_negative, -numbers, numbers)


@dataclass(frozen=True)
class ModelText:
    header: Block
    trees: list[Block]
    trailer: str

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.replace("\r\n", "\n")
        end = TRAILER.search(text)
        body, trailer = (text[: end.start()], text[end.start() :]) if end else (text, "")
        first, *rest = body.split("\nTree=")
        header = Block(first, "the header")
        n_claimed = len(header.text("tree_sizes").split()) if "tree_sizes" in header else None
        # Format v2 may stop after its last tree. The count and that tree's last line then show it whole.
        may_stop = header.fields.get("version") == "v2" and n_claimed == len(rest)
        expect(end or (may_stop and LAST_LINE.search(rest[-1] if rest else "")), TRUNCATED)
        expect("\nparameters:" not in trailer or "\nend of parameters" in trailer, TRUNCATED)
        last_line = trailer.rstrip().rpartition("\n")[2]
        expect(not (last_line and CATEGORIES_KEY.startswith(last_line)), TRUNCATED)
        expect(n_claimed in (None, len(rest)), f"the model claims {n_claimed} trees but holds {len(rest)}")
        trees = [Block(tree.partition("\n")[2], f"tree {index}") for index, tree in enumerate(rest)]
        return cls(header, trees, trailer)

    def require_known_fields(self) -> None:
        """The trailer holds importances and training's parameters, which LightGBM's predictor never reads."""
        require_known(self.header.fields, HEADER_FIELDS, self.header.name)
        for tree in self.trees:
            require_known(tree.fields, TREE_FIELDS, tree.name)

    @property
    def has_end_line(self) -> bool:
        """Releases from 2.2 write one."""
        return self.trailer.startswith("\nend of trees")

    def category_lists(self) -> object:
        """Return the parsed `pandas_categorical` line; None if the model was not trained on a frame."""
        _, found, line = self.trailer.rpartition(f"\n{CATEGORIES_KEY}")
        try:
            return json.loads(line) if found else None
        except (ValueError, RecursionError):
            raise DamageError("the 'pandas_categorical' line is damaged or truncated") from None
