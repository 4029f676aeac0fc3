"""The report of `quickwood.inspect`."""

from collections.abc import Iterable
from dataclasses import InitVar, dataclass
from typing import Any, Unpack

import numpy as np

from quickwood.cpu.bolt.engine import BoltEngine
from quickwood.cpu.bolt.sizes import compression_of
from quickwood.cpu.caches import detect_caches
from quickwood.cpu.capacity import plan_capacity, with_last_level
from quickwood.errors import Message, OptionError, Placeholder, option
from quickwood.forest import Composite, Forest
from quickwood.forest.arrays import FLOAT32, FLOAT64
from quickwood.forest.composite_probes import refused_cells
from quickwood.forest.schedule import Schedule
from quickwood.model import CompileOptions, Model
from quickwood.model.settings import positive_whole
from quickwood.system.reports import Part, Report, Table, abridged
from quickwood.tools.inspection.features import Feature, describe_features, describe_inputs, in_json
from quickwood.tools.inspection.page import report_page
from quickwood.tools.inspection.sizes import capacity_parts, compression_parts
from quickwood.tools.inspection.stages import describe_stages
from quickwood.tools.sources import model_of

MOST_FEATURES = 100  # Printed. The report has them all.


@dataclass(frozen=True, repr=False, kw_only=True)
class Inspection(Report):
    """What a model is, what it expects and how it will run.

    Where some of a pipeline's steps run in Python, its features are the columns that those steps give.

    Attributes:
        origin: The library and the kind of model.
        n_trees: The number of trees.
        n_nodes: Their splits and leaves.
        n_leaves: Their leaves.
        max_depth: The most splits above a leaf.
        leaves: "scalar", "vector" or "linear".
        n_outputs: The raw scores of a row.
        combination: How the trees' leaves become a score, such as "sum".
        score_dtype: The precision in which they are added.
        link: The function from raw scores to outputs.
        classes: A classifier's labels, for each target.
        accepts_missing: Whether every column that is used may have missing values.
        n_features: The columns of a row.
        n_used_features: Those that some tree reads.
        features: Every named column or, without names, those in use.
        plan: What runs, and why.
        bolt: With the Bolt engine, what its compression saves.
        capacity: For a model of one forest on the CPU, estimates of how it fits the caches.
        stages: What a model that is more than a forest computes, in order and in plain words.
        earlier_steps: The names of a pipeline's steps that run in Python.
        python_reason: Why they do.
        python_inputs: The columns that they take, if they record them.
    """

    forest: InitVar[Forest | Composite]
    origin: str
    n_trees: int
    n_nodes: int
    n_leaves: int
    max_depth: int
    leaves: str
    n_outputs: int
    combination: str
    score_dtype: str
    link: str
    classes: list[list[Any]] | None
    accepts_missing: bool
    n_features: int
    n_used_features: int
    features: list[Feature]
    plan: str
    bolt: dict[str, Any] | None
    capacity: dict[str, Any] | None
    stages: list[str]
    earlier_steps: list[str]
    python_reason: str | None
    python_inputs: list[Feature] | None

    def __post_init__(self, forest: Forest | Composite) -> None:
        self._forest: Forest | Composite
        object.__setattr__(self, "_forest", forest)

    def to_html(self, tree: int = 0, title: str | None = None) -> str:
        """Return one page that needs no other file, with charts and the top of one tree drawn.

        Args:
            tree: The tree to draw, from 0.
            title: The page's heading; by default the model's origin.
        """
        if tree not in range(max(self.n_trees, 1)):
            raise OptionError(
                option("tree", tree) + f" is past the model's {self.n_trees:,} trees, numbered from 0"
            )
        return report_page(
            title or self.origin, self._forest, self._summary(), self.features, self.plan, tree
        )

    def _summary(self) -> list[tuple[str, str]]:
        origin = "from the last stage" if self.stages else f"by a {self.combination}"
        return [
            ("origin", self.origin),
            *self._python_summary(),
            *((f"stage {number}", stage) for number, stage in enumerate(self.stages, 1)),
            (
                "trees",
                f"{self.n_trees:,}, with {self.n_nodes:,} nodes and {self.n_leaves:,} {self.leaves} leaves",
            ),
            ("depth", f"at most {self.max_depth}"),
            ("outputs", f"{self.n_outputs}, {origin} in {self.score_dtype}"),
            ("link", self.link),
            *(("classes", abridged(classes)) for classes in self.classes or ()),
            (
                "missing values",
                "accepted" if self.accepts_missing else "refused" + " in some columns" * bool(self.stages),
            ),
            ("features", f"{self.n_features:,}, of which the trees use {self.n_used_features:,}"),
        ]

    def _python_summary(self) -> Iterable[tuple[str, str]]:
        if self.python_inputs:
            yield "input", abridged([f"{it.name or it.column} ({it.type})" for it in self.python_inputs])
        if self.earlier_steps:
            reason = f" ({self.python_reason})" if self.python_reason else ""
            yield "run in Python", ", ".join(self.earlier_steps) + reason

    def _parts(self) -> Iterable[Part]:
        rows = [
            (it.column, it.name or "", it.type, f"{it.n_splits:,}", abridged(it.categories or []))
            for it in self.features[:MOST_FEATURES]
        ]
        yield from (Table(None, self._summary()), "")
        yield Table(("column", "name", "type", "splits", "categories"), rows, numeric=(0, 3))
        if (n_more := len(self.features) - MOST_FEATURES) > 0:
            yield Message(f"and {n_more:,} more; ", Placeholder(".features", "--json"), " lists them all")
        yield from ("", *self.plan.splitlines())
        yield from compression_parts(self.bolt) if self.bolt else ()
        yield from capacity_parts(self.capacity) if self.capacity else ()


def inspect(
    source: object,
    *,
    cores: int | None = None,
    cache_bytes: int | None = None,
    **options: Unpack[CompileOptions],
) -> Inspection:
    """Describe a model: its origin, shape and features, and how it will run.

    Args:
        source: Anything that `quickwood.compile` takes.
        cores: The cores to plan capacity for. None: this machine's.
        cache_bytes: The size of the last cache to plan for. None: this machine's.
        **options: Those of `quickwood.compile`.
    """
    cores = None if cores is None else positive_whole("cores", cores)
    cache_bytes = None if cache_bytes is None else positive_whole("cache_bytes", cache_bytes)
    model = model_of(source, options)
    forest, (bolt, capacity) = model.forest, _describe_memory(model, cores, cache_bytes)
    labels, all_trees = forest.link.labels, [own.trees for own in forest.forests]
    kinds = {"linear" if it.linear else "vector" if it.leaf_width > 1 else "scalar" for it in all_trees}
    return Inspection(
        forest=forest,
        origin=forest.origin,
        n_trees=forest.n_trees,
        n_nodes=sum(trees.n_nodes for trees in all_trees),
        n_leaves=sum(trees.n_leaves for trees in all_trees),
        max_depth=max(trees.max_depth for trees in all_trees),
        leaves=" and ".join(sorted(kinds)),
        n_outputs=forest.n_outputs,
        combination=" and ".join(sorted({it.reduction.combination.value for it in forest.forests})),
        score_dtype=forest.score_dtype.name,
        link=forest.link.function.value,
        classes=[[in_json(label) for label in names.tolist()] for names in labels.classes]
        if labels
        else None,
        accepts_missing=_accepts_missing(forest),
        n_features=forest.encoding.n_columns,
        n_used_features=len(forest.used_columns),
        features=describe_features(forest),
        plan=str(model.plan),
        bolt=bolt,
        capacity=capacity,
        stages=describe_stages(forest) if isinstance(forest, Composite) else [],
        python_reason=model.steps.reason or None if model.steps else None,
        python_inputs=describe_inputs(model.steps, forest) if model.steps else None,
        earlier_steps=[step.name for step in model.steps.steps] if model.steps else [],
    )


def _accepts_missing(model: Forest | Composite) -> bool:
    if isinstance(model, Forest):
        return model.encoding.allows_missing
    return not refused_cells(model, np.full((1, model.encoding.n_columns), np.nan)).any()


def _describe_memory(
    model: Model, cores: int | None, cache_bytes: int | None
) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
    """Return what Bolt's compression saves, and the plan of capacity."""
    plan, forest = model.backend.cpu_plan, model.forest
    if plan is None or len(forest.forests) > 1:
        if cores or cache_bytes:
            both = option("cores") + " and " + option("cache_bytes")
            raise OptionError(both + " plan for a single forest on the CPU; leave them out")
        return None, None
    engine, caches = plan.choose(1).engine, detect_caches()
    caches = with_last_level(caches, cache_bytes) if cache_bytes else caches
    dtype: np.dtype[Any] = FLOAT32
    if isinstance(forest, Composite):  # What runs has the steps folded in, and reads a row of float64.
        forest, dtype = Schedule(forest, folds_deep_forests=False).forest_calls[0].forest, FLOAT64
    bolt = compression_of(forest, engine, plan.target, dtype) if isinstance(engine, BoltEngine) else None
    return bolt, plan_capacity(forest, plan, caches, cores or plan.threads, dtype)
