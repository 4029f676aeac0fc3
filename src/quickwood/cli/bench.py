"""`quickwood bench`: how fast a model runs here, beside the library that trained it."""

from typing import Annotated, Any

from typer import Option

import quickwood
from quickwood.cli import options
from quickwood.cli.terminal import show_report
from quickwood.errors import OptionError
from quickwood.tools.reading import DataFile
from quickwood.tools.timed_rows import DEFAULT_ROWS

ROWS_HELP = f"Rows in the batch; {DEFAULT_ROWS:,} unless they are very wide. A shorter file is repeated."


def _comparing(text: str, *flags: str, metavar: str | None = None) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel="Comparing devices")


def bench(
    model_path: options.ModelPath,
    data: options.OptionalDataPath = None,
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
        str | None, _comparing("The FPGA's: unrolled (the default), engines or pipeline.", metavar="NAME")
    ] = None,
    clock_mhz: Annotated[float | None, _comparing("The FPGA's clock; 200 by default.", metavar="N")] = None,
    *,
    engine: options.Engine,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    importing: options.Importing,
    csv: options.Csv,
) -> None:
    """Time a batch and a single row, beside the model's own library if it is installed."""
    if data is None:
        csv.require_used_by(None)
    report = quickwood.bench(
        model_path,
        data and DataFile(data, csv),
        n_rows=n_rows,
        seconds=seconds,
        compare=compare,
        watts=_parse_costs(watts, "--watts"),
        dollars=_parse_costs(dollars, "--dollars"),
        architecture=architecture,
        clock_mhz=clock_mhz,
        engine=engine,
        device=device,
        threads=threads,
        **importing,
    )
    show_report(report, as_json)


def _parse_costs(texts: list[str] | None, flag: str) -> dict[str, float]:
    costs = {}
    for text in texts or ():
        device, _, number = text.lower().partition("=")
        try:
            costs[device] = float(number)
        except ValueError:
            raise OptionError(
                f"{flag} takes cpu, gpu or fpga and a positive number, as in gpu=350; not {text!r}"
            ) from None
    return costs
