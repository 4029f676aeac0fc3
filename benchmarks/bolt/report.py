"""From results to the tables and charts of the Bolt report."""

from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.bolt.charts import CHARTS
from benchmarks.bolt.counters import EVENTS
from benchmarks.bolt.engines import THRESHOLDS, threshold_name
from benchmarks.bolt.memory import TABLE_PARTS
from benchmarks.bolt.parallelism import DATA, IN_PARTS, ONE_THREAD
from benchmarks.bolt.race import AUTO, BATCH, BOLT, INTERLEAVED, ONE_ROW, Times
from benchmarks.bolt.tuner import BEST, DEFAULT, TUNED
from benchmarks.experiments import write_page
from benchmarks.markdown import figure, table
from benchmarks.results import Results

ENGINE_RACES = ("headline", "shapes", "bytes", "thresholds", "cascade")


def publish(results: Results, path: Path) -> str:
    tables = {name: write(results[name]) for name, write in TABLES.items() if name in results}
    if races := list(_engine_races(results)):
        tables |= {
            "wins": _wins(races, (INTERLEAVED, AUTO)),
            "wins-over-interleaved": _wins(races, (INTERLEAVED,)),
        }
    return write_page(path, results, tables, CHARTS)


def _ratio(slower: float, faster: float) -> str:
    return f"{slower / faster:.2f}x"


def _engine_races(results: Results) -> Iterator[tuple[str, str, Times]]:
    for section in ENGINE_RACES:
        for name, case in results.get(section, {}).items():
            label = f"{name}, any threshold" if section == "thresholds" else name
            yield from ((label, calls, case[calls]) for calls in (ONE_ROW, BATCH) if calls in case)


def _wins(races: list[tuple[str, str, Times]], rivals: tuple[str, ...]) -> str:
    rows = []
    for name, calls, race in races:
        bolt = min((contender for contender in race if contender.startswith(BOLT)), key=race.__getitem__)
        rival = min(rivals, key=race.__getitem__)
        if race[bolt] < race[rival]:
            times = figure(race[bolt]), rival, figure(race[rival])
            rows.append([name, calls, bolt, *times, _ratio(race[rival], race[bolt])])
    summary = f"Bolt was faster than {' and '.join(rivals)} in {len(rows)} of {len(races)} races."
    header = ["Model", "Calls", "Winner", "Its time", "Next", "Its time", "Lead"]
    return f"{summary}\n\n{table(header, rows)}".strip()


def _headline(cases: Results) -> str:
    (case,) = cases.values()
    lines = (
        ("One row from Python", ONE_ROW, case["peer"]),
        ("One row from Python", ONE_ROW, INTERLEAVED),
        ("One row from Python", ONE_ROW, AUTO),
        ("A batch", BATCH, INTERLEAVED),
        ("A batch", BATCH, AUTO),
    )
    rows = []
    for title, calls, rival in lines:
        ours, theirs = case[calls][BOLT], case[calls][rival]
        rows.append([title, figure(ours), rival, figure(theirs), f"**{_ratio(theirs, ours)}**"])
    return table(["Measured", "Bolt", "Rival", "Its time", "Bolt's speed-up"], rows)


def _times(columns: list[tuple[str, str]]) -> Callable[[Results], str]:
    return lambda cases: table(
        ["Model", *(f"{calls.capitalize()}: {contender}" for calls, contender in columns)],
        (
            [name, *(figure(case[calls][contender]) for calls, contender in columns)]
            for name, case in cases.items()
        ),
    )


def _thresholds(cases: Results) -> str:
    rows = []
    for name, case in cases.items():
        times = [case[BATCH][threshold_name(n)] for n in THRESHOLDS]
        sizes = [case["bytes"][threshold_name(n)] / 1e3 for n in THRESHOLDS]
        default = figure(case[BATCH][BOLT])
        rows.append([f"{name}, ns", *map(figure, times), _ratio(max(times), min(times)), default])
        rows.append([f"{name}, kB", *map(figure, sizes), _ratio(max(sizes), min(sizes)), ""])
    return table(["Threshold", *map(str, THRESHOLDS), "Spread", "Default"], rows)


def _tune(cases: Results) -> str:
    return table(
        [
            "Model",
            "Batch",
            "Plans",
            "Best plan",
            "Best",
            "Default",
            "Tuned",
            "Against best",
            "Against default",
        ],
        (
            [
                name,
                f"{case['batch_size']:,}",
                str(case["n_plans"]),
                case["best_plan"],
                *(figure(case["ns"][plan]) for plan in (BEST, DEFAULT, TUNED)),
                *(f"{case['ns'][TUNED] / case['ns'][plan] - 1:+.0%}" for plan in (BEST, DEFAULT)),
            ]
            for name, case in cases.items()
        ),
    )


def _memory(cases: Results) -> str:
    rows = []
    for name, case in cases.items():
        sizes = [case["bytes"], *map(max, case["touched"].values())]
        rows.append([name, *(f"{size / 1e6:.2f}" for size in sizes), _ratio(sizes[1], sizes[-1])])
    return table(["Model", "Whole", *(f"{n} part{'s' * (n > 1)}" for n in TABLE_PARTS), "Reduction"], rows)


def _counters(cases: Results) -> str:
    return table(
        ["Model", "Kernel", *EVENTS],
        (
            [name, kernel, *(figure(max(counts[title], 0)) for title in EVENTS)]
            for name, kernels in cases.items()
            for kernel, counts in kernels.items()
        ),
    )


_engines = _times([(calls, engine) for calls in (ONE_ROW, BATCH) for engine in (BOLT, INTERLEAVED, AUTO)])

TABLES: dict[str, Callable[[Results], str]] = {
    "headline": _headline,
    "shapes": _engines,
    "bytes": _engines,
    "thresholds": _thresholds,
    "cascade": _engines,
    "parallelism": _times(
        [(BATCH, kind) for kind in (ONE_THREAD, DATA, *IN_PARTS)]
        + [(ONE_ROW, kind) for kind in (ONE_THREAD, *IN_PARTS)]
    ),
    "tune": _tune,
    "memory": _memory,
    "counters": _counters,
}
