"""scikit-learn models that were fitted to columns of each type."""

import datetime
import enum
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
from sklearn import ensemble

from tests.importers.agreement import X, Y

CODES = X[:, 3].astype(int)
DAYS = pd.date_range("2024-01-01", periods=8)
Size = enum.IntEnum("Size", "a b c d e f g h")


def objects(values):
    return pd.Series(list(values), dtype=object)


# Eight values each. Training sees all but the last.
COLUMNS = {
    "cut": pd.Series(pd.cut(np.arange(8) * 1.5, 8)),
    "whole intervals": pd.Series(pd.interval_range(0, 8, closed="left")),
    "intervals of dates": pd.Series(pd.interval_range(DAYS[0], periods=8)).astype("category"),
    "datetime64": pd.Series(DAYS),
    "datetime64 in nanoseconds": pd.Series(DAYS.as_unit("ns") + pd.Timedelta(1, "ms")),
    "category of datetime64": pd.Series(DAYS).astype("category"),
    "with a time zone": pd.Series(DAYS.tz_localize("Europe/Paris")),
    "dates": objects(DAYS.date),
    "times": objects(datetime.time(hour) for hour in range(8)),
    "periods": pd.Series(DAYS.to_period("D")),
    "durations": objects((DAYS - DAYS[0]).to_pytimedelta()),
    # The last is the first again, since scikit-learn 1.9 fails on an unseen tuple.
    "tuples": objects((number, *"ab"[: number % 3]) for number in [*range(7), 0]),
    "Booleans": pd.Series([True, False, False, True, False, False, True, False]),
    "nullable Booleans": pd.Series([True, False, None, True, False, None, True, False], dtype="boolean"),
    "Booleans and None": objects([True, False, None, True, False, None, True, False]),
    "nullable integers": pd.Series([5, 3, None, 9, 1, 2, 7, 8], dtype="Int64"),
    "large integers": pd.Series(2**60 + np.arange(8)),
    "mixed numbers": objects([True, 2.5, 3, np.float32(0.1), -1, np.nan, 7, 8]),
    "numbers and None": objects([1, 2, None, 4, 5, 6, 7, 8]),
    "decimals": objects(Decimal(number) / 10 for number in range(8)),
    "bytes": objects(bytes([97 + number]) for number in range(8)),
    "enumerations": objects(Size),
    "UUIDs": objects(uuid.UUID(int=number) for number in range(8)),
    "text and NaN": objects([*"abc", np.nan, *"defg"]),
    "text and None": objects([*"abc", None, *"defg"]),
    "strings": pd.Series(list("abcdefgh"), dtype="string"),
    "datetime64 and NaT": pd.Series(DAYS).where(np.arange(8) != 3),
    "periods and NaT": pd.Series(DAYS.to_period("D")).where(np.arange(8) != 3),
    "cut and NaN": pd.Series(pd.cut(np.arange(8), [0.5, 1, 2, 3, 4, 5, 6, 7])),
}


def frame_with(values):
    return pd.DataFrame({"age": X[:, 0], "kind": values.iloc[CODES].reset_index(drop=True)})


def fitted(frame):
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=["kind"])
    return estimator.fit(frame[CODES < 7], Y[CODES < 7])
