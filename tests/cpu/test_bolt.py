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
from quickwood.cpu.bolt.dictionary import divide
from quickwood.cpu.bolt.engine import BoltEngine, compress
from quickwood.cpu.bolt.paths import Paths, cluster_paths
from quickwood.cpu.bolt.table import slot_bits, table_bytes
from quickwood.cpu.bolt.workers import DONE, LINE_WORDS, STATES, SUSPECT
from quickwood.forest import Output, Rows, reference
from quickwood.forest.splits import Splits
from quickwood.jit.target import default_target
from tests.cpu.kernels import F32
from tests.forests import assert_same_bits, edge_rows, random_forest, symmetric_forest, with_trees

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


def test_a_clusters_common_literals_are_all_those_that_its_paths_share():
    forest = tiny_forest(0)
    sizes = []
    for threshold in (0, 2, 6):
        compressed = compress(Splits(forest, F32), threshold)
        path_of = dict(zip(compressed.paths.leaf, compressed.paths.literals, strict=True))
        for cluster in compressed.clusters:
            members = [path_of[leaf] for subtree in cluster.subtrees for leaf in subtree.leaves]
            assert set(cluster.common) == set.intersection(*map(set, members))
            others = set().union(*members) - set(cluster.common)
            assert sorted(cluster.uncommon) == sorted({literal >> 1 for literal in others})
            assert len(cluster.uncommon) <= threshold
        sizes.append(len(compressed.clusters))
    assert len(set(path_of.values())) >= sizes[0] > sizes[1] > sizes[2]


def test_paths_share_a_literal_that_is_no_prefix():
    paths = Paths(np.arange(3), [(0, 5), (3, 5)], leaf=[0, 1], tree=[0, 1], reach=[0.25, 0.25])
    (cluster,) = cluster_paths(paths, threshold=2)
    assert (cluster.common, cluster.uncommon) == ([5], [0, 1])


def test_full_subtrees_share_one_table_of_three_bit_slots():
    forest = random_forest(0, leaves=[32] * 3, style="balanced", n_columns=50, n_thresholds=10_000)
    clusters = compress(Splits(forest, F32), 7).clusters
    (shape,) = {subtree.shape for cluster in clusters for subtree in cluster.subtrees}
    assert (len(clusters), slot_bits(shape), table_bytes(shape)) == (12, 3, 48)


def test_keys_and_slots_wider_than_a_byte():
    forest = symmetric_forest(3, [11, 2, 9])
    rows = edge_rows(forest, 200, np.float32)
    shapes = [it.shape for entry in compress(Splits(forest, F32), 12).clusters for it in entry.subtrees]
    assert max(map(slot_bits, shapes)) > 8
    leaves = qw.compile(forest, engine=qw.Bolt(12)).apply(rows)
    assert_same_bits(leaves, reference.predict(forest, Output.LEAVES, Rows.of_array(rows)))


@pytest.mark.parametrize("n_rows", [1, 40])
def test_a_missing_value_is_refused_where_only_an_impossible_path_tests_it(n_rows):
    forest = random_forest(0, leaves=[8], style="balanced", n_columns=2, allows_missing=False)
    feature = np.minimum(forest.trees.feature, 0)
    feature[np.flatnonzero(~forest.trees.is_leaf)[3]] = 1  # Left and then right, of one comparison.
    forest = with_trees(forest, feature=feature, threshold=np.zeros(15), missing_left=np.zeros(15, bool))
    rows = np.zeros((n_rows, 2), np.float32)
    rows[-1, forest.encoding.feature_column[1]] = np.nan
    with pytest.raises(qw.QuickwoodError, match="is missing"):
        qw.compile(forest, engine="bolt").predict(rows)


@pytest.mark.parametrize("parts", [(4, 1), (1, 4)])
def test_each_part_evaluates_only_its_own_comparisons(parts):
    splits = Splits(random_forest(0, leaves=[200] * 4, n_columns=50, n_thresholds=10_000), F32)

    def n_evaluated(*parts):
        program = BoltEngine(qw.Bolt(7, *parts)).build(splits, default_target(), F32, Output.LEAVES)
        return program.blob.view(np.int64)[program.header.index("n_places")]

    assert n_evaluated(*parts) < 1.2 * n_evaluated(1, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"n_categories": 5, "missing_value": 3, "zero_band": 1e-35},
        pytest.param({"dtype": np.float64, "linear": True}, marks=pytest.mark.extended),
    ],
)
def test_bytes_are_read_as_they_are_and_give_the_results_of_floats(options, monkeypatch):
    forest = random_forest(4, **options)
    rng = np.random.default_rng(0)
    forest = with_trees(forest, threshold=rng.choice([-1, 0, 2.5, 3, 127, 128, 255], forest.trees.n_nodes))
    rows = rng.choice([0, 1, 2, 3, 4, 127, 128, 129, 255], (100, forest.encoding.n_columns)).astype(np.uint8)
    scores = reference.predict(forest, Output.RAW, Rows.of_array(rows.astype(np.float32)))
    model = qw.compile(forest, engine="bolt")
    with pytest.raises(qw.QuickwoodError, match="columns"):
        model.predict(rows[:, 1:])
    monkeypatch.setattr(model.backend.reader, "convert", None)
    assert_same_bits(model.predict(rows), scores)
    monkeypatch.setattr(model.backend, "run_rows", None)  # From now on, the native entry point serves them.
    assert_same_bits(model.predict(np.asfortranarray(rows)), scores)
    assert_same_bits(model.predict(rows[:3]), scores[:3])
    assert_same_bits(model.predict(rows[7]), scores[7])


def test_a_byte_that_means_missing_is_refused():
    forest = random_forest(0, leaves=[40], missing_value=3, allows_missing=False)
    with pytest.raises(qw.QuickwoodError, match="is missing"):
        qw.compile(forest, engine="bolt").predict(np.full((2, 7), 3, np.uint8))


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


def test_parts_are_runs_of_about_equal_weight():
    weights = np.random.default_rng(0).pareto(2, 500).tolist()
    parts = divide(weights, weights, 4)
    assert [*itertools.chain(*parts)] == weights
    assert all(abs(sum(part) - sum(weights) / 4) <= max(weights) for part in parts)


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
