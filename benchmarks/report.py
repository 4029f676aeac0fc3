"""From results to the Markdown tables of the report."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks import chart
from benchmarks.floors import STAGES
from benchmarks.markdown import figure, table
from benchmarks.peers import PEERS
from benchmarks.results import Results, in_order, page_of
from benchmarks.speed import ONE_THREAD, OURS, OURS_AVX2, TWO_THREADS, Race, fastest_peer, speed_up

RACES = ("batch", "one-row", "dict-row", "threads")
SHOWN_SIZES = (2, 8, 32, 128, 512, 4096)
NANOSECONDS, MICROSECONDS = 1, 1e-3


def publish(results: Results, path: Path) -> str:
    """Draw the chart beside the results file `path`, fill its page, and return the tables."""
    parts = {name: write(results) for name, write in PARTS.items()}
    if any(section in results for section in chart.PANELS):
        parts["chart"] = save_chart(chart.draw(results), path, path.stem)
    fill_page(path, parts)
    return "\n\n".join(f"{name}\n{text}" for name, text in parts.items() if text and name != "chart")


def save_chart(picture: Figure, path: Path, name: str) -> str:
    """Write a chart beside the results file `path`, and return the Markdown that shows it on their page."""
    file = path.resolve().with_name(f"{name}.svg")
    picture.savefig(file, metadata={"Date": None})
    return f"![{picture.get_suptitle()}]({file.relative_to(page_of(path).parent)})"


def fill_page(path: Path, parts: dict[str, str]) -> None:
    """Replace what lies between the markers of the page that shows the results file `path`."""

    def fill(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{parts.get(found[1]) or 'Not measured.'}\n<!-- end -->"

    if (page := page_of(path)).exists():
        marked = re.compile(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", re.DOTALL)
        page.write_text(marked.sub(fill, page.read_text("utf-8")), "utf-8")


def our_wrong_answers(results: Results) -> list[str]:
    races = [(section, *entry) for section in RACES for entry in in_order(results, section)]
    races += [
        ("sizes", workload, race) for workload, own in in_order(results, "sizes") for race in own.values()
    ]
    return [
        f"{section} of {workload} ({name})"
        for section, workload, race in races
        for name, entry in race.items()
        if name not in PEERS and entry["wrong_rows"]
    ]


def _time(race: Race, name: str, unit: float) -> str:
    if name not in race:
        return ""
    return figure(race[name]["ns"] * unit) + (" †" if race[name]["wrong_rows"] else "")


def _machine(results: Results) -> str:
    machine = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"{machine['cpu']}, {machine['cores']} cores, target `{machine['instruction_set']}`.\n{versions}."


def _summary(section: str, unit: float) -> Callable[[Results], str]:
    def cells(workload: str, race: Race) -> list[str]:
        peer = fastest_peer(race)
        row = [workload, peer, _time(race, peer, unit), _time(race, OURS, unit), f"**{speed_up(race):.1f}x**"]
        if OURS_AVX2 in race:  # Only on a CPU that has more.
            row += [_time(race, OURS_AVX2, unit), f"{speed_up(race, OURS_AVX2):.1f}x"]
        return row

    def write(results: Results) -> str:
        rows = [cells(*item) for item in in_order(results, section)]
        header = ["Workload", "Fastest peer", "Its time", OURS, "Speed-up", OURS_AVX2, "Speed-up"]
        return table(header[: max(map(len, rows), default=0)], rows)

    return write


def _every_peer(section: str, cell: Callable[[Any, str], str]) -> Callable[[Results], str]:
    return lambda results: table(
        ["Workload", *PEERS],
        (
            [workload, *(cell(entry, peer) for peer in PEERS)]
            for workload, entry in in_order(results, section)
        ),
    )


def _build_cost(records: dict[str, Any], peer: str) -> str:
    record = records.get(peer, {})
    return f"{record['seconds']:.1f} s, {record['peak_mb']:,.0f} MB" if "seconds" in record else ""


def _failures(results: Results) -> str:
    workloads_of: dict[tuple[str, str], list[str]] = {}
    for workload, records in in_order(results, "peers"):
        for peer, record in records.items():
            if "failure" in record:
                workloads_of.setdefault((peer, record["failure"]), []).append(workload)
    lines = [
        f"- {peer} on {', '.join(names)}: `{why}`" for (peer, why), names in sorted(workloads_of.items())
    ]
    return "\n".join(lines) or ("None." if "peers" in results else "")


def _threads(results: Results) -> str:
    return table(
        ["Workload", "One thread", "Two threads", "Speed-up"],
        (
            [
                workload,
                _time(race, ONE_THREAD, NANOSECONDS),
                _time(race, TWO_THREADS, NANOSECONDS),
                f"**{race[ONE_THREAD]['ns'] / race[TWO_THREADS]['ns']:.2f}x**",
            ]
            for workload, race in in_order(results, "threads")
        ),
    )


def _sizes(results: Results) -> str:
    def cells(workload: str, races: dict[str, Race]) -> list[str]:
        worst = min(races, key=lambda size: speed_up(races[size]))
        calls = {int(size): race[OURS]["ns"] * int(size) for size, race in races.items()}
        steps = [
            max(calls[size] / calls[size - 1], calls[size - 1] / calls[size])
            for size in calls
            if size - 1 in calls and size > 8
        ]
        ratios = (f"{speed_up(races[str(size)]):.1f}x" for size in SHOWN_SIZES)
        return [
            workload,
            *ratios,
            f"**{speed_up(races[worst]):.1f}x** at {worst}",
            f"{max(steps):.2f}x" if steps else "",
        ]

    header = ["Workload", *(f"{size:,}" for size in SHOWN_SIZES), "Least", "Step"]
    return table(header, (cells(*entry) for entry in in_order(results, "sizes")))


def _regret(results: Results) -> str:
    def cells(workload: str, sizes: Results) -> list[str]:
        size, worst = max(sizes.items(), key=lambda item: item[1]["regret"])
        n_close = sum(it["regret"] <= 1.1 for it in sizes.values())
        where = [f"{int(size):,}", worst["chosen"], worst["best"]] if worst["regret"] >= 1.005 else [""] * 3
        return [workload, f"{n_close} of {len(sizes)}", f"**{worst['regret']:.2f}x**", *where]

    header = ["Workload", "Sizes within 1.1x", "Worst", "At", "Chosen", "Best"]
    return table(header, (cells(*entry) for entry in in_order(results, "regret")))


def _labels(results: Results) -> str:
    rows = (
        [
            name,
            figure(it["probabilities"]),
            figure(it["labels"]),
            f"**{it['probabilities'] / it['labels']:.2f}x**",
        ]
        for name, it in in_order(results, "labels")
    )
    return table(["Workload", "Probabilities", "Labels", "Speed-up"], rows)


def _sparse(results: Results) -> str:
    def cells(race: Results, unit: float) -> list[str]:
        return [
            figure(race["source"] * unit),
            figure(race[OURS] * unit),
            f"**{race['source'] / race[OURS]:.1f}x**",
        ]

    rows = (
        [name, f"{it['n_used']:,}", *cells(it["batch"], NANOSECONDS), *cells(it["one-row"], MICROSECONDS)]
        for name, it in in_order(results, "sparse")
    )
    races = "Batch: its library, ns", OURS, "Speed-up", "One row: its library, µs", OURS, "Speed-up"
    return table(["Settings of", "Tested columns", *races], rows)


def _forms(results: Results) -> str:
    cases = in_order(results, "forms")
    names = list(cases[0][1])[1:] if cases else []
    rows = (
        [name, figure(case["float32"]), *(f"{case[form] / case['float32']:.2f}x" for form in names)]
        for name, case in cases
    )
    return table(["Workload", "float32, ns", *names], rows)


def _floors(results: Results) -> str:
    columns = {
        "Instructions": "n_instructions",
        "Their time": "compute",
        "Reading": "read",
        "Measured": "whole",
    }
    stages = {stage.capitalize(): stage for stage in STAGES}

    def cells(case: Results, keys: dict[str, str]) -> list[str]:
        return [figure(case[key]) if key in case else "" for key in keys.values()]

    rows = (
        [
            name,
            *cells(case, columns),
            f"**{case['whole'] / max(case['read'], case.get('compute', 0)):.1f}x**",
            *cells(case, stages),
        ]
        for name, case in in_order(results, "floors")
    )
    return table(["Workload", *columns, "Over the floor", *stages], rows)


def _starts(starts: Iterable[tuple[str, Any]]) -> str:
    steps = ("compile_s", "first_batch_s", "first_row_s", "total_s")
    return table(
        ["Trees of", "Nodes", "`compile`, s", "First batch, s", "First row, s", "Total, s", "Peak, MB"],
        (
            [
                name,
                f"{start['n_nodes']:,}",
                *(f"{start[step]:.2f}" for step in steps),
                f"{start['peak_mb']:,.0f}",
            ]
            for name, start in starts
        ),
    )


def _each_of_series(results: Results, section: str) -> Iterator[tuple[str, Any]]:
    return ((workload, entry) for workload, series in in_order(results, section) for entry in series)


def _memory(results: Results) -> str:
    return table(
        ["Workload", "Input", "Rows", "Output, MB", "Peak, MB"],
        (
            [name, call["input"], f"{call['n_rows']:,}", f"{call['output_mb']:.1f}", f"{call['peak_mb']:.1f}"]
            for name, call in _each_of_series(results, "memory")
        ),
    )


PARTS: dict[str, Callable[[Results], str]] = {
    "machine": _machine,
    "batch": _summary("batch", NANOSECONDS),
    "one-row": _summary("one-row", MICROSECONDS),
    "dict-row": _summary("dict-row", MICROSECONDS),
    "sizes": _sizes,
    "regret": _regret,
    "labels": _labels,
    "sparse": _sparse,
    "forms": _forms,
    "floors": _floors,
    "threads": _threads,
    "cold-start": lambda results: _starts(in_order(results, "cold-start")),
    "scaling": lambda results: _starts(_each_of_series(results, "scaling")),
    "memory": _memory,
    "peers-batch": _every_peer("batch", lambda race, peer: _time(race, peer, NANOSECONDS)),
    "peers-one-row": _every_peer("one-row", lambda race, peer: _time(race, peer, MICROSECONDS)),
    "peers-build": _every_peer("peers", _build_cost),
    "failures": _failures,
}
