"""What a later scikit-learn might add is refused if it bears on predictions, and only then."""

import numpy as np
import pytest
from numpy.lib.recfunctions import append_fields
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import make_pipeline

import quickwood as qw
from quickwood.errors import ModelError
from quickwood.importers import import_forest
from quickwood.importers.sklearn import READERS
from tests.importers.agreement import BINARY, Imported, X, Y, assert_same_bits


def later_release_of(kind):
    """Return a class of scikit-learn's own that has one option of predicting and one of training."""

    class Later(kind):
        __module__ = kind.__module__

        def fit(self, X, y, **options):
            self.seconds_, self._shift = 1.5, getattr(self, "shift", None)
            return super().fit(X, y, **options)

        def predict(self, X, **options):
            return self._shifted(super().predict(X, **options))

        def _shifted(self, scores):
            return scores + (self._shift or 0)

    Later.predict.__module__ = kind.predict.__module__
    return Later


@pytest.mark.parametrize(
    "kind", [tree.DecisionTreeRegressor, ensemble.ExtraTreesRegressor, ensemble.HistGradientBoostingRegressor]
)
def test_an_attribute_that_predicting_reads_is_refused_when_in_use(kind):
    estimator = later_release_of(kind)(max_depth=1).fit(X, Y)
    assert_same_bits(Imported(estimator).predict(X), estimator.predict(X))
    estimator.shift = 1.0
    with pytest.raises(ModelError, match=r"Later has the field '_shift'.*could change predictions; upgrade"):
        import_forest(estimator.fit(X, Y))


def test_such_an_attribute_of_a_member_is_refused():
    estimator = ensemble.BaggingRegressor(later_release_of(tree.DecisionTreeRegressor)(), 2).fit(X, Y)
    estimator.estimators_[1]._shift = 1.0
    with pytest.raises(ModelError, match="the field '_shift'"):
        import_forest(estimator)


@pytest.mark.parametrize("name", READERS)
def test_attributes_of_the_users_own_are_harmless(name):
    estimator = (getattr(tree, name, None) or getattr(ensemble, name))()
    few = {option: 2 for option in ("n_estimators", "max_iter") if option in estimator.get_params()}
    expected = estimator.set_params(**few).fit(X, BINARY).predict(X)
    for own in ("threshold_", "version", "feature_names", "shape", "dtype", "classes", "_notes", "transform"):
        setattr(estimator, own, 0.3)
    assert_same_bits(Imported(estimator).predict(X), expected)


class LaterTree:
    """A `Tree` whose pickled form is edited."""

    def __init__(self, tree, edit):
        self._tree, self._edit = tree, edit

    def __getattr__(self, name):
        return getattr(self._tree, name)

    def __reduce__(self):
        kind, arguments, state = self._tree.__reduce__()
        return kind, *self._edit(arguments, state)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda given, state: (given, state | {"slopes": 1}), "a tree has the field 'slopes'"),
        (lambda given, state: ((*given, 1, 2), state), "a tree's constructor has the field"),
        (
            lambda given, state: (
                given,
                state | {"nodes": np.zeros(1, [("feature", int), ("slope", float)])},
            ),
            "a node has the field 'slope'",
        ),
    ],
)
def test_an_unknown_part_of_a_tree_is_refused(edit, message):
    estimator = ensemble.RandomForestRegressor(2, max_depth=2).fit(X, Y)
    estimator.estimators_[1].tree_ = LaterTree(estimator.estimators_[1].tree_, edit)
    with pytest.raises(ModelError, match=message):
        import_forest(estimator)


def test_an_unknown_field_of_a_histogram_node_is_refused():
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(X, Y)
    last = estimator._predictors[1][0]
    last.nodes = append_fields(last.nodes, "slope", np.ones(len(last.nodes)), usemask=False)
    with pytest.raises(ModelError, match="a node has the field 'slope'"):
        import_forest(estimator)


def test_an_encoder_that_merges_rare_categories_is_refused():
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=2, categorical_features=[3]).fit(X, Y)
    estimator._preprocessor.named_transformers_["encoder"].set_params(max_categories=3).fit(X[:, [3]])
    with pytest.raises(ModelError, match="encodes its categories in a way that quickwood does not know"):
        import_forest(estimator)


def test_a_method_that_is_replaced_on_the_object_is_refused():
    forest = ensemble.RandomForestClassifier(2).fit(X, BINARY)
    for source in (make_pipeline(forest), forest):
        source.predict = lambda rows: forest.predict_proba(rows)[:, 1] > 0.3
        with pytest.raises(ModelError, match=r"defines its own predict.*run that code around the model"):
            qw.compile(source)


def test_a_subclass_that_changes_its_rows_is_refused():
    class Clipping(ensemble.RandomForestRegressor):
        def _validate_X_predict(self, X):
            return super()._validate_X_predict(X).clip(0, 1)

    with pytest.raises(ModelError, match="defines its own _validate_X_predict"):
        import_forest(Clipping(2).fit(X, Y))


def test_boosting_goes_by_the_start_that_was_fitted():
    few = ensemble.GradientBoostingRegressor(n_estimators=2, learning_rate=1)
    constant = clone(few).set_params(init=DummyRegressor(strategy="median")).fit(X, Y)
    assert_same_bits(Imported(constant).predict(X), constant.predict(X))
    linear = clone(few).set_params(init=tree.DecisionTreeRegressor()).fit(X, Y).set_params(init=None)
    random = ensemble.GradientBoostingClassifier(n_estimators=2, init=DummyClassifier(strategy="stratified"))
    for estimator in (linear, random.fit(X, BINARY)):
        with pytest.raises(ModelError, match=r"init=\w+ is not supported"):
            import_forest(estimator)


def test_a_classifier_whose_leaves_hold_counts_is_refused():
    estimator = ensemble.RandomForestClassifier(2).fit(X, BINARY)
    for member in estimator.estimators_:  # As release 1.3 pickled it.
        member.tree_.value[:] *= member.tree_.weighted_n_node_samples[:, None, None]
        del member.monotonic_cst
    with pytest.raises(ModelError, match=r"fitted by a scikit-learn before 1.4.*fit it again"):
        import_forest(estimator)
