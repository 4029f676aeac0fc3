"""`quickwood inspect`: what a model is, what it expects and how it will run."""

import math
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Context, Option

from quickwood.cli import options, outputs
from quickwood.cli.report_page import report_page
from quickwood.cli.sizes import show_capacity, show_compression
from quickwood.cli.terminal import abridged, show, show_json, table_of
from quickwood.compiler import compile
from quickwood.cpu.bolt.engine import BoltEngine
from quickwood.cpu.bolt.sizes import compression_of
from quickwood.cpu.capacity import detect_caches, plan_capacity, with_last_level
from quickwood.destination import whole_output
from quickwood.errors import OptionError
from quickwood.forest import CascadeForest, Forest
from quickwood.model import Model, cpu_plan_of, ensemble_of, forest_of
from quickwood.pipeline import split_steps

HTML_HELP = "Write the report as one page, with a drawn tree."
TREE_HELP = "With --html: the tree to draw, from 0."
MOST_FEATURES = 100  # Listed for people. JSON has them all.


def inspect(
    context: Context,
    model_path: options.ModelPath,
    as_json: options.AsJson = False,
    html: Annotated[Path | None, Option(metavar="FILE", help=HTML_HELP)] = None,
    tree: Annotated[int | None, Option(metavar="N", min=0, help=TREE_HELP)] = None,
    cores: options.Cores = None,
    cache_size: options.CacheSize = None,
    *,
    engine: options.Engine,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    importing: options.Importing,
) -> None:
    """Show a model's origin, shape and features, and how it will run."""
    if html:
        outputs.check_file_output(html, context, ".html", b"<!doctype html>")
    elif tree is not None:
        raise OptionError("--tree needs --html")
    cache_bytes = None if cache_size is None else options.parse_size(cache_size, "--cache-size")
    model = compile(model_path, engine=engine, device=device, threads=threads, **importing)
    steps, model = split_steps(model)
    report = describe(model) | _describe_memory(model, cores, cache_bytes)
    report["earlier_steps"] = [step.name for step in steps.steps] if steps else []
    if (cores or cache_bytes) and not report["capacity"]:
        raise OptionError("--cores and --cache-size plan for a single forest on the CPU; leave them out")
    if (cores or cache_bytes) and html and not as_json:
        raise OptionError("the page has no capacity plan; leave out --cores and --cache-size, or --html")
    if html:
        tree = tree or 0
        if tree >= max(model.n_trees, 1):
            raise OptionError(f"--tree {tree} is past the model's {model.n_trees:,} trees, numbered from 0")
        with whole_output(html) as file:
            file.write(
                report_page(model_path.name, forest_of(model), report, _summary(report), tree).encode()
            )
    if as_json:
        show_json(report)
    elif not html:
        _show(report)


def describe(model: Model) -> dict[str, Any]:
    forest = ensemble_of(model)
    labels, encoding, all_trees = forest.link.labels, forest.encoding, [own.trees for own in forest.forests]
    kinds = {"linear" if it.linear else "vector" if it.leaf_width > 1 else "scalar" for it in all_trees}
    return {
        "origin": forest.origin,
        "n_trees": forest.n_trees,
        "n_nodes": sum(trees.n_nodes for trees in all_trees),
        "n_leaves": sum(trees.n_leaves for trees in all_trees),
        "max_depth": max(trees.max_depth for trees in all_trees),
        "leaves": " and ".join(sorted(kinds)),
        "n_outputs": forest.n_outputs,
        "combination": forest.reduction.combination.value,
        "score_dtype": forest.score_dtype.name,
        "link": forest.link.function.value,
        "classes": labels and [[_plain(label) for label in names.tolist()] for names in labels.classes],
        "accepts_missing": all(own.encoding.allows_missing for own in forest.forests),
        "n_features": encoding.n_columns,
        "n_used_features": len(forest.used_columns),
        "features": _describe_features(forest),
        "plan": str(model.plan),
    }


def _describe_memory(model: Model, cores: int | None, cache_bytes: int | None) -> dict[str, Any]:
    plan, forest = cpu_plan_of(model), ensemble_of(model)
    if plan is None or not isinstance(forest, Forest):
        return {"bolt": None, "capacity": None}
    engine, caches = plan.choose(1).engine, detect_caches()
    caches = with_last_level(caches, cache_bytes) if cache_bytes else caches
    return {
        "bolt": compression_of(forest, engine, plan.target) if isinstance(engine, BoltEngine) else None,
        "capacity": plan_capacity(forest, plan, caches, cores or plan.threads),
    }


def _describe_features(forest: Forest | CascadeForest) -> list[dict[str, Any]]:
    """Describe every named column. A model without names may have millions, so only those in use."""
    encoding, n_splits, by_set = forest.encoding, Counter[int](), set[int]()
    for own in forest.forests:
        trees = own.trees
        columns = own.encoding.feature_column[trees.feature[~trees.is_leaf]]
        for column, count in zip(*np.unique(columns, return_counts=True), strict=True):
            n_splits.update(dict.fromkeys(own.encoding.sources_of(column).tolist(), int(count)))
        by_set.update(columns[trees.category_set[~trees.is_leaf] >= 0].tolist())
    listed = encoding.categories
    words = {column: [*map(_plain, known.values)] for column, known in listed.items() if not known.hashed}
    return [
        {
            "column": column,
            "name": encoding.names[column] if encoding.names else None,
            "type": "category" if column in by_set or column in listed else "number",
            "n_splits": n_splits[column],
            "categories": words.get(column),
        }
        for column in (range(encoding.n_columns) if encoding.names else forest.used_columns.tolist())
    ]


def _plain(value: Any) -> Any:
    """Return a label or a category as something that JSON can hold."""
    fits = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if fits else str(value)


def _summary(report: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        ("origin", report["origin"]),
        *([("after the steps", ", ".join(report["earlier_steps"]))] if report["earlier_steps"] else []),
        ("trees", "{n_trees:,}, with {n_nodes:,} nodes and {n_leaves:,} {leaves} leaves".format_map(report)),
        ("depth", f"at most {report['max_depth']}"),
        ("outputs", "{n_outputs}, by a {combination} in {score_dtype}".format_map(report)),
        ("link", report["link"]),
        *(("classes", abridged(classes)) for classes in report["classes"] or ()),
        ("missing values", "accepted" if report["accepts_missing"] else "refused"),
        ("features", "{n_features:,}, of which the trees use {n_used_features:,}".format_map(report)),
    ]


def _show(report: dict[str, Any]) -> None:
    features = report["features"]
    rows = [
        (it["column"], it["name"] or "", it["type"], f"{it['n_splits']:,}", abridged(it["categories"] or []))
        for it in features[:MOST_FEATURES]
    ]
    show(
        table_of(None, _summary(report)),
        "",
        table_of(("column", "name", "type", "splits", "categories"), rows, numeric=(0, 3)),
    )
    if len(features) > MOST_FEATURES:
        show(f"and {len(features) - MOST_FEATURES:,} more; --json lists them all")
    show("", *report["plan"].splitlines())
    if report["bolt"]:
        show_compression(report["bolt"])
    if report["capacity"]:
        show_capacity(report["capacity"])
