"""Each library's form of one frame."""

import narwhals
import pandas as pd
import polars as pl
import pyarrow as pa

from tests.tables.trained import (
    COLOURS,
)


def plain(frame, text="str"):
    return frame.astype({"colour": text, "zone": "int64"})


def recoded(frame):
    """The same values under other codes, with categories that no row holds."""
    colour = frame["colour"].cat.set_categories(["unused", *COLOURS[::-1]])
    return frame.assign(colour=colour, zone=frame["zone"].cat.set_categories([45, 7, 10, 30, 20]))


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def chunked(frame):
    """Chunks with a dictionary each."""
    half = len(frame) // 2
    return pa.concat_tables(
        [arrow(frame[:half].astype(recoded(frame).dtypes[["colour"]].to_dict())), arrow(frame[half:])]
    )


FORMS = {
    "pandas": lambda frame: frame,
    "pandas, other codes": recoded,
    "pandas, reordered with extras": lambda frame: frame.assign(note="x", when=pd.Timestamp(0)).iloc[:, ::-1],
    "pandas, text": plain,
    "pandas, Python text": lambda frame: plain(frame, "string[python]"),
    "pandas, objects": lambda frame: frame.astype(object),
    "pandas, nullable": lambda frame: plain(frame).convert_dtypes(),
    "pandas, Arrow-backed": lambda frame: arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, sparse": lambda frame: frame.astype({"net income": "Sparse[float64]"}),
    "arrow": lambda frame: arrow(recoded(frame)),
    "arrow, chunks": chunked,
    "arrow, batch of text": lambda frame: pa.RecordBatch.from_pandas(plain(frame)),
    "polars, text": lambda frame: pl.from_arrow(arrow(plain(frame))),
    "polars, chunks": lambda frame: pl.from_arrow(
        pa.concat_tables([arrow(plain(frame))[:5], arrow(plain(frame))[5:]]), rechunk=False
    ),
    "polars, categorical": lambda frame: pl.from_arrow(arrow(plain(frame))).cast({"colour": pl.Categorical}),
    "polars, enum": lambda frame: pl.from_arrow(arrow(plain(frame))).cast({"colour": pl.Enum(COLOURS[::-1])}),
    "narwhals": narwhals.from_native,
}
