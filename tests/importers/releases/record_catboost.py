"""Record tiny models and their outputs from the installed CatBoost, in a file beside this one.

To add a release, run this in an environment that has it. Release 0.20.2 was recorded on Python 3.8.
"""

import tempfile
from pathlib import Path

import catboost as cb
import numpy as np

rng = np.random.default_rng(0)
rows = np.column_stack([rng.normal(size=100).round(1), rng.integers(0, 6, size=100)])
classes = (rows[:, 0] > 0) + 1 * (rows[:, 1] > 3)
TARGETS = {
    "two_numbers": classes % 2,
    "two_words": np.array(["no", "yes"])[classes % 2],
    "three_numbers": classes * 3 + 1,
    "three_words": np.array(["low", "middle", "high"])[classes],
}

arrays = {"rows": rows}
for name, target in TARGETS.items():
    estimator = cb.CatBoostClassifier(
        iterations=3,
        depth=2,
        loss_function="Logloss" if name.startswith("two") else "MultiClass",
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    ).fit(rows, target)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("cbm", "json"):
            estimator.save_model(str(Path(folder, "model")), format=suffix)
            arrays[f"{name}.{suffix}"] = np.fromfile(Path(folder, "model"), np.uint8)
    arrays[f"{name}.raw"] = estimator.predict(rows, prediction_type="RawFormulaVal")
    arrays[f"{name}.labels"] = np.array(estimator.predict(rows).tolist())
np.savez_compressed(Path(__file__).with_name(f"catboost-{cb.__version__}.npz"), **arrays)
