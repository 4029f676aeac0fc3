"""`quickwood predict` as a process, beside a line of Polars and beside reading and writing alone."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

import quickwood as qw
from benchmarks.portability.streaming import PIECE_ROWS, WRITERS, piece_of
from benchmarks.portability.subjects import Subjects
from benchmarks.results import Results

CASES = ("lgb-500x31", "Parquet"), ("lgb-200x255", "Parquet"), ("lgb-200x255", "CSV")
N_ROWS = 2 * PIECE_ROWS
N_RUNS = 5

# Each script is given the paths of the model, the rows and the output. `kind` is "csv" or "parquet".
POLARS_LINE = """
import sys, polars as pl, quickwood as qw
model, rows = qw.compile(sys.argv[1]), pl.read_{kind}(sys.argv[2])
if hasattr(model, "predict_proba"):
    shares = model.predict_proba(rows)
    columns = [model.classes_[shares.argmax(axis=1)], *shares.T]
else:
    columns = [model.predict(rows)]
pl.DataFrame(dict(zip({names}, columns))).write_{kind}(sys.argv[3])
"""
# These two write their first columns in the types of the results.
POLARS_ALONE = """
import sys, polars as pl
rows = pl.read_{kind}(sys.argv[2])
columns = [cells.cast(getattr(pl, kind)) for cells, kind in zip(rows, {types})]
pl.DataFrame(dict(zip({names}, columns))).write_{kind}(sys.argv[3])
"""
ARROW_ALONE = """
import sys, pyarrow as pa, pyarrow.{kind} as files
rows = files.read_csv(sys.argv[2]) if "{kind}" == "csv" else files.ParquetFile(sys.argv[2]).read()
columns = [cells.cast(kind.lower(), safe=False) for cells, kind in zip(rows.columns, {types})]
(files.write_csv if "{kind}" == "csv" else files.write_table)(pa.table(columns, {names}), sys.argv[3])
"""
SCRIPTS = {"polars_line_s": POLARS_LINE, "polars_alone_s": POLARS_ALONE, "arrow_alone_s": ARROW_ALONE}


def measure(subjects: Subjects) -> list[Results]:
    cases = []
    for name, kind in CASES:
        trained = subjects.trained(name)
        with tempfile.TemporaryDirectory(dir=subjects.cache) as folder:  # The usual place may be in memory.
            model, data = Path(folder) / "model.qwf", Path(folder) / "rows"
            qw.compile(trained.estimator).save(model)
            WRITERS[kind](data, piece_of(trained), N_ROWS // PIECE_ROWS)
            case = {"workload": name, "format": kind, "file_mb": data.stat().st_size / 1e6}
            cases.append(case | _race(model, data, kind.lower()))
    return cases


def _race(model: Path, data: Path, kind: str) -> Results:
    output, read = data.with_suffix(f".{kind}"), getattr(pl, f"read_{kind}")

    def seconds(command: list[str | Path]) -> float:
        output.unlink(missing_ok=True)
        began = time.perf_counter()
        subprocess.run([sys.executable, *command, output], check=True)
        return time.perf_counter() - began

    # A first run of each fills the caches of files and kernels.
    commands: dict[str, list[str | Path]] = {"command_s": ["-m", "quickwood", "predict", model, data, "-o"]}
    seconds(commands["command_s"])
    expected = read(output)
    shape = {"kind": kind, "names": expected.columns, "types": list(map(str, expected.dtypes))}
    for name, script in SCRIPTS.items():
        commands[name] = ["-c", script.format(**shape), model, data]
        seconds(commands[name])
        found = read(output)
        if found.shape != (N_ROWS, expected.width) or (script is POLARS_LINE and not found.equals(expected)):
            raise SystemExit(f"the outputs of quickwood predict and of {name} differ")
    rounds = [{name: seconds(command) for name, command in commands.items()} for _ in range(N_RUNS)]
    return {name: statistics.median(times[name] for times in rounds) for name in commands}
