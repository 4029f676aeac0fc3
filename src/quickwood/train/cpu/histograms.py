"""Histograms of a node's rows: one for each view of a group, side by side."""

from collections.abc import Callable, Iterator

from quickwood.jit.values import Pointer, Value
from quickwood.train.cpu.workspace import GROUP_VIEWS, HISTOGRAM_SLOTS, Arguments

WIDTHS = (GROUP_VIEWS, 4, 3, 1)  # Each has a loop of its own.
ROWS_AHEAD = 32


def groups(given: Arguments, views: tuple[Value, Value]) -> Iterator[tuple[Value, Value]]:
    """Loop over a range of drawn views, giving the first of each group and their number."""
    kernel, first = given.kernel, given.kernel.variable(views[0])
    with kernel.loop(lambda: first.value < views[1]):
        count = kernel.constant(WIDTHS[-1], first.value.dtype)
        for width in WIDTHS[-2::-1]:
            count = kernel.where(views[1] - first.value >= width, width, count)
        yield first.value, count
        first.value += count


def add_rows(
    given: Arguments,
    histograms: Pointer,
    entries: tuple[Value, Value],
    amount: Callable[[Value], Value],
    first: Value,
    count: Value,
) -> None:
    """Add the amount of each entry in a range to its rank, in each view of a group."""
    kernel, histograms = given.kernel, histograms.opaque()
    fetches_all = (count == GROUP_VIEWS) & (given.number("outgrows_caches") != 0)
    loops = [
        (GROUP_VIEWS, GROUP_VIEWS, fetches_all),
        *((width, 1, (count == width) & ~fetches_all) for width in WIDTHS),
    ]
    for width, n_fetched, applies in loops:
        with kernel.when(applies):
            views = [given.drawn(first + position) for position in range(width)]
            for index in kernel.range(*entries):
                ahead = given.offset_of(index + ROWS_AHEAD)
                for column, _ in views[:n_fetched]:
                    (column + ahead).prefetch()
                own, offset = amount(index), given.offset_of(index)
                for position, (column, view) in enumerate(views):
                    (histograms + position * HISTOGRAM_SLOTS)[given.rank(view, column[offset])] += own


def take_counts(histogram: Pointer, start: Value, lanes: int) -> Value:
    """Return the running sums of a vector of a histogram's slots, and leave those empty."""
    kernel, sums = histogram.kernel, histogram.load(start, lanes)
    histogram[start] = zeros = kernel.constant(0, histogram.dtype, lanes)
    for size in (1 << step for step in range(lanes.bit_length() - 1)):
        if kernel.target.is_avx512:
            sources = [lane - size if lane >= size else lanes for lane in range(lanes)]
        else:  # The upper half of each block adds the last of its lower: AVX2 shuffles quickest in blocks.
            sources = [(lane & -size) - 1 if lane & size else lanes for lane in range(lanes)]
        sums += sums.shuffle(sources, zeros)
    return sums
