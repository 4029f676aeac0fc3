"""TMVA's XML, against the scores that ROOT gave for its own files (see `tmva/record.py`)."""

import math
import random
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quickwood as qw
from quickwood.errors import InputError, ModelError
from tests.importers.agreement import Imported, X, assert_same_bits
from tests.importers.mutations import JUNK, N_MUTATIONS, mutate_bytes
from tests.importers.tmva.weights import RECORDED, text_of

REFUSED = {
    "fisher": "Fisher cuts are oblique splits.*train without UseFisherCuts",
    "decorrelated": r"transformations \(Decorrelation\).*train without VarTransform",
    "unweighted": "releases of TMVA differ on what UseWeightedTrees=False does",
}
ACCEPTED = sorted({key.partition("/")[0] for key in RECORDED}.difference(REFUSED))

pytestmark = pytest.mark.filterwarnings("error")


def with_trees(text, n_trees):
    kept = "".join(re.findall("<BinaryTree.*?</BinaryTree>", text, re.DOTALL)[:n_trees])
    text = re.sub("<BinaryTree.*</BinaryTree>", kept, text, flags=re.DOTALL)
    return text.replace('NTrees="6"', f'NTrees="{n_trees}"')


def with_root(name, node):
    return re.sub("<Node.*</Node>", node, with_trees(text_of(name), 1), flags=re.DOTALL)


def assert_gives_roots_scores(model, name):
    actual, expected = model.predict(RECORDED[f"{name}/rows"]), RECORDED[f"{name}/scores"]
    if ">Grad<" in text_of(name):
        assert_allclose(actual, expected, rtol=0, atol=4 * np.finfo(float).eps)
    else:
        assert_same_bits(actual, expected)


@pytest.fixture
def written(tmp_path):
    def written(text):
        (tmp_path / "weights.xml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "weights.xml"

    return written


@pytest.mark.parametrize("name", ACCEPTED)
def test_scores_are_roots(name, written):
    assert_gives_roots_scores(Imported(written(text_of(name))), name)


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(name, written):
    with pytest.raises(ModelError, match=REFUSED[name]):
        Imported(written(text_of(name)))


@pytest.mark.parametrize(("name", "engine"), [("votes", "bitslice"), ("grad", "walk")])
def test_compiled_and_stored(name, engine, written, tmp_path):
    qw.compile(written(text_of(name)), engine=engine).save(tmp_path / "model.qwf")
    model = qw.compile(tmp_path / "model.qwf")
    assert_gives_roots_scores(model, name)
    assert model.feature_names_in_.tolist() == ["pt", "eta", "n_jets", "charge", "n_tags"]
    with pytest.raises(InputError, match="column 'pt' is missing"):
        model.predict([np.nan, 0, 0, 0, 0])


STUMP = (
    '<Node pos="s" IVar="2" Cut="2" cType="1" nType="0">'
    '<Node pos="l" res="-0.25" nType="-1"/><Node pos="r" res="1.5" nType="1"/></Node>'
)


def test_a_value_on_the_cut_in_float32_is_above_it(written):
    model, rows = Imported(written(with_root("votes", STUMP))), np.zeros((4, 5))
    rows[:, 2] = [1, 2 - 1e-6, 2 - 1e-9, 2]
    assert model.predict(rows).tolist() == [-1, -1, 1, 1]
    assert model.apply(rows).ravel().tolist() == [1, 1, 2, 2]


def test_grad_gives_the_tanh_of_its_raw_score(written):
    model, rows = Imported(written(with_root("grad", STUMP))), np.full((1, 5), 2.0)
    assert model.predict_raw(rows).tolist() == [1.5]
    assert_allclose(model.predict(rows), math.tanh(1.5), rtol=3e-16)


@pytest.mark.parametrize("name", ["votes", "grad"])
def test_rounds(name, written):
    rows = RECORDED[f"{name}/rows"]
    expected = Imported(written(with_trees(text_of(name), 3))).predict(rows)
    assert_same_bits(Imported(written(text_of(name)), rounds=3).predict(rows), expected)


def test_a_tree_of_one_leaf(written):
    assert Imported(written(with_root("votes", '<Node nType="-1"/>'))).predict(X[:2]).tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("BDT::", "MLP::", "method 'MLP' is not supported"),
        (">AdaBoost<", ">AdaBoostR2<", "boost type 'AdaBoostR2' is not supported"),
        ("Classification", "Regression", "analysis 'Regression' is not supported"),
        ('NClass="2"', 'NClass="3"', "3 classes is not supported"),
        ("<Weights", '<Weights PreselectionLowBkgVar0="1"', "preselection cuts"),
        ('AnalysisType="0"', 'AnalysisType="2"', "trees of type 2 are not supported"),
        ('(UseYesNoLeaf"[^>]*>)True', r"\1yes", "UseYesNoLeaf is 'yes', not True or False"),
        ("<MethodSetup", '<!DOCTYPE a [<!ENTITY b "c">]><MethodSetup', "DTDs and entities are refused"),
        (">AdaBoost<", ">&b;<", "undefined entity"),
        (r'"1.0"', '"1.0" encoding="other"', "XML is damaged"),
        ("</Weights>.*", "", "XML is damaged or truncated"),
        ("<Weights", "<Weights/><Weights", "<MethodSetup> has 2 <Weights>"),
        ('NTrees="6"', 'NTrees="99999999999"', "claims 99999999999 members but holds 6"),
        (r'IVar="\d"', 'IVar="5"', "feature 5 is out of range"),
        (r'IVar="\d"', f'IVar="{2**70}"', "'IVar' of a <Node> is out of range"),
        (' Cut="', ' Cut="x', "'Cut' of a <Node> is 'x"),
        (' cType="."', "", "a <Node> has no 'cType'"),
        ('pos="l"', 'pos="r"', "tree 0: node 0 lacks a left or a right child"),
        (r'boostWeight="[^"]*', 'boostWeight="nan', "'boostWeight' of a <BinaryTree> is nan"),
        *(
            (
                f"<{tag} ",
                f'<{tag} novel="1" ',
                f"<{tag}> has the field 'novel', which quickwood does not know",
            )
            for tag in ("MethodSetup", "Variables", "Variable", "Weights", "BinaryTree", "Node")
        ),
        *(
            (f"</{tag}>", f"<Novel/></{tag}>", f"<{tag}> has the field 'Novel'")
            for tag in ("MethodSetup", "Options", "Variables", "Weights", "BinaryTree")
        ),
        ('name="nCuts"', 'name="novel"', "<Options> has the field 'novel'"),
    ],
)
def test_the_cause_is_named(pattern, replacement, message, written):
    text, n_edits = re.subn(pattern, replacement, text_of("votes"), count=1)
    assert n_edits == 1
    with pytest.raises(ModelError, match=message):
        Imported(written(text))


def test_a_tree_that_is_too_deep(written):
    split, leaf = '<Node pos="l" IVar="0" Cut="0" cType="1" nType="0">', '<Node pos="{}" nType="1"/>'
    chain = split * 40_000 + leaf.format("l") + (leaf.format("r") + "</Node>") * 40_000
    with pytest.raises(ModelError, match="deeper than the limit"):
        Imported(written(with_root("votes", chain)))


def mutate_values(data, rng):
    value = rng.choice(list(re.finditer(rb'(?<==")[^"]*|(?<=>)\w+', data)))
    return data[: value.start()] + str(rng.choice(JUNK)).encode() + data[value.end() :]


def mutate_elements(data, rng):
    setup = ElementTree.fromstring(data)
    parent = rng.choice([element for element in setup.iter() if len(element)])
    moved = rng.choice(parent)
    parent.remove(moved)
    if rng.random() < 0.7:
        rng.choice(list(setup.iter())).append(moved)
    return ElementTree.tostring(setup)


@pytest.mark.parametrize("mutate", [mutate_bytes, mutate_values, mutate_elements])
def test_random_edits(mutate, written):
    data, n_refused = with_trees(text_of("votes"), 2).encode(), 0
    for seed in range(N_MUTATIONS // 4):
        try:
            model = Imported(written(mutate(data, random.Random(seed))))
        except ModelError:
            n_refused += 1
        else:
            assert len(model.predict(X[:4])) == 4
    assert 0 < n_refused < N_MUTATIONS // 4
