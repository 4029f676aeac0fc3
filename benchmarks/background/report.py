"""From results to the table of the report."""

from pathlib import Path

from benchmarks.experiments import write_page
from benchmarks.markdown import figure, table
from benchmarks.results import Results


def publish(results: Results, path: Path) -> str:
    return write_page(path, results, {"race": _table(results["race"])}, {})


def _table(section: Results) -> str:
    rows = (
        [
            workload,
            f"{int(size):,}",
            figure(race["woodelf_seconds"]),
            f"{race['first_seconds']:.2f}",
            f"**{race['woodelf_seconds'] / race['first_seconds']:.1f}x**",
            f"{race['later_seconds']:.2f}",
            figure(1e3 * race["one_row_seconds"]),
            f"{race['difference']:.0e}",
        ]
        for workload, races in section["races"].items()
        for size, race in races.items()
    )
    header = [
        "Workload",
        "Background rows",
        "Woodelf, s",
        "First call, s",
        "Speed-up",
        "Later call, s",
        "One row later, ms",
        "Largest difference",
    ]
    return f"{table(header, rows)}\n\n{', '.join(map(' '.join, section['versions'].items()))}."
