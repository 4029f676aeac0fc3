"""From results to the tables of the large tables' report."""

from pathlib import Path

from benchmarks.experiments import write_page
from benchmarks.markdown import figure, table
from benchmarks.results import Results


def publish(results: Results, path: Path) -> str:
    runs = [
        (f"{workload}, {library} ({own['version']})", figures["bare"], own)
        for workload, figures in results.items()
        if workload != "machine"
        for library, own in figures["libraries"].items()
    ]
    times = (
        [
            name,
            *map(figure, (own["scan"], bare, own["scored"])),
            f"**{own['scored'] / (own['scan'] + bare):.2f}x**",
        ]
        for name, bare, own in runs
    )
    memory = ([name, f"{own['few_mb']:,.0f}", f"{own['mb']:,.0f}"] for name, _, own in runs)
    tables = {
        "time": table(["Workload", "Scan", "Bare prediction", "Scored", "Scored, over their sum"], times),
        "memory": table(["Workload", "4 million rows", "20 million rows"], memory),
    }
    return write_page(path, results, tables, {})
