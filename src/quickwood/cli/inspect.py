"""`quickwood inspect`: what a model is, what it expects and how it will run."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import quickwood
from quickwood.cli import options, outputs
from quickwood.cli.terminal import show_report
from quickwood.errors import OptionError
from quickwood.system.files import whole_output

HTML_HELP = "Write the report as one page, with a drawn tree."
TREE_HELP = "With --html: the tree to draw, from 0."


def inspect(
    context: Context,
    model_path: options.ModelPath,
    as_json: options.AsJson = False,
    html: Annotated[Path | None, Option(metavar="FILE", help=HTML_HELP)] = None,
    tree: Annotated[int | None, Option(metavar="N", min=0, help=TREE_HELP)] = None,
    cores: options.Cores = None,
    cache_size: options.CacheSize = None,
    *,
    engine: options.Engine,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    importing: options.Importing,
) -> None:
    """Show a model's origin, shape and features, and how it will run."""
    if html:
        outputs.check_file_output(html, context, ".html", b"<!doctype html>")
    elif tree is not None:
        raise OptionError("--tree needs --html")
    cache_bytes = None if cache_size is None else options.parse_size(cache_size, "--cache-size")
    report = quickwood.inspect(
        model_path,
        cores=cores,
        cache_bytes=cache_bytes,
        engine=engine,
        device=device,
        threads=threads,
        **importing,
    )
    if (cores or cache_bytes) and html and not as_json:
        raise OptionError("the page has no capacity plan; leave out --cores and --cache-size, or --html")
    if html:
        with whole_output(html) as file:
            file.write(report.to_html(tree or 0, model_path.name).encode())
    if as_json or not html:
        show_report(report, as_json)
