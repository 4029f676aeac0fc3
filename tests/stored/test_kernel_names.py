"""The names that release 0.1.0 stored select the kernels that they did. `record_kernels.py` stored them."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import quickwood as qw
from quickwood.cpu.bitslice.engine import Bitslice
from quickwood.cpu.quickscorer.engine import QuickScorer
from quickwood.cpu.walk.interleaved import InterleavedWalk
from quickwood.cpu.walk.vectorized import VectorizedWalk
from quickwood.jit.target import AVX2, host_targets
from tests.forests import assert_same_bits
from tests.stored.record_kernels import pretend_hardware

STORED = dict(np.load(Path(__file__).with_name("kernels-0.1.0.npz")))
KERNELS = {
    "bitslice:narrow": Bitslice(tile_rows=256),
    "bitslice:digits": Bitslice(two_level=True),
    "walk:sweep": QuickScorer(),
    "walk:twigs": QuickScorer("hybrid"),
    "walk:probe": VectorizedWalk(),
    "walk:chase": InterleavedWalk(),
    "walk:hop": InterleavedWalk(blocked=True),
}


@pytest.mark.skipif(AVX2 not in host_targets(), reason="the models were tuned for AVX2")
@pytest.mark.parametrize("name", KERNELS)
def test_a_released_name_selects_its_kernel(name, tmp_path, monkeypatch):
    pretend_hardware(monkeypatch)
    models = []
    for how in ("asked", "tuned"):
        (path := tmp_path / f"{how}.qwf").write_bytes(STORED[f"{name}/{how}.qwf"])
        models += [qw.compile(path), pickle.loads(STORED[f"{name}/{how}.pickle"])]
    for model in [*models, qw.compile(path, engine=name)]:
        assert [choice.engine for choice in model.plan.choices] == [KERNELS[name]]
        assert_same_bits(model.predict(STORED["rows"]), STORED["scores"])
