"""What `quickwood.bench` reports. No figure here is a measurement of anything."""

import json

import pytest

import quickwood as qw
from quickwood.tools.timing import take_turns
from tests.tables.trained import on_people, people


@pytest.mark.parametrize("rows", [None, people(30)], ids=["made", "given"])
def test_a_live_model_is_timed_beside_its_library(rows):
    report = qw.bench(on_people("lightgbm")[0], rows, n_rows=50, seconds=0)
    ours, theirs = report.results
    assert (ours.name, theirs.name[:8], report.n_rows, report.threads) == ("quickwood", "LightGBM", 50, 1)
    assert report.batch_speedup == pytest.approx(theirs.batch_seconds_per_row / ours.batch_seconds_per_row)
    assert report.rows_from == ("thresholds" if rows is None else "X")
    assert "speed-up" in str(report)


def test_a_compiled_model_keeps_its_engine(monkeypatch):
    plans = set()
    monkeypatch.setattr(qw.Model, "predict", lambda model, rows: plans.add(str(model.plan)))
    report = qw.bench(qw.compile(on_people("xgboost")[0], engine="bitslice"), n_rows=5, seconds=0)
    assert ["'bitslice' was asked" in plan for plan in plans] == [True]
    assert (len(report.results), report.batch_speedup) == (1, None)


def test_devices_are_compared_by_their_costs():
    report = qw.bench(on_people("xgboost")[0], n_rows=5, seconds=0, watts={"fpga": 20}, categories="codes")
    cpu, _, fpga = report.devices
    assert (cpu.rows_a_second.basis, cpu.per_watt) == ("measured", None)
    assert (fpga.per_watt.value, fpga.per_watt.basis) == (200e6 / 20, "estimated")
    assert json.loads(json.dumps(report.to_dict()))["devices"][2]["watts"] == {"value": 20, "basis": "given"}


@pytest.mark.parametrize(
    "options",
    [
        {"n_rows": 0},
        {"seconds": -1},
        {"watts": {"tpu": 3}},
        {"dollars": 5},
        {"architecture": "x"},
        {"clock_mhz": 0},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(qw.OptionError) as raised:
        qw.bench(on_people("xgboost")[0], **options)
    assert [raised.value.option] == list(options)


def test_turns_keep_the_best_time_and_an_outclassed_rival_leaves():
    now, turns = [0.0], []

    def contender(name, seconds):
        def run():
            turns.append(name)
            now[0] += (taken := next(seconds))
            return taken

        return run

    times = {"quick": [2, 1, 2, 2], "slow": [9, 8], "ours": [30] * 4}
    passes = {name: contender(name, iter(seconds)) for name, seconds in times.items()}
    best = take_turns(
        passes, 115, least_rounds=3, rivals=["quick", "slow"], most_rounds=4, clock=lambda: now[0]
    )
    assert best == {"quick": 1, "slow": 8, "ours": 30}
    assert turns == ["quick", "slow", "ours"] * 2 + ["quick", "ours", "quick"]  # Then ours has no time left.
