"""`quickwood tune`: measure a model's settings on the user's rows, and save the fastest."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import quickwood
from quickwood.cli import options, outputs
from quickwood.cli.terminal import show_saved_report
from quickwood.errors import OptionError
from quickwood.model.model import require_no_steps
from quickwood.tools.reading import DataFile
from quickwood.tools.tune import Search

BATCH_HELP = "Rows in each call; 10,000 unless they are very wide. A shorter file is repeated."
OUTPUT_HELP = "Save the model, with the winning plan, as a .qwf file."


def tune(
    context: Context,
    model_path: options.ModelPath,
    data: options.OptionalDataPath = None,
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
    if data is None:
        csv.require_used_by(None)
    if output:
        outputs.check_model_output(output, context)
    if cache_size is not None and (device != "cpu" or engine not in ("auto", "bolt")):
        raise OptionError(
            "--cache-size sizes Bolt's tables, and this --engine or --device leaves Bolt out; "
            "drop one of them"
        )
    cache_bytes = None if cache_size is None else options.parse_size(cache_size, "--cache-size")
    model = quickwood.compile(model_path, engine=engine, device=device, threads=threads, **importing)
    if output:  # Steps in Python cannot be saved, and the refusal must come before the search.
        require_no_steps(model.steps)
    search = Search(model, data and DataFile(data, csv), batch_size, seconds, cores, cache_bytes)
    tuned = search.run()
    if output:
        tuned.save(output)
    show_saved_report(search.report(), as_json, output)
