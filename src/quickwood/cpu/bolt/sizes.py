"""What Bolt's compact layouts save.

The plain layout has the same entries and slots, with a byte for each bit of a mask or of its value, and 32
bits for every number.
"""

from typing import Any

import numpy as np

from quickwood.cpu.bolt.engine import BoltEngine
from quickwood.cpu.encode import Encoder
from quickwood.cpu.engine import Context
from quickwood.cpu.reducers import LeafSums
from quickwood.forest import Forest
from quickwood.forest.arrays import FLOAT32
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.blob import Blob
from quickwood.jit.target import Target

PLAIN_NUMBER_BYTES = 4
KIND_OF_ARRAY = {
    "term_masks": "masks",
    "term_words": "masks",
    "live_entries": "masks",
    "term_values": "feature_values",
    "key_bits": "feature_values",
    "tags": "entry_ids",
    "bloom": "bloom_filter",
}  # The rest lead from a slot to its leaves.


def compression_of(
    forest: Forest, engine: BoltEngine, target: Target, dtype: np.dtype[Any] = FLOAT32
) -> dict[str, Any]:
    """Return the counts and sizes of the layout for rows of this dtype, as plain data."""
    blob = Blob()
    splits = Splits(forest, comparison_dtype(forest, dtype))
    encoder = Encoder(splits, dtype, blob)
    layout = engine.lay_out(Context(splits, target, encoder, LeafSums(splits, encoder, blob), blob))
    compressed = engine.compressed(splits)
    paths, clusters = compressed.paths, compressed.clusters
    sizes = {
        name: {"compact": 0, "plain": 0}
        for name in ("masks", "feature_values", "results", "entry_ids", "bloom_filter")
    }
    for name, array in (layout.dictionary.arrays | layout.table.arrays | layout.pairs).items():
        size = sizes[KIND_OF_ARRAY.get(name, "results")]
        size["compact"] += array.nbytes
        size["plain"] += array.size * max(array.itemsize, PLAIN_NUMBER_BYTES)
    sizes["masks"]["plain"] = len(clusters) * len(paths.comparison_node)
    sizes["feature_values"]["plain"] = sizes["masks"]["plain"] + (
        PLAIN_NUMBER_BYTES * len(clusters) * clusters.threshold
    )
    sizes["total"] = {form: sum(it[form] for it in sizes.values()) for form in ("compact", "plain")}
    return {
        "cluster_threshold": clusters.threshold,
        "n_paths": len(paths.leaves),
        "n_shared_paths": len(paths.leaves) - len(paths.literals),
        "n_entries": len(clusters),
        "n_keys": layout.table.n_keys,
        "bytes": sizes,
    }
