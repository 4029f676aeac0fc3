"""What users do with an explanation, and what is refused."""

import pickle
from functools import cache

import matplotlib
import numpy as np
import pytest
import shap
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import quickwood as qw
from tests.forests import median_forest, random_forest, with_trees
from tests.model.pipeline.fitted import fitted, table
from tests.tables.trained import NAMES, numbers, on_numbers, on_people, people

FRAME, X = people(30, seed=4), numbers(200)


@cache
def classifier(n_classes):
    labels = np.array(["low", "middle", "high"])[(X[:, 0] * n_classes // 100).astype(int)]
    return qw.compile(RandomForestClassifier(5, random_state=0).fit(X, labels))


def test_one_row_gives_its_own_result_alone():
    model = on_people("lightgbm")[1]
    batch, one = model.explain(FRAME), model.explain(FRAME.iloc[3].to_dict())
    assert_array_equal(one.values, batch.values[3], strict=True)
    assert (one.base_values, np.shape(one.base_values)) == (batch.base_values[3], ())
    assert one.top(2) == batch.top(2)[3]


def test_no_rows_give_empty_results():
    found = classifier(3).explain(X[:0])
    assert (found.values.shape, found.base_values.shape, found.top()) == ((0, 5, 3), (0, 3), [])


def test_reasons_are_named_signed_and_in_order_of_size():
    found = on_people("xgboost")[1].explain(FRAME)
    for reasons, values in zip(found.top(99), found.values, strict=True):
        assert reasons == sorted(zip(NAMES, values, strict=True), key=lambda reason: -abs(reason[1]))
    assert {len(reasons) for reasons in found.top(2)} == {2}


def test_a_group_sums_its_features():
    found = on_people("xgboost")[1].explain(FRAME.iloc[0])
    age, income, colour, zone, score = found.values
    reasons = found.top(9, groups={"place": ["zone", 2], "age": ("age", "net income")})
    assert dict(reasons) == {"place": colour + zone, "age": age + income, "score": score}


def test_interactions_give_the_same_reasons():
    model = on_people("xgboost")[1]
    plain, paired = (dict(model.explain(FRAME.iloc[0], interactions=flag).top(5)) for flag in (False, True))
    assert paired == pytest.approx(plain)


def test_reasons_are_for_the_second_of_two_classes_or_else_the_predicted_one():
    two, three = classifier(2).explain(X), classifier(3).explain(X)
    assert two.top() == two.top(output="middle") != two.top(output="low")
    by_class = {label: three.top(output=label) for label in classifier(3).classes_}
    assert three.top() == [by_class[label][row] for row, label in enumerate(classifier(3).predict(X))]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 0}, "k= must be a positive"),
        ({"output": "huge"}, r"one of \['high', 'low', 'middle'\]"),
        ({"groups": {"a": ["f9"]}}, "'f9', which is not a feature"),
        ({"groups": {"a": [0], "b": ["f0"]}}, "'f0' is in two groups"),
        ({"groups": {"f1": [0]}}, "name of a feature"),
        ({"groups": {"a": [["f0"]]}}, "which is not a feature"),
        ({"output": np.array(["low", "high"])}, "output= must be one of"),
        ({"groups": [[0, 1]]}, "must be a dict"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(qw.QuickwoodError, match=cause):
        classifier(3).explain(X[:2]).top(**options)


def test_several_targets_need_one_to_be_chosen():
    found = qw.compile(RandomForestRegressor(2, random_state=0).fit(X, X[:, :2])).explain(X[0])
    assert found.top(1, output=1)[0][1] in found.values[:, 1]
    with pytest.raises(qw.QuickwoodError, match="choose one with output="):
        found.top()


@pytest.mark.filterwarnings("ignore")
def test_shaps_plots_take_it():
    matplotlib.use("agg")
    converted = on_people("lightgbm")[1].explain(FRAME).to_shap()
    axes = shap.plots.waterfall(converted[0], show=False)
    assert f"{FRAME['colour'][0]} = colour" in [label.get_text() for label in axes.get_yticklabels()]
    matplotlib.pyplot.close()
    for many in (converted, classifier(3).explain(X).to_shap()[:, :, "low"]):
        assert len(shap.plots.beeswarm(many, show=False).get_yticklabels()) == 5
        matplotlib.pyplot.close()


@pytest.mark.extended
@pytest.mark.parametrize("name", ["forest", "sparse", "hashes"])
def test_a_pipeline_is_explained_by_what_its_steps_give(name):
    source, rows = fitted(name), table(20, seed=2)
    model = qw.compile(source).warm_up(explain=True)
    for background in (None, table(9, seed=3)):
        found = model.explain(rows, background=background, features="transformed")
        assert found.feature_names == source[:-1].get_feature_names_out().tolist()
        assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict_raw(rows), atol=1e-5)
    assert_array_equal(model.explain(rows.iloc[1].to_dict()).values, model.explain(rows).values[1])


def test_a_pipeline_says_that_a_fault_is_in_the_background():
    with pytest.raises(qw.QuickwoodError, match="in the background: the row is missing the column 'town'"):
        qw.compile(fitted("forest")).explain(table(2), background=[{"age": 1}])


def test_a_saved_or_pickled_model_explains_alike(tmp_path):
    model = on_people("xgboost")[1].warm_up(explain=True)
    model.save(tmp_path / "model.qwf")
    for copy in (qw.compile(tmp_path / "model.qwf"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.explain(FRAME).values, model.explain(FRAME).values)


def cascade():
    """Its second forest can only read the first one's probabilities."""
    first = RandomForestClassifier(2, random_state=0).fit(X, X[:, 0] > 50)
    later = np.hstack([np.zeros(X.shape), first.predict_proba(X)])
    second = RandomForestClassifier(2, random_state=0).fit(later, X[:, 0] > 50)
    return qw.compile(qw.Cascade([[first], [second]]))


def with_cover(amount):
    forest = random_forest(1)
    return qw.Model(with_trees(forest, cover=np.full(forest.trees.n_nodes, amount)))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: qw.Model(random_forest(2)), "no cover .* background="),
        (lambda: with_cover(np.nan), "negative or infinite cover"),
        (lambda: qw.Model(random_forest(1, linear=True, dtype=np.float64)), "linear leaves"),
        (lambda: qw.Model(median_forest(1, 5)), "weighted median"),
        (cascade, "cascade"),
    ],
)
def test_a_model_that_cannot_be_explained_is_refused_with_the_reason(make, reason):
    model = make()
    for call in (lambda: model.explain(np.zeros(model.n_features_in_)), lambda: model.warm_up(explain=True)):
        with pytest.raises(ValueError, match=f"cannot be explained: .*{reason}"):
            call()


def test_bad_rows_are_refused_as_predict_refuses_them():
    model, rows = on_numbers("forest")[1], numbers(700)
    rows[600] = np.inf
    with pytest.raises(ValueError, match=r"^row 600, column \d is infinite"):
        model.explain(rows)
    with pytest.raises(ValueError, match="in the background: row 600"):
        model.explain(X, background=rows)
    with pytest.raises(ValueError, match="in the background: there are no rows"):
        model.explain(X, background=X[:0])


def test_a_result_that_no_machine_holds_is_refused_at_once():
    wide = np.zeros((4, 50_000), np.float32)
    model = qw.compile(xgboost.train({}, xgboost.DMatrix(wide, np.arange(4)), 1))
    with pytest.raises(ValueError, match="GB; explain fewer rows"):
        model.explain(np.broadcast_to(wide[0], (10**6, 50_000)), interactions=True)


@pytest.mark.parametrize("groups", [None, {"pair": [0, 1]}])
@pytest.mark.parametrize(("sign", "side"), [("positive", 1), ("negative", -1)])
def test_reasons_of_one_sign(sign, side, groups):
    found = classifier(3).explain(X)
    expected = [[it for it in row if it[1] * side > 0][:3] for row in found.top(99, groups=groups)]
    assert found.top(3, groups=groups, sign=sign) == expected
    assert len({len(row) for row in expected}) > 1
    with pytest.raises(ValueError, match="sign= must be 'positive', 'negative' or None"):
        found.top(sign=side)
