"""`quickwood compile`: any model as a .qwf file."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import quickwood
from quickwood.cli import options, outputs
from quickwood.cli.terminal import show, show_json


def compile(
    context: Context,
    model_path: options.ModelPath,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="The .qwf file to write.")],
    as_json: options.AsJson = False,
    *,
    engine: options.Engine,
    threads: options.Threads = None,
    importing: options.Importing,
) -> None:
    """Save a model and its options as a .qwf file, which opens without its library and runs no code."""
    outputs.check_model_output(output, context)
    model = quickwood.compile(model_path, engine=engine, threads=threads, **importing)
    model.save(output)
    report = {"n_trees": model.n_trees, "n_features": model.n_features_in_, "saved_to": str(output)}
    if as_json:
        show_json(report)
    else:
        show("Saved {n_trees:,} trees on {n_features:,} features to {saved_to}".format_map(report))
