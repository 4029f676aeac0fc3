"""`quickwood.inspect`, on live objects."""

import json

import pandas as pd
import pytest
import xgboost

import quickwood as qw
from tests.tables.trained import COLOURS, NAMES, on_people


def test_a_live_model_and_its_compiled_form_are_described():
    source = on_people("xgboost")[0]
    report = qw.inspect(source)
    assert (report.n_trees, report.max_depth, report.link) == (12, 4, "identity")
    assert [feature.name for feature in report.features] == NAMES
    assert report.features[2].categories == COLOURS
    assert json.loads(json.dumps(report.to_dict()))["n_nodes"] == report.n_nodes
    model = qw.compile(source, engine="bolt")
    assert qw.inspect(model).plan == str(model.plan)
    assert qw.inspect(model).bolt["n_paths"] == report.n_leaves


def test_names_stay_text_in_a_notebook_and_on_the_page():
    frame = pd.DataFrame({"a": pd.Categorical(["<script>", "\x1b[2J", "[bold]"] * 9)})
    source = xgboost.XGBClassifier(n_estimators=2, n_jobs=1, enable_categorical=True).fit(
        frame, [0, 1, 1] * 9
    )
    report = qw.inspect(source)
    for html in (report._repr_html_(), report.to_html(title="<script>")):
        assert ("<script>" in html, "&lt;script&gt;" in html) == (False, True)
    assert "\\x1b[2J" in repr(report)
    assert "[bold]" in repr(report)


def test_options_that_do_not_fit_are_named():
    source = on_people("xgboost")[0]
    with pytest.raises(qw.OptionError, match="tree=12 is past the model's 12 trees"):
        qw.inspect(source).to_html(12)
    with pytest.raises(qw.OptionError, match="cores= must be a positive"):
        qw.inspect(source, cores=0)
