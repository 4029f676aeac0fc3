"""Models that each release stored open with the answers that it gave. `record.py` makes them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw
from tests.stored.record import inputs

RELEASES = {path.stem: dict(np.load(path)) for path in sorted(Path(__file__).parent.glob("quickwood-*.npz"))}
STORED = [(release, key) for release, arrays in RELEASES.items() for key in arrays if "/" not in key]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")  # The pipeline's scaler.
@pytest.mark.parametrize(("release", "file"), STORED)
def test_a_stored_model_gives_the_answers_that_it_had(release, file, tmp_path):
    arrays, (name, kind) = RELEASES[release], file.split(".")
    (tmp_path / file).write_bytes(arrays[file])
    model = qw.compile(tmp_path / file) if kind == "qwf" else pickle.loads(arrays[file])
    calls = [key.split("/")[1:] for key in arrays if key.startswith(f"{name}/")]
    assert calls
    for each in (model, pickle.loads(pickle.dumps(model))):
        for form, method in calls:
            assert_array_equal(
                getattr(each, method)(inputs()[form]), arrays[f"{name}/{form}/{method}"], strict=True
            )


def test_a_stored_model_can_be_told_what_its_numbers_are(tmp_path):
    arrays = RELEASES["quickwood-0.1.0"]
    (tmp_path / "m.qwf").write_bytes(arrays["xgboost.qwf"])
    records = inputs()["frame"].to_numpy(object)
    model = qw.compile(tmp_path / "m.qwf", categories="values")
    assert_array_equal(model.predict_raw(records), arrays["xgboost/frame/predict_raw"])
