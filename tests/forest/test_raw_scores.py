"""A composite's raw scores may be other slots than its scores, and more of them."""

import numpy as np

from quickwood.forest import Function, Labels, Link, Output, Rows, composite_reference, reference
from quickwood.forest.joining import side_by_side
from tests.forests import assert_same_bits, edge_rows, random_forest


def test_more_raw_scores_than_scores_are_given_as_they_are():
    forest = random_forest(0, width=3, dtype=np.float64)
    builder, (part,) = side_by_side({"forest": forest}, "stack")
    link = Link(Function.SIGMOID, labels=Labels(classes=(np.arange(2),), predict_dtype=None))
    model = builder.finish(part.scores[:1], link, "a stack", raw=part.raw)
    rows = Rows.of_array(edge_rows(forest, 20, np.float64))
    found = composite_reference.predict(model, Output.RAW, rows)
    assert_same_bits(found, reference.predict(forest, Output.RAW, rows))
