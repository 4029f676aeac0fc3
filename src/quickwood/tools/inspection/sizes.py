"""The parts of `inspect` about memory: Bolt's compression, and capacity planning."""

from collections.abc import Iterator
from typing import Any

from quickwood.system.reports import Part, Table


def compression_parts(report: dict[str, Any]) -> Iterator[Part]:
    counts = [
        (
            "paths",
            "{n_paths:,}, of which {n_shared_paths:,} repeat another and share its entry".format_map(report),
        ),
        ("dictionary", "{n_entries:,} entries at cluster threshold {cluster_threshold}".format_map(report)),
        ("table", f"{report['n_keys']:,} keys"),
    ]
    rows = [
        (name.replace("_", " "), f"{it['compact']:,}", f"{it['plain']:,}")
        for name, it in report["bytes"].items()
    ]
    yield from (
        "",
        Table(None, counts),
        "",
        Table(("bytes of", "Bolt", "plain layout"), rows, numeric=(1, 2)),
    )


def capacity_parts(report: dict[str, Any]) -> Iterator[Part]:
    caches = ", ".join(f"L{it['level']} {_size(it['n_bytes'])} ({it['origin']})" for it in report["caches"])
    yield from ("", f"Capacity: estimates, not measurements. Cores: {report['cores']}. Caches: {caches}.")
    columns = [_cells(call) for call in report["calls"]]
    header = "", *(f"calls of {it['n_rows']:,} row{'s' * (it['n_rows'] > 1)}" for it in report["calls"])
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    yield Table(header, rows, numeric=(1, 2))


def _cells(call: dict[str, Any]) -> dict[str, str]:
    cells = {
        "engine": call["engine"],
        "working set": _size(call["working_set_bytes"]),
        "  of which scratch, a thread": _size(call["scratch_bytes"]),
        **{f"share that fits in {name}": f"{share:.0%}" for name, share in call["share_in_cache"].items()},
        "estimated cycles a row, computing": f"{call['estimated_compute_cycles']:,.0f}",
        "estimated cycles a row, waiting": f"{call['estimated_cache_cycles']:,.0f}",
        "estimated bound": call["estimated_bound"],
    }
    for it in call["estimated_speed_by_cores"]:
        cells[f"estimated speed on {it['cores']} core{'s' * (it['cores'] > 1)}"] = f"{it['speed']:.2f}x"
    for it in call["estimated_speed_by_cache"]:
        cells[f"estimated speed with a {_size(it['n_bytes'])} last cache"] = f"{it['speed']:.2f}x"
    return cells


def _size(n_bytes: int) -> str:
    return f"{n_bytes / 2**20:,.1f} MiB" if n_bytes >= 2**20 else f"{n_bytes / 2**10:,.1f} KiB"
