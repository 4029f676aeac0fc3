"""Which engine takes calls of each size: by estimates, and by timing where those are close."""

import json
from dataclasses import replace

import numpy as np
import pytest

import quickwood as qw
from quickwood.cpu import races
from quickwood.cpu.caches import TYPICAL_CORE, CoreCaches
from quickwood.cpu.costs import COEFFICIENTS, Cost, coefficients
from quickwood.cpu.loaded import Loaded
from quickwood.cpu.planner import BANDS, ENGINES, cheapest, kernel_name, make_plan
from quickwood.cpu.stopwatch import Stopwatch
from quickwood.forest import Output, Rows, reference
from quickwood.forest.splits import Splits
from quickwood.jit.target import AVX2, TARGETS, default_target
from tests.cpu.kernels import CASES, F32
from tests.forests import assert_same_bits, edge_rows, random_forest, with_trees


def ranges_of(costs):
    return [(it.engine, it.rows.start) for it in cheapest(costs)]


def test_a_kernel_is_left_out_unless_it_wins_clearly_somewhere():
    costs = {"walk": Cost(10), "wide": Cost(0, 1000, 512), "twin": Cost(0, 1030, 512)}
    assert ranges_of(costs) == [("walk", 0), ("wide", 101)]


def test_a_call_that_leaves_its_last_tile_nearly_empty_goes_back_to_the_walk():
    starts = [("walk", 0), ("tile", 401), ("walk", 513), ("tile", 801), ("walk", 1025), ("tile", 1201)]
    assert ranges_of({"walk": Cost(10), "tile": Cost(0, 4000, 512)})[:6] == starts


def test_the_table_has_just_the_kinds_of_work_that_kernels_count():
    kinds = set()
    for make, dtype in CASES.values():
        splits = Splits(make(), dtype)
        for engine in (it for it in ENGINES if not it.why_unsupported(splits, AVX2)):
            work = engine.work(splits, AVX2, TYPICAL_CORE)
            kinds |= {*work.per_row, *work.per_tile, *work.per_call}
    assert kinds == set(coefficients(AVX2))
    assert json.loads(COEFFICIENTS.read_text()).keys() <= TARGETS.keys()


def test_a_smaller_cache_raises_only_the_cost_of_what_outgrows_it():
    def cycles(forest, caches):
        plan = make_plan(Splits(forest, F32), AVX2, "walk:interleaved", 1, caches)
        return plan.choices[0].cost.per_row

    small, large = random_forest(0, leaves=[20] * 5), random_forest(0, leaves=[1000] * 20)
    assert cycles(small, CoreCaches(2**15, 2**17)) == cycles(small, CoreCaches(2**15, 2**21))
    assert cycles(large, CoreCaches(2**15, 2**17)) > cycles(large, CoreCaches(2**15, 2**21))


@pytest.fixture
def timed(monkeypatch, tmp_path):
    """Make all kernels close, and note what is timed. The interleaved walk seems far the fastest."""
    names = []

    def seconds(watch, rows):
        names.append(watch._kernel.program.source.name)
        assert real(watch, rows) > 0
        return 1e-9 if names[-1] == "interleavedwalk" else 1.0

    real, findings, read, write = Stopwatch.seconds, {}, races.cache.read, races.cache.write
    monkeypatch.setattr(Stopwatch, "seconds", seconds)
    for name in ("CLOSE", "LOOSELY_CLOSE"):
        monkeypatch.setattr(races, name, 1000)
    monkeypatch.setattr(races.cache, "read", lambda key: findings.get(key) if "race" in key else read(key))
    monkeypatch.setattr(
        races.cache, "write", lambda key, it: findings.update({key: it}) if "race" in key else write(key, it)
    )
    return names


FOREST = random_forest(0, leaves=[30] * 200, n_categories=3)


def test_the_machine_decides_a_band_once_and_later_models_build_only_the_winner(timed):
    rows = edge_rows(FOREST, 40, F32)
    expected, model = (
        reference.predict(FOREST, Output.RAW, Rows.of_array(rows)),
        qw.compile(FOREST, engine="walk"),
    )
    before = model.plan
    assert "quickscorer" in kernel_name(before.choose(9).engine)
    assert (before.untimed, timed) == (BANDS, [])
    assert_same_bits(model.predict(rows[:9]), expected[:9])
    assert set(timed) == {"quickscorer", "interleavedwalk"}
    assert "8 to 31 rows: walk:interleaved," in str(model.plan)
    assert "timed on this machine" in str(model.plan)
    assert [model.plan.choose(it) for it in (7, 32)] == [before.choose(it) for it in (7, 32)]

    timed.clear()
    again = qw.compile(FOREST, engine="walk")
    for own in (model, again):
        assert_same_bits(own.predict(rows[:31]), expected[:31])
        assert {kernel_name(key[0]) for key in own.backend.kernels._kernels} <= {
            kernel_name(it.engine) for it in own.plan.choices
        }
    assert (timed, len(again.backend.kernels._kernels)) == ([], 1)
    model.predict(rows[:32])
    assert timed  # The shortcut did not take a call of the next band.


@pytest.mark.extended
def test_nothing_is_timed_after_warm_up_even_in_a_blend(timed):
    other = replace(FOREST, trees=random_forest(1, leaves=[30] * 100, n_categories=3).trees)
    model, rows = qw.compile(qw.Blend([FOREST, other]), engine="walk"), edge_rows(FOREST, 600, F32)
    expected = qw.compile(model, engine="bitslice:two-level").predict(rows)
    assert model.plan.untimed
    model.warm_up()
    timed.clear()
    for n_rows in (1, 5, 20, 100, 300, 600):
        assert_same_bits(model.predict(rows[:n_rows]), expected[:n_rows])
    assert (timed, model.plan.untimed) == ([], ())
    assert "quickscorer, which" not in str(model.plan)


def test_a_kernel_that_cannot_take_the_rows_is_not_judged_by_its_stand_in(timed):
    model = qw.compile(random_forest(0, leaves=[30] * 200, dtype=np.float64), engine="walk")
    before = model.plan.choices
    model.predict(np.zeros((9, 7)))
    assert (timed, model.plan.choices, len(model.plan.untimed)) == ([], before, len(BANDS) - 1)


def test_a_named_kernel_and_a_small_forest_are_never_timed(timed):
    for model in (qw.compile(FOREST, engine="walk:quickscorer"), qw.compile(random_forest(0))):
        model.predict(np.zeros((9, 7), F32))
    assert not timed


def test_a_walk_is_charged_for_the_paths_of_the_training_rows():
    """In a chain, rows that go left at once take two nodes. By its cover, nearly all took the ten."""
    forest = random_forest(0, leaves=[10], style="chain", n_columns=1)
    cover = np.where(forest.trees.is_leaf & (np.arange(19) < 17), 1e-9, 1)
    splits = Splits(with_trees(forest, cover=cover, threshold=np.zeros(19)), F32)
    assert races._path_factor(splits, np.full((3, 1), -1, F32)) == pytest.approx(5)


def test_the_stopwatch_runs_the_kernel_on_every_call():
    forest = random_forest(0)
    rows, splits = edge_rows(forest, 13, F32), Splits(forest, F32)
    watch = Stopwatch(Loaded(ENGINES[0].build(splits, default_target(), F32, Output.RAW)), forest, 4)
    watch.seconds(rows)
    leaves = reference.predict(forest, Output.RAW, Rows.of_array(rows[:12])) - forest.reduction.start
    np.testing.assert_allclose(
        watch._results.view(F32).ravel()[:4], leaves.reshape(3, 4).sum(axis=0), atol=1e-3
    )
