"""Finding the floats at which a function crosses some levels, by calling it.

Floats are in the order of their bits, so 64 halvings find the last one on a level's near side, whatever the
function's rounding. All levels are sought at once, and one call makes several halvings if they are few.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from quickwood.forest.arrays import Array

# From the numbers of some searches, ascending, and a float for each, to the function's values there.
Images = Callable[[Array, Array], Array]

# Beside a crossing, floats are tried at these distances: each of the first, and then a quarter further each.
DISTANCES = np.unique(np.r_[1:9, np.round(8 * 1.25 ** np.arange(184))].astype(np.int64))
DISTANCES_AT_ONCE = 16
# Rounding errs by a few units in the last place, so it cannot turn back once it has taken this many values.
SETTLED_CHANGES = 12
# A call of a step that works on frames costs milliseconds, about as much as this many more values do.
VALUES_AT_ONCE, MOST_HALVINGS_AT_ONCE = 2**16, 6


def crossings(images: Images, ends: Array, levels: Array, wavers: bool) -> tuple[Array, Array]:
    """Return each float after which the function passes a level, with the number of that search.

    `ends`, of shape (n_searches, 2) and the function's dtype, bounds each search. Unless it `wavers`, the
    function is monotone there.
    """
    search = _Search(images, levels, ends.dtype)
    which, (low, high) = np.arange(len(levels)), _ordinals(ends).T
    if len(which):
        crosses = search.is_low(which, low) != search.is_low(which, high)
        which, low, high = which[crosses], low[crosses], high[crosses]
    found = search.bisect(which, low, high)
    if wavers and len(which):
        near = [search.turns(which, found, low, -1), search.turns(which, found + 1, high, 1)]
        others, first, second = map(np.concatenate, zip(*near, strict=True))
        order = np.argsort(others, kind="stable")
        brackets = np.minimum(first, second)[order], np.maximum(first, second)[order]
        which, found = (
            np.append(which, others[order]),
            np.append(found, search.bisect(others[order], *brackets)),
        )
    return which, _floats(found, ends.dtype).astype(np.float64)


def _ordinals(floats: Array) -> Array:
    """Number floats in order, with both zeros as 0."""
    sizes = np.ascontiguousarray(abs(floats)).view(f"i{floats.itemsize}").astype(np.int64)
    return np.where(floats < 0, -sizes, sizes)


def _floats(ordinals: Array, dtype: np.dtype[Any]) -> Array:
    sizes = abs(ordinals).astype(f"i{dtype.itemsize}").view(dtype)
    return np.where(ordinals < 0, -sizes, sizes)


class _Search:
    """Its arguments number floats as `_ordinals` does."""

    def __init__(self, images: Images, levels: Array, dtype: np.dtype[Any]) -> None:
        self._images, self._levels, self._dtype = images, levels, dtype

    def at(self, which: Array, places: Array) -> Array:
        return self._images(which, _floats(places, self._dtype))

    def is_low(self, which: Array, places: Array) -> Array:
        is_low: Array = self.at(which, places) <= self._levels[which]
        return is_low

    def bisect(self, which: Array, low: Array, high: Array) -> Array:
        """Return the last place that is on the side of `low`, where `high` is not."""
        side = self.is_low(which, low) if len(which) else low
        n_halvings = int(np.clip(np.log2(VALUES_AT_ONCE / max(len(which), 1)), 1, MOST_HALVINGS_AT_ONCE))
        searches = np.arange(len(which))
        while np.any(low + 1 < high):
            places = np.stack([low, high], axis=1)
            for _ in range(n_halvings):
                near, far = places[:, :-1], places[:, 1:]
                middles = (near >> 1) + (far >> 1) + (near & far & 1)
                places = np.c_[np.stack([near, middles], axis=2).reshape(len(which), -1), high]
            inner = places[:, 1:-1]
            sides = self.is_low(which.repeat(inner.shape[1]), inner.ravel()).reshape(inner.shape)
            last = np.c_[sides != side[:, None], np.ones(len(which), bool)].argmax(axis=1)
            low, high = places[searches, last], places[searches, last + 1]
        return low

    def turns(self, which: Array, start: Array, end: Array, direction: int) -> tuple[Array, Array, Array]:
        """Walk from `start` towards `end`. Return searches, and pairs of places on different sides."""
        found: list[tuple[Array, Array, Array]] = []
        n_changes = np.zeros(len(which), int)
        for first in range(0, len(DISTANCES), DISTANCES_AT_ONCE):
            distances = np.append(0, DISTANCES)[first : first + DISTANCES_AT_ONCE + 1]
            room = (
                abs((end >> 1) - (start >> 1)).clip(1, 2**61) * 2 - 2
            )  # The whole way may not fit in int64.
            places = start[:, None] + direction * np.minimum(distances, room[:, None])
            values = self.at(which.repeat(len(distances)), places.ravel()).reshape(places.shape)
            is_low = values <= self._levels[which, None]
            search, step = np.nonzero(is_low[:, 1:] != is_low[:, :-1])
            found.append((which[search], places[search, step], places[search, step + 1]))
            n_changes += np.count_nonzero(values[:, 1:] != values[:, :-1], axis=1)
            goes_on = (n_changes < SETTLED_CHANGES) & (distances[-1] < room)
            which, start, end, n_changes = which[goes_on], start[goes_on], end[goes_on], n_changes[goes_on]
            if not len(which):
                break
        searches, near, far = map(np.concatenate, zip(*found, strict=True))
        return searches, near, far
