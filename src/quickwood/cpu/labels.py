"""When sums that are only roughly right already decide a row's label.

Given the flag `LABELS`, a kernel may leave any sums that give the same label as the exact ones. The
bit-sliced kernel adds leaves of one byte, and the interleaved walk stops once a vote is won. Each knows a
bound on how far its sums are from the true ones, its *slack*, and makes exact sums for the rows in doubt.

A row's *lead* is how far its highest score is above the next, or how far a yes-or-no score is from its cut.
The label is settled if the lead is more than the slack and a *guard*. With sums of (7, 1, 0) and two trees to
go, which can each move one class by 1 against another, the lead is 6 and the slack is 2.

The guard covers all rounding. A sum of n leaves in floating point is within n * eps / 2 of the true sum,
relative to the sum of their sizes (Higham, Accuracy and Stability of Numerical Algorithms, section 4.2). The
exact sum and the rough one each round, and two scores are compared, so 2 * eps a tree is enough. A sigmoid or
a softmax must also keep the two sides apart after its own rounding, which `LINK_GAP` ensures.
"""

import math
from dataclasses import dataclass

import numpy as np

from quickwood.cpu.program import Call
from quickwood.forest import Forest, Function
from quickwood.forest.arrays import Array, offsets_of
from quickwood.jit.blob import Blob, BoundBlob
from quickwood.jit.values import Index, Pointer, Value

OTHER_ROUNDINGS = 16  # Beside one for each tree: scaling, the bias, the cut and the lead itself.
LINK_GAP = 2.0**-7  # Between arguments of `exp`. It moves a probability of 0.001 or 0.999 by over 100 floats.
LEAST_PROBABILITY = 0.001  # Of a sigmoid's threshold, and of its complement.
MOST_SIZE = 1e15  # Of sums and of their scale. Their products then neither overflow nor vanish in float32.
MOST_OUTPUTS = 256


@dataclass(frozen=True, eq=False)
class LabelRule:
    """How a forest's sums decide its label. The numbers are in the units of those sums."""

    start: Array
    offsets: Array  # Added to the sums, they give scores whose order, or sign, decides the label.
    guard: float
    is_binary: bool

    @classmethod
    def of(cls, forest: Forest) -> "LabelRule | None":
        """Return None if the forest has no labels, or only its exact sums can give them."""
        trees, reduction, link, labels = forest.trees, forest.reduction, forest.link, forest.link.labels
        if labels is None or not reduction.is_sum or trees.linear or not trees.n_trees:
            return None
        is_binary = forest.has_binary_scores
        picks_highest = len(labels.classes) == 1 and labels.positive_class is None
        if not (is_binary or picks_highest) or forest.n_outputs > MOST_OUTPUTS:
            return None
        gain = reduction.scale / reduction.divisor  # From the sums to what is compared.
        bias = np.zeros(forest.n_outputs) if reduction.bias is None else reduction.bias.astype(float)
        # Only a yes-or-no score has a cut. With no link, the gap only guards against underflow.
        cut, gap, link_scale = labels.threshold * is_binary, 1 / MOST_SIZE, 1.0
        if not labels.from_raw:
            link_scale = link.scale
            if link.function is Function.SIGMOID and LEAST_PROBABILITY <= cut <= 1 - LEAST_PROBABILITY:
                cut, gap = math.log(cut / (1 - cut)), LINK_GAP
            elif link.function is Function.SOFTMAX and not is_binary:
                gap = LINK_GAP
            elif link.function is not Function.IDENTITY:
                return None
            # Clipping makes ties, but keeps a score on its side of a cut that lies well within the limits.
            is_clipped = (link.lowest, link.highest) != (-math.inf, math.inf)
            if is_clipped and not (
                is_binary and link.lowest + 1 + abs(cut) < cut < link.highest - 1 - abs(cut)
            ):
                return None
        factors = reduction.scale, reduction.divisor, link_scale, gain, gain * link_scale
        if not all(MOST_SIZE**-0.5 < it < MOST_SIZE**0.5 for it in factors):
            return None

        lowest, highest = leaf_ranges(forest)
        sizes = np.maximum(highest, -lowest)
        output = trees.tree_output * (trees.leaf_width == 1)  # Wider leaves count towards every output.
        size = np.bincount(output, sizes).max() + np.abs(reduction.start).max()
        size += (np.abs(bias).max() + abs(cut) / link_scale) / gain
        rounding = 2 * (np.bincount(output).max() + OTHER_ROUNDINGS) * float(np.finfo(forest.score_dtype).eps)
        if not (size < MOST_SIZE and rounding < 0.01):  # So too if a number is not finite.
            return None
        offsets = (bias - cut / link_scale) / gain
        return cls(reduction.start, offsets, rounding * size + gap / (gain * link_scale), is_binary)

    def store(self, slack: Array, blob: Blob) -> None:
        """`slack` has a bound for each moment at which `is_settled` is asked."""
        dtype = self.start.dtype
        least_lead = np.nextafter((slack + self.guard).astype(dtype), dtype.type(np.inf))
        blob.add(label_offsets=self.offsets.astype(dtype), least_lead=least_lead)

    def is_settled(self, blob: Call | BoundBlob, sums: Pointer, moment: Index) -> Value:
        kernel, offsets, least_lead = sums.kernel, blob.array("label_offsets"), blob.array("least_lead")
        first = sums[0] + offsets[0]
        if self.is_binary:
            lead = kernel.variable(abs(first))
            for output in kernel.range(1, len(self.start)):
                lead.value = kernel.minimum(lead.value, abs(sums[output] + offsets[output]))
            return lead.value > least_lead[moment]
        highest, second = kernel.variable(first), kernel.variable(-math.inf, first.dtype)
        for output in kernel.range(1, len(self.start)):
            score = sums[output] + offsets[output]
            second.value = kernel.maximum(second.value, kernel.minimum(highest.value, score))
            highest.value = kernel.maximum(highest.value, score)
        return highest.value - second.value > least_lead[moment]


def leaf_ranges(forest: Forest) -> tuple[Array, Array]:
    """Return the lowest and the highest number in each tree's leaves, as float64."""
    trees = forest.trees
    values, starts = trees.leaf_value.ravel(), offsets_of(trees.leaf_counts)[:-1] * trees.leaf_width
    return np.minimum.reduceat(values, starts).astype(float), np.maximum.reduceat(values, starts).astype(
        float
    )
