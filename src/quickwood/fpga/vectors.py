"""Rows for a test bench, as words."""

from collections import defaultdict

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.fpga.numbers.twin import Twin

MISSING_SHARE = 0.05


def edge_words(twin: Twin, n_rows: int, seed: int = 0) -> Array:
    """Return rows in which each value lies on one side or the other of a cut, or is extreme or missing."""
    word, encoding, random = twin.inputs.word, twin.forest.encoding, np.random.default_rng(seed)
    keys = defaultdict[int, set[int]](lambda: {*word.key_range, word.zero_key})
    for decision in filter(None, twin.decisions):
        keys[decision.column].update(key for cut in decision.cuts for key in (cut - 1, cut))
    words = np.zeros((n_rows, encoding.n_columns), np.int64)
    for column in twin.forest.used_columns.tolist():
        words[:, column] = word.words_of(random.choice(sorted(keys[column]), n_rows))
    if word.has_missing and encoding.allows_missing:
        # A NaN may have either sign.
        missing = twin.inputs.words_of(np.copysign(np.nan, random.normal(size=words.shape)))
        np.copyto(words, missing, where=random.random(words.shape) < MISSING_SHARE)
    return words
