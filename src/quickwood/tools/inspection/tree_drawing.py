"""The top of one tree as SVG, from left to right so that names have room."""

from html import escape

import numpy as np

from quickwood.explain.explanation import classes_of
from quickwood.forest import Forest
from quickwood.forest.splits import round_down
from quickwood.system.reports import printable

LEVELS = 4  # Of splits. What lies below them is counted.
WIDTH, HEIGHT, COLUMN, LINE = 172, 38, 206, 46
MOST_LETTERS = 25


def draw_tree(forest: Forest, tree: int) -> str:
    trees, shapes, n_lines = forest.trees, [], 0

    def draw(node: int, end: int, depth: int) -> float:
        """Draw the subtree whose nodes stop at `end`, and return its top."""
        nonlocal n_lines
        x, right = 1 + depth * COLUMN, int(trees.right[node])
        if trees.is_leaf[node] or depth == LEVELS:
            y, n_lines = 1.0 + n_lines * LINE, n_lines + 1
            kind = "leaf" if trees.is_leaf[node] else "more"
            text = _leaf_text(forest, node) if kind == "leaf" else f"{(end - node + 1) // 2:,} leaves"
            notes = []
        else:
            tops = draw(node + 1, right, depth + 1), draw(right, end, depth + 1)
            y, kind, text = sum(tops) / 2, "split", _test_text(forest, node)
            for top in tops:
                gap = (COLUMN - WIDTH) / 2
                shapes.append(f'<path d="M{x + WIDTH} {y + HEIGHT / 2}h{gap}V{top + HEIGHT / 2}h{gap}"/>')
            notes = [
                f"missing: {'yes' if trees.missing_left[node] else 'no'}"
            ] * forest.encoding.allows_missing
        if trees.cover is not None and (total := trees.cover[trees.roots[tree]]) > 0:
            notes.insert(0, f"{trees.cover[node] / total:.1%}")
        shapes.append(_box(x, y, kind, printable(text), ", ".join(notes)))
        return y

    draw(int(trees.tree_start[tree]), int(trees.tree_start[tree + 1]), 0)
    width = min(trees.tree_depths[tree], LEVELS) * COLUMN + WIDTH + 2
    return f'<svg width="{width}" viewBox="0 0 {width} {n_lines * LINE}" role="img">{"".join(shapes)}</svg>'


def _box(x: float, y: float, kind: str, text: str, note: str) -> str:
    half = MOST_LETTERS // 2
    short = text if len(text) <= MOST_LETTERS else f"{text[:half]}…{text[-half:]}"
    return (
        f'<g class="{kind}" transform="translate({x} {y})"><title>{escape(text)}</title>'
        f'<rect width="{WIDTH}" height="{HEIGHT}" rx="4"/><text x="7" y="16">{escape(short)}</text>'
        f'<text class="note" x="7" y="31">{note}</text></g>'
    )


def _test_text(forest: Forest, node: int) -> str:
    trees, encoding = forest.trees, forest.encoding
    column = int(encoding.feature_column[trees.feature[node]])
    name = ", ".join(encoding.names[at] if encoding.names else f"f{at}" for at in encoding.sources_of(column))
    name = name if column < encoding.n_columns else f"statistic({name})"
    if trees.category_set[node] < 0:
        return f"{name} {_bound_text(trees.threshold[node], encoding.rounds_to_float32)}"
    known = encoding.categories.get(column)
    words = dict(enumerate(() if known is None or known.hashed else known.values))
    members = (
        str(words.get(code, f"{code:g}")) for code in sorted(trees.sets[trees.category_set[node]].tolist())
    )
    return f"{name} in {{{', '.join(members)}}}"


def _bound_text(threshold: float, is_float32: bool) -> str:
    """XGBoost's "< 28" is stored as "≤ 27.999998", so give whichever is shorter."""
    if not is_float32:
        return f"≤ {threshold:.10g}"
    last = round_down(np.array(threshold), np.dtype(np.float32))[()]
    return min(f"≤ {last!s}", f"< {np.nextafter(last, np.float32(np.inf))!s}", key=len).removesuffix(".0")


def _leaf_text(forest: Forest, node: int) -> str:
    trees, leaf = forest.trees, forest.trees.first_leaf[node]
    if trees.linear is not None:
        return f"{trees.linear.constant[leaf]:.4g} + linear terms"
    values, classes = trees.leaf_value[leaf], classes_of(forest)
    if len(values) == len(classes):
        return f"{classes[np.argmax(values)]}: {values.max():.3g}"
    return ", ".join(f"{value:.4g}" for value in values)
