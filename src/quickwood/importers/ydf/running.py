"""YDF's own answers, to compare with."""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.importers.libraries import Source, with_nan
from quickwood.importers.options import Rounds


def load(ydf: Any, path: Path, forest: Forest) -> Any:
    ydf.verbose(0)  # It would talk on standard output.
    return ydf.load_model(str(path))


def source_of(model: Any, forest: Forest, rounds: Rounds, threads: int) -> Source | None:
    if isinstance(rounds, int):  # YDF cannot leave trees out.
        return None
    names, specs = model.input_feature_names(), {it.name: it for it in model.data_spec().columns}
    flags = tuple(at for at, it in enumerate(model.input_features()) if it.semantic.name == "BOOLEAN")

    def cells_of(column: int, values: Array) -> Any:
        known = forest.encoding.categories.get(column)
        if known is None:
            numbers = values.astype(np.float32)
            if specs[names[column]].categorical.is_already_integerized:  # -1 is a gap, and less is refused.
                codes = np.nan_to_num(numbers, nan=-1).astype(np.int64)
                return np.where(codes < -1, 0, codes)
            if column in flags and np.isnan(numbers).any():
                raise ValueError(f"its Boolean column {names[column]!r} cannot hold a gap")
            return numbers >= 0.5 if column in flags else numbers
        if known.numbers_are_codes:
            return np.array([*known.values, ""])[np.nan_to_num(values.astype(float), nan=-1).astype(int)]
        return np.array(["" if value is None or value != value else str(value).lower() for value in values])

    def predict(rows: Array) -> Any:
        columns = map(cells_of, count(), with_nan(rows, forest).T)
        return model.predict(dict(zip(names, columns, strict=True)), num_threads=threads)

    return Source("ydf", None, predict, gapless_columns=flags)
