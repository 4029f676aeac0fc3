"""A parsed model, with the layouts of all formats and releases brought to one."""

import re

import numpy as np

from quickwood.forest import Encoding, Forest, Reduction
from quickwood.forest.arrays import Array, expect, require, require_offsets
from quickwood.forest.reduction import MAX_OUTPUTS
from quickwood.importers.document import Section, to_float32
from quickwood.importers.files import UBJSON, XGBOOST_BINARY
from quickwood.importers.options import Rounds, count_rounds
from quickwood.importers.xgboost import binary, fields, ubjson
from quickwood.importers.xgboost.categories import read_categories
from quickwood.importers.xgboost.objectives import link_of, start_of
from quickwood.importers.xgboost.trees import read_trees

# Earlier releases add up the leaves from zero, and then add the base score.
FIRST_TO_START_AT_BASE_SCORE = {"gbtree": (1, 3), "dart": (1, 4)}


class Learner:
    def __init__(self, data: bytes) -> None:
        document = _parse(data).only(fields.DOCUMENT)
        self.version = tuple(document.integers("version").tolist()[:3])
        self.learner = document.section("learner").only(fields.LEARNER)
        self.attributes = self.learner.section("attributes")
        # What an estimator of 1.x knew beyond its Booster. Later ones store only their kind.
        settings = self.attributes.text("scikit_learn") if "scikit_learn" in self.attributes else "{}"
        self.settings = Section.parse(settings, "the attribute 'scikit_learn'")

        self.parameters = self.learner.section("learner_model_param").only(fields.LEARNER_PARAMETERS)
        n_targets = self.parameters.count("num_target") if "num_target" in self.parameters else 1
        self.n_outputs = max(self.parameters.count("num_class"), n_targets, 1)
        require(
            self.n_outputs <= MAX_OUTPUTS,
            f"the model has {self.n_outputs} outputs; the limit is {MAX_OUTPUTS:,}, so train on fewer",
        )

        self.booster = self.learner.section("gradient_booster")
        kind = self.booster.text("name")
        require(kind in ("gbtree", "dart"), f"the XGBoost booster {kind!r} is not supported: only trees are")
        self.booster.only(fields.BOOSTER)
        inner = self.booster.section("gbtree").only(fields.BOOSTER) if kind == "dart" else self.booster
        self.ensemble = inner.section("model").only(fields.ENSEMBLE)
        self.trees = self.ensemble.sections("trees", "tree")
        self.ensemble_parameters = self.ensemble.section("gbtree_model_param").only(
            fields.ENSEMBLE_PARAMETERS
        )
        n_trees, n_claimed = len(self.trees), self.ensemble_parameters.count("num_trees")
        expect(n_trees == n_claimed, f"the model claims {n_claimed} trees but holds {n_trees}")
        self.tree_output = self._for_each_tree(self.ensemble.integers("tree_info"), "tree_info")
        self.round_start = self._find_rounds()
        self.n_rounds = len(self.round_start) - 1

    @property
    def n_best(self) -> int | None:
        """How many rounds lead up to the best, if training recorded one."""
        return self.attributes.count("best_iteration") + 1 if "best_iteration" in self.attributes else None

    def to_forest(self, rounds: Rounds, from_classifier: bool = False) -> Forest:
        objective = fields.name_of_objective(self.learner.section("objective"))
        link = link_of(objective, self.n_outputs, self.version, from_classifier)
        start = start_of(self.parameters.text("base_score"), objective, self.n_outputs, self.version)
        n_columns = self.parameters.count("num_feature")
        n_trees = self.round_start[count_rounds(rounds, self.n_rounds, self.n_best)]
        require(n_trees > 0, "the model has no trees; train at least one round")
        weights = self._find_weights()
        trees, features = read_trees(
            self.trees[:n_trees],
            self.tree_output[:n_trees],
            None if weights is None else weights[:n_trees],
            n_columns,
            self.n_outputs,
            self.version,
        )
        names, types = (
            self.learner.texts(key) if key in self.learner else ()  # Since 1.4.
            for key in ("feature_names", "feature_types")
        )
        categories = read_categories(self.ensemble, self.version)
        # A frame gives a model names. Without them it was trained on codes, and so has forgotten nothing.
        forgotten = [at for at, kind in enumerate(types) if names and kind == "c" and at not in categories]
        encoding = Encoding(
            n_columns=n_columns,
            feature_column=features.column,
            feature_rule=features.rule,
            names=names or None,
            categories=categories,
            unlisted_categories="codes",
            forgotten_categories=tuple(forgotten),
            rounds_to_float32=True,
            absent_entries="missing",
        )
        starts_at_zero = self.version < FIRST_TO_START_AT_BASE_SCORE[self.booster.text("name")]
        reduction = Reduction(np.zeros_like(start), bias=start) if starts_at_zero else Reduction(start)
        release = ".".join(map(str, self.version)) if self.version >= (1,) else "before 1.0"
        origin = f"XGBoost {release}, {objective}"
        return Forest(encoding=encoding, trees=trees, reduction=reduction, link=link, origin=origin)

    def _find_rounds(self) -> Array:
        """Return where each round's trees start, and then where the last round's end."""
        if "iteration_indptr" in self.ensemble:  # Since 2.0.
            start = self.ensemble.integers("iteration_indptr")
        else:
            start = np.array(
                range(0, len(self.trees) + 1, max(self.count_parallel_trees(), 1) * self.n_outputs)
            )
        require_offsets(start, len(self.trees), "rounds")
        return start

    def count_parallel_trees(self) -> int:
        """Return how many trees a round adds to each output. Before 1.6, a model only hints at that."""
        if "num_parallel_tree" in self.ensemble_parameters:
            return self.ensemble_parameters.count("num_parallel_tree")
        if self.n_outputs > 1:
            return int(np.append(self.tree_output != 0, True).argmax())
        if self.settings.fields.get("num_parallel_tree"):
            return self.settings.integer("num_parallel_tree")
        for key in ("best_ntree_limit", "best_ntreelimit"):  # As Python and R spell it.
            if key in self.attributes and self.n_best:
                return self.attributes.count(key) // self.n_best
        return 1

    def _find_weights(self) -> Array | None:
        """Return DART's weight for each tree. Release 3.4.1 moved them into the ensemble."""
        for section in (self.booster, self.ensemble):
            if "weight_drop" in section:
                return self._for_each_tree(to_float32(section.floats("weight_drop")), "weight_drop")
        expect(self.booster.text("name") != "dart", "the DART booster has no 'weight_drop'")
        return None

    def _for_each_tree(self, values: Array, key: str) -> Array:
        expect(
            len(values) == len(self.trees), f"{key!r} has {len(values)} values for {len(self.trees)} trees"
        )
        return values


def _parse(data: bytes) -> Section:
    if re.match(XGBOOST_BINARY, data, re.DOTALL):
        return Section(binary.parse(data), "the model")
    document = Section(ubjson.parse(data), "the model") if re.match(UBJSON, data) else Section.parse(data)
    version = document.integers("version").tolist()
    expect(version >= [1], f"the model claims the release {version[:3]}, which wrote no JSON")
    return document
