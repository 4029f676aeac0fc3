"""`quickwood bench`: how fast a model runs here, beside the library that trained it."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from quickwood.cli import options
from quickwood.cli.bench_devices import check_fpga, compare_devices, parse_costs, show_devices
from quickwood.cli.rows import DEFAULT_ROWS, default_rows, rows_to_time
from quickwood.cli.sources import load_source
from quickwood.cli.terminal import duration, say, show, show_json, table_of
from quickwood.compiler import compile
from quickwood.forest.arrays import Array
from quickwood.importers.libraries import NotInstalledError
from quickwood.model import Model, check_device, ensemble_of, restated
from quickwood.pipeline import split_steps
from quickwood.system.threads import granted_cores

N_SINGLE_ROWS = 64  # Different rows, so that no contender is helped by taking one path every time.
N_ROUNDS = 7
SETTING = "{origin}; {n_rows:,} rows from {rows_from}"

DATA_HELP = f"{options.DATA_HELP} Without it, rows are made from the model's thresholds."
ROWS_HELP = f"Rows in the batch; {DEFAULT_ROWS:,} unless they are very wide. A shorter file is repeated."


def _comparing(text: str, *flags: str, metavar: str | None = None) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel="Comparing devices")


def bench(
    model_path: options.ModelPath,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help=DATA_HELP)] = None,
    n_rows: Annotated[int | None, Option("--rows", metavar="N", min=1, help=ROWS_HELP)] = None,
    seconds: Annotated[float, Option(min=0, max=3600, help="Roughly how long to measure.")] = 2.0,
    as_json: options.AsJson = False,
    compare: Annotated[bool, _comparing("Compare the CPU, a GPU and an FPGA.", "--compare")] = False,
    watts: Annotated[
        list[str] | None, _comparing("Such as gpu=350; may be repeated.", metavar="DEVICE=N")
    ] = None,
    dollars: Annotated[
        list[str] | None, _comparing("Such as fpga=900; may be repeated.", metavar="DEVICE=N")
    ] = None,
    architecture: Annotated[
        str, _comparing("The FPGA's: unrolled, engines or pipeline.", metavar="NAME")
    ] = "unrolled",
    clock_mhz: Annotated[float, _comparing("The FPGA's clock.", metavar="N")] = 200,
    *,
    engine: options.Engine,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    importing: options.Importing,
    csv: options.Csv,
) -> None:
    """Time a batch and a single row, beside the model's own library if it is installed."""
    costs = {"watts": parse_costs(watts, "--watts"), "dollars": parse_costs(dollars, "--dollars")}
    if compare := compare or bool(watts or dollars) or (architecture, clock_mhz) != ("unrolled", 200):
        check_fpga(architecture, clock_mhz)
        check_device(device)
    threads = threads or (granted_cores() if compare else 1)
    model = compile(
        model_path, engine=engine, device="cpu" if compare else device, threads=threads, **importing
    )
    steps, model = split_steps(model)
    forest, model = ensemble_of(model), restated(model, "source")
    n_rows = n_rows or default_rows(forest)
    rows = rows_to_time(data, steps, forest, csv, n_rows)
    setting = {
        "origin": forest.origin,
        "n_rows": n_rows,
        "rows_from": "thresholds" if data is None else str(data),
    }
    if compare:

        def rate_of(timed: Model) -> float:
            return len(rows) / best_times({"": timed.predict}, [rows], seconds / 2)[""]

        devices = compare_devices(
            model, rate_of, "cuda" if device == "cpu" else device, architecture, clock_mhz, costs
        )
        if as_json:
            show_json(setting | {"devices": devices})
        else:
            show(f"{SETTING.format_map(setting)}; best of {N_ROUNDS}")
            show_devices(devices)
        return
    contenders: dict[str, Callable[[Array], Any]] = {"quickwood": model.predict}
    source = None
    try:
        if source := load_source(
            model_path, forest, importing["rounds"], threads, trust_pickle=importing["trust_pickle"]
        ):
            contenders[source.title] = source.predict
    except NotInstalledError as error:
        say("warning", str(error))
    singles = [rows[at : at + 1] for at in range(min(N_SINGLE_ROWS, n_rows))]
    with source.running(threads) if source else nullcontext():
        batch, single = (best_times(contenders, inputs, seconds / 2) for inputs in ([rows], singles))
    results = [
        {"name": name, "batch_seconds_per_row": batch[name] / n_rows, "one_row_seconds": single[name]}
        for name in contenders
    ]
    report = {
        **setting,
        "device": device,
        "threads": threads,
        "results": results,
        "batch_speedup": source and batch[source.title] / batch["quickwood"],
        "one_row_speedup": source and single[source.title] / single["quickwood"],
    }
    (show_json if as_json else _show)(report)


def best_times(
    contenders: dict[str, Callable[[Array], Any]], inputs: Sequence[Array], seconds: float
) -> dict[str, float]:
    """Return each contender's best time for a call. They take turns, so that a busy spell slows them all."""
    turn = seconds / (N_ROUNDS * len(contenders))
    best = dict.fromkeys(contenders, math.inf)
    for call in contenders.values():
        call(inputs[0])  # Compiles, and fills the caches.
    for _ in range(N_ROUNDS):
        for name, call in contenders.items():
            start, n_calls, elapsed = time.perf_counter(), 0, -1.0
            while elapsed < turn:
                for rows in inputs:
                    call(rows)
                n_calls, elapsed = n_calls + len(inputs), time.perf_counter() - start
            best[name] = min(best[name], elapsed / n_calls)
    return best


def _show(report: dict[str, Any]) -> None:
    rows = [
        (result["name"], duration(result["batch_seconds_per_row"]), duration(result["one_row_seconds"]))
        for result in report["results"]
    ]
    if report["batch_speedup"]:
        rows.append(("speed-up", f"{report['batch_speedup']:,.1f}x", f"{report['one_row_speedup']:,.1f}x"))
    threads = "1 thread" if report["threads"] == 1 else f"{report['threads']} threads"
    setting = SETTING.format_map(report)
    if report["device"] != "cpu":
        setting += f"; quickwood on {report['device']}, transfers included"
    show(
        f"{setting}; {threads}; best of {N_ROUNDS}",
        table_of(("", "batch, per row", "one row"), rows, numeric=(1, 2)),
    )
