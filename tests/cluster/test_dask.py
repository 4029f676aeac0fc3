"""Scoring on a real Dask cluster: two worker processes of two threads, each restarted if it dies."""

import re
from itertools import count

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler
from xgboost import XGBRegressor

import quickwood as qw
from quickwood import cluster
from quickwood.cluster import worker
from quickwood.jit.target import default_target
from tests import stores
from tests.cluster import witness as witnessing
from tests.cluster.cases import (
    AMOUNT,
    CODED,
    MIXED,
    NAME,
    NAMED,
    NUMBERS,
    SMALL,
    TABLE,
    assert_scored,
    at_narrow_edges,
    dropping_a_column,
    expected,
    listening_hosts,
    results_for,
    trained,
    watched,
)

pytestmark = pytest.mark.extended

TIMEOUT = 120  # So that a job that would wait for ever fails.


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # Its health checks, on a free port.
        "local_directory": str(tmp_path_factory.mktemp("dask")),
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **settings) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(started):
    started.cluster.scale(2)  # It gives up on a worker that is overdue.
    started.wait_for_workers(2, timeout=TIMEOUT)
    with started.as_current():
        yield started


def partitioned(table=TABLE, n_partitions=4):
    return dd.from_pandas(table, npartitions=n_partitions)


def computed(client, scored):
    found = client.compute(scored).result(timeout=TIMEOUT)
    assert found.dtypes.equals(scored.dtypes)
    return found


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("name", NAMED)
def test_columns_are_found_by_name_and_results_have_the_same_bits(client, name, parts):
    found = computed(client, cluster.predict(trained(name), partitioned(), parts=parts))
    assert_scored(found, results_for(name))


@pytest.mark.parametrize("parts", [1, 2])
def test_the_index_is_kept_and_partitions_may_be_empty(client, parts):
    table = TABLE.set_axis(TABLE.id.to_numpy() // 3)
    wanted = (table.id > 700).to_numpy()
    frame = partitioned(table).query("id > 700")
    scored = cluster.predict(trained("pipeline"), frame, parts=parts)
    assert scored.divisions == frame.divisions
    results = {name: values[wanted] for name, values in results_for("pipeline").items()}
    assert_scored(computed(client, scored), results, table[wanted])


@pytest.mark.parametrize("name", ["xgboost, categories", "lightgbm, multiclass", "pipeline"])
def test_categories_are_read_by_value_though_each_partition_numbers_its_own(name):
    table = TABLE.sort_values("town").reset_index(drop=True)
    scored = cluster.predict(trained(name), partitioned(table, 7).astype({"town": "category"}))
    found = scored.compute(scheduler="synchronous").astype({"town": TABLE.town.dtype})
    assert_scored(found, expected(trained(name), CODED.iloc[table.id]), table)


@pytest.mark.parametrize("columns", [None, NUMBERS])
@pytest.mark.parametrize("table", [TABLE, TABLE.assign(note="text")], ids=["absent", "text"])
def test_an_ignored_column_is_not_read(table, columns):
    model, results = dropping_a_column()
    scored = cluster.predict(model, partitioned(table), columns=columns)
    assert_scored(scored.compute(scheduler="synchronous"), results, table)


@pytest.mark.parametrize("wide", [None, "dropped", "untested"])
def test_steps_keep_the_precision_that_the_frame_gives_them(wide):
    source, table, results = at_narrow_edges(wide)
    assert_scored(
        cluster.predict(source, partitioned(table)).compute(scheduler="synchronous"), results, table
    )


@pytest.mark.parametrize("parts", [1, 2])
def test_compiled_steps_take_the_sparse_matrix_of_steps_in_python(client, parts):
    words = make_column_transformer(
        (TfidfVectorizer(analyzer="char"), "word"), ("passthrough", ["a"]), sparse_threshold=1
    )
    X = TABLE[["id", "word", "a"]]
    source = make_pipeline(words, MaxAbsScaler(), XGBRegressor(**SMALL)).fit(X, AMOUNT)
    assert qw.compile(source).fallback_steps
    assert_scored(computed(client, cluster.predict(source, partitioned(), parts=parts)), expected(source, X))


def test_steps_that_would_compute_in_float16_travel_with_the_model():
    X = TABLE[["count"]].astype(np.int8)
    source = make_pipeline(FunctionTransformer(np.log1p), XGBRegressor(**SMALL)).fit(X.astype(int), AMOUNT)
    np.testing.assert_array_equal(predictions(source, partitioned(X)), source.predict(X))


@pytest.mark.parametrize("middle", ["passthrough", PCA(3)], ids=["compiled", "in Python"])
def test_a_calibrated_pipeline_is_scored_whole(middle):
    first, last = clone(trained("pipeline"))
    source = CalibratedClassifierCV(make_pipeline(first, middle, last), cv=2).fit(TABLE[MIXED], NAME)
    found = cluster.predict(source, partitioned()).compute(scheduler="synchronous")
    assert_scored(found, expected(source, TABLE[MIXED]))


def predictions(model, frame):
    return cluster.predict(model, frame).compute(scheduler="synchronous").prediction.to_numpy()


def each_with_its_own_categories(values):
    """A frame whose partitions have one category each, so every code is 0."""
    plain = stores.sales(values).astype({"store": type(values[0])})
    return partitioned(plain, 3).astype({"store": "category"})


@pytest.mark.parametrize("option", [None, "codes", "values"])
def test_numeric_categories_are_read_by_value(option):
    model = qw.compile(stores.fitted(), categories=option)
    own = each_with_its_own_categories(stores.STORES)
    for frame in (own, own.astype({"store": int}), partitioned(stores.sales())):
        np.testing.assert_array_equal(predictions(model, frame), stores.amounts())


@pytest.mark.parametrize("values", [stores.STORES, stores.COLOURS])
def test_forgotten_categories_are_refused_until_they_are_listed(values):
    own, known = each_with_its_own_categories(values), partitioned(stores.sales(values))
    for frame in (own, known, known.astype({"store": type(values[0])})):
        with pytest.raises(qw.QuickwoodError, match=stores.NO_LIST):
            cluster.predict(stores.forgetful(values), frame)
        listed = stores.forgetful(values, categories={"store": values})
        np.testing.assert_array_equal(predictions(listed, frame), stores.amounts(values))


def test_codes_are_read_only_where_every_partition_has_the_same_categories():
    model, table = stores.forgetful(stores.COLOURS, categories="codes"), stores.sales(stores.COLOURS)
    np.testing.assert_array_equal(predictions(model, partitioned(table)), stores.amounts(stores.COLOURS))
    own = each_with_its_own_categories(stores.COLOURS)
    misdeclared = own.map_partitions(lambda partition: partition, meta=table[:0])
    for frame in (own, misdeclared):
        with pytest.raises(qw.QuickwoodError, match="may differ between partitions"):
            predictions(model, frame)


def test_columns_are_taken_in_the_order_given_or_else_all_of_them():
    renamed = TABLE.rename(columns=str.upper)
    for name in ("no names", "xgboost, regression"):
        scored = cluster.predict(trained(name), partitioned(renamed), columns=["A", "B.C", "COUNT"])
        assert_scored(scored.compute(scheduler="threads"), results_for(name), renamed)
    scored = cluster.predict(trained("no names"), partitioned(TABLE[NUMBERS]))
    assert_scored(scored.compute(scheduler="threads"), results_for("no names"), TABLE[NUMBERS])


def test_a_cascade_is_scored_whole():
    model, X = qw.compile(qw.Cascade([[trained("unsigned labels")] * 2])), TABLE[NUMBERS]
    found = cluster.predict(model, partitioned(X)).compute(scheduler="synchronous")
    assert_scored(found, expected(model, X), X)


def test_a_worker_compiles_once_for_its_own_cpu_and_one_thread_and_not_until_asked(
    client, tmp_path, monkeypatch
):
    pipeline, witness, results = watched(tmp_path)
    own_target = default_target().name
    monkeypatch.setenv("QUICKWOOD_ISA", "generic")
    model = qw.compile(pipeline, threads=8)
    jobs = [cluster.predict(model, partitioned(n_partitions=n_partitions)) for n_partitions in (10, 14)]
    assert not witness.seen("opened")
    for scored in jobs:
        assert_scored(computed(client, scored), results)
    assert len(witness.seen("scored")) == 24
    assert sorted(witness.seen("opened")) == sorted(set(witness.seen("scored")))
    assert set(witness.seen("scored", "threads")) == {1}
    assert set(witness.seen("scored", "target")) == {own_target}


def count_payloads():
    """From now on, note the digest of each payload that reaches this process."""

    def arrive(payload, state):
        vars(payload).update(state)
        worker.Payload.arrivals.append(payload.digest)

    worker.Payload.arrivals, worker.Payload.__setstate__ = [], arrive


def arrivals(client):
    return list(client.run(lambda: worker.Payload.arrivals).values())


def test_the_model_reaches_each_worker_at_most_once(client):
    client.run(count_payloads)
    computed(client, cluster.predict(trained("two targets"), partitioned(n_partitions=24)))
    assert max(map(len, arrivals(client))) == 1


@pytest.mark.parametrize("n_partitions", [1, 24])
def test_each_part_reaches_one_worker_once(client, n_partitions):
    client.run(count_payloads)
    computed(client, cluster.predict(trained("two targets"), partitioned(n_partitions=n_partitions), parts=2))
    (one,), (other,) = arrivals(client)
    assert one != other


def test_a_workers_refusal_reaches_the_driver(client):
    scored = cluster.predict(trained("xgboost, categories"), partitioned(TABLE.assign(town="Wem")))
    with pytest.raises(qw.QuickwoodError, match="holds 'Wem', which is not among the categories"):
        computed(client, scored)


def test_more_parts_than_workers_are_refused(client):
    with pytest.raises(qw.QuickwoodError, match="parts=3 needs a worker for each, and the cluster has 2"):
        cluster.predict(trained("two targets"), partitioned(), parts=3)


def test_dask_listens_only_on_loopback(client):
    assert listening_hosts() == {"127.0.0.1"}


REFUSALS = {
    "the input is missing column 'a'": (TABLE.drop(columns="a"), {}),
    "column 'a' has type string, and the model reads numbers there": (TABLE.assign(a=TABLE.word), {}),
    "column 'a' has type datetime64[s], and": (TABLE.assign(a=np.datetime64("2020-01-01", "s")), {}),
    "the result 'prediction' clashes with the frame's column": (TABLE.assign(prediction=1), {}),
    "the frame has no column 'd'": (TABLE, {"columns": ["a", "b.c", "d"]}),
    "the model expects 3 columns; columns= names 1": (TABLE, {"columns": "a"}),
    "columns= must be a name or a list of names, not 3": (TABLE, {"columns": 3}),
    "parts= must be a positive whole number, not 0": (TABLE, {"parts": 0}),
    "parts=8 is more than the model's 7 trees": (TABLE, {"parts": 8}),
    "parts= needs workers; start a distributed.Client first": (TABLE, {"parts": 2}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_frame_that_does_not_fit_is_refused_before_any_job(message):
    table, options = REFUSALS[message]
    with pytest.raises(qw.QuickwoodError, match=re.escape(message)):
        cluster.predict(trained("xgboost, regression"), partitioned(table), **options)


def test_a_model_without_names_does_not_guess_its_columns():
    with pytest.raises(qw.QuickwoodError, match="the frame has 6; say which to read with columns="):
        cluster.predict(trained("no names"), partitioned())


def test_a_pandas_frame_is_refused():
    with pytest.raises(qw.QuickwoodError, match=r"the frame is a pandas\.DataFrame; expected a pyspark"):
        cluster.predict(trained("no names"), TABLE)


def test_only_a_sum_of_trees_is_split():
    median = AdaBoostRegressor(n_estimators=3, random_state=0).fit(TABLE[["a"]], AMOUNT)
    with pytest.raises(qw.QuickwoodError, match="the weighted median of trees cannot be split into parts"):
        cluster.predict(median, partitioned(), parts=2)
    with pytest.raises(qw.QuickwoodError, match="a cascade of 1 forests cannot be split into parts"):
        cluster.predict(qw.Cascade([[trained("unsigned labels")]]), partitioned(), parts=2)


# These come last, so that no other test waits for a new worker.


def die_in(method, folder):
    """Have this worker kill itself in its third call of a method, unless another has."""
    original, calls = getattr(worker.Scorer, method), count(1)

    def fatal(*arguments):
        if next(calls) == 3:
            witnessing.die_once(folder)
        return original(*arguments)

    setattr(worker.Scorer, method, fatal)


@pytest.mark.parametrize(
    ("parts", "method", "patience", "most_on_a_worker"),
    [(1, "score", "60s", 1), (2, "transform", "60s", 1), (2, "finish", "10ms", 2)],
    ids=["whole", "the first part waits for a new worker", "the last part joins the first"],
)
def test_a_worker_killed_in_mid_job_loses_no_row(client, tmp_path, parts, method, patience, most_on_a_worker):
    name = "lightgbm, multiclass"
    client.run(lambda: worker._kept.clear())
    client.run(die_in, method, tmp_path)
    with dask.config.set({"distributed.deploy.lost-worker-timeout": patience}):
        found = computed(client, cluster.predict(trained(name), partitioned(n_partitions=12), parts=parts))
    assert_scored(found, results_for(name))
    assert (tmp_path / "died").exists()
    assert max(client.run(lambda: len(worker._kept)).values()) == most_on_a_worker
