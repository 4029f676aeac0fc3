"""The tuner's choices, under a clock that the tests control."""

import json
import pickle

import numpy as np
import pytest

import quickwood as qw
from quickwood.tools import tune as tuning
from tests.forests import assert_same_bits, edge_rows, random_forest

FOREST = random_forest(0, leaves=[30] * 200)
SMALL = random_forest(0, leaves=[10] * 8)
ROWS = edge_rows(FOREST, 600, np.float32)


def pretend(monkeypatch, seconds_of_plan):
    monkeypatch.setattr(tuning, "_time", lambda model, calls: seconds_of_plan(str(model.plan)))


@pytest.mark.parametrize("batch_size", [None, 1, 100])
def test_a_tuned_model_gives_the_same_bits(batch_size):
    tuned = qw.tune(FOREST, ROWS, batch_size, seconds=1)
    assert_same_bits(tuned.predict(ROWS), qw.compile(FOREST).predict(ROWS))


def test_the_fastest_settings_are_kept_in_a_pickle_and_dropped_on_other_hardware(monkeypatch):
    pretend(
        monkeypatch, lambda plan: 1 - 0.3 * ("'walk' was asked" in plan) - 0.3 * ("up to 2 threads" in plan)
    )
    model = qw.compile(FOREST, threads=8)
    tuned = qw.tune(model, ROWS)
    assert "'walk' was asked" in str(tuned.plan)
    assert "up to 2 threads" in str(tuned.plan)
    stored = pickle.dumps(tuned)
    assert str(pickle.loads(stored).plan) == str(tuned.plan)
    monkeypatch.setattr("quickwood.model.backends.host_cpu", lambda: "another")
    assert str(pickle.loads(stored).plan) == str(model.plan)


def test_the_default_stays_when_the_gain_is_within_noise(monkeypatch):
    pretend(monkeypatch, lambda plan: 0.99 if "was asked" in plan else 1)
    assert str(qw.tune(FOREST, ROWS).plan) == str(qw.compile(FOREST).plan)


def test_no_rival_is_built_once_the_time_is_up(monkeypatch):
    plans = set()
    pretend(monkeypatch, lambda plan: plans.add(plan) or 1)
    qw.tune(FOREST, ROWS, seconds=1e-9)
    assert plans == {str(qw.compile(FOREST).plan)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ROWS, 601), "batch_size= must be from 1 to the 600 rows"),
        ((ROWS, None, 0), "seconds= must be a positive"),
        ((ROWS[0],), "needs a batch"),
        ((ROWS[:0],), "needs a batch"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(qw.QuickwoodError, match=message):
        qw.tune(FOREST, *arguments)


def searched(model, seconds=30, **machine):
    search = tuning.Search(model, ROWS[:20], None, seconds, machine.get("cores"), machine.get("cache_bytes"))
    return search, search.run()


def bolt_settings(search, *names):
    engines = [trial.changes.engine for trial in search.report().trials if trial.seconds]
    return [
        tuple(getattr(engine, name) for name in names) for engine in engines if isinstance(engine, qw.Bolt)
    ]


def test_bolt_can_win_with_a_threshold_and_parts(monkeypatch):
    wanted = "cluster_threshold=4, ", "cluster_threshold=4, dictionary_parts=1, table_parts=2"
    pretend(monkeypatch, lambda plan: 1 - 0.2 * sum(part in plan for part in wanted))
    search, tuned = searched(qw.compile(SMALL, threads=2))
    assert wanted[1] in str(tuned.plan)
    report = search.report().to_dict()
    assert json.loads(json.dumps(report)) == report
    assert set(bolt_settings(search, "spin")) == {(False,)}
    assert_same_bits(tuned.predict(ROWS), qw.compile(SMALL).predict(ROWS))


def test_thresholds_whose_table_fits_the_cache_come_first(monkeypatch):
    pretend(monkeypatch, lambda plan: 1)
    search, _ = searched(qw.compile(SMALL, engine="bolt"), cache_bytes=170, cores=1)
    assert [n for (n,) in bolt_settings(search, "cluster_threshold")] == [4, 3, 2, 5, 6, 7, 8, 9, 10]


def test_given_bolt_settings_are_explored_around(monkeypatch):
    pretend(monkeypatch, lambda plan: 1)
    search, _ = searched(qw.compile(SMALL, engine=qw.Bolt(5, dictionary_parts=4), threads=1))
    tried = bolt_settings(search, "cluster_threshold", "dictionary_parts", "table_parts")
    assert {(3, 4, 1), (4, 4, 1), (6, 4, 1), (7, 4, 1), (5, 2, 1), (5, 8, 1), (5, 4, 2)} <= set(tried)
    assert len(tried) == len(search.report().trials) - 1


def test_one_walk_kernel_can_win(monkeypatch):
    pretend(monkeypatch, lambda plan: 1 - 0.5 * ("'walk:interleaved'" in plan))
    _, tuned = searched(qw.compile(SMALL, engine="walk"))
    assert [choice.engine.variant for choice in tuned.plan.choices] == ["interleaved"]


def test_a_kernel_that_cannot_take_the_forest_gets_no_time(monkeypatch):
    pretend(monkeypatch, lambda plan: 1)
    search, _ = searched(qw.compile(random_forest(0, leaves=[300] * 2), engine="walk", threads=1))
    trials = {trial.changes.engine: (trial.seconds, trial.skipped) for trial in search.report().trials}
    assert trials["walk:quickscorer"] == (None, "it cannot take this forest")
    assert trials["walk:interleaved"] == (1, None)


def test_bolt_is_not_built_when_that_would_pass_the_budget(monkeypatch):
    pretend(monkeypatch, lambda plan: 1)
    monkeypatch.setattr("quickwood.cpu.bolt.tuning.LEAF_SECONDS", 1.0)
    search, _ = searched(SMALL)
    assert not bolt_settings(search)
    assert "too little time was left" in {trial.skipped for trial in search.report().trials}


def test_cores_bound_every_candidate(monkeypatch):
    plans = set()
    pretend(monkeypatch, lambda plan: plans.add(plan) or 1)
    qw.tune(qw.compile(SMALL, threads=8), ROWS, cores=1)
    assert all("one thread" in plan for plan in plans)
    with pytest.raises(qw.QuickwoodError, match="cores= must be"):
        qw.tune(SMALL, ROWS, cores=0)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_shows_progress(monkeypatch, capsys, is_terminal):
    pretend(monkeypatch, lambda plan: 1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    qw.tune(qw.compile(SMALL, engine="walk"), ROWS)
    out, err = capsys.readouterr()
    assert (out, bool(err), "walk:interleaved" in err) == ("", is_terminal, is_terminal)
