"""Which engine takes calls of each size."""

import pytest

from quickwood.cpu.engine import Cost
from quickwood.cpu.planner import ANY_ROWS, _cheapest_by_rows


@pytest.mark.parametrize(
    ("tile_cycles", "ranges"),
    [
        (1000, {"walk": range(100), "narrow": range(100, 257), "wide": range(257, ANY_ROWS)}),
        (2400, {"walk": range(257), "wide": range(257, ANY_ROWS)}),
    ],
)
def test_a_kernel_is_left_out_if_it_wins_at_few_sizes(tile_cycles, ranges):
    costs = {"walk": Cost(10), "narrow": Cost(0, tile_cycles, 256), "wide": Cost(0, 1.05 * tile_cycles, 512)}
    assert {choice.engine: choice.rows for choice in _cheapest_by_rows(costs)} == ranges
