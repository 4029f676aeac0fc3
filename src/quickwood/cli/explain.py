"""`quickwood explain`: why a model gives each row of a file its score."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Context, Option

from quickwood.cli import options, outputs
from quickwood.cli.terminal import show_json
from quickwood.errors import InputError, OptionError
from quickwood.explain import Explanation, require_explainable
from quickwood.explain.picture import Plot
from quickwood.explain.tables import ReasonTable, ValueTable, reasons_of
from quickwood.forest.category_numbers import array_refusal
from quickwood.model import Model, compile, forest_of, split_steps, with_category_meaning
from quickwood.system.files import whole_output
from quickwood.system.progress import progress_bar
from quickwood.system.reports import printable
from quickwood.tools.reading import DataFile, all_rows, cut_batches, open_rows

ROWS_AT_ONCE, VALUES_AT_ONCE = 2**12, 2**23
DEFAULT_REASONS = 3
HELP = {
    "top": f"The reasons to give for each row; {DEFAULT_REASONS} by default.",
    "output": "Write all values, or the --top reasons, to a .csv, .csv.gz or .parquet file; - to print them.",
    "for": "The class, or the output's position, to explain.",
    "background": "Rows that stand for what is unknown, in place of the trees' cover.",
    "plot": "Draw a waterfall for one row, or a summary of many, in a .png, .svg or .pdf file.",
    "image": "With --plot: draw rows of this shape, such as 28x28, as a salience map.",
}


def explain(
    context: Context,
    model_path: options.ModelPath,
    data: options.DataPath,
    top: Annotated[int | None, Option(metavar="K", min=1, help=HELP["top"])] = None,
    row: Annotated[int | None, Option(metavar="N", min=1, help="Only this row, counted from 1.")] = None,
    subject: Annotated[str | None, Option("--for", metavar="CLASS", help=HELP["for"])] = None,
    background: Annotated[Path | None, Option(metavar="FILE", help=HELP["background"])] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help=HELP["output"])] = None,
    interactions: Annotated[bool, Option("--interactions", help="With -o: a value for each pair.")] = False,
    keep: options.Keep = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help=HELP["plot"])] = None,
    image: Annotated[str | None, Option(metavar="SHAPE", help=HELP["image"])] = None,
    memory_limit: Annotated[str, Option(metavar="SIZE", help="The most memory to work in.")] = "4G",
    as_json: options.AsJson = False,
    threads: options.Threads = None,
    *,
    importing: options.Importing,
    csv: options.Csv,
) -> None:
    """Show the features that most change each row's score, by exact SHAP values."""
    from quickwood.tables.files import table_writer, with_empty_rows

    if (interactions and not output) or (image and not plot):
        raise OptionError("--image needs --plot" if image and not plot else "--interactions needs -o")
    if as_json and str(output) == "-":
        raise OptionError("--json and -o - would both write to standard output; leave one out")
    if top and interactions:
        raise OptionError("--top writes single features and --interactions writes pairs; leave one out")
    if top and plot and not (output or as_json):
        raise OptionError("--top does not change a plot; leave it out, or add -o or --json for the reasons")
    if output and str(output) != "-":
        outputs.check_table_output(output, context)
    if plot:
        outputs.check_file_output(plot, context, plot.suffix.lower())
        if output and output.resolve() == plot.resolve():
            raise OptionError(f"-o and --plot would both write {plot}; name two files")
    limit = options.parse_size(memory_limit, "--memory-limit")
    steps, model = split_steps(compile(model_path, threads=threads, **importing))
    require_explainable(model.forest, background is not None)
    forest, kept = forest_of(model), list(dict.fromkeys(keep or ()))
    if kept and plot and not (output or as_json) and (steps.column_names if steps else forest.encoding.names):
        raise OptionError("a plot has no place for --keep; leave it out, or add -o or --json")
    others, others_kind = all_rows(DataFile(background, csv), steps, forest) if background else (None, None)

    def explained(rows: Any, by: Model = model) -> Explanation:
        found = by.explain(rows, background=others, interactions=interactions, memory_limit=limit)
        return replace(found, _names=steps.output_names if steps else None)

    no_rows = np.zeros((0, forest.encoding.n_columns))
    # With no rows, no number can be in doubt.
    empty = explained(no_rows, with_category_meaning(model, "source") if array_refusal(forest) else model)
    picture, reasons = plot and Plot(plot, image, forest, subject), []
    with ExitStack() as stack:
        table = stack.enter_context(open_rows(DataFile(data, csv), steps, forest, kept, others_kind))
        if output:
            values = ReasonTable(empty, kept, subject, top) if top else ValueTable(empty, kept, subject)
            outputs.check_distinct(values.names)
            path = None if str(output) == "-" else output
            write = stack.enter_context(table_writer(stack.enter_context(whole_output(path)), path))
        lines = None if output or plot or as_json else stack.enter_context(whole_output(None))
        report, n_done = stack.enter_context(progress_bar("explaining")), 0
        step = max(VALUES_AT_ONCE // int(np.prod(empty._values.shape[1:])), 1)
        for first, batch in _chosen(cut_batches(table, min(step, ROWS_AT_ONCE)), row):
            with batch.placing_errors():
                found = explained(batch.features)
            if output:
                write(with_empty_rows(values.of(found, batch.kept), batch.n_empty_before))
            if picture and len(batch.places):
                picture.add(found, first + int(batch.positions[0]))
            if lines or as_json:
                raw = model.predict_raw(batch.features)
                cells = dict(zip(kept, batch.kept, strict=True))
                own = reasons_of(found, raw, first, batch.positions, cells, top or DEFAULT_REASONS, subject)
                if lines:
                    lines.write("".join(f"{_line_of(entry)}\n" for entry in own).encode())
                else:
                    reasons += own
            n_done += len(batch.places)
            report(n_done, table.share_read(n_done))
        if picture:
            if not n_done:
                raise InputError("the file has no rows to plot; give at least one")
            picture.save()
    if as_json:
        show_json(reasons)


def _chosen(batches: Iterator[Any], row: int | None) -> Iterator[tuple[int, Any]]:
    """Yield the batches to explain, each after the number of its first row. Empty rows are numbered too."""
    first = 1
    for batch in batches:
        numbers = first + batch.positions
        if row is None:
            yield first, batch
        elif len(numbers) and row <= numbers[-1]:
            if numbers[at := int(np.searchsorted(numbers, row))] != row:
                raise OptionError(f"--row {row} is an empty row, with nothing to explain; choose another")
            yield row, replace(batch.part(slice(at, at + 1)), n_empty_before=None)
            return
        first = int(numbers.max(initial=first - 1)) + 1
    if row is not None:
        raise OptionError(f"--row {row} is past the file's {first - 1:,} rows, counted from 1")


def _line_of(row: dict[str, Any]) -> str:
    if row["raw"] is None:
        return f"row {row['row']}: empty"
    label = "".join(f", {name} {cell}" for name, cell in row["kept"].items())
    subject = f" for {row['for']}" if row["for"] else ""
    reasons = ", ".join(f"{reason['feature']} {reason['value']:+.3g}" for reason in row["reasons"])
    scores = f"raw {row['raw']:.4g}{subject}, base {row['base']:.4g}"
    return printable(f"row {row['row']}{label}: {scores}: {reasons or 'no feature changes it'}")
