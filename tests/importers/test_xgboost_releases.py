"""Files of each XGBoost release, in each of its formats, are held to that release's own outputs."""

import json
import random
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw
from quickwood.errors import InputError, ModelError
from quickwood.importers import import_forest
from tests.importers.agreement import ENGINES, Imported, assert_same_bits, assert_same_outputs
from tests.importers.mutations import N_MUTATIONS, mutate_bytes
from tests.importers.recorded import Recorded

RECORDED = Recorded("xgboost")
IN_DOUBT = [("1.3.0", "logitraw.deprecated"), ("1.3.3", "logitraw.deprecated")]

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def extract(tmp_path):
    return lambda release, key: RECORDED.extract(release, key, tmp_path)


@pytest.mark.parametrize(("release", "file"), [it for it in RECORDED.files_with("raw") if it not in IN_DOUBT])
def test_a_file_gives_the_outputs_of_its_release(release, file, extract):
    recorded, name, path = RECORDED[release], Path(file).stem, extract(release, file)
    model, rows = Imported(path), recorded["rows"]
    named = "before 1.0" if release < "1" else release[:3] if file.endswith("deprecated") else release
    assert model.forest.origin.startswith(f"XGBoost {named},")
    assert_same_bits(model.predict_raw(rows), recorded[f"{name}.raw"])
    assert_same_bits(model.apply(rows), recorded[f"{name}.leaves"])
    assert_same_outputs(model.predict(rows), recorded[f"{name}.output"])
    assert_same_bits(Imported(path, rounds=2).predict_raw(rows), recorded[f"{name}.raw_of_two_rounds"])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("release", "file"),
    [("0.90", "softprob.deprecated"), ("1.2.1", "dart.json"), ("1.6.2", "categories_many.ubj")],
)
def test_an_old_file_keeps_its_bits_when_compiled_and_saved(release, file, engine, extract, tmp_path):
    qw.compile(extract(release, file)).save(tmp_path / "model.qwf")
    raw = qw.compile(tmp_path / "model.qwf", engine=engine).predict_raw(RECORDED[release]["rows"])
    assert_same_bits(raw, RECORDED[release][f"{Path(file).stem}.raw"])


@pytest.mark.parametrize(("release", "file"), IN_DOUBT)
def test_a_base_score_that_the_releases_of_1_3_read_differently_is_refused(release, file, extract):
    assert not np.allclose(RECORDED["1.3.0"]["logitraw.raw"], RECORDED["1.3.3"]["logitraw.raw"])
    with pytest.raises(ModelError, match=r"does not say which wrote it.*save it as \.json"):
        import_forest(extract(release, file))


@pytest.mark.parametrize("release", ["3.3.0", "3.4.1"])
def test_the_recorded_quantiles_cross_so_that_sorting_matters(release):
    assert (np.diff(RECORDED[release]["quantiles.raw"]) < 0).any()


class TestTheObjectThatSaved:
    @pytest.mark.parametrize(("release", "file"), [it for it in RECORDED.files_with("margin") if it[0] > "1"])
    def test_a_file_predicts_what_it_did(self, release, file, extract):
        raw = Imported(extract(release, file)).predict_raw(RECORDED[release]["rows"])
        assert_same_bits(raw, RECORDED[release][f"{Path(file).stem}.margin"])

    @pytest.mark.parametrize("release", RECORDED.having("stopped_parallel_booster.margin"))
    @pytest.mark.parametrize("name", ["stopped_classifier", "stopped_parallel"])
    def test_the_recorded_boosters_and_estimators_differ(self, release, name):
        assert (
            RECORDED[release][f"{name}_booster.margin"] != RECORDED[release][f"{name}_estimator.margin"]
        ).any()

    @pytest.mark.parametrize(("saver", "rounds"), [("estimator", "best"), ("booster", "all")])
    def test_before_1_0_the_user_must_say_which(self, saver, rounds, extract):
        path, recorded = extract("0.90", f"stopped_classifier_{saver}.deprecated"), RECORDED["0.90"]
        with pytest.raises(ModelError, match=r"whether an estimator saved it.*rounds='best' or rounds='all'"):
            import_forest(path)
        raw = Imported(path, rounds=rounds).predict_raw(recorded["rows"])
        assert_same_bits(raw, recorded[f"stopped_classifier_{saver}.margin"])

    def test_a_file_from_r_stops_at_the_best_round(self, extract):
        path, recorded = extract("1.5.2", "stopped_parallel_booster.json"), RECORDED["1.5.2"]
        path.write_text(path.read_text().replace("best_ntree_limit", "best_ntreelimit"))
        assert_same_bits(
            Imported(path).predict_raw(recorded["rows"]), recorded["stopped_parallel_estimator.margin"]
        )

    @pytest.mark.parametrize("release", RECORDED.having("settings.json"))
    def test_an_estimator_of_1_x_keeps_its_missing_value_and_class_names(self, release, extract):
        model = qw.compile(extract(release, "settings.json"))
        assert_array_equal(
            model.predict_label(RECORDED[release]["rows"]), RECORDED[release]["settings.labels"]
        )
        assert import_forest(extract(release, "settings.json")).encoding.missing_value == 4


class TestCategoryLists:
    @pytest.mark.parametrize("release", RECORDED.having("categories.ubj"))
    def test_they_are_kept_from_3_1_on(self, release, extract):
        encoding = import_forest(extract(release, "categories.ubj")).encoding
        expected = {2: tuple("fedcba"), 3: (10, 20, 30, 40, 50, 60)} if release >= "3.1" else {}
        assert {column: known.values for column, known in encoding.categories.items()} == expected
        assert encoding.forgotten_categories == (() if expected else (2, 3))

    @pytest.mark.parametrize("release", RECORDED.having("colours.ubj")[1:])
    @pytest.mark.parametrize(
        ("name", "words", "first_kept"),
        [("colours", ["blue", "green", "red"], "3.1"), ("accents", ["a", "né", "x", "yy"], "3.4")],
    )
    def test_a_frame_of_one_category_is_right_or_refused(self, release, name, words, first_kept, extract):
        path, by_code = extract(release, f"{name}.ubj"), RECORDED[release][f"{name}.by_code"]
        frame = pd.DataFrame({"word": pd.Categorical(words[-1:])})
        assert by_code[0] != by_code[-1]
        model = qw.compile(path)
        assert_same_bits(model.predict(np.arange(len(words))[:, None]), by_code)
        if release < first_kept:
            for rows in (frame, frame.astype(str), {"word": words[-1]}, pd.DataFrame({"word": [1]})):
                with pytest.raises(InputError, match=r"column 'word' .*did not keep .*categories="):
                    model.predict(rows)
            model = qw.compile(path, categories={"word": words})
        assert_same_bits(model.predict(frame), by_code[-1:])
        assert_same_bits(model.predict(pd.DataFrame({"word": words})), by_code)

    def test_a_damaged_list_that_a_later_release_saved_again_is_forgotten(self, extract):
        document = json.loads((path := extract("3.4.1", "categories.json")).read_text())
        stored = document["learner"]["gradient_booster"]["model"]["cats"]["enc"][2]
        stored["values"] = np.frombuffer("féd cba".encode()[:6], np.int8).tolist()
        path.write_text(json.dumps(document))
        encoding = import_forest(path).encoding
        assert (list(encoding.categories), encoding.forgotten_categories) == ([3], (2,))


class TestADamagedBinaryFile:
    DATA = RECORDED["1.5.2"]["dart.deprecated"].tobytes()
    ENSEMBLE = DATA.index(b"dart") + 4
    TREE = ENSEMBLE + 160

    @pytest.fixture
    def load(self, tmp_path):
        def load(data):
            (tmp_path / "model").write_bytes(data)
            return Imported(tmp_path / "model")

        return load

    def test_truncation(self, load):
        for size in [*range(32, len(self.DATA), 13), len(self.DATA) - 1]:
            with pytest.raises(ModelError, match="truncated"):
                load(self.DATA[:size])

    @pytest.mark.parametrize(
        ("offset", "value", "message"),
        [
            (12, 2**32 - 1, "4294967295 outputs"),
            (24, 4, "not one that a release of XGBoost wrote"),
            (100, 1, "not one that a release of XGBoost wrote"),
            (140, 2**31, "ends early"),
            (ENSEMBLE, 2**32 - 1, "damaged at byte"),
            (ENSEMBLE, 0, "no trees"),
            (TREE, 2, "2 roots"),
            (TREE + 4, 2**31 - 1, "ends early"),
            (TREE + 20, 3, "leaves of 3 values"),
            (TREE + 148 + 4, 70, "child 70 is out of range"),
            (TREE + 148 + 12, 9, "feature 9 is out of range"),
        ],
    )
    def test_the_cause_is_named_in_little_memory(self, offset, value, message, load):
        load(self.DATA)
        tracemalloc.start()
        try:
            with pytest.raises(ModelError, match=message):
                load(self.DATA[:offset] + struct.pack("<I", value) + self.DATA[offset + 4 :])
            assert tracemalloc.get_traced_memory()[1] < 2**20
        finally:
            tracemalloc.stop()

    @pytest.mark.parametrize(
        ("release", "file"),
        [("0.90", "softprob.deprecated"), ("1.2.1", "stopped_classifier_estimator.deprecated")],
    )
    def test_random_edits(self, release, file, load):
        n_refused = 0
        for seed in range(N_MUTATIONS // 2):
            try:
                model = load(mutate_bytes(RECORDED[release][file].tobytes(), random.Random(seed)))
            except ModelError:
                n_refused += 1
                continue
            if model.forest.encoding.n_columns == 4:
                assert len(model.predict(RECORDED[release]["rows"][:4])) == 4
        assert 0 < n_refused < N_MUTATIONS // 2
