"""Sparse rows of word counts: a workload's kind of model, trained on a made-up vocabulary."""

from functools import partial

import numpy as np
from scipy import sparse

import quickwood as qw
from benchmarks.results import Results
from benchmarks.speed import OURS, Contest
from benchmarks.timing import best_seconds

N_WORDS, WORDS_A_ROW, N_ROWS = 50_000, 80, 10_000
SECONDS = 2.0


def word_counts(n_rows: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Words follow Zipf's law, and each leans towards one of two classes."""
    random, shares = np.random.default_rng(0), 1 / np.arange(20, 20 + N_WORDS)
    words = random.choice(N_WORDS, n_rows * WORDS_A_ROW, p=shares / shares.sum())
    places = np.arange(n_rows).repeat(WORDS_A_ROW), words
    counts = sparse.csr_matrix((np.ones(len(words), np.float32), places), (n_rows, N_WORDS))
    return counts, (counts @ random.normal(size=N_WORDS) > 0).astype(int)


def measure(contest: Contest) -> Results:
    """Return nanoseconds a row, in a batch and alone."""
    from sklearn.base import clone

    counts, classes = word_counts(2 * N_ROWS)
    source, rows = clone(contest.trained.estimator).fit(counts[N_ROWS:], classes[N_ROWS:]), counts[:N_ROWS]
    model, library = qw.compile(source, threads=1), contest.trained.workload.library
    if not np.allclose(model.predict_proba(rows), source.predict_proba(rows), rtol=0, atol=1e-6):
        raise SystemExit(f"quickwood's answers for sparse rows are not {library}'s")
    theirs = source.predict_proba
    if library == "XGBoost":
        theirs = partial(source.get_booster().inplace_predict, validate_features=False)
    elif library == "LightGBM":
        theirs = partial(source.booster_.predict, num_threads=1)
    figures = {"library": library, "n_used": len(model.forest.used_columns)}
    for name, calls in (("batch", [rows]), ("one-row", [rows[[row]] for row in range(100)])):
        best = best_seconds({OURS: model.predict_proba, "source": theirs}, calls, seconds=SECONDS)
        figures[name] = {who: it / sum(own.shape[0] for own in calls) * 1e9 for who, it in best.items()}
    return figures
