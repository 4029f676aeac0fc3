"""Tables to train CatBoost on, and settings that keep its models small."""

import numpy as np
import pandas as pd

from tests.importers.agreement import (
    COLOURS,
    X_WITH_NAN,
    X,
)

SMALL = {"iterations": 6, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
CATEGORIES = ["colour", "grade", "side"]


def table_of(values, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(values[:, :3], columns=["age", "body mass", "dose"])
    frame.insert(1, "colour", np.array(COLOURS, object)[X[:, 3].astype(int)])
    return frame.assign(grade=X[:, 4].astype(int) * 10 - 10, side=rng.choice(["left", "rîght"], len(frame)))


TABLE = table_of(X_WITH_NAN, 0)
# A target that only combinations of columns explain, so that training keeps statistics of them.
MIXED = (TABLE["age"] > 0) ^ TABLE["colour"].isin(COLOURS[:3]) ^ (TABLE["side"] == "left") & (X[:, 4] > 0)
UNSEEN = table_of(X_WITH_NAN[::-1], 1)
UNSEEN.loc[::5, "colour"], UNSEEN.loc[::7, "grade"], UNSEEN.loc[::9, "side"] = "mauve", 15, ""
