"""`quickwood tune`: measure a model's settings on the user's rows, and save the fastest."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from quickwood.cli import options, outputs
from quickwood.cli.rows import default_rows, rows_to_time
from quickwood.cli.terminal import duration, show, show_json, table_of
from quickwood.compiler import compile
from quickwood.errors import OptionError
from quickwood.model import ensemble_of, restated
from quickwood.pipeline import split_steps
from quickwood.tuning import Search
from quickwood.tuning_space import describe

BATCH_HELP = "Rows in each call; 10,000 unless they are very wide. A shorter file is repeated."
OUTPUT_HELP = "Save the model, with the winning plan, as a .qwf file."


def tune(
    context: Context,
    model_path: options.ModelPath,
    data: options.DataPath,
    batch_size: Annotated[int | None, Option(metavar="N", min=1, help=BATCH_HELP)] = None,
    seconds: Annotated[float, Option(metavar="S", help="The longest to search for.")] = 30.0,
    cores: options.Cores = None,
    cache_size: options.CacheSize = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help=OUTPUT_HELP)] = None,
    as_json: options.AsJson = False,
    *,
    engine: options.Engine,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    importing: options.Importing,
    csv: options.Csv,
) -> None:
    """Find the fastest engine, Bolt settings and thread count for your batch size."""
    if output:
        outputs.check_model_output(output, context)
    if cache_size is not None and (device != "cpu" or engine in ("bitslice", "walk")):
        raise OptionError("--cache-size sizes Bolt's tables, and this --engine or --device leaves Bolt out")
    cache_bytes = None if cache_size is None else options.parse_size(cache_size, "--cache-size")
    model = compile(model_path, engine=engine, device=device, threads=threads, **importing)
    # Steps cannot be saved, so with an output `ensemble_of` must meet them, and refuse before the search.
    steps, model = (None, model) if output else split_steps(model)
    forest = ensemble_of(model)
    batch_size = batch_size or default_rows(forest)
    rows = rows_to_time(data, steps, forest, csv, max(batch_size, default_rows(forest)))
    search = Search(restated(model, "source"), rows, batch_size, seconds, cores, cache_bytes)
    tuned = restated(search.run(), forest.encoding.category_numbers)
    if output:
        tuned.save(output)
    report = {
        "batch_size": batch_size,
        "cores": search.space.most_threads,
        "cache_bytes": search.space.cache_bytes,
        "trials": [asdict(trial) for trial in search.trials],
        "winner": asdict(search.winner),
        "plan": str(tuned.plan),
        "saved_to": output and str(output),
    }
    (show_json if as_json else _show)(report)


def _show(report: dict[str, Any]) -> None:
    default, winner = report["trials"][0]["seconds"], report["winner"]
    rows = [
        (describe(it["options"]), "", "", f"skipped: {it['skipped']}")
        if it["skipped"]
        else (describe(it["options"]), duration(it["seconds"]), f"{default / it['seconds']:.2f}x", "")
        for it in report["trials"]
    ]
    show(
        "batch size: {batch_size:,}; cores: {cores}; cache: {cache_bytes:,} bytes".format_map(report),
        table_of(("settings", "a call", "speed", ""), rows, numeric=(1, 2)),
        "",
        f"Winner: {describe(winner['options'])}",
        f"Saved to {report['saved_to']}" if report["saved_to"] else "To keep it, add -o model.qwf",
    )
