"""The report's charts."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from benchmarks.bolt.engines import SHAPES, THRESHOLDS, threshold_name
from benchmarks.bolt.forests import DATASETS
from benchmarks.bolt.parallelism import DATA, IN_PARTS, ONE_THREAD
from benchmarks.bolt.race import AUTO, BATCH, BOLT, INTERLEAVED, ONE_ROW, name_of
from benchmarks.chart import INK
from benchmarks.plots import COLOURS, canvas, lines, with_legend
from benchmarks.results import Results


def _shapes(series: str, title: str, x_label: str, results: Results) -> Figure:
    picture, grid = canvas(f"{title} (lower is better)", 2, len(DATASETS), sharey="row")
    log = series == "depth"
    x = [depth if series == "depth" else n_trees for n_trees, depth in SHAPES[series]]
    for row, calls in zip(grid, (ONE_ROW, BATCH), strict=True):
        for axes, dataset in zip(row, DATASETS, strict=True):
            races = [results["shapes"][name_of(dataset, *shape)][calls] for shape in SHAPES[series]]
            lines(
                axes,
                x,
                {name: [race[name] for race in races] for name in (BOLT, INTERLEAVED, AUTO)},
                log,
                dashed=AUTO,
            )
            axes.set_title(f"{dataset}, {calls}", loc="left", size=10, color=INK)
            axes.set_xlabel(x_label)
        row[0].set_ylabel("ns a row")
        if not log:
            row[0].set_ylim(bottom=0)
    return with_legend(picture)


def _thresholds(results: Results) -> Figure:
    picture, grid = canvas("Bolt's time and size by cluster threshold", 2, len(DATASETS), sharey="row")
    measures = (BATCH, 1, "ns a row, in batch"), ("bytes", 1e-3, "dictionary and table, kB")
    for row, (key, scale, label) in zip(grid, measures, strict=True):
        for axes, dataset in zip(row, DATASETS, strict=True):
            series = {
                name.removeprefix(dataset): [scale * case[key][threshold_name(n)] for n in THRESHOLDS]
                for name, case in results["thresholds"].items()
                if name.startswith(dataset)
            }
            lines(axes, THRESHOLDS, series)
            axes.set_title(dataset, loc="left", size=10, color=INK)
            axes.set_xlabel("cluster threshold")
        row[0].set_ylabel(label)
    return with_legend(picture)


def _parallelism(results: Results) -> Figure:
    picture, grid = canvas("Bolt on two cores, as a multiple of its speed on one", 2, 1)
    cases, kinds = results["parallelism"], (DATA, *IN_PARTS)
    titles = {BATCH: "Batch", ONE_ROW: "One row, with spinning workers"}
    for axes, (calls, title) in zip(grid.flat, titles.items(), strict=True):
        races = [case[calls] for case in cases.values()]
        for offset, (kind, colour) in enumerate(zip(kinds, COLOURS, strict=False), -1):
            if kind in races[0]:
                ratios = [race[ONE_THREAD] / race[kind] for race in races]
                x = np.arange(len(races)) + 0.28 * offset
                bars = axes.bar(x, ratios, 0.26, color=colour, label=f"{kind} parallelism")
                axes.bar_label(bars, fmt="%.1f", size=8, color=INK)
        axes.axhline(1, color=INK, linewidth=0.8, linestyle=":")
        axes.set_xticks(range(len(cases)), [name.replace(" ", "\n") for name in cases])
        axes.set(xlim=(-0.6, len(cases) - 0.4), ylabel="speed-up")
        axes.margins(y=0.12)
        axes.set_title(title, loc="left", size=10, color=INK)
    return with_legend(picture)


def _memory(results: Results) -> Figure:
    cases = results["memory"]
    picture, grid = canvas("Memory that the busiest worker touches", 1, len(cases))
    for axes, (name, case) in zip(grid.flat, cases.items(), strict=True):
        megabytes = [max(workers) / 1e6 for workers in case["touched"].values()]
        bars = axes.bar(list(case["touched"]), megabytes, 0.6, color=COLOURS[0])
        axes.bar_label(bars, fmt="%.2f", size=9, color=INK)
        axes.set_title(name.replace(", ", "\n"), loc="left", size=10, color=INK)
        axes.set_xlabel("table parts")
        axes.margins(y=0.12)
    grid[0, 0].set_ylabel("MB")
    return picture


# By name: the section that it draws, and how.
CHARTS: dict[str, tuple[str, Callable[[Results], Figure]]] = {
    "depth": ("shapes", partial(_shapes, "depth", "Time by depth, at 10 trees", "depth")),
    "trees": ("shapes", partial(_shapes, "trees", "Time by number of trees, at depth 4", "trees")),
    "thresholds": ("thresholds", _thresholds),
    "parallelism": ("parallelism", _parallelism),
    "memory": ("memory", _memory),
}
