"""What is particular to Bolt. The shared suite in `test_engines.py` holds it to the reference as well."""

import gc
import itertools
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import quickwood as qw
from quickwood.cpu.bolt import dictionary, table
from quickwood.cpu.bolt.engine import compress
from quickwood.cpu.bolt.workers import DONE, LINE_WORDS, STATES, SUSPECT
from quickwood.forest import Output, Rows, reference
from quickwood.forest.splits import Splits
from tests.cpu.kernels import F32
from tests.forests import assert_same_bits, edge_rows, random_forest, with_trees

FOREST = random_forest(1, leaves=[1, 2, 9, 30, 30, 60] * 5, n_categories=6, n_outputs=2)
ROWS = edge_rows(FOREST, 700, np.float32)
SCORES = reference.predict(FOREST, Output.RAW, Rows.of_array(ROWS))


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr("quickwood.system.threads.granted_cores", lambda: 4)


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "quickwood-bolt"]


@pytest.fixture(autouse=True)
def workers_end_with_their_model():
    yield
    for _ in range(100):  # A pool thread may be the last to let go of the model.
        for worker in workers():
            gc.collect()
            worker.join(0.1)
    assert not workers()


def tiny_forest(seed):
    """So few comparisons that trees share paths, overlap, and test one both ways."""
    forest = random_forest(seed, leaves=[1, 1, 2, 2, 3, 4, 6, 9] * 4, n_columns=4)
    return with_trees(forest, threshold=np.random.default_rng(seed).integers(2, size=forest.trees.n_nodes))


@pytest.mark.parametrize("threshold", [0, 1, 3, 16])
@pytest.mark.parametrize("seed", range(3))
def test_every_input_of_a_small_forest(seed, threshold):
    forest = tiny_forest(seed)
    rows = np.array(list(itertools.product([0, 1, 2, np.nan], repeat=4)), np.float32)
    model = qw.compile(forest, engine=qw.Bolt(threshold))
    assert_same_bits(model.apply(rows), reference.predict(forest, Output.LEAVES, Rows.of_array(rows)))


def test_paths_are_sorted_stored_once_and_clustered_under_the_threshold():
    forest = tiny_forest(0)
    sizes = []
    for threshold in (0, 2, 6):
        compressed = compress(Splits(forest, F32), threshold)
        paths, clusters = compressed.paths, compressed.clusters
        assert paths.literals == sorted(set(paths.literals))
        assert len(paths.literals) < forest.trees.n_leaves == len(paths.leaves)
        for (begin, end), common, uncommon in zip(
            itertools.pairwise(clusters.path_start), clusters.common, clusters.uncommon, strict=True
        ):
            members = paths.literals[begin:end]
            assert all(path[: len(common)] == common for path in members)
            assert {literal >> 1 for path in members for literal in path[len(common) :]} == set(uncommon)
            assert len(uncommon) <= threshold
        sizes.append((len(clusters), clusters.n_keys))
    assert sizes[0][0] > sizes[1][0] > sizes[2][0]
    assert sizes[0][1] < sizes[1][1] < sizes[2][1]


@pytest.mark.parametrize("multiplier", [0, table.MULTIPLIER, 2**64 - 1, 2**63])
def test_colliding_hashes_and_entry_numbers_count_no_false_positive(monkeypatch, multiplier):
    """A poor multiplier sends runs of keys to one home, and the filter here rejects nothing."""
    monkeypatch.setattr(table, "MULTIPLIER", multiplier)
    monkeypatch.setattr(table, "MOST_LOAD", 1.0)
    monkeypatch.setattr(table, "_filter_bits", lambda hashes: hashes & 0)
    forest = random_forest(2, leaves=[12] * 400, n_columns=9)
    assert len(compress(Splits(forest, F32), 6).clusters) > 2 * 256  # Their lowest bytes repeat.
    rows = edge_rows(forest, 400, np.float32)
    leaves = qw.compile(forest, engine=qw.Bolt(6)).apply(rows)
    assert_same_bits(leaves, reference.predict(forest, Output.LEAVES, Rows.of_array(rows)))


@pytest.mark.parametrize("spin", [False, True])
@pytest.mark.parametrize("parts", [(2, 1), (1, 2), (2, 2), (7, 5), (256, 1)])
def test_any_parts_give_one_threads_bits(four_cores, parts, spin):
    model = qw.compile(FOREST, engine=qw.Bolt(4, *parts, spin=spin))
    assert_same_bits(model.predict(ROWS), SCORES)
    assert_same_bits(np.array([model.predict(row) for row in ROWS[:50]]), SCORES[:50])
    assert bool(workers()) == spin


def test_a_worker_takes_its_own_part_of_a_single_row(four_cores):
    forest = random_forest(1, leaves=[30] * 30, allows_missing=False)
    model = qw.compile(forest, engine=qw.Bolt(dictionary_parts=2, spin=True), threads=2).warm_up()
    mailbox, row = model.backend.kernels.pool.mailboxes[0], np.full(7, np.nan, np.float32)

    def states_after_a_refused_row():
        """Only a worker reports a suspect value through the mailbox."""
        with pytest.raises(qw.QuickwoodError, match="is missing"):
            model.predict(row)
        return mailbox[STATES], mailbox[STATES + LINE_WORDS]

    try:
        assert any(states_after_a_refused_row() == (DONE, SUSPECT) for _ in range(50_000))
    finally:
        model = None
        gc.collect()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_shared_parts_serve_many_callers_and_a_forked_child(four_cores):
    model = qw.compile(FOREST, engine=qw.Bolt(4, 2, 1))
    rows, scores = np.tile(ROWS, (5, 1)), np.tile(SCORES, (5, 1))

    def check(_=None):
        assert_same_bits(model.predict(rows), scores)

    with ThreadPoolExecutor(4) as pool:
        running = pool.map(check, range(16))
        child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
        child.start()
        list(running)
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_restarts_its_workers_while_it_predicts(four_cores):
    model = qw.compile(FOREST, engine=qw.Bolt(4, 4, spin=True), threads=2).warm_up()

    def child(model):
        assert not model.backend.kernels.pool.mailboxes.any()  # No mailbox claims to have workers.
        with ThreadPoolExecutor(1) as pool:
            results = pool.map(lambda _: model.predict(ROWS[:12]), range(300))
            model.warm_up()
            for result in results:
                assert_same_bits(result, SCORES[:12])
        assert workers()

    process = multiprocessing.get_context("fork").Process(target=child, args=[model], daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_a_spinning_model_may_be_collected_inside_the_threading_modules_lock(four_cores):
    model = qw.compile(FOREST, engine=qw.Bolt(4, 2, spin=True), threads=2)
    model.predict(ROWS[0])
    (worker,) = workers()
    with threading._active_limbo_lock:
        del model
        gc.collect()
    worker.join(60)
    assert not worker.is_alive()


def test_a_cascades_forests_share_one_team(four_cores):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    first = RandomForestClassifier(5, random_state=0).fit(rows, rows[:, 0] > 0)
    extended = np.hstack([rows, first.predict_proba(rows)])
    second = RandomForestClassifier(5, random_state=0).fit(extended, rows[:, 0] > 0)
    model = qw.compile(qw.Cascade([[first], [second]]), engine=qw.Bolt(4, 2, spin=True), threads=2)
    assert_same_bits(model.predict_proba(rows), second.predict_proba(extended))
    assert len(workers()) == 1


def test_a_pickle_keeps_the_settings_but_never_spins(four_cores):
    model = qw.compile(FOREST, engine=qw.Bolt(3, 2, 2, spin=True))
    twin = pickle.loads(pickle.dumps(model))
    assert_same_bits(twin.predict(ROWS), SCORES)
    assert "cluster_threshold=3, dictionary_parts=2, table_parts=2" in str(twin.plan)
    assert not workers()


def test_dictionary_parts_are_balanced_by_cost():
    costs = np.random.default_rng(0).pareto(2, 500)
    loads = np.bincount(dictionary.balance(costs, 4), costs)
    assert loads.max() < 1.01 * loads.min()


@pytest.mark.parametrize("limit", [5_000, 50])
def test_a_table_past_the_memory_limit_is_refused_with_its_size(limit):
    with pytest.raises(qw.QuickwoodError, match=rf"needs about [\d,]+ bytes; the limit is {limit:,}"):
        qw.compile(FOREST, engine=qw.Bolt(memory_limit=limit))


def test_a_forest_far_past_the_limit_is_refused_before_its_paths_are_listed(monkeypatch):
    monkeypatch.setattr("quickwood.cpu.bolt.engine.enumerate_paths", None)
    with pytest.raises(qw.QuickwoodError, match="needs about"):
        qw.compile(random_forest(0, leaves=[30_000], style="chain"), engine="bolt")


@pytest.mark.parametrize("bad", [{"cluster_threshold": 17}, {"table_parts": 0}, {"memory_limit": 1.5}])
def test_bad_settings_are_named(bad):
    with pytest.raises(qw.QuickwoodError, match=f"{next(iter(bad))}= must be a whole number"):
        qw.Bolt(**bad)
