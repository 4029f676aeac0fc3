"""`quickwood check`: do the engines give the answers of the library that trained the model?"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import typer

from quickwood.cli import options
from quickwood.cli.reading import CELLS_AT_ONCE, Codebook, open_rows
from quickwood.cli.sources import load_source
from quickwood.cli.terminal import progress_bar, say, show, show_json, table_of
from quickwood.compiler import compile
from quickwood.cpu import Bolt
from quickwood.cpu.planner import ENGINES
from quickwood.errors import InputError, ModelError
from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.forest.probes import N_PROBES, input_forests, steerable_splits, threshold_rows
from quickwood.importers.agreement import differing_bits, differing_outputs
from quickwood.importers.libraries import Source
from quickwood.model import Model, ensemble_of, restated
from quickwood.pipeline import split_steps

MOST_SPLITS = 10_000  # A larger forest has a seeded sample of its splits probed.


@dataclass
class Tally:
    """How one engine did on one kind of rows."""

    engine: str
    rows: str
    n_rows: int = 0
    n_different_scores: int = 0
    n_different_outputs: int = 0
    first_difference: str | None = None


def check(
    model_path: options.ModelPath,
    data: options.DataPath,
    as_json: options.AsJson = False,
    *,
    engine: options.Engine,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    importing: options.Importing,
    csv: options.Csv,
) -> None:
    """Compare every engine with the model's own library, on your rows and on rows at its thresholds."""
    model = compile(model_path, engine=engine, device=device, threads=threads, **importing)
    steps, model = split_steps(model)
    forest, model = ensemble_of(model), restated(model, "source")
    source = load_source(
        model_path, forest, importing["rounds"], threads or 1, trust_pickle=importing["trust_pickle"]
    )
    if source is None:
        say("warning", f"{model_path} has no source library to run, so engines are compared with each other")
        walker = Model(ensemble_of(model), engine="walk:interleaved", threads=threads or 1)
        source = Source("quickwood", walker.predict_raw, walker.predict)
    if device == "cpu" and engine == "auto":
        models, skipped = _on_each_engine(model, threads)
    else:
        models, skipped = (
            {("bolt" if isinstance(engine, Bolt) else engine) if device == "cpu" else device: model},
            {},
        )
    comparison, codebook, sample = Comparison(source, models), Codebook(forest), None
    with (
        open_rows(data, steps, forest, csv) as table,
        progress_bar("checking") as report,
        source.running(threads or 1),
    ):
        n_rows = 0
        for batch, matrix in codebook.matrices(table):
            with batch.placing_errors():
                comparison.add("data", batch.features, codebook.as_input(matrix), batch.unit, batch.places)
            sample = matrix if sample is None else sample
            n_rows += len(matrix)
            report(n_rows, table.share_read(n_rows))
        if sample is None:
            raise InputError("the file has no rows to check")
        for own in input_forests(forest):
            for rows in map(codebook.as_input, _rows_at_thresholds(own, sample)):
                comparison.add("thresholds", rows, rows, "row", np.arange(len(rows)))
    _report(source, list(comparison.tallies.values()), skipped, as_json)


def _on_each_engine(model: Model, threads: int | None) -> tuple[dict[str, Model], dict[str, str]]:
    """Return the model on each engine that takes it, and why the others do not."""
    models, skipped = {}, {}
    for engine in dict.fromkeys(kind.name for kind in ENGINES):
        try:
            models[engine] = compile(model, engine=engine, threads=threads)
        except ModelError as error:
            skipped[engine] = str(error)
    return models, skipped


def _rows_at_thresholds(forest: Forest, sample: Array) -> Iterator[Array]:
    """Yield batches in float64 and float32, since each has its own kernels."""
    random = np.random.default_rng(0)
    splits = random.permutation(np.flatnonzero(steerable_splits(forest)))[:MOST_SPLITS]
    step = max(CELLS_AT_ONCE // (N_PROBES * forest.encoding.n_columns), 1)
    for begin in range(0, len(splits), step):
        chosen = splits[begin : begin + step]
        rows = threshold_rows(forest, chosen, random.choice(sample, len(chosen)), random)
        yield rows
        with np.errstate(over="ignore"):
            narrow = rows.astype(np.float32)
        yield narrow


class Comparison:
    def __init__(self, source: Source, models: dict[str, Model]) -> None:
        self._source, self._models = source, models
        self.tallies: dict[tuple[str, str], Tally] = {}

    def add(self, kind: str, ours: Any, theirs: Array, unit: str, places: Array) -> None:
        """Compare on one batch, given as quickwood and as the library take it."""
        # Ours go first: where both refuse the rows, our message names the place.
        answers = {name: (it.predict_raw(ours), it.predict(ours)) for name, it in self._models.items()}
        # Without the library's raw scores, the engines must still agree on them.
        raw_scores = self._source.raw_scores
        expected = raw_scores(theirs) if raw_scores else next(iter(answers.values()))[0]
        their_scores = np.reshape(expected, (len(theirs), -1))
        their_outputs = np.reshape(self._source.predict(theirs), (len(theirs), -1))
        for engine, results in answers.items():
            scores, outputs = (np.reshape(result, (len(theirs), -1)) for result in results)
            bad_scores = differing_bits(scores, their_scores)
            bad_outputs = differing_outputs(outputs, their_outputs)
            tally = self.tallies.setdefault((engine, kind), Tally(engine, kind))
            tally.n_rows += len(theirs)
            tally.n_different_scores += int(bad_scores.sum())
            tally.n_different_outputs += int(bad_outputs.sum())
            if tally.first_difference is None and (bad_scores.any() or bad_outputs.any()):
                row = int((bad_scores | bad_outputs).argmax())
                got, wanted = (scores, their_scores) if bad_scores[row] else (outputs, their_outputs)
                where = f"{unit} {places[row]}" if kind == "data" else f"the row {theirs[row].tolist()}"
                tally.first_difference = f"{got[row].tolist()}, not {wanted[row].tolist()}, for {where}"


def _report(source: Source, tallies: list[Tally], skipped: dict[str, str], as_json: bool) -> None:
    failures = [tally for tally in tallies if tally.first_difference]
    if as_json:
        results = [asdict(tally) for tally in tallies]
        show_json({"source": source.title, "agrees": not failures, "results": results, "skipped": skipped})
    else:
        header = "engine", "rows", "compared", "different raw scores", "different outputs"
        rows = [
            (
                it.engine,
                it.rows,
                f"{it.n_rows:,}",
                f"{it.n_different_scores:,}",
                f"{it.n_different_outputs:,}",
            )
            for it in tallies
        ]
        show(table_of(header, rows, numeric=(2, 3, 4)))
        show(*(f"{engine} was skipped: {reason}" for engine, reason in skipped.items()))
        if not failures and source.raw_scores:
            show(f"Raw scores equal those of {source.title}, bit for bit.")
        elif not failures:
            show(f"Outputs agree with those of {source.title}, to rounding.")
    if failures:
        first = failures[0]
        say("error", f"{first.engine} differs from {source.title}: {(first.first_difference or '')[:400]}")
        raise typer.Exit(1)
