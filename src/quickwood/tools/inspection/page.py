"""A model as one page that needs no other file, and has no script."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

import numpy as np

from quickwood.forest import Composite, Forest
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
    model: Forest | Composite,
    summary: Iterable[tuple[str, str]],
    columns: list[Feature],
    plan: str,
    tree: int,
) -> str:
    """`tree` counts through all the model's forests."""
    all_trees = [forest.trees for forest in model.forests]
    used = sorted((it for it in columns if it.n_splits), key=lambda it: -it.n_splits)
    features = [
        ([it.name or f"f{it.column}", abridged(it.categories or []) or it.type], it.n_splits)
        for it in used[:MOST_FEATURES]
    ]
    unlisted = {
        "Tested less often": len(used) - len(features),
        "Never tested": model.encoding.n_columns - len(used),
    }
    parts = {
        "title": html_text(title),
        "summary": "".join(f"<tr><th>{name.capitalize()}<td>{html_text(value)}" for name, value in summary),
        "depths": _bars(["Depth", "Leaves"], _histogram([it.depth[it.is_leaf] for it in all_trees])),
        "sizes": _bars(["Leaves", "Trees"], _histogram([it.leaf_counts for it in all_trees])),
        "features": _bars(["Feature", "Holds", "Splits"], features),
        "unlisted": " ".join(f"{what}: {count:,}." for what, count in unlisted.items() if count),
        **_tree_parts(model, tree),
        "plan": "\n".join(map(html_text, plan.splitlines())),
    }
    return Template((files(__package__) / "templates/report.html").read_text("utf-8")).substitute(parts)


def _tree_parts(model: Forest | Composite, tree: int) -> dict[str, str]:
    if not model.n_trees:
        return {"tree_title": "Trees", "tree_note": "The model has none.", "tree": ""}
    firsts = np.cumsum([0, *(forest.n_trees for forest in model.forests)])
    at, title, note = int(np.searchsorted(firsts, tree, "right")) - 1, f"Tree {tree:,}", TREE_NOTE
    if isinstance(model, Composite):
        member = model.members[at]
        title += f", of {html_text(member.name)}" * bool(member.name)
        note += "" if model.reads_input(member) else " It tests the values that earlier stages give."
    return {"tree_title": title, "tree_note": note, "tree": draw_tree(model.forests[at], tree - firsts[at])}


def _histogram(parts: list[Array]) -> list[tuple[list[str], int]]:
    if not len(numbers := np.concatenate(parts)):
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
