"""A run's results as Markdown, with each target beside its figure."""

from collections.abc import Callable
from typing import Any

from benchmarks.gpu import training
from benchmarks.gpu.cases import PAPER_SHAPES, RESIDENT_TARGETS
from benchmarks.gpu.measure import (
    COPY,
    CPU,
    FEW_ROWS,
    NVFOREST,
    OURS,
    PAGEABLE,
    PINNED,
    PYTORCH,
    TUNED,
    XGBOOST,
    on_few_rows,
)
from benchmarks.gpu.race import Figures
from benchmarks.markdown import figure, table

ON_DEVICE = (OURS, TUNED, NVFOREST, XGBOOST, PYTORCH, CPU)
WITH_TRANSFERS = (PINNED, PAGEABLE, CPU)

Results = dict[str, Any]


def render(results: Results) -> str:
    races = results.get("benchmark", {})
    sections = {
        "Machine": _machine(results["machine"], races),
        "Checks": _checks(results),
        "A large batch on the GPU: ns a row": _on_device(races, str),
        f"{FEW_ROWS:,} rows on the GPU: ns a row": _on_device(races, on_few_rows),
        "Rows on the host, transfers included: millions of rows a second": _with_transfers(races),
        f"Fitting {training.N_TREES} trees to MNIST": _training(results.get("training", {})),
        f"Fitting to {training.SWEEP_ROWS:,} rows: ms on the GPU / on all CPU cores": _sweep(
            results.get("training", {})
        ),
        "Notes": "\n".join(_notes(races) + _training_notes(results.get("training", {}))),
    }
    return "\n".join(f"## {title}\n\n{text}\n" for title, text in sections.items() if text)


def faults(results: Results) -> list[str]:
    """Name what failed on our side. A peer's failure is not a fault, and nor is a missed target."""
    found = [name for name, record in _check_records(results).items() if not record["passed"]]
    for workload, record in results.get("benchmark", {}).items():
        if "failure" in record:
            found.append(workload)
        for name, entry in record["figures"].items():
            if name.startswith(OURS) and ("failure" in entry or entry["wrong_rows"]):
                found.append(f"{workload} ({name})")
    ours = [
        record
        for name, record in results.get("training", {}).items()
        if name in (training.OURS, training.SWEEP)
    ]
    if any(
        "failure" in record or any(it.get("is_wrong") for it in record["figures"].values()) for record in ours
    ):
        found.append(training.NAME)
    return found


def last_lines(results: Results) -> list[str]:
    """Return the end of each failed step's log, for a machine whose files are hard to fetch."""
    stages = (records for stage, records in results.items() if stage != "machine")
    failed = [(name, record) for records in stages for name, record in records.items() if "tail" in record]
    return [line for name, record in failed for line in (f"The end of {name}:", *record["tail"], "")]


def _machine(machine: dict[str, Any], races: Results) -> str:
    gpu = next((record["gpu"] + "; " for record in races.values() if "gpu" in record), "")
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    if machine.get("is_rehearsal"):
        gpu = "**A rehearsal with no GPU: no figure is a measurement.** "
    return f"{gpu}{machine['cores']} CPU cores, target `{machine['instruction_set']}`.\n{versions}."


def _check_records(results: Results) -> Results:
    return results.get("tests", {}) | results.get("sanitizer", {})


def _checks(results: Results) -> str:
    rows = (
        [name, "passed" if record["passed"] else "**failed**", f"{record['seconds']:.0f}", record["summary"]]
        for name, record in _check_records(results).items()
    )
    return table(["Check", "Result", "Seconds", "Last words"], rows)


def _on_device(races: Results, named: Callable[[str], str]) -> str:
    def cells(workload: str, figures: Figures) -> list[str]:
        speed_up = _speed_up(figures, [named(OURS), named(TUNED)], named(NVFOREST))
        target = RESIDENT_TARGETS[workload]
        times = [_cell(figures, named(name)) for name in ON_DEVICE]
        return [workload, *times, f"{speed_up:.2f}x" if speed_up else "", _verdict(speed_up, target, "{:g}x")]

    rows = (
        cells(name, record["figures"])
        for name, record in races.items()
        if name in RESIDENT_TARGETS and named(OURS) in record["figures"]
    )
    return table(["Workload", *ON_DEVICE, "Our best over nvForest", "Target"], rows)


def _with_transfers(races: Results) -> str:
    def cells(workload: str, record: Results) -> list[str]:
        figures, shape = record["figures"], PAPER_SHAPES[workload]
        copy_ns = figures.get(COPY, {}).get("ns")
        pageable, pinned = (_speed_up(figures, [name], COPY) for name in (PAGEABLE, PINNED))
        return [
            workload,
            *(_cell(figures, name, as_rate=True) for name in WITH_TRANSFERS),
            figure(shape.rows_per_second / 1e6),
            figure(record["row_bytes"] / copy_ns) if copy_ns else "",
            *(f"{share:.0%}" if share else "" for share in (pageable, pinned)),
            _verdict(pinned, shape.least_share_of_copy, "{:.0%}") if shape.least_share_of_copy else "",
        ]

    header = ["Workload", *WITH_TRANSFERS, "The paper's GPU", "Pinned copy, GB/s"]
    rows = (cells(name, record) for name, record in races.items() if name in PAPER_SHAPES)
    return table([*header, "Pageable, share of it", "Pinned, share of it", "Target"], rows)


def _training(records: Results) -> str:
    def cells(name: str, entry: Results, n_rows: int) -> list[str]:
        speed_up = baseline / entry["seconds"] if baseline and not entry.get("is_wrong") else None
        judged = speed_up if n_rows == training.ALL_ROWS else None
        return [
            name,
            f"{n_rows:,}",
            f"{entry['seconds']:.3f}" + (" †" if entry.get("is_wrong") else ""),
            f"{entry['accuracy']:.2%}" if "accuracy" in entry else "",
            f"{speed_up:.1f}x" if speed_up else "",
            _verdict(judged, training.TARGET, "{:g}x") if name == training.OURS else "",
        ]

    fits = [record for name, record in records.items() if name != training.SWEEP]
    found = [(*item, record["n_rows"]) for record in fits for item in record["figures"].items()]
    baseline = next((entry["seconds"] for name, entry, _ in found if name == training.SCIKIT_LEARN), None)
    header = ["Contender", "Rows", "Seconds", "Held-out accuracy", "Over scikit-learn", "Target"]
    return table(header, (cells(*each) for each in found))


def _sweep(records: Results) -> str:
    by_features: dict[int, list[str]] = {}
    for point in records.get(training.SWEEP, {}).get("figures", {}).values():
        times = " / ".join(figure(1e3 * point[device]) for device in ("cuda", "cpu"))
        by_features.setdefault(point["n_features"], []).append(times + " †" * point["is_wrong"])
    header = [
        "Features a split",
        *(f"{n_trees} tree{'s' * (n_trees > 1)}" for n_trees in training.SWEEP_TREES),
    ]
    return table(header, ([str(n_features), *times] for n_features, times in by_features.items()))


def _training_notes(records: Results) -> list[str]:
    notes = [f"{name}: {record['failure']}" for name, record in records.items() if "failure" in record]
    if any(entry.get("is_wrong") for record in records.values() for entry in record["figures"].values()):
        notes.append("† The GPU's forest is not the CPU's")
    return [f"- {note} ({training.NAME})" for note in notes]


def _speed_up(figures: Figures, ours: list[str], other: str) -> float | None:
    """A wrong answer of ours earns nothing."""
    times = [figures[name]["ns"] for name in ours if figures.get(name, {}).get("wrong_rows") == 0]
    return figures[other]["ns"] / min(times) if times and "ns" in figures.get(other, {}) else None


def _verdict(reached: float | None, target: float, style: str) -> str:
    word = "not measured" if reached is None else "met" if reached >= target else "**missed**"
    return f"{style.format(target)}: {word}"


def _cell(figures: Figures, name: str, as_rate: bool = False) -> str:
    entry = figures.get(name, {})
    if "ns" not in entry:
        return ""
    return figure(1e3 / entry["ns"] if as_rate else entry["ns"]) + (" †" if entry["wrong_rows"] else "")


def _notes(races: Results) -> list[str]:
    workloads_of: dict[str, list[str]] = {}
    for workload, record in races.items():
        notes = [f"No figures: {record['failure']}"] if "failure" in record else []
        for name, entry in record["figures"].items():
            if "failure" in entry:
                notes.append(f"{name}: {entry['failure']}")
            elif entry["wrong_rows"]:
                notes.append(f"† {name}: {entry['wrong_rows']:,} of {record['n_rows']:,} rows wrong")
        for note in notes:
            workloads_of.setdefault(note, []).append(workload)
    return [f"- {note} ({', '.join(workloads)})" for note, workloads in workloads_of.items()]
