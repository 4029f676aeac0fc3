"""`quickwood check`: do the engines give the answers of the library that trained the model?"""

import typer

import quickwood
from quickwood.cli import options
from quickwood.cli.terminal import say, show_report
from quickwood.tools.reading import DataFile


def check(
    model_path: options.ModelPath,
    data: options.DataPath,
    as_json: options.AsJson = False,
    *,
    engine: options.Engine,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    importing: options.Importing,
    csv: options.Csv,
) -> None:
    """Compare every engine with the model's own library, on your rows and on rows at its thresholds."""
    report = quickwood.check(
        model_path, DataFile(data, csv), engine=engine, device=device, threads=threads, **importing
    )
    show_report(report, as_json)
    if report.first_difference:
        say("error", report.first_difference)
        raise typer.Exit(1)
