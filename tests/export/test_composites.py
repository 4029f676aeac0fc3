"""Both exports give Python's bits for whole models, and refuse the rows that it refuses."""

import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import quickwood as qw
from quickwood.export import Platform, as_c, as_object
from quickwood.export.interface import Status
from quickwood.forest import Output, stack_layers
from quickwood.forest.joining import side_by_side
from tests.cascades import random_layers
from tests.composites import REFUSED_COLUMN, REFUSED_VALUE, rows_for, stack
from tests.export.programs import HOST, Predictor
from tests.forests import assert_same_bits, forest_with_lookups, word_rows
from tests.model.pipeline.random_pipelines import TRAINING, edge_rows, random_pipeline
from tests.model.pipeline.test_random_pipelines import DTYPES, taken_rows
from tests.model.pipeline.typical import numbers_of, typical_pipeline

QUICK = {"isa": HOST, "engine": "walk:interleaved"}

both = pytest.mark.parametrize("to", ["c", pytest.param("object", marks=pytest.mark.extended)])


@pytest.mark.parametrize("to", ["c", "object"])
def test_every_kind_of_stage(to, tmp_path):
    predictor = Predictor(stack(), to, tmp_path, **QUICK)
    predictor.assert_gives_the_reference(partial(rows_for, stack(), 1100))
    rows = np.zeros((1000, 7))
    rows[900, REFUSED_COLUMN] = REFUSED_VALUE
    assert predictor.run(Output.CLASS_INDEX, rows).returncode == Status.REFUSED


@pytest.mark.extended
@pytest.mark.parametrize("to", ["c", "object"])
def test_on_aarch64(to, tmp_path):
    predictor = Predictor(stack(), to, tmp_path, on_arm=True, engine=QUICK["engine"])
    predictor.assert_gives_the_reference(partial(rows_for, stack(), 300))


@pytest.mark.extended
@pytest.mark.parametrize("to", ["c", "object"])
def test_a_cascade_whose_forests_pick_their_own_kernels(to, tmp_path):
    model = stack_layers(random_layers("all rounding"))
    Predictor(model, to, tmp_path, isa=HOST).assert_gives_the_reference(partial(rows_for, model, 1500))


@both
def test_a_blend_of_forests_that_look_up_hashes(to, tmp_path):
    forest = forest_with_lookups(1)
    builder, parts = side_by_side({"first": forest, "second": replace(forest)}, "blend")
    model = builder.finish(builder.mean([it.scores for it in parts], [1, 2]), forest.link, "a blend")
    Predictor(model, to, tmp_path, **QUICK).assert_gives_the_reference(lambda _: word_rows(200)[1])


@both
@pytest.mark.parametrize("seed", [0, *(pytest.param(it, marks=pytest.mark.extended) for it in (1, 2, 3))])
def test_a_random_pipeline(seed, to, tmp_path):
    model = qw.compile(random_pipeline(seed), categories="codes")
    rows = numbers_of(model, edge_rows(model, DTYPES["float64"], seed).replace({"new": "Oslo", "z": "a"}))
    is_taken, predictor = taken_rows(model, rows), Predictor(model.forest, to, tmp_path, **QUICK)
    assert_same_bits(predictor(Output.LINKED, rows[is_taken]), model.predict(rows[is_taken]))
    for row in rows[~is_taken][:10]:
        assert predictor.run(Output.RAW, row).returncode == Status.REFUSED


def listed(header, macro):
    return json.loads(
        "[{}]".format(re.search(rf"{macro} {{(.*?),[ \\\n]*}}", header, re.S)[1].replace("\\\n", ""))
    )


@pytest.mark.parametrize("gap", [np.nan, None])
def test_a_caller_who_follows_the_header_gets_the_pipeline_s_bits(gap, tmp_path):
    training = TRAINING.assign(town=TRAINING.town.replace({"007": "Bern", "Köln": "Bonn"}).astype(object))
    training.loc[training.town.isna(), "town"] = gap
    source = typical_pipeline(training=training)
    model = qw.compile(source)
    functions = model.export(tmp_path, "c").details["functions"]
    header = (tmp_path / "forest.c").read_text()
    assert all(name.endswith("_double") for name in functions)
    assert "Rows are double only: the pipeline's steps round otherwise in float32" in header
    assert listed(header, "FEATURE_NAMES") == list(TRAINING)
    assert listed(header, "IGNORED_COLUMNS") == [0]

    frame = training.copy()
    frame.loc[:20, "town"], frame.loc[21:40, "town"], frame.loc[41:60, "town"] = "new", None, np.nan
    rows = frame.assign(id=np.nan)
    for column in (2, 6):
        note, names = (
            header.partition(f"/* Column {column},")[2].partition("*/")[0],
            listed(header, f"_{column}"),
        )
        assert "only keeps a place" in note
        other = re.search(r"For any other, give (\d+)", note)[1]
        none = re.search(r"(?:missing value|None in a frame), give (\d+)", note)
        codes = {name: at for at, name in enumerate(names)} | {None: none[1] if none else np.nan}
        cells = frame.iloc[:, column]
        rows[cells.name] = [float(codes.get(it, other)) if it == it else np.nan for it in cells]
    found = Predictor(model.forest, "c", tmp_path)(Output.PROBABILITIES, rows.to_numpy(np.float64).copy("C"))
    assert_same_bits(found, source.predict_proba(frame))


def test_a_model_with_no_steps_reads_floats_too():
    assert "forest_outputs_float" in as_c(stack(), "forest").report["functions"]


@pytest.mark.extended
@pytest.mark.parametrize("target", ["arm64-apple-darwin23.1", "x86_64-pc-windows-msvc"])
def test_other_systems_take_the_addresses(target):
    assert as_object(stack(), "forest", Platform.named(target, "generic"), QUICK["engine"]).files["forest.o"]


def test_steps_that_run_in_python_are_refused_by_name(tmp_path):
    source = make_pipeline(PCA(2), DecisionTreeRegressor()).fit(np.eye(4), np.arange(4))
    with pytest.raises(qw.QuickwoodError, match="pca"):
        qw.compile(source).export(tmp_path, "c")
