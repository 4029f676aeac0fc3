"""`quickwood export`: a model as an object file, a C file or hardware."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from quickwood.cli import options
from quickwood.cli.reading import Codebook
from quickwood.cli.terminal import show, show_json
from quickwood.compiler import compile
from quickwood.errors import ModelError, OptionError, QuickwoodError
from quickwood.forest.category_numbers import export_refusal
from quickwood.jit.target import TARGETS
from quickwood.model import Model, cpu_plan_of, forest_of

if TYPE_CHECKING:
    from quickwood.export import Export

HARDWARE = ("verilog", "vhdl", "hls")
COMMON_OPTIONS = {"model_path", "to", "output", "name", "as_json"}  # With those of importing.
CSV_OPTIONS = {"delimiter", "decimal", "header", "encoding"}
OBJECT_OPTIONS = {"target", "isa", "engine", "cluster_threshold"}  # All the rest are for hardware.

MOST_SAMPLE_CELLS = 2**25
# The library's messages name its keyword arguments, which are options here.
KEYWORD = re.compile(
    r"(?<!\S)(?:'[^']*'"  # What is in quotes is the user's own text.
    r"|((?:input|score|max)_[a-z]+|logic_per_stage|nodes_per_engine"
    r"|(?:architecture|name|engines|clumps|devices)(?==| must| is for))\b(?:='?([\w.+-]+)'?)?)"
)


def _panel(panel: str, metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel=panel)


def export(
    context: Context,
    model_path: options.ModelPath,
    to: Annotated[str, Option(metavar="FORMAT", help="object, c, verilog, vhdl or hls.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    name: Annotated[
        str, Option("--name", metavar="NAME", help="What files, functions and modules start with.")
    ] = "forest",
    as_json: options.AsJson = False,
    target: Annotated[
        str | None, _panel("Object", "TRIPLE", "Such as aarch64-linux-gnu. By default, this machine's.")
    ] = None,
    isa: Annotated[str | None, _panel("Object", "NAME", f"One of {', '.join(TARGETS)}.")] = None,
    engine: Annotated[str, _panel("Object", "NAME", "auto, bitslice, walk or bolt.")] = "auto",
    cluster_threshold: Annotated[
        int | None, _panel("Object", "N", "Bolt: the most uncommon tests in a cluster.")
    ] = None,
    architecture: Annotated[str, _panel("Hardware", "NAME", "unrolled, engines or pipeline.")] = "unrolled",
    data: Annotated[Path | None, _panel("Hardware", "FILE", "Typical rows. " + options.DATA_HELP)] = None,
    input_bits: Annotated[
        int | None, _panel("Numbers", "N", "Fixed-point inputs, each on its own scale. By default, float32.")
    ] = None,
    input_format: Annotated[
        str | None, _panel("Numbers", "TYPE", "One type for every input, such as 'ap_fixed<18,8>'.")
    ] = None,
    input_range: Annotated[
        list[str] | None, _panel("Numbers", "COLUMN=LOW:HIGH", "For linear leaves; may be repeated.")
    ] = None,
    score_error: Annotated[
        float, _panel("Numbers", "E", "The most that rounding may move a raw score.")
    ] = 0.01,
    score_bits: Annotated[
        int | None, _panel("Numbers", "N", "Engines and pipeline: a score's width.")
    ] = None,
    logic_per_stage: Annotated[
        int | None, _panel("Unrolled", "N", "Levels of logic between registers.")
    ] = None,
    engines: Annotated[int | None, _panel("Engines", "N", "How many trees are walked at once.")] = None,
    nodes_per_engine: Annotated[int | None, _panel("Engines", "N", "The size of each one's memory.")] = None,
    max_features: Annotated[int | None, _panel("Engines", "N", "The most columns of any model.")] = None,
    max_outputs: Annotated[int | None, _panel("Engines", "N", "The most scores of any model.")] = None,
    clumps: Annotated[int | None, _panel("Pipeline", "N", "Copies of the sample pipeline.")] = None,
    devices: Annotated[int | None, _panel("Pipeline", "N", "FPGAs that share the trees.")] = None,
    *,
    importing: options.Importing,
    csv: options.Csv,
) -> None:
    """Write a model as an object file with a C header, as one C file, or as FPGA hardware."""
    _check_options(context, to, {*COMMON_OPTIONS, *importing})
    model = compile(
        model_path, engine=options.parse_engine(engine, cluster_threshold, None, None), **importing
    )
    if refusal := export_refusal(forest_of(model)):
        raise ModelError(refusal)
    if to not in HARDWARE:
        software = _software(model, to, name, target, isa)
        software.write(output)
        report = {"files": [str(output / file_name) for file_name in software.files], **software.report}
        (show_json if as_json else _show_software)(report)
        return

    from quickwood import fpga

    forest, sample = forest_of(model), None
    if data:
        codebook = Codebook(forest)
        sample = codebook.as_input(
            codebook.read(data, None, csv, MOST_SAMPLE_CELLS // model.n_features_in_ + 1)
        )
    try:
        design = fpga.build(
            model,
            sample,
            architecture,
            name=name,
            input_bits=input_bits,
            input_format=input_format,
            input_ranges=dict(_parse_range(text, forest.encoding.names or ()) for text in input_range or []),
            score_error=score_error,
            score_bits=score_bits,
            logic_per_stage=logic_per_stage,
            engines=engines,
            nodes_per_engine=nodes_per_engine,
            max_features=max_features,
            max_outputs=max_outputs,
            clumps=clumps,
            devices=devices,
        )
        report = design.report
    except QuickwoodError as error:
        raise type(error)(KEYWORD.sub(_as_option, str(error))) from None
    design.write(output, to)
    if as_json:
        show_json(report)
    else:
        show(*str(design).splitlines(), f"Written to {output}; start with its README.md")


def _check_options(context: Context, to: str, common: set[str]) -> None:
    if to not in ("object", "c", *HARDWARE):
        raise OptionError(f"--to must be object, c, verilog, vhdl or hls, not {to!r}")
    for option in context.command.params:
        source = context.get_parameter_source(str(option.name))
        if option.name in common or source is None or source.name == "DEFAULT":
            continue
        takers = ("object",) if option.name in OBJECT_OPTIONS else HARDWARE
        flags = "/".join([*option.opts, *option.secondary_opts])
        if to not in takers:
            raise OptionError(f"{flags} is for --to {'|'.join(takers)}, not --to {to}")
        if option.name in CSV_OPTIONS and not context.params["data"]:
            raise OptionError(f"{flags} needs --data")


def _software(model: Model, to: str, name: str, target: str | None, isa: str | None) -> "Export":
    from quickwood.export import Platform, as_c, as_object

    forest = forest_of(model)
    if to == "c":
        return as_c(forest, name)
    plan = cpu_plan_of(model)  # It knows the engine that a .qwf file holds.
    return as_object(forest, name, Platform.named(target, isa), plan.asked if plan else "auto")


def _show_software(report: dict[str, Any]) -> None:
    lines = [f"Functions: {', '.join(report['functions'])}", f"Tables: {report['table_bytes']:,} bytes"]
    if "isa" in report:
        lines += [
            "Scratch: {scratch_bytes:,} bytes; {row_scratch_bytes:,} for one row".format_map(report),
            "For {target}, with the instruction set {isa}".format_map(report),
            *report["kernels"],
        ]
    show(*lines, f"Written to {' and '.join(report['files'])}")


def _as_option(found: re.Match[str]) -> str:
    if not found[1]:
        return found[0]
    flag = found[1].replace("_", "-").replace("ranges", "range")
    return f"--{flag} {found[2] or ''}".strip()


def _parse_range(text: str, names: tuple[str, ...]) -> tuple[str | int, tuple[float, float]]:
    column, _, span = text.rpartition("=")
    try:
        low, high = map(float, span.split(":"))
    except ValueError:
        raise OptionError(f"--input-range must look like age=0:120, not {text!r}") from None
    return int(column) if column not in names and column.isdecimal() else column, (low, high)
