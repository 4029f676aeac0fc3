"""What Bolt's compact layouts save.

The plain layout has the same entries and slots, with a byte for each bit of a mask or of its value, and 32
bits for every number. Each of its slots holds a result and the number of its entry.
"""

from typing import Any

import numpy as np

from quickwood.cpu.bolt.engine import BoltEngine
from quickwood.cpu.caches import TYPICAL_CORE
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
    "common": "masks",
    "common_start": "masks",
    "uncommon": "feature_values",
    "uncommon_start": "feature_values",
    "part_group_start": "entry_ids",
    "entry_table_start": "entry_ids",
    "table_start": "entry_ids",
}  # The rest lead from a key to its leaves.


def compression_of(
    forest: Forest, engine: BoltEngine, target: Target, dtype: np.dtype[Any] = FLOAT32
) -> dict[str, Any]:
    """Return the counts and sizes of the layout for rows of this dtype, as plain data."""
    blob = Blob()
    splits = Splits(forest, comparison_dtype(forest, dtype))
    encoder = Encoder(splits, dtype, blob)
    layout = engine.lay_out(
        Context(splits, target, TYPICAL_CORE, encoder, LeafSums(splits, encoder, blob), blob)
    )
    compressed = engine.compressed(splits)
    paths, clusters = compressed.paths, compressed.clusters
    n_keys = sum(len(cluster.subtrees) << len(cluster.uncommon) for cluster in clusters)
    mask_bytes = len(clusters) * len(paths.comparison_node)
    plain = {
        "masks": mask_bytes,
        "feature_values": mask_bytes + PLAIN_NUMBER_BYTES * sum(len(it.uncommon) for it in clusters),
        "results": PLAIN_NUMBER_BYTES * n_keys,
        "entry_ids": PLAIN_NUMBER_BYTES * n_keys,
    }
    sizes = {name: {"compact": 0, "plain": n_bytes} for name, n_bytes in plain.items()}
    for name, array in (layout.dictionary.arrays | layout.tables.arrays).items():
        sizes[KIND_OF_ARRAY.get(name, "results")]["compact"] += array.nbytes
    sizes["total"] = {form: sum(it[form] for it in sizes.values()) for form in ("compact", "plain")}
    return {
        "cluster_threshold": engine.options._threshold,
        "n_paths": splits.trees.n_leaves,
        "n_shared_paths": len(paths.literals) - len(set(paths.literals)),
        "n_entries": len(clusters),
        "n_keys": n_keys,
        "bytes": sizes,
    }
