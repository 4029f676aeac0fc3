"""From results to the tables of the portability report."""

from pathlib import Path

from benchmarks.experiments import write_page
from benchmarks.markdown import figure, table
from benchmarks.results import Results


def publish(results: Results, path: Path) -> str:
    writers = {"exported": _exported, "loading": _loading, "command": _command, "streaming": _streaming}
    tables = {name: write(results[name]) for name, write in writers.items() if name in results}
    return write_page(path, results, tables, {})


def _exported(cases: Results) -> str:
    columns = {"JIT": "jit_ns", "Object": "object_ns", "Object MB": "object_mb", "Scratch MB": "scratch_mb"}
    rows = (
        [name, *_figures(case, columns), f"**{case['jit_ns'] / case['object_ns']:.0%}**"]
        for name, case in cases.items()
    )
    return table(["Workload", *columns, "Speed"], rows)


def _loading(cases: Results) -> str:
    columns = {
        "Nodes": "n_nodes",
        "Source MB": "source_mb",
        ".qwf MB": "qwf_mb",
        "Source ms": "source_ms",
        ".qwf ms": "qwf_ms",
    }
    rows = (
        [name, *_figures(case, columns), f"**{case['source_ms'] / case['qwf_ms']:.1f}x**"]
        for name, case in cases.items()
    )
    return table(["Source", *columns, "Speed-up"], rows)


def _command(cases: list[Results]) -> str:
    columns = {
        "File MB": "file_mb",
        "Command": "command_s",
        "Line of Polars": "polars_line_s",
        "PyArrow alone": "arrow_alone_s",
        "Polars alone": "polars_alone_s",
    }

    def ratios(case: Results) -> list[str]:
        others = case["polars_line_s"], min(case["arrow_alone_s"], case["polars_alone_s"])
        return [f"**{case['command_s'] / seconds:.1f}x**" for seconds in others]

    rows = ([case["workload"], case["format"], *_figures(case, columns), *ratios(case)] for case in cases)
    return table(["Workload", "Format", *columns, "Of the line", "Of the faster alone"], rows)


def _streaming(series: Results) -> str:
    columns = {"Rows": "n_rows", "File MB": "file_mb", "Peak MB": "peak_mb"}
    rows = (
        [name, *_figures(case, columns), f"**{case['peak_mb'] / cases[0]['peak_mb']:.0%}**"]
        for name, cases in series.items()
        for case in cases
    )
    return table(["Format", *columns, "Of the first"], rows)


def _figures(case: Results, columns: dict[str, str]) -> list[str]:
    return [figure(case[key]) for key in columns.values()]
