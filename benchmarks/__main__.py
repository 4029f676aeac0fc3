"""Train the workloads, build the peers, measure, and rewrite the report."""

import argparse
import os
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import builds, floors, footprint, regret, report, results, sparse, speed
from benchmarks.options import names_from
from benchmarks.peers import peers_of
from benchmarks.workloads import WORKLOADS, train

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Section:
    measure: Callable[[speed.Contest], Any]
    workloads: Collection[str]
    needs_peers: bool = False


SECTIONS = {
    "batch": Section(speed.batch, WORKLOADS, needs_peers=True),
    "one-row": Section(speed.one_row, WORKLOADS, needs_peers=True),
    "sizes": Section(speed.sizes, WORKLOADS, needs_peers=True),
    "regret": Section(regret.measure, WORKLOADS),
    "labels": Section(speed.labels, [name for name, it in WORKLOADS.items() if not it.group_size]),
    "sparse": Section(sparse.measure, ["xgb-500x6", "lgb-500x31", "rf-covertype"]),
    "floors": Section(floors.measure, WORKLOADS),
    "forms": Section(speed.forms, [name for name, it in WORKLOADS.items() if not it.has_categories]),
    "dict-row": Section(speed.dict_row, ["lgb-categorical"], needs_peers=True),
    "threads": Section(speed.threads, ["xgb-500x6", "lgb-500x31"]),
    "cold-start": Section(
        lambda contest: footprint.cold_start(contest.trained), ["xgb-500x6", "rf-100-full"]
    ),
    "scaling": Section(lambda contest: footprint.scaling(contest.trained), ["xgb-500x6", "rf-100-full"]),
    "memory": Section(lambda contest: footprint.memory(contest.trained), ["xgb-500x6"]),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--data", type=Path, metavar="DIR", help="the data sets as Parquet files (default: fetch from OpenML)"
    )
    add("--cache", type=Path, metavar="DIR", default=ROOT / "build/benchmarks", help="for models and peers")
    for flag, choices in (("--only", WORKLOADS), ("--section", SECTIONS)):
        add(flag, type=names_from(choices), default=choices, metavar="NAME,...", help=", ".join(choices))
    add("--results", type=Path, metavar="FILE", default=results.DATA / "cpu.json", help="is added to")
    add("--build-limit", type=float, metavar="S", default=builds.DEFAULT_LIMIT, help="CPU seconds for a peer")
    add("--report", action="store_true", help="measure nothing; only rewrite the report from the results")
    return parser.parse_args()


def measure(options: argparse.Namespace) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # Before any peer loads its OpenMP runtime.
    figures = results.resume(options.results)
    for name in options.only:
        sections = [section for section in options.section if name in SECTIONS[section].workloads]
        if not sections:
            continue
        trained = train(WORKLOADS[name], options.data, options.cache.resolve())
        records = {}
        if any(SECTIONS[section].needs_peers for section in sections):
            peers = peers_of(trained.workload)
            records = {peer.name: builds.build(peer, trained, options.build_limit) for peer in peers}
            figures.setdefault("peers", {})[name] = records
        contest = speed.Contest(trained, records)
        for section in sections:
            print(f"{name}: {section}", file=sys.stderr)
            figures.setdefault(section, {})[name] = SECTIONS[section].measure(contest)
            results.write(options.results, figures)


def main() -> None:
    options = parse_options()
    if not options.report:
        measure(options)
    if not options.results.exists():
        raise SystemExit(f"there are no results in {options.results}")
    figures = results.read(options.results)
    print(report.publish(figures, options.results))
    if wrong := report.our_wrong_answers(figures):
        raise SystemExit(f"quickwood's answers differ from the training library's in: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
