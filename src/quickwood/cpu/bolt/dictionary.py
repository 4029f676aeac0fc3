"""Step 2: the rows that match each entry of the dictionary, and their keys.

An entry lists the words (see `comparisons`) of its common literals, and of its uncommon comparisons going
right. The AND of the first is the rows that match. If there are any, the second are transposed into a key for
each row. With a tile of four rows:

    common     A goes left    1  1  0  1
               B goes right   0  1  1  1      match   no  yes  no  yes
    uncommon   C goes right   1  0  0  1
               D goes right   1  1  0  0      key          2        1

Entries lie in vector lanes, in *groups* of about one length, which `ALWAYS` fills up. A *part* is a run of
clusters, which being neighbours use only some of the comparisons.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, zip_longest

import numpy as np

from quickwood.cpu.bolt.comparisons import ALWAYS, NEVER, TILE_ROWS, WORD, Comparisons
from quickwood.cpu.bolt.paths import Cluster
from quickwood.cpu.program import Call
from quickwood.forest.arrays import offsets_of
from quickwood.jit.blob import Blob, least_width
from quickwood.jit.shuffles import bits_to_mask
from quickwood.jit.values import Pointer, Value

GROUP_ENTRIES = 16
NO_ENTRY = Cluster([NEVER], [], [])


def divide(clusters: Sequence[Cluster], weights: Sequence[float], n_parts: int) -> list[Sequence[Cluster]]:
    """Cut the clusters into runs of about equal weight."""
    middles = np.cumsum(weights) - np.divide(weights, 2)
    cuts = np.searchsorted(middles, sum(weights) * np.arange(1, n_parts) / n_parts).tolist()
    return [clusters[start:stop] for start, stop in pairwise([0, *cuts, len(clusters)])]


def _groups_of(part: Sequence[Cluster]) -> list[list[Cluster]]:
    entries = sorted(part, key=lambda cluster: -len(cluster.common)) + [NO_ENTRY] * (
        -len(part) % GROUP_ENTRIES
    )
    return [entries[first : first + GROUP_ENTRIES] for first in range(0, len(entries), GROUP_ENTRIES)]


def _common_of(group: list[Cluster]) -> list[int]:
    """Return each entry's first common literal, then each one's second, and so on."""
    return [it for level in zip_longest(*(entry.common for entry in group), fillvalue=ALWAYS) for it in level]


class Dictionary:
    """`subtrees` has those of all entries, in the order in which their tables are numbered."""

    def __init__(self, parts: Sequence[Sequence[Cluster]], comparisons: Comparisons, blob: Blob) -> None:
        groups = [_groups_of(part) for part in parts]
        entries = [entry for own in groups for group in own for entry in group]
        self.subtrees = [subtree for entry in entries for subtree in entry.subtrees]
        self._key_dtype = np.uint8 if all(len(entry.uncommon) <= 8 for entry in entries) else np.uint16
        common, uncommon, group_sizes = [], [], list[int]()
        for part, own in enumerate(groups):
            literals = [*map(_common_of, own)]
            highest_first = [2 * it + 1 for entry in chain(*own) for it in reversed(entry.uncommon)]
            common.append(comparisons.words_of(part, [*chain(*literals)]))
            uncommon.append(comparisons.words_of(part, highest_first))
            group_sizes += map(len, literals)
        counts = {
            "part_group_start": [*map(len, groups)],
            "common_start": group_sizes,
            "uncommon_start": [len(entry.uncommon) for entry in entries],
            "entry_table_start": [len(entry.subtrees) for entry in entries],
        }
        arrays = {name: offsets_of(np.array(sizes, np.int64)) for name, sizes in counts.items()}
        arrays |= {"common": np.concatenate(common), "uncommon": np.concatenate(uncommon)}
        self.arrays = {name: least_width(array) for name, array in arrays.items()}
        blob.add(**self.arrays)

    def scan(self, call: Call, part: Value, n_rows: Value) -> Iterator[tuple[Value, Value, Pointer]]:
        """Yield each table of each entry that some rows match, with those rows' word and their keys."""
        kernel, words = call.kernel, call.array("words")
        matches, keys = kernel.stack(GROUP_ENTRIES, WORD), kernel.stack(TILE_ROWS, self._key_dtype)

        def span(name: str, at: Value, step: int = 1) -> Iterator[Value]:
            return kernel.range(call.array(name)[at], call.array(name)[at + 1], step)

        for group in span("part_group_start", part):
            matching = kernel.variable(((1 << n_rows) - 1).to(WORD).spread(GROUP_ENTRIES))
            for first in span("common_start", group, GROUP_ENTRIES):
                matching.value &= words.gather_listed(call.array("common") + first, GROUP_ENTRIES)
            matches[0] = matching.value
            for lane in kernel.set_bits((matching.value != 0).view(np.uint16)):
                entry = group * GROUP_ENTRIES + lane
                key = kernel.variable(kernel.constant(0, self._key_dtype, TILE_ROWS))
                for at in span("uncommon_start", entry):
                    goes_right = bits_to_mask(words[call.array("uncommon")[at]])
                    key.value += key.value + goes_right.to(self._key_dtype)
                keys[0] = key.value
                for table in span("entry_table_start", entry):
                    yield table, matches[lane], keys
