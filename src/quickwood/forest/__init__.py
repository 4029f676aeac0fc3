"""A model as data, in four stages: encode, trees, reduce, link. A `Composite` joins several forests."""

from quickwood.forest.assemble import assemble_trees
from quickwood.forest.cascade import stack_layers
from quickwood.forest.composite import Composite, Member
from quickwood.forest.encoding import Categories, Encoding, FeatureRule
from quickwood.forest.forest import Ensemble, Forest, Output
from quickwood.forest.link import Function, Labels, Link
from quickwood.forest.lookups import Lookup, Part
from quickwood.forest.reduction import Combination, Reduction
from quickwood.forest.rows import Rows
from quickwood.forest.trees import CategorySets, LinearLeaves, Trees

__all__ = [
    "Categories",
    "CategorySets",
    "Combination",
    "Composite",
    "Encoding",
    "Ensemble",
    "FeatureRule",
    "Forest",
    "Function",
    "Labels",
    "LinearLeaves",
    "Link",
    "Lookup",
    "Member",
    "Output",
    "Part",
    "Reduction",
    "Rows",
    "Trees",
    "assemble_trees",
    "stack_layers",
]
