"""A model as one page that needs no other file, and has no script."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

import numpy as np

from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.system.reports import abridged, html_text
from quickwood.tools.inspection.features import Feature
from quickwood.tools.inspection.tree_drawing import draw_tree

MOST_FEATURES, MOST_BARS = 200, 12
TREE_NOTE = (
    "A row takes the upper branch if it passes the test. Percentages are of the tree's cover, the training "
    "weight that reached each node. Hold the pointer over a box for its whole text."
)


def report_page(
    title: str,
    forest: Forest,
    summary: Iterable[tuple[str, str]],
    columns: list[Feature],
    plan: str,
    tree: int,
) -> str:
    trees = forest.trees
    used = sorted((it for it in columns if it.n_splits), key=lambda it: -it.n_splits)
    features = [
        ([it.name or f"f{it.column}", abridged(it.categories or []) or it.type], it.n_splits)
        for it in used[:MOST_FEATURES]
    ]
    unlisted = {
        "Tested less often": len(used) - len(features),
        "Never tested": forest.encoding.n_columns - len(used),
    }
    parts = {
        "title": html_text(title),
        "summary": "".join(f"<tr><th>{name.capitalize()}<td>{html_text(value)}" for name, value in summary),
        "depths": _bars(["Depth", "Leaves"], _histogram(trees.depth[trees.is_leaf])),
        "sizes": _bars(["Leaves", "Trees"], _histogram(trees.leaf_counts)),
        "features": _bars(["Feature", "Holds", "Splits"], features),
        "unlisted": " ".join(f"{what}: {count:,}." for what, count in unlisted.items() if count),
        "tree_title": f"Tree {tree:,}" if trees.n_trees else "Trees",
        "tree_note": TREE_NOTE if trees.n_trees else "The model has none.",
        "tree": draw_tree(forest, tree) if trees.n_trees else "",
        "plan": "\n".join(map(html_text, plan.splitlines())),
    }
    return Template((files(__package__) / "templates/report.html").read_text("utf-8")).substitute(parts)


def _histogram(numbers: Array) -> list[tuple[list[str], int]]:
    if not len(numbers):
        return []
    low = int(numbers.min())
    step = (int(numbers.max()) - low) // MOST_BARS + 1
    counts = np.bincount((numbers - low) // step).tolist()
    starts = range(low, low + step * len(counts), step)
    labels = (f"{start:,}" + (f" to {start + step - 1:,}" if step > 1 else "") for start in starts)
    return [([label], count) for label, count in zip(labels, counts, strict=True)]


def _bars(header: Sequence[str], rows: list[tuple[list[str], int]]) -> str:
    most = max((count for _, count in rows), default=1)
    lines = [f'<tr>{"".join(f"<th>{name}" for name in header[:-1])}<th class="number">{header[-1]}<th>']
    for labels, count in rows:
        cells = "".join(f"<td>{html_text(label)}" for label in labels)
        bar = f'<td class="track"><div style="width: {count / most:.1%}"></div>'
        lines.append(f'<tr>{cells}<td class="number">{count:,}{bar}')
    return "\n".join(lines)
