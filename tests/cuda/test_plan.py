"""Launches at a large card's limits, which the host device's own small ones would hide."""

from types import SimpleNamespace

import numpy as np
import pytest

from quickwood.cuda.plan import LaunchSettings, Plan, tile_trees
from quickwood.cuda.runner import ForestRunner
from quickwood.cuda.streaming import chunk_rows
from quickwood.forest import Output
from quickwood.forest.splits import Splits
from tests.cuda.host_device import H100
from tests.forests import random_forest

F32 = np.dtype(np.float32)


@pytest.mark.parametrize("n_trees", [100, 1000, 5000])
def test_a_large_batchs_chunks_fill_the_card_however_many_trees(n_trees):
    forest, settings = random_forest(0, leaves=[4] * n_trees, n_columns=28), LaunchSettings()
    runner = ForestRunner(forest, SimpleNamespace(limits=H100), settings)
    n_rows = chunk_rows(runner, Output.PROBABILITIES, F32, 120, settings)
    assert n_rows > 1024 * H100.n_multiprocessors
    assert runner.plan.launch(n_rows).kernel != "by-tree"


def test_a_forest_without_splits_has_room_for_the_rank_that_padding_reads():
    splits = Splits(random_forest(0, leaves=[1, 1]), F32)
    launch = Plan(splits, H100, LaunchSettings(kernel="shallow")).many
    assert launch.shared_bytes == tile_trees(splits) * 32 + 4 * launch.threads
