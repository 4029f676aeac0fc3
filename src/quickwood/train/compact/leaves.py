"""What a node gives as a leaf: a constant, and a slope in its parent's feature.

Both are ridge fits to the working responses. The line passes through the constant at the rows' mean, and a
missing value counts as that mean. Two rules limit how a line extrapolates beyond its own rows:

- It stays within `MAX_STEP` wherever its path and the training range let the feature be.
- If the path leaves the feature unbounded, it may only carry on the way that its parent's split went.
"""

import math
from dataclasses import dataclass

import numpy as np

from quickwood.jit.kernel import Kernel
from quickwood.jit.values import Pointer, Value
from quickwood.train.compact.columns import NativeColumns
from quickwood.train.compact.nodes import ALL_KNOWN, MAX_STEP, RIDGE, Node, gain_of, to_float


@dataclass(frozen=True)
class LeafFit:
    """Emits the fits of one tree's nodes."""

    kernel: Kernel
    columns: NativeColumns
    nodes: Pointer
    rows: Pointer
    gradient_pairs: Pointer
    weights: Pointer

    def fit_constant(self, node: Node) -> tuple[Value, Value, Value]:
        """Return the rows' gradient and Hessian, and the squared error of their responses about zero."""
        kernel = self.kernel
        gradient, hessian = kernel.variable(0), kernel.variable(0)
        cover, error = kernel.variable(0.0, np.float64), kernel.variable(0.0, np.float64)
        for place in kernel.range(node["begin"], node["end"]):
            row = self.rows[place]
            row_gradient, row_hessian = self.gradient_pairs[2 * row], self.gradient_pairs[2 * row + 1]
            gradient.value += row_gradient
            hessian.value += row_hessian
            cover.value += self.weights[row]
            error.value += to_float(row_gradient) * to_float(row_gradient) / to_float(row_hessian)
        node["value"] = node["constant"] = to_float(gradient.value) / (to_float(hessian.value) + RIDGE)
        node["gain"] = gain_of(to_float(gradient.value), to_float(hessian.value))
        node["cover"], node["slope"] = cover.value, 0.0
        return gradient.value, hessian.value, error.value

    def fit_slope(self, number: Value) -> None:
        """Give a slope to a node that has a parent."""
        kernel, node = self.kernel, Node(self.nodes, number)
        parent = Node(self.nodes, node["parent"])
        feature, value = parent["feature"], node["value"]
        with kernel.when((self.columns.about(feature, "values_row") >= 0) & (parent["cut"] != ALL_KNOWN)):
            low, high = self._bounds(number, feature)
            is_open = (low == -math.inf) | (high == math.inf)
            low = kernel.maximum(low, self.columns.about(feature, "lowest"))
            high = kernel.minimum(high, self.columns.about(feature, "highest"))
            hessian, mean, variation, covariation = self._moments(node, feature)
            curvature = variation * (1.0 + RIDGE / hessian)
            rises = (covariation > 0.0).to(np.float64) * 2.0 - 1.0
            steepest = kernel.minimum(
                (MAX_STEP - rises * value) / abs(high - mean), (MAX_STEP + rises * value) / abs(mean - low)
            )
            slope = rises * kernel.minimum(abs(covariation) / curvature, steepest)
            outwards = kernel.where(number == parent["left"], -rises, rises)
            carries_on = outwards * (value - parent["value"]) > 0.0
            with kernel.when((variation > 0.0) & (carries_on | ~is_open)):
                node["slope"], node["constant"] = slope, value - slope * mean
                node["gain"] += slope * (2.0 * covariation - slope * curvature)

    def _bounds(self, number: Value, feature: Value) -> tuple[Value, Value]:
        """Return the interval to which the path to a node confines a feature."""
        kernel = self.kernel
        low, high = kernel.variable(-math.inf, np.float64), kernel.variable(math.inf, np.float64)
        child = kernel.variable(number)
        with kernel.loop(lambda: child.value > 0):
            above = Node(self.nodes, child.value)["parent"]
            split = Node(self.nodes, above)
            with kernel.when(split["feature"] == feature):
                edge, went_left = self.columns.upper_edge(feature, split["cut"]), child.value == split["left"]
                high.value = kernel.where(went_left, kernel.minimum(high.value, edge), high.value)
                low.value = kernel.where(went_left, low.value, kernel.maximum(low.value, edge))
            child.value = above
        return low.value, high.value

    def _moments(self, node: Node, feature: Value) -> tuple[Value, Value, Value, Value]:
        """Return the Hessian of the rows that have the feature, and its mean and centred sums there."""
        kernel, values = self.kernel, self.columns.values(feature)
        # Measured from one of the values, so that little cancels and equal values have no variation at all.
        origin = kernel.variable(math.nan, np.float64)
        gradient, hessian, first, second, mixed = (kernel.variable(0.0, np.float64) for _ in range(5))
        for place in kernel.range(node["begin"], node["end"]):
            row = self.rows[place]
            x = values[row].to(np.float64)
            with kernel.when(x == x):
                origin.value = kernel.where(hessian.value > 0.0, origin.value, x)
                offset = x - origin.value
                row_gradient, row_hessian = (
                    to_float(self.gradient_pairs[2 * row]),
                    to_float(self.gradient_pairs[2 * row + 1]),
                )
                gradient.value += row_gradient
                hessian.value += row_hessian
                first.value += row_hessian * offset
                second.value += row_hessian * offset * offset
                mixed.value += row_gradient * offset
        shift = first.value / hessian.value
        variation, covariation = second.value - shift * first.value, mixed.value - shift * gradient.value
        return hessian.value, origin.value + shift, variation, covariation
