"""A benchmark made of sections, each of which adds to a results file and fills parts of a page."""

import argparse
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks import results
from benchmarks.options import names_from
from benchmarks.report import PARTS, fill_page, save_chart
from benchmarks.results import Results

ROOT = Path(__file__).parents[1]

Charts = Mapping[str, tuple[str, Callable[[Results], Figure]]]  # By name: the section that it draws, and how.


def run(
    name: str,
    sections: Mapping[str, Callable[[Any], Any]],
    subjects: Callable[[Path | None, Path], Any],
    publish: Callable[[Results, Path], str],
) -> None:
    """Be the command `python -m benchmarks.<name>`. Each section is given `subjects(data, cache)`."""
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}")
    add, default = parser.add_argument, results.DATA / f"{name}.json"
    add(
        "--data", type=Path, metavar="DIR", help="the data sets as Parquet files (default: fetch from OpenML)"
    )
    add("--cache", type=Path, metavar="DIR", default=ROOT / "build/benchmarks", help="for models and peers")
    add(
        "--section", type=names_from(sections), default=sections, metavar="NAME,...", help=", ".join(sections)
    )
    add("--results", type=Path, metavar="FILE", default=default, help="is added to")
    add("--report", action="store_true", help="measure nothing; only rewrite the report from the results")
    options = parser.parse_args()
    if not options.report:
        figures, given = results.resume(options.results), subjects(options.data, options.cache.resolve())
        for section in filter(options.section.__contains__, sections):
            began = time.perf_counter()
            figures[section] = sections[section](given)
            results.write(options.results, figures)
            print(f"{section}: {time.perf_counter() - began:.0f} s", file=sys.stderr)
    if not options.results.exists():
        raise SystemExit(f"there are no results in {options.results}")
    print(publish(results.read(options.results), options.results))


def write_page(path: Path, figures: Results, tables: dict[str, str], charts: Charts) -> str:
    """Draw the charts beside the results file `path`, fill its page, and return the tables."""
    parts = tables | {"machine": PARTS["machine"](figures)}
    for name, (section, draw) in charts.items():
        if section in figures:
            parts[f"chart-{name}"] = save_chart(draw(figures), path, f"{path.stem}-{name}")
    fill_page(path, parts)
    return "\n\n".join(f"{name}\n{text}" for name, text in tables.items())
