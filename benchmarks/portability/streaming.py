"""The peak memory of `quickwood predict` as its input grows. Linux only."""

import io
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import quickwood as qw
from benchmarks.portability.subjects import Subjects
from benchmarks.results import Results
from benchmarks.workloads import Trained

WORKLOAD = "lgb-200x255"
PIECE_ROWS = 1_000_000  # About a row group of PyArrow's default size.
SIZES = PIECE_ROWS, 10 * PIECE_ROWS
N_RUNS = 3
# The process reports its own peak: what `wait4` gives can be its parent's.
COMMAND = """
import sys
from quickwood.cli import main
status = main(sys.argv[1:])
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
sys.exit(status)
"""


def _write_csv(path: Path, piece: pa.Table, n_pieces: int) -> None:
    pyarrow.csv.write_csv(piece, text := io.BytesIO())
    header, _, lines = text.getvalue().partition(b"\n")
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[lines] * n_pieces])


def _write_parquet(path: Path, piece: pa.Table, n_pieces: int) -> None:
    # The rows repeat, so a dictionary would make the file far smaller than a real one.
    with pyarrow.parquet.ParquetWriter(path, piece.schema, use_dictionary=False) as writer:
        for _ in range(n_pieces):
            writer.write_table(piece)


WRITERS = {"CSV": _write_csv, "Parquet": _write_parquet}


def piece_of(trained: Trained) -> pa.Table:
    rows = trained.rows[np.random.default_rng(0).integers(len(trained.rows), size=PIECE_ROWS)]
    return pa.table({f"Column_{position}": column for position, column in enumerate(rows.T)})


def measure(subjects: Subjects) -> Results:
    trained = subjects.trained(WORKLOAD)
    piece = piece_of(trained)
    figures: Results = {name: [] for name in WRITERS}
    with tempfile.TemporaryDirectory(dir=subjects.cache) as folder:  # The usual place may be in memory.
        model, data = Path(folder) / "model.qwf", Path(folder) / "rows"
        qw.compile(trained.estimator).warm_up().save(model)  # Then no run compiles a kernel.
        for name, write in WRITERS.items():
            for n_rows in SIZES:
                write(data, piece, n_rows // PIECE_ROWS)
                output = data.with_suffix(f".{name.lower()}")
                peak = statistics.median(_peak_mb(model, data, output) for _ in range(N_RUNS))
                if _n_rows_in(output) != n_rows:
                    raise SystemExit(f"quickwood predict lost or added rows of a {name} file")
                figures[name].append(
                    {"n_rows": n_rows, "file_mb": data.stat().st_size / 1e6, "peak_mb": peak}
                )
    return figures


def _peak_mb(model: Path, data: Path, output: Path) -> float:
    command = [sys.executable, "-c", COMMAND, "predict", model, data, "-o", output]
    return int(subprocess.check_output(command)) * 1024 / 1e6


def _n_rows_in(path: Path) -> int:
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_metadata(path).num_rows
    return sum(batch.num_rows for batch in pyarrow.csv.open_csv(path))
