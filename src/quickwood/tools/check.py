"""`quickwood.check`: do the engines give the answers of the library that trained the model?"""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Unpack

import numpy as np

from quickwood.cpu import Bolt
from quickwood.cpu.planner import ENGINES
from quickwood.errors import InputError, ModelError
from quickwood.forest import Forest
from quickwood.forest.arrays import Array
from quickwood.forest.probes import N_PROBES, input_forests, steerable_splits, threshold_rows
from quickwood.importers.agreement import differing_bits, differing_outputs
from quickwood.importers.files import read_if_in_memory
from quickwood.importers.libraries import Source
from quickwood.model import CompileOptions, Model, Settings, split_steps, with_category_meaning
from quickwood.system.progress import progress_bar
from quickwood.system.reports import Part, Report, Table
from quickwood.tools.codebook import CELLS_AT_ONCE, Codebook
from quickwood.tools.sources import load_source, model_of

MOST_SPLITS = 10_000  # A larger forest has a seeded sample of its splits probed.
SIMPLEST_KERNEL = "walk:interleaved"  # It stands in for a library that cannot be run.


@dataclass
class Tally:
    """How one engine did on one kind of rows.

    Attributes:
        engine: The engine, the GPU, or "as compiled" for a model's own choice of engine.
        rows: "data" for your rows, or "thresholds" for rows on and beside the model's thresholds.
        n_rows: How many were compared.
        n_different_scores: The rows whose raw scores differ in any bit.
        n_different_outputs: The rows whose outputs differ by more than rounding.
        first_difference: The two answers and the row, if any differ.
    """

    engine: str
    rows: str
    n_rows: int = 0
    n_different_scores: int = 0
    n_different_outputs: int = 0
    first_difference: str | None = None


@dataclass(frozen=True, repr=False)
class CheckReport(Report):
    """What `quickwood.check` found.

    Attributes:
        source: The library and its release, or what stood in for it.
        results: A tally for each engine and kind of rows.
        skipped: The engines that cannot take this model, and why.
        has_exact_scores: Whether the library gives raw scores that can be held to the bit.
    """

    source: str
    results: list[Tally]
    skipped: dict[str, str]
    has_exact_scores: bool

    @property
    def ok(self) -> bool:
        """Whether every engine agreed on every row. The report itself is true or false as this is."""
        return self.first_difference is None

    def __bool__(self) -> bool:
        return self.ok

    @property
    def first_difference(self) -> str | None:
        """A sentence about the first row that differs, if one does."""
        failure = next((tally for tally in self.results if tally.first_difference), None)
        if failure is None:
            return None
        return f"{failure.engine} differs from {self.source}: {failure.first_difference:.400}"

    def to_dict(self) -> dict[str, Any]:
        """Return the report in JSON's types, as the command's `--json` prints it."""
        results = [asdict(tally) for tally in self.results]
        return {"source": self.source, "agrees": self.ok, "results": results, "skipped": self.skipped}

    def _parts(self) -> Iterable[Part]:
        header = "engine", "rows", "compared", "different raw scores", "different outputs"
        rows = [
            (
                it.engine,
                it.rows,
                *(f"{n:,}" for n in (it.n_rows, it.n_different_scores, it.n_different_outputs)),
            )
            for it in self.results
        ]
        yield Table(header, rows, numeric=(2, 3, 4))
        yield from (f"{engine} was skipped: " + reason for engine, reason in self.skipped.items())
        if self.first_difference:
            yield self.first_difference
        elif self.has_exact_scores:
            yield f"Raw scores equal those of {self.source}, bit for bit."
        else:
            yield f"Outputs agree with those of {self.source}, to rounding."


def check(source: object, X: Any, **options: Unpack[CompileOptions]) -> CheckReport:
    """Compare every engine with the model's own library, on your rows and on rows at the model's thresholds.

    A pipeline's earlier steps run once, and both sides are given what they make. A compiled or saved model
    has no library to run, so its engines are compared with each other, with a warning.

    Args:
        source: Anything that `quickwood.compile` takes.
        X: A batch of rows, or the path of a CSV, ARFF or Parquet file.
        **options: Those of `quickwood.compile`. With `engine` or `device`, only that one is checked.
    """
    source = read_if_in_memory(source)
    steps, model = split_steps(model_of(source, options))
    forest, threads, codebook = model.forest, options.get("threads") or 1, Codebook(model.forest)
    models, skipped = _on_each_engine(model, options.get("engine", "auto"))
    # Rows that are made here hold categories as the library takes them in an array.
    as_library = {name: with_category_meaning(each, "source") for name, each in models.items()}
    library = load_source(source, forest, options, threads)
    if library is None:
        warnings.warn(
            "the model has no source library to run, so engines are compared with each other; "
            "a model from XGBoost or another library can be compared with that library",
            stacklevel=2,
        )
        walker = Model(
            next(iter(as_library.values())).forest, Settings(engine=SIMPLEST_KERNEL, threads=threads)
        )
        library = Source("quickwood", walker.predict_raw, walker.predict)
    comparison, sample = Comparison(library), None
    with codebook.open(X, steps) as parts, progress_bar("checking") as report, library.running(threads):
        for part in parts:
            with part.batch.placing_errors():
                comparison.add(
                    "data", models, part.batch.features, part.for_library, part.batch.unit, part.batch.places
                )
            sample = part.matrix if sample is None else sample
            report(part.n_read, part.share_read)
        if sample is None:
            raise InputError("there are no rows to check; give at least one")
        for own in input_forests(forest):
            for rows in map(codebook.as_input, _rows_at_thresholds(own, sample)):
                comparison.add("thresholds", as_library, rows, rows, "row", np.arange(len(rows)))
    return CheckReport(
        library.title, list(comparison.tallies.values()), skipped, library.raw_scores is not None
    )


def _on_each_engine(model: Model, asked: str | Bolt) -> tuple[dict[str, Model], dict[str, str]]:
    """Return the model on each engine to check, and why the others cannot take it."""
    plan = model.backend.cpu_plan
    if plan is None:
        return {model.settings.device: model}, {}
    if asked != "auto":
        name = "bolt" if isinstance(asked, Bolt) else asked
        if plan.lacks_pinned_kernel:
            return {name.partition(":")[0]: model}, {name: "it cannot take this forest"}
        return {name: model}, {}
    # A model that was tuned, or given an engine, runs kernels that no engine's default may choose.
    models = {} if plan.asked == "auto" else {"as compiled": model}
    skipped: dict[str, str] = {}
    for engine in dict.fromkeys(kind.name for kind in ENGINES):
        try:
            models[engine] = Model(model.forest, replace(model.settings, engine=engine))
        except ModelError as error:
            skipped[engine] = error.message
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
    def __init__(self, source: Source) -> None:
        self._source = source
        self.tallies: dict[tuple[str, str], Tally] = {}

    def add(
        self, kind: str, models: dict[str, Model], ours: Any, theirs: Array, unit: str, places: Array
    ) -> None:
        """Compare on one batch, given as quickwood and as the library take it."""
        # Ours go first: where both refuse the rows, our message names the place.
        answers = {name: (it.predict_raw(ours), it.predict(ours)) for name, it in models.items()}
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
