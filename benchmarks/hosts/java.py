"""A jar in a JVM, against the same calls from C, and against the JVM's own ways to run an XGBoost model.

The peers come from the jar in the `h2o` package, and are skipped without it.
"""

import importlib.util
import json
import math
import os
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import quickwood as qw
from benchmarks.markdown import figure, table
from benchmarks.portability.subjects import Subjects
from benchmarks.results import Results
from benchmarks.whole.models import train_all
from benchmarks.workloads import ONE_ROW_CALLS
from quickwood.tools.timing import take_turns

PROGRAMS = Path(__file__).with_name("java_programs")
PEERS = "XGBoost4J", "xgboost-predictor"
N_ROWS, SECONDS = 10_000, 8
WARM_UP_SECONDS = 1.5  # For the JVM's compilers.
# As in a server that has run for a while. The first use of a page would cost more than scoring its rows.
WARM_HEAP = "-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch"


def measure(subjects: Subjects) -> Results:
    trained = subjects.trained("xgb-500x6")
    rows = pd.DataFrame(trained.rows[:N_ROWS], dtype=np.float64).add_prefix("feature_")
    booster = trained.booster.copy()
    booster.feature_names = list(rows)
    whole = train_all(subjects.data, subjects.cache)[0]
    java = subprocess.run(["java", "--version"], capture_output=True, text=True, check=True).stdout
    return {
        "java": java.splitlines()[0],
        "xgboost4j": _peer_version(),
        "models": {
            "xgb-500x6": _race(qw.compile(booster, threads=1), rows, ("record", "batch"), trained.booster),
            whole.name: _race(qw.compile(whole.source, threads=1), whole.rows[:ONE_ROW_CALLS], ("record",)),
        },
    }


def render(results: Results) -> str:
    def cells(race: Results) -> list[str]:
        peers = [race[it] for it in PEERS if it in race]
        return [
            *(figure(race[it]) if it in race else "" for it in ("C", "Java", *PEERS)),
            f"{race['Java'] - race['C']:,.0f}",
            f"**{min(peers) / race['Java']:.1f}x**" if peers else "",
        ]

    models, calls = results["models"], {"record": "one `Map`", "batch": "a `float[]`"}
    speeds = (
        [name, calls[call], *cells(race)] for name, it in models.items() for call, race in it["ns"].items()
    )
    jars = (
        [name, str(it["n_platforms"]), figure(it["export_s"]), figure(it["jar_mb"])]
        for name, it in models.items()
    )
    peers = f" XGBoost4J is H2O's build for CPUs, {results['xgboost4j']}." if results["xgboost4j"] else ""
    return "\n\n".join(
        [
            f"Nanoseconds a row, on one thread of {results['java']}.{peers}",
            table(["Model", "Call", "C", "Java", *PEERS, "Java less C", "Against the faster peer"], speeds),
            table(["Model", "Platforms in the jar", "Export, s", "Jar, MB"], jars),
        ]
    )


def _race(model: qw.Model, rows: pd.DataFrame, calls: tuple[str, ...], booster: Any = None) -> Results:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, began = Path(name), time.perf_counter()
        report = model.export(folder, "java")
        jar = {
            "export_s": time.perf_counter() - began,
            "jar_mb": report.files[0].stat().st_size / 1e6,
            "n_platforms": len(report.details["targets"]),
        }
        model.export(folder, "library")
        rows.to_csv(folder / "rows.tsv", sep="\t", index=False, na_rep="NaN")
        commands = _build(folder, len(rows), booster)
        programs = {it: stack.enter_context(_running(it, folder)) for it in set(commands.values())}

        expected, races = model.predict_proba(rows).reshape(len(rows), -1)[:, -1].astype(np.float64), {}
        for call in calls:
            n_rows = ONE_ROW_CALLS if call == "record" else len(rows)
            passes = {
                who: partial(_run_pass, programs[command], f"{call}, {who}", expected[:n_rows].sum())
                for who, command in commands.items()
            }
            take_turns(passes, 0, least_rounds=1, turn_seconds=WARM_UP_SECONDS)
            best = take_turns(passes, SECONDS, turn_seconds=0.05)
            races[call] = {who: seconds / n_rows * 1e9 for who, seconds in best.items()}
    return jar | {"ns": races}


def _build(folder: Path, n_rows: int, booster: Any) -> dict[str, tuple[str, ...]]:
    """Return the command that runs each contender."""
    peers = _peer_jar() if booster else None
    path = os.pathsep.join([".", "forest.jar", *([str(peers)] if peers else [])])
    sources = [PROGRAMS / "Race.java", *([PROGRAMS / "Peers.java"] if peers else [])]
    subprocess.run(["javac", "-proc:none", "-cp", path, "-d", ".", *sources], cwd=folder, check=True)
    linking = ["-L.", "-lforest", f"-Wl,-rpath,{folder}"]
    subprocess.run(["cc", "-O2", "-I.", PROGRAMS / "race.c", *linking, "-o", "race"], cwd=folder, check=True)
    java = ("java", *WARM_HEAP, f"-Djava.io.tmpdir={folder}", "-cp", path, "Race", str(ONE_ROW_CALLS))
    commands = {"C": (str(folder / "race"), str(ONE_ROW_CALLS), str(n_rows)), "Java": java}
    if peers:
        (folder / "model.json").write_text(_for_xgboost_1(booster))
        # This hides the build for GPUs, which without one takes milliseconds a call to find that out.
        (folder / "lib/linux_64").mkdir(parents=True)
        (folder / "lib/linux_64/libxgboost4j_gpu.so").touch()
        commands |= dict.fromkeys(PEERS, (*java, "model.json"))
    return commands


@contextmanager
def _running(command: tuple[str, ...], folder: Path) -> Iterator[subprocess.Popen[str]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes) as program:
        yield program


def _run_pass(program: subprocess.Popen[str], name: str, expected: float) -> float:
    print(name, file=program.stdin)
    answers = (line.split()[1:] for line in program.stdout if line.startswith("pass "))  # A peer also logs.
    seconds, total = map(float, next(answers))
    if not math.isclose(total, expected, rel_tol=1e-6):
        raise SystemExit(f"{name}: the probabilities add up to {total}, and in Python to {expected}")
    return seconds


def _peer_jar() -> Path | None:
    spec = importlib.util.find_spec("h2o")
    return Path(spec.origin).parent / "backend/bin/h2o.jar" if spec else None


def _peer_version() -> str | None:
    if (jar := _peer_jar()) is None:
        return None
    lines = zipfile.Path(jar, "META-INF/maven/ai.h2o/xgboost4j_2.12/pom.properties").read_text().splitlines()
    return next(line.removeprefix("version=") for line in lines if line.startswith("version="))


def _for_xgboost_1(booster: Any) -> str:
    """It reads the base score as one number, where later releases write a list."""
    saved = json.loads(booster.save_raw("json"))
    settings = saved["learner"]["learner_model_param"]
    settings["base_score"], saved["version"] = settings["base_score"].strip("[]"), [1, 6, 1]
    return json.dumps(saved)
