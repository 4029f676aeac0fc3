"""Out-of-bag scores: the back end finds each row's leaves, and the bags, drawn again, pick among them."""

import numpy as np

from quickwood.cuda.plan import LaunchSettings
from quickwood.cuda.runner import Addresses, DeviceRows, ForestRunner
from quickwood.cuda.streaming import chunk_rows
from quickwood.forest import Forest, Output
from quickwood.forest.arrays import Array
from quickwood.train.cuda.job import Job, draw_bags, n_warps
from quickwood.train.table import Table


def score_out_of_bag(job: Job, forest: Forest, table: Table) -> tuple[Array, Array]:
    trees, dtype, settings = forest.trees, table.dtype, LaunchSettings()
    n_trees, n_outputs = trees.n_trees, trees.leaf_width
    runner = ForestRunner(forest.with_leaves_in_order(), job.device, settings)
    per_row = {
        "rows": table.n_features * dtype.itemsize,
        "found": n_trees,
        "scores": n_outputs,
        "n_voters": 1,
    }
    step = min(chunk_rows(runner, Output.LEAVES, job.bytes_of(per_row), settings), table.n_rows)
    job.values.update(n_trees=n_trees, n_outputs=n_outputs)
    job.upload(leaf_values=trees.leaf_value)
    job.allocate(
        flags=n_trees * job.values["n_words"],
        **{name: step * length for name, length in per_row.items()},
    )
    draw_bags(job, range(n_trees))
    # A trained forest refuses no value, so no kernel sets the flag of suspects.
    to = Addresses(out=job.values["found"], scratch=0, suspect=0)
    scores, n_voters = np.empty((table.n_rows, n_outputs)), np.empty(table.n_rows, np.int64)
    try:
        for begin, block in table.blocks():
            for first in range(0, len(block), step):
                rows = np.ascontiguousarray(block[first : first + step])
                own = slice(begin + first, begin + first + len(rows))
                job.write("rows", rows.view(np.uint8))
                strides = rows.shape[1] * rows.itemsize, rows.itemsize
                runner.enqueue(
                    job.stream, Output.LEAVES, DeviceRows(job.values["rows"], len(rows), strides, dtype), to
                )
                job.values.update(first_row=own.start, block_rows=len(rows))
                job.launch("add_out_of_bag", n_warps(len(rows) * n_outputs))
                scores[own], n_voters[own] = (
                    job.read("scores", len(rows), n_outputs),
                    job.read("n_voters", len(rows)),
                )
    finally:
        job.wait()  # Before the runner's memory goes.
    return scores, n_voters
