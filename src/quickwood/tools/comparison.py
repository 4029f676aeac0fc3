"""Counting the rows on which engines differ from the source."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.forest import Composite, Output
from quickwood.forest.arrays import Array
from quickwood.importers.agreement import differing_bits, differing_outputs
from quickwood.importers.libraries import Source
from quickwood.model import Model
from quickwood.model.backends import labels_at
from quickwood.model.results import result_functions
from quickwood.model.variants import as_read
from quickwood.tools.rounding import nudged_outputs, tolerance_of

ROWS_NUDGED_AT_ONCE = 1024


@dataclass
class Tally:
    """How one engine did on one kind of rows.

    Attributes:
        engine: The engine, the GPU, or "as compiled" for a model's own choice of engine.
        rows: "data" for your rows, or "thresholds" for rows on and beside the model's thresholds.
        n_rows: How many were compared.
        n_different_scores: The rows whose raw scores differ in any bit.
        n_different_outputs: The rows whose outputs, probabilities or labels differ by more than rounding.
        first_difference: The two answers and the row, if any differ.
    """

    engine: str
    rows: str
    n_rows: int = 0
    n_different_scores: int = 0
    n_different_outputs: int = 0
    first_difference: str | None = None


def scores_of(model: Model) -> Callable[[Any], Any] | None:
    """Return what gives a classifier's probabilities or an outlier detector's scores, as one array."""
    functions = result_functions(model, model.forest)
    return functions.get("probabilities") or functions.get("score")


class Comparison:
    def __init__(self) -> None:
        self.tallies: dict[tuple[str, str], Tally] = {}

    def add(
        self,
        kind: str,
        source: Source,
        models: dict[str, Model],
        ours: Any,
        theirs: Callable[[], Any],
        place_of: Callable[[int], str],
    ) -> None:
        """Compare on one batch, as quickwood takes it. `theirs` gives it as the source does."""
        # Ours go first: where both refuse the rows, our message names the place.
        answers = {
            name: _answers(it.predict_raw, scores_of(it), it.predict, ours) for name, it in models.items()
        }
        expected = their_answers(source, theirs())
        # Without the library's raw scores, the engines must still agree on them.
        expected.setdefault("raw scores", next(iter(answers.values()))["raw scores"])
        for engine, results in answers.items():
            bad = {
                name: _differing(models[engine], name, results[name], expected[name], ours)
                for name in results
                if name in expected
            }
            tally = self.tallies.setdefault((engine, kind), Tally(engine, kind))
            tally.n_rows += len(bad["raw scores"])
            tally.n_different_scores += int(bad["raw scores"].sum())
            tally.n_different_outputs += int((bad["outputs"] | bad.get("scores", False)).sum())
            if tally.first_difference is None and (is_bad := np.any(list(bad.values()), axis=0)).any():
                row = int(is_bad.argmax())
                name = next(name for name, own in bad.items() if own[row])
                got, wanted = results[name][row].tolist(), expected[name][row].tolist()
                tally.first_difference = f"{got}, not {wanted}, for {place_of(row)}"


def their_answers(source: Source, rows: Any) -> dict[str, Array]:
    return _answers(source.raw_scores, source.scores, source.predict, source.prepare(rows))


def _answers(raw_scores: Any, scores: Any, predict: Any, rows: Any) -> dict[str, Array]:
    methods = {"raw scores": raw_scores, "scores": scores, "outputs": predict}
    results = {name: method(rows) for name, method in methods.items() if method}
    joined = {name: np.hstack(it) if isinstance(it, list) else np.asarray(it) for name, it in results.items()}
    return {name: it.reshape(len(it), -1) for name, it in joined.items()}


def _differing(model: Model, name: str, ours: Array, theirs: Array, rows: Any) -> Array:
    if name == "raw scores":
        return differing_bits(ours, theirs)
    forest, labels = model.forest, model.forest.link.labels
    if not isinstance(forest, Composite) or ours.shape != theirs.shape:
        return differing_outputs(ours, theirs)
    if name == "outputs" and labels and labels.predict_dtype is not None:
        output, tolerance, is_off = Output.CLASS_INDEX, None, ours != theirs
    else:
        is_probability = name == "scores" and forest.link.has_probabilities
        output = Output.PROBABILITIES if is_probability else Output.LINKED
        tolerance = tolerance_of(forest, ours, theirs)
        is_off = ~np.isclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=True)
    bad: Array = is_off.any(axis=1)
    if not bad.any() or not isinstance((read := as_read(model, rows)).model, Composite):
        return bad
    block = read.rows.read(0, read.rows.n_rows)
    suspects = np.flatnonzero(bad)
    for own in np.split(suspects, range(ROWS_NUDGED_AT_ONCE, len(suspects), ROWS_NUDGED_AT_ONCE)):
        nudged = nudged_outputs(read.model, output, block[own], read.rows, read.is_narrow)
        if labels and tolerance is None:
            named = labels_at(labels.classes, nudged)
            is_near = (named == ours[own]).any(axis=0) & (named == theirs[own]).any(axis=0)
        elif nudged.shape[2] == ours.shape[1] and tolerance is not None:
            slack = np.nansum(np.abs(nudged - nudged[0]), axis=0, dtype=np.float64)
            is_near = np.isclose(ours[own], theirs[own], rtol=0, atol=tolerance[own] + slack, equal_nan=True)
        else:
            break
        bad[own] = ~is_near.all(axis=1)
        if bad[own].any():  # The check has failed, and the reference predictor is slow.
            break
    return bad
