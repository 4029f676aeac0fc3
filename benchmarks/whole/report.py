"""From results to the tables of the whole models' report."""

from pathlib import Path

from benchmarks.experiments import write_page
from benchmarks.markdown import figure, table
from benchmarks.results import Results

PEERS = ("scikit-learn", "onnxruntime")
FRAMES = ("pandas", "pandas, objects", "Polars", "Arrow")


def publish(results: Results, path: Path) -> str:
    writers = {"frames": _frames, "records": _records, "compiling": _compiling}
    tables = {name: write(results[name]) for name, write in writers.items() if name in results}
    if "frames" in results:
        tables["differences"] = _differences(results["frames"])
    return write_page(path, results, tables, {})


def speed_up(race: Results, form: str) -> float:
    return min(race[peer]["ns"] for peer in PEERS) / race[form]["ns"]


def _frames(races: Results) -> str:
    rows = (
        [name, *(figure(race[it]["ns"]) for it in (*PEERS, "bare"))]
        + [f"{figure(race[form]['ns'])} (**{speed_up(race, form):.0f}x**)" for form in FRAMES]
        for name, race in races.items()
    )
    return table(["Model", *PEERS, "Bare forests", *FRAMES], rows)


def _records(races: Results) -> str:
    rows = (
        [name, *(figure(race[it]["ns"] / 1000) for it in (*PEERS, "bare"))]
        + [f"{figure(race['dict']['ns'] / 1000)} (**{speed_up(race, 'dict'):.0f}x**)"]
        + [figure(race[form]["ns"] / 1000) for form in FRAMES]
        for name, race in races.items()
    )
    return table(["Model", *PEERS, "Bare forests", "dict", *FRAMES], rows)


def _differences(races: Results) -> str:
    rows = (
        [
            name,
            f"{max(race[form]['difference'] for form in FRAMES):.0e}",
            f"{race['onnxruntime']['difference']:.0e}",
        ]
        for name, race in races.items()
    )
    return table(["Model", "quickwood", "onnxruntime"], rows)


def _compiling(times: Results) -> str:
    rows = ([name, f"{own['bare']:.2f}", f"{own['whole']:.2f}"] for name, own in times.items())
    return table(["Model", "Bare forests, s", "Whole model, s"], rows)
