"""From results to the tables of the explanations' report."""

from pathlib import Path

from benchmarks.experiments import write_page
from benchmarks.markdown import figure, table
from benchmarks.results import Results


def publish(results: Results, path: Path) -> str:
    writers = {"batch": _batch, "warm": _warm}
    return write_page(
        path, results, {name: write(results[name]) for name, write in writers.items() if name in results}, {}
    )


def _batch(section: Results) -> str:
    rows = (
        [
            workload,
            f"{race['quickwood']['seconds']:.2f}",
            name,
            figure(case["seconds"]),
            f"**{case['seconds'] / race['quickwood']['seconds']:.1f}x**",
            f"{case['difference']:.0e}",
        ]
        for workload, race in section["races"].items()
        for name, case in race.items()
        if name != "quickwood"
    )
    header = ["Workload", "quickwood, s", "Peer", "Peer, s", "Speed-up", "Largest difference"]
    return f"{table(header, rows)}\n\n{', '.join(map(' '.join, section['versions'].items()))}."


def _warm(races: Results) -> str:
    rows = (
        [
            name,
            figure(race["quickwood"]),
            figure(race["shap"]),
            f"**{race['shap'] / race['quickwood']:.1f}x**",
            f"{race['difference']:.0e}",
        ]
        for name, race in races.items()
    )
    return table(["Call", "quickwood", "shap", "Speed-up", "Largest difference"], rows)
