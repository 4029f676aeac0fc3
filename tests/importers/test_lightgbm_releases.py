"""Files of early LightGBM releases are held to those releases' own outputs."""

from pathlib import Path

import lightgbm as lgb
import pytest

import quickwood as qw
from quickwood.errors import ModelError
from quickwood.importers import import_forest
from tests.importers.agreement import CLASSES, Imported, X, assert_same_bits, assert_same_outputs, frame_of
from tests.importers.recorded import Recorded

RECORDED = Recorded("lightgbm")
IN_DOUBT = ("2.2.2", "binary_forest.txt")


@pytest.mark.parametrize(("release", "file"), [it for it in RECORDED.files_with("raw") if it != IN_DOUBT])
def test_a_file_gives_the_outputs_of_its_release(release, file, tmp_path):
    recorded, name = RECORDED[release], Path(file).stem
    model, rows = Imported(RECORDED.extract(release, file, tmp_path)), recorded["rows"]
    assert_same_bits(model.predict_raw(rows), recorded[f"{name}.raw"] / model.forest.reduction.divisor)
    assert_same_bits(model.apply(rows), recorded[f"{name}.leaves"])
    assert_same_outputs(model.predict(rows), recorded[f"{name}.output"])


def test_a_forest_whose_leaves_may_be_outputs_or_raw_scores_is_refused(tmp_path):
    path, recorded = RECORDED.extract(*IN_DOUBT, tmp_path), RECORDED[IN_DOUBT[0]]
    with pytest.raises(ModelError, match=r"does not say which wrote it.*delete its line 'end of trees'"):
        import_forest(path)
    path.write_text(path.read_text().replace("end of trees\n", ""))
    model, expected = qw.compile(path), recorded["binary_forest.output"]
    assert_same_outputs(model.predict_proba(recorded["rows"])[:, 1], expected)
    assert model.predict_label(recorded["rows"]).tolist() == (expected > 0.5).tolist()


def test_a_file_with_no_end_line_is_refused_if_it_is_cut_among_its_trees(tmp_path):
    recorded, path = RECORDED["2.1.2"], tmp_path / "model"
    text = recorded["regression.txt"].tobytes().decode()
    assert "version=v2" in text
    assert "end of trees" not in text
    whole = text.index("\n", text.rindex("shrinkage=")) + 1
    for size in [*range(5, whole, 7), text.index("Tree=2"), whole - 1]:
        path.write_text(text[:size])
        with pytest.raises(ModelError, match="truncated"):
            import_forest(path)
    path.write_text(text[:whole])
    assert_same_bits(Imported(path).predict(recorded["rows"]), recorded["regression.output"])


def test_a_file_with_no_end_line_keeps_its_categories(tmp_path):
    frame = frame_of(X)
    text = lgb.train({"n_jobs": 1, "verbose": -1}, lgb.Dataset(frame, CLASSES), 3).model_to_string()
    text = text.replace("version=v4", "version=v2").replace("end of trees\n", "")
    (tmp_path / "model").write_text(text)
    assert_same_bits(
        qw.compile(tmp_path / "model").predict(frame), lgb.Booster(model_str=text).predict(frame)
    )
