"""A build of scikit-learn that rounds `score + learning_rate * value` once, as on Apple Silicon."""

from fractions import Fraction

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor, _gb

import quickwood as qw
from quickwood.cli.app import main
from quickwood.importers import releases
from quickwood.importers.sklearn.running import fuses_stages
from tests.importers.agreement import X, Y


def fused_stages(stages, rows, scale, scores):
    for (_, output), tree in np.ndenumerate(stages):
        for row, value in enumerate(tree.tree_.predict(rows)[:, 0]):
            scores[row, output] = Fraction(scores[row, output]) + Fraction(scale) * Fraction(value)


@pytest.fixture
def estimator(monkeypatch):
    assert not fuses_stages()
    monkeypatch.setattr(_gb, "predict_stages", fused_stages)
    assert fuses_stages()
    return GradientBoostingRegressor(n_estimators=5, random_state=0).fit(X, Y)


def test_the_leaves_are_the_same_and_the_scores_agree_to_rounding(estimator, monkeypatch):
    monkeypatch.setitem(releases.NEWEST_TESTED, "sklearn", (0, 0))
    model = qw.compile(estimator)
    assert_array_equal(model.apply(X), estimator.apply(X))
    assert np.any(model.predict(X) != estimator.predict(X))
    assert_allclose(model.predict(X), estimator.predict(X), rtol=0, atol=1e-15)


def test_check_passes_and_claims_no_bits(estimator, tmp_path, capsys):
    joblib.dump(estimator, tmp_path / "model")
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",", header="a,b,c,d,e", comments="")
    paths = [str(tmp_path / name) for name in ("model", "rows.csv")]
    assert main(["check", *paths, "--trust-pickle", "--engine", "walk"]) == 0
    assert "to rounding" in capsys.readouterr().out
