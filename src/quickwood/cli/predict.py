"""`quickwood predict`: from a file of rows to a file of predictions."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from quickwood.cli import options, outputs
from quickwood.model import compile, split_steps
from quickwood.model.results import result_columns, result_names
from quickwood.system.files import whole_output
from quickwood.system.progress import progress_bar
from quickwood.tools.reading import DataFile, open_rows

OUTPUT_HELP = "Where to write: .csv, .csv.gz or .parquet. Without it, CSV goes to standard output."


def predict(
    context: Context,
    model_path: options.ModelPath,
    data: options.DataPath,
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help=OUTPUT_HELP)] = None,
    keep: options.Keep = None,
    *,
    engine: options.Engine,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    importing: options.Importing,
    csv: options.Csv,
) -> None:
    """Predict every row of a CSV, ARFF or Parquet file."""
    import pyarrow as pa

    from quickwood.tables.files import check_distinct, table_writer, with_empty_rows

    output = None if str(output) == "-" else output
    if output:
        outputs.check_table_output(output, context)
    model = compile(model_path, engine=engine, device=device, threads=threads, **importing)
    steps, model = split_steps(model)
    forest = model.forest
    kept = list(dict.fromkeys(keep or ()))
    names = [*kept, *result_names(forest)]
    check_distinct(names)
    with (
        open_rows(DataFile(data, csv), steps, forest, kept) as table,
        whole_output(output) as file,
        table_writer(file, output) as write,
        progress_bar("predicting") as report,
    ):
        n_rows = 0
        for batch in table.batches:
            with batch.placing_errors():
                results = result_columns(model, forest, batch.features, len(batch.places))
            write(with_empty_rows(pa.table([*batch.kept, *results], names), batch.n_empty_before))
            n_rows += len(batch.places)
            report(n_rows, table.share_read(n_rows))
