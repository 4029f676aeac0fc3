"""One workload's race, in a process of its own: with the rows on the GPU, or with transfers included."""

import json
import sys
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import quickwood as qw
from benchmarks.gpu import cases, peers
from benchmarks.gpu.card import Card
from benchmarks.gpu.cases import PAPER_ROWS, PAPER_SHAPES, Case
from benchmarks.gpu.race import Entry, Figures, Race

OURS, TUNED, CPU = "quickwood", "quickwood, tuned", "quickwood, CPU"
NVFOREST, XGBOOST, PYTORCH = "nvForest", "XGBoost", "PyTorch"
PINNED, PAGEABLE, COPY = "quickwood, pinned", "quickwood, pageable", "pinned copy"

# Narrow rows then take twice the L2 cache of an H100, and wide ones still fill it with threads.
MOST_ROWS, MOST_BYTES = 2**20, 2**29
FEW_ROWS = 10_000  # Rows on the GPU are raced at this size too, under names that `on_few_rows` makes.
RACE_SECONDS = 0.5
TUNING_SECONDS = 6.0  # The tuner compiles each rival within this.

RESULT_FILE, SUSPECT_FILE = "result.json", "suspect.txt"

Builders = dict[str, Callable[[], Entry]]


def measure(
    case: Case,
    card: Card,
    suspect_file: Path,
    *,
    without: Collection[str] = (),
    n_rows: int | None = None,
    seconds: float = RACE_SECONDS,
) -> dict[str, Any]:
    on_host = case.name in PAPER_SHAPES
    n_rows = n_rows or (PAPER_ROWS if on_host else min(MOST_ROWS, MOST_BYTES // case.rows[0].nbytes))
    # In random order, so that the threads of a warp take different paths, as on distinct rows.
    picks = np.random.default_rng(0).integers(len(case.rows), size=n_rows)
    builders = (_with_transfers if on_host else _on_device)(case, case.rows[picks], card)
    races = [(picks, builders)]
    if not on_host:
        few = _on_device(case, case.rows[picks[:FEW_ROWS]], card)
        races.append((picks[:FEW_ROWS], {on_few_rows(name): build for name, build in few.items()}))
    peers = [name for peer in (NVFOREST, XGBOOST, PYTORCH) for name in (peer, on_few_rows(peer))]
    figures: Figures = {}
    for own_picks, own_builders in races:
        allowed = {name: build for name, build in own_builders.items() if name not in without}
        figures |= Race(case, own_picks, card, suspect_file).run(allowed, seconds, peers)
    return {"gpu": card.describe(), "n_rows": n_rows, "row_bytes": case.rows[0].nbytes, "figures": figures}


def on_few_rows(contender: str) -> str:
    return f"{contender}, few rows"


def _on_device(case: Case, rows: np.ndarray, card: Card) -> Builders:
    resident = card.to_device(rows)
    theirs = card.for_peers(resident)
    builders = {
        OURS: partial(_ours, case, resident, "cuda"),
        TUNED: partial(_tuned, case, resident),
        NVFOREST: partial(peers.nvforest_entry, case, theirs, card),
        XGBOOST: partial(peers.xgboost_entry, case, theirs, card),
        PYTORCH: partial(peers.torch_entry, case, theirs, card),
        CPU: partial(_ours, case, rows, "cpu"),
    }
    if case.model_format != "xgboost":
        del builders[XGBOOST]
    return builders


def _with_transfers(case: Case, rows: np.ndarray, card: Card) -> Builders:
    pinned = card.to_pinned(rows)
    return {
        COPY: lambda: Entry(card.copier(pinned)),
        PINNED: partial(_ours, case, pinned, "cuda"),
        PAGEABLE: partial(_ours, case, rows, "cuda"),
        CPU: partial(_ours, case, rows, "cpu"),
    }


def _ours(case: Case, rows: Any, device: str) -> Entry:
    return _entry_of(qw.compile(case.forest, device=device), case, rows)


def _tuned(case: Case, rows: Any) -> Entry:
    model = qw.tune(qw.compile(case.forest, device="cuda"), rows, seconds=TUNING_SECONDS)
    return _entry_of(model, case, rows)


def _entry_of(model: qw.Model, case: Case, rows: Any) -> Entry:
    public_call = model.predict_proba if case.forest.link.labels else model.predict
    return Entry(partial(public_call, rows), partial(model.predict_raw, rows), str(model.plan))


def main(card: Card, name: str, cases_folder: str, scratch: str, *without: str) -> None:
    case = cases.load(name, Path(cases_folder))
    result = measure(case, card, Path(scratch, SUSPECT_FILE), without=without)
    Path(scratch, RESULT_FILE).write_text(json.dumps(result))


if __name__ == "__main__":
    main(Card(), *sys.argv[1:])
