"""`quickwood train`: from a file of labelled rows to a model and a report of how well it predicts."""

import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from quickwood.cli import options, outputs
from quickwood.cli.terminal import progress_bar, show_json
from quickwood.cli.train_report import show_report
from quickwood.compiler import compile
from quickwood.errors import OptionError, QuickwoodError
from quickwood.model import check_device
from quickwood.system.threads import granted_cores

if TYPE_CHECKING:
    from quickwood.cli.train_data import Examples


class Kind(StrEnum):
    FOREST = "forest"
    COMPACT = "compact"
    DEEP = "deep"


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class Criterion(StrEnum):
    GINI = "gini"
    ENTROPY = "entropy"


CLASSIFIERS = {
    Kind.FOREST: "RandomForestClassifier",
    Kind.COMPACT: "CompactForestClassifier",
    Kind.DEEP: "DeepForestClassifier",
}
# The options that only some kinds take, by the estimators' name for each.
OPTIONS = {
    "n_estimators": "--trees",
    "max_depth": "--max-depth",
    "max_features": "--features",
    "criterion": "--criterion",
    "device": "--device",
}
FEATURE_RULES: dict[str, str | float] = {"sqrt": "sqrt", "log2": "log2", "weka": "weka", "all": 1.0}

TREES_HELP = "Trees in each forest, 100 by default. Compact: rounds of boosting, picked from the data."
TASK_HELP = "By default, a target of text or of a few whole numbers is classified."
FEATURES_HELP = "Features tried at each split: a number, sqrt, log2, weka (log2 + 1) or all."
column_option = partial(Option, metavar="COLUMN", rich_help_panel="Columns")
model_option = partial(Option, rich_help_panel=options.MODEL_PANEL)


def train(
    context: Context,
    data: options.DataPath,
    target: Annotated[str | None, column_option(help="What to predict; the last column by default.")] = None,
    kind: Annotated[Kind, Option(help="A random, compact (boosted) or deep forest.")] = Kind.FOREST,
    trees: Annotated[int | None, Option(metavar="N", min=1, help=TREES_HELP)] = None,
    folds: Annotated[int, Option(metavar="N", min=0, help="Cross-validation folds; 0 to skip it.")] = 10,
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT", help="Save a .qwf file.")] = None,
    as_json: options.AsJson = False,
    drop: Annotated[list[str] | None, column_option(help="Leave a column out. May be repeated.")] = None,
    nominal: Annotated[list[str] | None, column_option(help="Treat its values as categories.")] = None,
    numeric: Annotated[
        list[str] | None, column_option(help="Read its text, such as 007, as numbers.")
    ] = None,
    task: Annotated[Task | None, model_option(help=TASK_HELP)] = None,
    features: Annotated[str | None, model_option(metavar="K", help=FEATURES_HELP)] = None,
    criterion: Annotated[Criterion | None, model_option(help="How a classifier scores splits.")] = None,
    max_depth: Annotated[
        int | None, model_option(metavar="N", min=1, help="The deepest a tree grows.")
    ] = None,
    seed: Annotated[int, model_option(metavar="N", min=0, max=2**32 - 1, help="For trees and folds.")] = 0,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    *,
    csv: options.Csv,
) -> None:
    """Train a forest on a CSV, ARFF or Parquet file, and report how well it predicts."""
    if folds == 1:
        raise OptionError("--folds must be 2 or more, or 0 to skip cross-validation")
    if output:
        outputs.check_model_output(output, context)
    check_device(device)
    settings = {
        "n_estimators": trees,
        "max_depth": max_depth,
        "max_features": _parse_features(features),
        "criterion": criterion and criterion.value,
        "device": None if device == "cpu" else device,
    }
    with _ctrl_c_deferred():
        _estimator(kind, task is not Task.REGRESSION, settings)  # Refuse before a long read, not after it.

        from quickwood.cli.train_data import Roles, read_examples
        from quickwood.cli.train_scores import cross_validate, out_of_bag_scores

    roles = Roles(target=target, drop=drop or [], nominal=nominal or [], numeric=numeric or [])
    classifies = None if task is None else task is Task.CLASSIFICATION
    examples = read_examples(data, csv, roles, classifies=classifies)
    estimator = _estimator(kind, examples.classes is not None, settings, examples.target)
    estimator.set_params(
        categorical_features=examples.nominal or None, n_jobs=threads or granted_cores(), random_state=seed
    )
    unit = "rounds" if kind is Kind.COMPACT else "trees"

    def fit(subset: "Examples", stage: str, **changes: Any) -> tuple[Any, float]:
        return _fit(type(estimator)(**estimator.get_params() | changes), subset, stage, unit)

    fitted, seconds = fit(examples, "training", **{"oob_score": True} if kind is Kind.FOREST else {})
    model = compile(fitted)
    report = {
        "kind": kind.value,
        "task": (Task.REGRESSION if examples.classes is None else Task.CLASSIFICATION).value,
        "target": examples.target,
        "n_rows": len(examples.y),
        "n_unlabelled_rows": examples.n_unlabelled,
        "n_features": examples.features.num_columns,
        "weighted": examples.weights is not None,
        "classes": None if examples.classes is None else examples.classes.tolist(),
        "n_trees": model.n_trees,
        "seed": seed,
        "training_seconds": seconds,
        **out_of_bag_scores(fitted, examples),
        **cross_validate(fit, examples, folds, seed),
        "saved_to": output and str(output),
    }
    if output:
        model.save(output)
    (show_json if as_json else show_report)(report)


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """For imports: an extension module that is interrupted as it loads raises ImportError, or carries on."""
    pressed: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def _parse_features(text: str | None) -> str | float | None:
    if text is None or text in FEATURE_RULES:
        return FEATURE_RULES.get(text or "")
    if not text.isdecimal() or int(text) < 1:
        raise OptionError(
            f"--features must be sqrt, log2, weka, all or a positive whole number, not {text!r}"
        )
    return int(text)


def _estimator(kind: Kind, classifies: bool, settings: dict[str, Any], target: str | None = None) -> Any:
    try:
        import quickwood.train
    except ModuleNotFoundError as error:
        raise QuickwoodError(str(error)) from None
    if not classifies and (kind is not Kind.FOREST or settings["criterion"]):
        option = "--criterion" if kind is Kind.FOREST else f"--kind {kind}"
        advice = f", and column {target!r} holds quantities; if they are classes, pass --task classification"
        raise OptionError(f"{option} is only for classification{'' if target is None else advice}")
    estimator = getattr(quickwood.train, CLASSIFIERS[kind] if classifies else "RandomForestRegressor")()
    given = {name: value for name, value in settings.items() if value is not None}
    if unknown := [OPTIONS[name] for name in given if name not in estimator.get_params()]:
        raise OptionError(f"{unknown[0]} does not apply to --kind {kind}")
    return estimator.set_params(**given)


def _fit(estimator: Any, examples: "Examples", stage: str, unit: str) -> tuple[Any, float]:
    with progress_bar(stage, unit) as report, examples.placing_errors(), warnings.catch_warnings():
        # The report counts the first, and the user has been asked about the second.
        warnings.filterwarnings("ignore", ".*no out-of-bag score|The number of unique classes")
        estimator._on_progress = lambda done, total: report(done, total and done / total)
        start = time.perf_counter()
        estimator.fit(examples.features, examples.targets, sample_weight=examples.weights)
        seconds = time.perf_counter() - start
    if not sys.stderr.isatty():  # A log has no bar.
        print(f"{stage}: {seconds:.2f} s", file=sys.stderr)
    return estimator, seconds
