"""From results to the tables of the serving report."""

from pathlib import Path

from benchmarks.experiments import write_page
from benchmarks.markdown import figure, table
from benchmarks.results import Results

COLUMNS = {"Requests a second": "per_second", "Median µs": "p50_us", "p99 µs": "p99_us"}


def publish(results: Results, path: Path) -> str:
    writers = {
        "http": _http,
        "pipeline": _http,
        "mixed": _mixed,
        "socket": _socket,
        "soak": _soak,
        "spark": _spark,
    }
    tables = {name: write(results[name]) for name, write in writers.items() if name in results}
    return write_page(path, results, tables, {})


def _figures(case: Results) -> list[str]:
    return [figure(case[key]) for key in COLUMNS.values() if key in case]


def _http(races: Results) -> str:
    rows = []
    for count, race in races.items():
        best = max(case["per_second"] for name, case in race.items() if name != "quickwood")
        for name, case in race.items():
            ratio = f"**{case['per_second'] / best:.1f}x**" if name == "quickwood" else ""
            rows.append([name, str(count), *_figures(case), ratio])
    return table(["Server", "Connections", *COLUMNS, "Speed-up"], rows)


def _mixed(cases: Results) -> str:
    return table(["Request", *COLUMNS], ([name, *_figures(case)] for name, case in cases.items()))


def _socket(races: Results) -> str:
    rows = []
    for name, race in races.items():
        ours, echo = race["quickwood"], race["echo"]
        rows.append([name, *_figures(ours), *_figures(echo), f"**{ours['p50_us'] / echo['p50_us']:.2f}x**"])
    return table(["Client and server", "Median µs", "p99 µs", "Echo's median", "Echo's p99", "Ratio"], rows)


def _soak(case: Results) -> str:
    counts = [f"{case[key]:,}" for key in ("n_requests", "n_versions", "n_rollbacks", "n_wrong")]
    memory = ", ".join(map(figure, case["mb_by_fifth"]))
    header = ["Requests", "Versions that answered", "Rollbacks", "Wrong", "Peak MB in each fifth"]
    return table(header, [[*counts, memory]])


def _spark(case: Results) -> str:
    jobs = {
        "xgboost": "XGBoost, in a pandas UDF",
        "quickwood": "`cluster.predict`",
        "jvm": "`cluster.predict(jvm=True)`",
        "empty": "A UDF that does nothing",
        "reading": "Reading alone",
    }
    rows = []
    for job, name in jobs.items():
        seconds = case[f"{job}_seconds"]
        ratio = f"**{case['xgboost_seconds'] / seconds:.1f}x**" if job in ("quickwood", "jvm") else ""
        rows.append([name, figure(seconds), ratio])
    lead = (
        f"{case['n_rows']:,} rows on Spark {case['pyspark']}. "
        f"The first call with `jvm=True` takes {figure(case['export_seconds'])} s more, to export the jar."
    )
    return f"{lead}\n\n{table(['Job', 'Time, s', 'Speed-up'], rows)}"
