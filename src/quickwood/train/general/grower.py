"""Feeds the general kernel: the usual grower's matrix and threads, and what this kernel needs besides."""

from dataclasses import fields, replace
from functools import cache

import numpy as np

from quickwood.forest.arrays import Array
from quickwood.jit import compiler
from quickwood.jit.native import Native
from quickwood.train.cpu import CpuGrower
from quickwood.train.cpu import workspace as usual
from quickwood.train.general.sides import FIRST_OWN_SLOT
from quickwood.train.general.thresholds import bin_ranges
from quickwood.train.general.tree import tree_kernel
from quickwood.train.general.workspace import Shape
from quickwood.train.growth import GrownTree, Growth


@cache
def _load(shape: Shape) -> Native:
    return Native(compiler.load(tree_kernel(shape)))


class GeneralGrower(CpuGrower):
    _shape: Shape

    def __init__(self, growth: Growth, n_threads: int) -> None:
        super().__init__(growth, n_threads)
        bins, given, order = growth.bins, self._inputs, self._inputs["order"]
        is_numeric = ~np.isin(np.arange(bins.table.n_features), list(bins.category_bins))
        given["n_targets"], given["is_numeric"] = growth.n_targets, is_numeric.astype(np.int32)
        given["extents"] = np.where(bins.has_missing | ~is_numeric, 256, bins.n_bins).astype(np.int32)
        given["targets"] = np.ascontiguousarray(growth.targets[order], np.int64)
        if self._shape.has_members:
            orders = [np.argsort(target, kind="stable") for target in given["targets"].T]
            given["member_orders"] = np.array(orders, np.int32)
        if growth.directions is not None:
            given["directions"] = growth.directions.astype(np.float64)
        if growth.draws_cuts:
            weights, places = growth.bagging.row_weights, np.empty(len(order), np.int64)
            places[order] = np.arange(len(order))
            is_counted = np.ones(len(order), bool) if weights is None else weights > 0
            given |= bin_ranges(bins, is_counted, given.get("by_row"), places)

    def _specialised(self, shape: usual.Shape) -> tuple[Shape, Native]:
        growth = self._growth
        own = Shape(
            **{field.name: getattr(shape, field.name) for field in fields(shape)},
            draws_cuts=growth.draws_cuts,
            is_monotonic=growth.directions is not None,
            has_members=growth.n_targets > 1 and (growth.has_medians or not growth.is_regression),
        )
        return own, _load(own)

    def _row_order(self, labels: Array) -> Array:
        if self._growth.has_medians:
            return np.argsort(self._growth.targets[:, 0], kind="stable")
        return super()._row_order(labels)

    def _other_lengths(self, most_nodes: int) -> dict[str, int]:
        growth, n_rows = self._growth, self._inputs["n_rows"]
        n_slots = FIRST_OWN_SLOT + growth.n_channels
        return {
            **dict.fromkeys(("members", "spare_members"), growth.n_targets * n_rows),
            "new_places": n_rows,
            "drawn_numbers": growth.n_drawn,
            "tile": n_rows * self._shape.lanes,
            "histograms": n_slots * 256,
            "carried": n_slots,
            "medians": most_nodes * growth.n_targets,
            **dict.fromkeys(("bounded_values", "thresholds"), most_nodes),
        }

    def _grow_tree(self, tree: int, scratch: dict[str, Array]) -> GrownTree:
        grown, growth = super()._grow_tree(tree, scratch), self._growth
        n_nodes = len(grown.nodes)
        if growth.has_medians:
            assert grown.bag is not None
            grown.bag[0] = self._inputs["order"][grown.bag[0]]
            medians = scratch["medians"][: n_nodes * growth.n_targets].reshape(n_nodes, -1).copy()
            grown = replace(grown, medians=medians, values=medians)
        if self._shape.is_monotonic:
            values = scratch["bounded_values"][:n_nodes, None]
            grown = replace(
                grown, values=values.copy() if growth.is_regression else np.hstack([1 - values, values])
            )
        if growth.draws_cuts:
            grown = replace(grown, thresholds=scratch["thresholds"][:n_nodes].astype(growth.bins.table.dtype))
        return grown
