"""A compact forest's tree in plain NumPy: every candidate split is a mask over rows, with no histogram."""

import math
from dataclasses import dataclass, field

import numpy as np

from quickwood.train.binning import MISSING_BIN
from quickwood.train.compact.nodes import MAX_STEP, RIDGE, UNIT


@dataclass
class PlainNode:
    rows: np.ndarray
    value: float
    gain: float
    slope: float = 0.0
    mean: float = 0.0
    feature: int = -1
    children: list = field(default_factory=list)


class PlainGrower:
    def __init__(self, X, bins, gradient_pairs, max_depth, penalty):
        self.X, self.bins, self.max_depth, self.penalty = X.astype(np.float64), bins, max_depth, penalty
        self.gradient, self.hessian = gradient_pairs.T / UNIT

    def grow(self, rows):
        self.split_penalty = self.penalty * math.log(len(rows)) * self._variance(rows)
        root = self._leaf(rows)
        self._split(root, 0, {})
        return root

    def _variance(self, rows):
        return np.mean(self.gradient[rows] ** 2 / self.hessian[rows])

    def _leaf(self, rows):
        value = self.gradient[rows].sum() / (self.hessian[rows].sum() + RIDGE)
        return PlainNode(rows, value, self.gradient[rows].sum() ** 2 / (self.hessian[rows].sum() + RIDGE))

    def _orders(self, rows, feature):
        bins = self.bins.values[rows, feature]
        known, missing = sorted(set(bins) - {MISSING_BIN}), sorted(set(bins) & {MISSING_BIN})
        if feature in self.bins.category_bins:
            return [sorted(known + missing, key=lambda own: self._leaf(rows[bins == own]).value)]
        return [known + missing, missing + known]

    def best_split(self, rows):
        """Return the feature, the bins on each side, and the penalty; or None."""
        best, found = -math.inf, None
        for feature in range(self.X.shape[1]):
            for order in self._orders(rows, feature):
                penalty = self.split_penalty
                if feature in self.bins.category_bins:
                    penalty += 4 / math.pi * self._variance(rows) * (len(order) - 2)
                for cut in range(1, len(order)):
                    left = np.isin(self.bins.values[rows, feature], order[:cut])
                    gain = self._leaf(rows[left]).gain + self._leaf(rows[~left]).gain - penalty
                    if gain > best:
                        best, found = gain, (feature, order[:cut], order[cut:], penalty)
        return found

    def _split(self, node, depth, bounds):
        if depth == self.max_depth or not (found := self.best_split(node.rows)):
            return
        feature, *sides, penalty = found
        low, high = bounds.get(feature, (-math.inf, math.inf))
        known = [[int(own) for own in side if own != MISSING_BIN] for side in sides]
        is_cut = feature not in self.bins.category_bins and all(known)
        edge = float(self.bins.edges[feature, (max(known[0]) + min(known[1]) - 1) // 2]) if is_cut else None
        children = []
        for side, outwards in zip(sides, (-1, 1), strict=True):
            child = self._leaf(node.rows[np.isin(self.bins.values[node.rows, feature], side)])
            own_bounds = bounds
            if is_cut:
                own_bounds = bounds | {feature: (low, edge) if outwards < 0 else (edge, high)}
                self._tilt(child, feature, *own_bounds[feature], outwards * (child.value - node.value))
            self._split(child, depth + 1, own_bounds)
            children.append(child)
        if (gain := children[0].gain + children[1].gain - penalty) > node.gain:
            node.gain, node.feature, node.children = gain, feature, children

    def _tilt(self, node, feature, low, high, trend):
        column = self.X[:, feature]
        rows = node.rows[~np.isnan(column[node.rows])]
        x, weights = column[rows], self.hessian[rows]
        if np.ptp(x) == 0 or self.bins.n_bins[feature] < 3:
            return
        mean, root = np.average(x, weights=weights), np.sqrt(weights)
        ridge = math.sqrt(RIDGE * np.average((x - mean) ** 2, weights=weights))
        design, wanted = np.append(root * (x - mean), ridge), np.append(self.gradient[rows] / root, 0)
        slope = np.linalg.lstsq(design[:, None], wanted, rcond=None)[0][0]
        if math.isinf(high - low) and slope * trend <= 0:
            return
        for end in (max(low, np.nanmin(column)), min(high, np.nanmax(column))):
            if abs(reached := node.value + slope * (end - mean)) > MAX_STEP:
                slope = (math.copysign(MAX_STEP, reached) - node.value) / (end - mean)
        node.slope, node.mean = slope, mean
        node.gain += np.sum(wanted**2) - np.sum((wanted - slope * design) ** 2)

    def outputs(self, node, out, parent_feature=0):
        """Write what the tree gives each of its rows."""
        out[node.rows] = node.value + node.slope * np.nan_to_num(
            self.X[node.rows, parent_feature] - node.mean
        )
        for child in node.children:
            self.outputs(child, out, node.feature)
        return out


def level_order(root):
    nodes = [root]
    for node in nodes:
        nodes += node.children
    return nodes


def plain_gradient_pairs(scores, classes, weights, own_class):
    """LogitBoost's working weights and responses, as the gradient and Hessian of each row."""
    powers = np.exp(scores - scores.max(axis=0))
    chance = powers[own_class] / powers.sum(axis=0)
    gradient = (classes == own_class) - chance
    hessian = np.maximum(chance * (1 - chance), abs(gradient) / MAX_STEP)
    return np.stack([np.trunc(gradient * weights * UNIT), np.trunc(hessian * weights * UNIT) + 1], axis=1)
