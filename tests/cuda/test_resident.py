"""Arrays on the device are read in place, on their library's stream, and the result stays there."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import quickwood as qw
from quickwood.errors import InputError
from quickwood.forest import Output
from tests.cuda.cases import balanced, compile_for_gpu, every_kernel, expected, prepared
from tests.forests import assert_same_bits

X = np.random.default_rng(0).normal(size=(700, 5)).astype(np.float32)
CLASSES = (X[:, 0] > 0).astype(int) + (X[:, 1] > X[:, 2])


def classifier(targets):
    return RandomForestClassifier(9, max_depth=5, random_state=0).fit(X, targets)


@every_kernel
@pytest.mark.parametrize("case", ["complete", "boosted"])
def test_any_batch_and_strides(arrays, kernel, case):
    forest, rows, scores = prepared(case)
    predict = compile_for_gpu(forest, kernel).predict_raw
    parts = [np.s_[:], np.s_[:0], np.s_[:1], np.s_[:511], np.s_[3:516], np.s_[::3], 7]
    for part in parts + [np.s_[::-2]] * arrays.has_negative_strides:
        assert_same_bits(arrays.download(predict(arrays.upload(rows)[part])), scores[part])
    assert_same_bits(arrays.download(predict(arrays.upload(rows.T).T)), scores)
    assert_same_bits(arrays.download(predict(arrays.upload(rows.T).T[7])), scores[7])
    assert_same_bits(arrays.download(predict(arrays.upload(np.repeat(rows, 2, axis=1))[:, 1::2])), scores)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int8, np.int32, np.int64])
def test_integers_are_read_as_the_cpu_reads_them(arrays, dtype):
    forest = prepared("complete")[0]
    values = [-2, -1, 0, 1, 2, 200, 2**24 + 1, 2**24 + 2, 2**53 + 1]
    rows = np.random.default_rng(0).choice(values, (300, forest.encoding.n_columns)).astype(dtype)
    scores = compile_for_gpu(forest, "ranked").predict_raw(arrays.upload(rows))
    assert_same_bits(arrays.download(scores), qw.compile(forest).predict_raw(rows))


def test_an_array_that_only_describes_itself_is_read_in_place(arrays):
    if arrays.name == "torch":
        pytest.skip("the result is CuPy's")
    forest, rows, scores = prepared("complete")
    model = compile_for_gpu(forest).warm_up()
    for part in (np.s_[:], np.s_[::3], 7):
        result = model.predict_raw(arrays.described(arrays.upload(rows)[part]))
        assert_same_bits(arrays.download(result), scores[part])
    with pytest.raises(InputError, match="the input is on a GPU"):
        qw.compile(forest).predict_raw(arrays.described(arrays.upload(rows)))


def test_a_classifier_answers_every_method_on_the_device(arrays):
    estimator = classifier(CLASSES * 10 - 5)
    model, on_cpu = compile_for_gpu(estimator, chunk_bytes=2**12), qw.compile(estimator)
    for method in ("predict", "predict_label", "predict_proba", "predict_raw", "apply"):
        for part in (np.s_[:], 3):
            result = getattr(model, method)(arrays.upload(X)[part])
            assert_same_bits(arrays.download(result), getattr(on_cpu, method)(X[part]))


def test_several_targets(arrays):
    estimator = classifier(np.column_stack([X[:, 3] > 0, CLASSES + 7]))
    model = qw.compile(estimator, device="cuda")
    assert_same_bits(arrays.download(model.predict(arrays.upload(X))), estimator.predict(X))
    for ours, theirs in zip(model.predict_proba(arrays.upload(X)), estimator.predict_proba(X), strict=True):
        assert_same_bits(arrays.download(ours), theirs)


def test_a_margin_from_either_side(arrays):
    forest, rows, _ = prepared("complete")
    model = compile_for_gpu(forest, chunk_bytes=2**10)
    margin = np.random.default_rng(0).normal(size=len(rows))
    scores = expected(forest, rows, margin=margin[:, None])
    for place in (np.asarray, arrays.upload):
        result = model.predict_raw(arrays.upload(rows), base_margin=place(margin))
        assert_same_bits(arrays.download(result), scores)
    assert_same_bits(model.predict_raw(rows, base_margin=arrays.upload(margin)), scores)
    lone = model.predict_raw(arrays.upload(rows)[3], base_margin=arrays.upload(margin)[3])
    assert_same_bits(arrays.download(lone), scores[3])


def test_calls_queue_behind_their_producers_and_each_other(arrays):
    forest, rows, scores = prepared("complete")
    model = compile_for_gpu(forest)
    parts = [np.s_[:50], np.s_[50:], np.s_[::2]]
    for _ in range(2):  # The first time, compiling outlasts the producer.
        results = [model.predict_raw(arrays.upload(rows[part])) for part in parts]
        for result, part in zip(results, parts, strict=True):
            assert_same_bits(arrays.download(result), scores[part])


def test_a_result_outlives_its_model(arrays):
    forest, rows, scores = prepared("complete")
    model = compile_for_gpu(forest).warm_up()
    result = model.predict_raw(arrays.upload(rows))
    del model
    assert_same_bits(arrays.download(result), scores)


def test_nothing_is_copied_or_waited_for(host_device, arrays):
    forest, rows, scores = prepared("complete")
    model = compile_for_gpu(forest)
    model.predict_raw(rows)
    host_device.copies.clear()
    on_device = arrays.upload(rows)
    result = model.predict_raw(on_device)
    assert not host_device.copies
    assert on_device.contents.tobytes() != rows.tobytes()  # The producer has still not run.
    assert_same_bits(arrays.download(result), scores)


@every_kernel
def test_refused_values_are_named(arrays, kernel):
    forest = balanced(3, leaves=[4], allows_missing=False, allows_infinity=False, rounds_to_float32=True)
    model, rows = compile_for_gpu(forest, kernel, chunk_bytes=2**11), np.zeros((1030, 7))
    column = forest.used_columns[-1]
    rows[1029, column] = np.nan
    with pytest.raises(InputError, match=f"row 1029, column {column} is missing"):
        model.predict_raw(arrays.upload(rows))
    with pytest.raises(InputError, match=f"row 0, column {column} is missing"):
        model.predict_raw(arrays.upload(rows)[1029])
    leaves = model.apply(arrays.upload(rows)[:1029])
    assert_same_bits(arrays.download(leaves), expected(forest, rows[:1029], Output.LEAVES))


def test_a_whole_model_refuses_float32_that_cannot_hold_its_missing_value(arrays):
    members = [HistGradientBoostingClassifier(max_iter=n).fit(X, CLASSES > 0) for n in (2, 3)]
    model = qw.compile(qw.Blend(members), missing=-999.9, device="cuda")
    marked, gaps = (np.where(X > 1, np.float32(it), X) for it in (-999.9, np.nan))
    assert_same_bits(model.predict_proba(marked), model.predict_proba(gaps))
    with pytest.raises(InputError, match="float32 cannot hold this model's number for missing"):
        model.predict_proba(arrays.upload(marked))


def test_arrays_that_do_not_fit_are_refused(arrays):
    model = qw.compile(classifier(np.array(["a", "b", "c"])[CLASSES]), device="cuda")
    for rows, reason in (
        (X[:, :4], "takes rows of 5 columns"),
        (X[None], "takes rows of 5 columns"),
        (X.astype(np.float16), "must hold float32, float64 or integers"),
        (X, "labels are not numbers"),
    ):
        with pytest.raises(InputError, match=reason):
            model.predict(arrays.upload(rows))


def test_a_misaligned_view_is_refused(host_device, arrays):
    rows = arrays.upload(np.zeros(41, np.uint8))[1:]
    rows = type(rows)(rows.contents.view(np.float32).reshape(2, 5), rows.stream)
    with pytest.raises(InputError, match="not aligned for float32"):
        qw.compile(classifier(CLASSES), device="cuda").predict(rows)


def test_salient_features_takes_only_rows_on_the_host(arrays):
    forest, rows, _ = prepared("complete")
    model, counts = compile_for_gpu(forest), expected(forest, rows, Output.TEST_COUNTS)
    assert_same_bits(model.salient_features(rows), counts)
    assert_same_bits(model.salient_features(rows[3].tolist()), counts[3])
    with pytest.raises(qw.QuickwoodError, match="salient_features runs on the CPU"):
        model.salient_features(arrays.upload(rows))
