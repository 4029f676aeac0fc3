"""The pipeline that teams most often deploy."""

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from tests.model.pipeline.random_pipelines import NUMBERS, TARGET, TEXTS, TRAINING, WHOLE


def typical_pipeline(training=TRAINING):
    """An imputer, a scaler and a one-hot encoder, whose output is sparse, before XGBoost."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    branches = [
        ("numbers", numbers, NUMBERS + WHOLE),
        ("texts", OneHotEncoder(handle_unknown="ignore"), TEXTS),
    ]
    forest = XGBClassifier(n_estimators=8, max_depth=4, n_jobs=1)
    pipeline = make_pipeline(ColumnTransformer(branches, sparse_threshold=1), forest)
    return pipeline.fit(training, np.median(TARGET) < TARGET)


def numbers_of(model, frame):
    """Return a frame as the compiled model reads it, with every column."""
    rows, forest = model.backend.reader.rows_of(frame), model.forest
    block = rows.read(0, rows.n_rows)
    if not rows.compact:
        return np.ascontiguousarray(block, np.float64)
    numbers = np.zeros((len(block), forest.encoding.n_columns))
    numbers[:, forest.used_columns] = block
    return numbers
