"""The example that opens each algorithm's module shows the layout that the algorithm makes."""

import numpy as np
import pytest

from quickwood.cpu.bitslice.circuits import circuits_of
from quickwood.cpu.bitslice.wires import Wires
from quickwood.cpu.bolt.engine import compress
from quickwood.cpu.bolt.table import pack_slots
from quickwood.cpu.planner import ENGINES, kernel_name
from quickwood.cpu.quickscorer.engine import QuickScorer
from quickwood.cpu.quickscorer.ranks import SIGN
from quickwood.cpu.walk.vectorized import VectorizedWalk
from quickwood.forest import Encoding, Forest, Link, Output, Reduction, assemble_trees
from quickwood.forest.layouts import pair_siblings
from quickwood.forest.splits import Splits
from quickwood.jit.target import AVX2, host_targets
from tests.cpu.kernels import F32, Runner

ROWS = np.array([(3, 1), (4, 9), (7, 4), (9, 8)], F32)


def one_tree(feature, threshold, right):
    """The nodes are in preorder, and each leaf's value is its number."""
    feature = np.array(feature)
    trees = assemble_trees(
        node_counts=np.array([len(feature)]),
        tree_output=np.zeros(1, int),
        left=np.where(feature < 0, -1, np.arange(len(feature)) + 1),
        right=np.array(right),
        feature=feature,
        threshold=np.array(threshold, float),
        missing_left=np.zeros(len(feature), bool),
        leaf_value=np.arange(np.sum(feature < 0), dtype=F32)[:, None],
    )
    encoding = Encoding(n_columns=2, feature_column=np.arange(2), feature_rule=np.zeros(2, int))
    return Splits(
        Forest(encoding=encoding, trees=trees, reduction=Reduction(np.zeros(1, F32)), link=Link()), F32
    )


FOUR_LEAVES = one_tree([0, 1, -1, -1, 1, -1, -1], [5, 2, 0, 0, 6, 0, 0], [4, 3, -1, -1, 6, -1, -1])
THREE_LEAVES = one_tree([0, 1, -1, -1, -1], [5, 2, 0, 0, 0], [4, 3, -1, -1, -1])


def array_of(engine, splits, name, dtype):
    """Return the blob from the start of one of its arrays."""
    program = engine.build(splits, AVX2, F32, Output.RAW)
    return program.blob[program.blob.view(np.int64)[program.header.index(name)] :].view(dtype)


@pytest.mark.parametrize("engine", ENGINES, ids=kernel_name)
def test_the_rows_reach_their_leaves(engine):
    for splits, leaves in ((FOUR_LEAVES, [0, 1, 2, 3]), (THREE_LEAVES, [0, 1, 2, 2])):
        assert Runner(engine, host_targets()[0], splits.forest, F32)(ROWS).ravel().tolist() == leaves


def test_bitslice_codes():
    trees = FOUR_LEAVES.trees
    assert circuits_of(trees, Wires(512), two_level=False).leaf_code.tolist() == [0, 2, 1, 3]
    assert circuits_of(trees, Wires(512), two_level=True).leaf_code.tolist() == [0, 1, 3, 2]  # Always gates.


def test_quickscorer_steps():
    steps = array_of(QuickScorer(), FOUR_LEAVES, "steps", np.uint8)[: 3 * 3 * 64].reshape(3, 3, 64)
    steps[:, 1:] ^= SIGN
    assert steps[:, :, 0].tolist() == [[1, 0, 0], [0, 0, 0], [1, 1, 2]]  # B, A and C: channel, rank, lowest.


def test_interleaved_nodes():
    _, position, jump = pair_siblings(THREE_LEAVES)
    assert (position.tolist(), jump.tolist()) == ([1, 2, 4, 5, 3], [1, 2, 0, 0, 0])


def test_vectorized_levels():
    assert array_of(VectorizedWalk(), THREE_LEAVES, "thresholds", F32)[1:4].tolist() == [5, 2, np.inf]
    assert array_of(VectorizedWalk(), THREE_LEAVES, "payloads", np.int32)[:3].tolist() == [0, 1, 2]


def test_bolt_clusters():
    clusters = compress(FOUR_LEAVES, threshold=1).clusters  # A, B and C are 0, 1 and 2.
    assert [(it.common, it.uncommon) for it in clusters] == [([0], [1]), ([1], [2])]
    assert [subtree.leaves for it in clusters for subtree in it.subtrees] == [[0, 1], [2, 3]]


def test_bolt_slots():
    ((subtree,),) = (it.subtrees for it in compress(THREE_LEAVES, threshold=2).clusters)
    assert pack_slots(subtree.shape).tolist() == [0 | 2 << 2 | 1 << 4 | 2 << 6]
