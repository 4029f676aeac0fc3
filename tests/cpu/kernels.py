"""Running one engine's kernel on one target, with no planner in between."""

from dataclasses import replace

import numpy as np

from quickwood.cpu.driver import build_driver
from quickwood.cpu.loaded import Loaded, place_of, run_driver
from quickwood.cpu.program import COMPACT, SCATTERED
from quickwood.forest import Output
from quickwood.forest.splits import Splits, comparison_dtype
from quickwood.jit.blob import aligned_bytes
from tests.cpu.emulation import runnable
from tests.forests import ZERO_BAND, random_forest

F32, F64 = np.dtype(np.float32), np.dtype(np.float64)


def in_column_order(forest):
    """Number the features as importers do, so that a row is read by windows."""
    columns = np.sort(forest.encoding.feature_column)
    return replace(forest, encoding=replace(forest.encoding, feature_column=columns))


# Each is a forest, and the dtype of its input.
CASES = {
    "boosted": (
        lambda: in_column_order(
            random_forest(1, style="balanced", rounds_to_float32=True, missing_value=-999.1, n_columns=20)
        ),
        F64,
    ),
    "complete": (lambda: random_forest(2, leaves=[1, 3, 16, 30, 32, 31, 32] * 10, style="balanced"), F32),
    "shallow": (lambda: random_forest(9, leaves=[1, 7, 12] * 12, dtype=F64, width=10, n_columns=90), F64),
    "double": (lambda: random_forest(3, dtype=F64, zero_band=ZERO_BAND, n_thresholds=200), F64),
    "categories": (
        lambda: random_forest(4, dtype=F64, n_categories=45, n_outputs=3, zero_band=ZERO_BAND),
        F32,
    ),
    "vector leaves": (
        lambda: in_column_order(random_forest(5, leaves=[9, 200, 1] * 7, dtype=F64, width=3, n_columns=70)),
        F32,
    ),
    "linear leaves": (lambda: random_forest(6, dtype=F64, linear=True, n_outputs=2, n_categories=5), F64),
    "many thresholds": (lambda: random_forest(7, leaves=[256, 130] * 6, n_columns=1, n_thresholds=5000), F32),
    "large trees": (lambda: random_forest(8, leaves=[3, 257, 1500], n_thresholds=900), F32),
}


REFUSALS = {
    ("walk:quickscorer", "large trees"): "a tree has 1,500 leaves; the limit is 256",
    ("walk:quickscorer-hybrid", "large trees"): "a tree has 1,500 leaves; the limit is 256",
    **{
        ("walk:quickscorer-complete", case): "neither category sets nor more than 7 levels"
        for case in CASES.keys() - {"boosted", "complete", "shallow"}
    },
    ("walk:interleaved-blocked", "shallow"): "nor float64 thresholds",
    ("walk:interleaved-blocked", "double"): "nor float64 thresholds",
    ("walk:interleaved-blocked", "categories"): "neither category sets",
    ("walk:interleaved-blocked", "linear leaves"): "neither category sets",
    ("walk:vectorized", "double"): "zero as missing",
    ("walk:vectorized", "categories"): "neither category sets",
    ("walk:vectorized", "linear leaves"): "neither category sets",
    ("walk:vectorized", "vector leaves"): "too large to pad",
    ("walk:vectorized", "many thresholds"): "too large to pad",
    ("walk:vectorized", "large trees"): "too large to pad",
}


class Runner:
    def __init__(self, engine, target, forest, dtype, output=Output.RAW):
        splits = Splits(forest, comparison_dtype(forest, dtype))
        self.forest, self.output = forest, output
        self.kernel = Loaded(runnable(engine.build(splits, target, dtype, output)))
        self.driver = Loaded(runnable(build_driver(forest, output, target)))

    def scratch_bytes(self, n_rows):
        return self.driver.program.scratch_bytes(n_rows) + self.kernel.program.scratch_bytes(n_rows)

    def on_columns(self, columns):
        """Run on the used columns, each where it lies."""
        offsets = np.array([column.ctypes.data - columns[0].ctypes.data for column in columns], np.int64)
        place = columns[0].ctypes.data, columns[0].itemsize, offsets.ctypes.data
        return self(columns[0], COMPACT | SCATTERED, place=place)

    def __call__(self, rows, flags=0, out=None, scratch=None, place=None):
        if out is None:
            out = np.empty(
                (len(rows), *self.forest.row_shape_of(self.output)), self.forest.dtype_of(self.output)
            )
        if scratch is None:
            scratch = aligned_bytes(self.scratch_bytes(len(rows)))
        scratch[:] = np.random.default_rng(0).integers(256, size=len(scratch), dtype=np.uint8)
        self.refused = run_driver(
            self.driver, self.kernel, place or place_of(rows), flags, None, out, scratch
        )
        return out


def why_unsupported(engine, target, forest, dtype):
    return engine.why_unsupported(Splits(forest, comparison_dtype(forest, dtype)), target)
