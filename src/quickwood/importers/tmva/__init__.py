"""The weights file of a TMVA BDT with two classes, evaluated as `TMVA::Reader` evaluates it.

Values and cuts are float32, and a value equal to a cut counts as above it. Leaves are added in float64.
"""

from xml.etree.ElementTree import Element

import numpy as np

from quickwood.errors import ModelError
from quickwood.forest import Encoding, FeatureRule, Forest, Function, Link, Reduction, assemble_trees
from quickwood.forest.arrays import require
from quickwood.importers.nodes import number_features, spread
from quickwood.importers.options import Rounds, count_rounds
from quickwood.importers.tmva.elements import (
    attribute,
    child_of,
    members_of,
    number,
    parse,
    require_only,
    single,
)
from quickwood.importers.tmva.settings import Settings, read_settings
from quickwood.importers.tmva.trees import Tree, purity, read_tree, response, vote

# Spectators are carried along unread, and the densities in <MVAPdfs> serve other calls than `EvaluateMVA`.
PARTS = (
    *("GeneralInfo", "Options", "Variables", "Classes", "Transformations", "Weights"),
    *("Spectators", "Targets", "MVAPdfs"),
)
VARIABLE_ATTRIBUTES = ("VarIndex", "Expression", "Label", "Title", "Unit", "Internal", "Type", "Min", "Max")
CLASSIFICATION, REGRESSION = 0, 1  # Of trees. Grad's are regression trees even in a classifier.


def read_file(data: bytes, rounds: Rounds) -> Forest:
    setup = parse(data)
    _check_method(setup)
    settings = read_settings(child_of(setup, "Options"))
    names = _read_names(child_of(setup, "Variables"))
    trees = _read_trees(child_of(setup, "Weights"), settings, rounds)
    node_counts = np.array([len(tree.below) for tree in trees])
    nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))

    if settings.boost_type == "Grad":
        value, divisor, link = nodes.value, 1.0, Link(Function.TANH)
    else:
        members = child_of(setup, "Weights")[: len(trees)]
        weights = np.array([single(member, "boostWeight") for member in members], np.float64)
        total = float(np.cumsum(weights)[-1])  # `sum` would not add them in order.
        if total <= np.finfo(np.float64).eps:  # Then TMVA scores every row 0.
            weights, total = np.zeros_like(weights), 1.0
        value, divisor, link = nodes.value * np.repeat(weights, node_counts), total, Link()

    is_split = nodes.below != -1
    feature, features = number_features(nodes.column[is_split], FeatureRule.PLAIN, len(names))
    return Forest(
        encoding=Encoding(
            n_columns=len(names),
            feature_column=features.column,
            feature_rule=features.rule,
            names=names,
            rounds_to_float32=True,
            allows_missing=False,  # TMVA logs an error, and scores the row -999.
        ),
        trees=assemble_trees(
            node_counts=node_counts,
            tree_output=np.zeros(len(trees), np.int64),
            left=nodes.below,
            right=nodes.above,
            feature=spread(feature, is_split),
            threshold=np.nextafter(nodes.cut, np.float32(-np.inf)),
            missing_left=np.zeros(len(is_split), bool),
            leaf_value=value[~is_split, None],
        ),
        reduction=Reduction(np.zeros(1), divisor=divisor),
        link=link,
        origin=f"TMVA, {settings.boost_type}",
    )


def _check_method(setup: Element) -> None:
    require(
        setup.tag == "MethodSetup",
        f"the XML holds a <{setup.tag}>, not TMVA's <MethodSetup>; pass the weights file that TMVA wrote",
    )
    method = attribute(setup, "Method").partition("::")[0]
    require(method == "BDT", f"the TMVA method {method!r} is not supported: only BDT is")
    require_only(setup, ("Method",), children=PARTS)
    transforms = ", ".join(step.get("Name", "unnamed") for step in setup.iterfind("Transformations/*"))
    require(
        not transforms,
        f"TMVA's variable transformations ({transforms}) are not supported; train without VarTransform",
    )
    stated = setup.find("GeneralInfo/Info[@name='AnalysisType']")
    analysis = "Classification" if stated is None else stated.get("value")
    require(
        analysis == "Classification",
        f"the TMVA analysis {analysis!r} is not supported; train for classification",
    )
    if (classes := setup.find("Classes")) is not None:
        n_classes = number(classes, "NClass", int)
        require(n_classes == 2, f"a TMVA model with {n_classes} classes is not supported: only two are")


def _read_names(variables: Element) -> tuple[str, ...]:
    require_only(variables, ("NVar",), children=("Variable",))
    for variable in variables:
        require_only(variable, VARIABLE_ATTRIBUTES)
    return tuple(attribute(variable, "Expression") for variable in members_of(variables, "NVar"))


def _read_trees(forest: Element, settings: Settings, rounds: Rounds) -> list[Tree]:
    require(
        "PreselectionLowBkgVar0" not in forest.attrib,
        "TMVA's preselection cuts are not supported; train without DoPreselection",
    )
    require_only(forest, ("NTrees", "AnalysisType", "TreeType"), children=("BinaryTree",))
    kind = number(forest, "TreeType" if "TreeType" in forest.attrib else "AnalysisType", int)
    require(
        kind in (CLASSIFICATION, REGRESSION),
        f"TMVA's trees of type {kind} are not supported; train for classification",
    )
    value_of = response if kind == REGRESSION else vote if settings.leaves_vote else purity
    members, trees = members_of(forest, "NTrees"), []
    for index, member in enumerate(members[: count_rounds(rounds, len(members))]):
        try:
            trees.append(read_tree(member, value_of))
        except ModelError as error:
            raise type(error)(f"tree {index}: {error}") from None
    return trees
