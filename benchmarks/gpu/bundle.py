"""Pack the cases and the wheels for a GPU machine with no network, or install them there.

It needs only the standard library, and it changes none of the machine's own packages.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

from benchmarks.gpu import BUILD, ROOT, SITE, parts

PART_MIB = 56  # Some hosts limit an upload to 64 MiB, and the checkout travels too.
LARGE_BYTES = 2**23
GLIBC_MINORS = range(17, 29)
NEEDED, INSTALLER = "needed", "pip"


def requirements(cuda: int) -> dict[str, list[str]]:
    """Return what is needed, and each peer. A peer's list is whole, but for what comes with scikit-learn."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    own = [line for line in project["dependencies"] if not line.startswith("numpy")]  # CuPy chooses NumPy.
    nvforest = (ROOT / "benchmarks/requirements-nvforest.txt").read_text("utf-8")
    nvforest = nvforest.replace("-cu12", f"-cu{cuda}").replace("bindings==12", f"bindings=={cuda}")
    return {
        INSTALLER: ["pip"],
        NEEDED: [*own, "pytest>=8", "pytest-xdist"],
        "nvForest": [*(line for line in nvforest.splitlines() if line[:1].isalpha()), "treelite>=4.7,<5"],
        "XGBoost": ["xgboost" if cuda == 13 else "xgboost-cu12"],
    }


def pack(options: argparse.Namespace) -> None:
    cases = sorted(options.cases.glob("*.npz.xz"))
    if not cases:
        raise SystemExit(f"there are no cases in {options.cases}: run `make gpu-prepare` first")
    wanted = requirements(options.cuda)
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in GLIBC_MINORS)]
    target = ["--only-binary=:all:", f"--python-version={options.python}", "--implementation=cp"]
    target += [f"--platform={tag}_{options.processor}" for tag in tags]
    with tempfile.TemporaryDirectory() as scratch:
        wheels = {}
        for group, lines in wanted.items():
            alone = [] if group == NEEDED else ["--no-deps"]
            _pip(["download", *target, *alone, "--dest", f"{scratch}/{group}", *lines], f"fetch {group}")
            wheels |= {f"{group}/{path.name}": path for path in sorted(Path(scratch, group).iterdir())}
        # The machine may well have llvmlite and Arrow, so they come last, in parts that then need not travel.
        large = [
            name for name in wheels if name.startswith(NEEDED) and wheels[name].stat().st_size > LARGE_BYTES
        ]
        small = [name for name in wheels if name not in large]
        files = {f"cases/{path.name}": path for path in cases} | {
            name: wheels[name] for name in small + large
        }
        notes = {"python": options.python, "requirements": wanted}
        delivery = parts.cut(files, notes, options.parts, options.part_mib * 2**20)
    for number, path in sorted(delivery.paths.items()):
        names = [name for name, file in delivery.files.items() if number in file["parts"]]
        held = dict.fromkeys(_package(name) if name in large else name.partition("/")[0] for name in names)
        print(f"{path}: {path.stat().st_size / 2**20:.1f} MiB: {', '.join(held)}")


def install(options: argparse.Namespace) -> None:
    """Put the cases in place, and in SITE each package that this Python lacks or has in an unfit release."""
    delivery, stamp = parts.receive(options.parts), SITE / "parts.json"
    packed_for, running = delivery.notes["python"], "{}.{}".format(*sys.version_info)
    if packed_for != running:
        raise SystemExit(
            f"the bundle is for Python {packed_for}, and this is {running}: pack it with --python {running}"
        )
    if lacking := delivery.lacking("cases/") or delivery.lacking(f"{INSTALLER}/"):
        raise SystemExit(f"nothing can run without {_named(lacking)}, which {options.parts} lacks")
    arrived = json.dumps([sorted(delivery.paths), delivery.files, str(options.cases.resolve())])
    if stamp.exists() and stamp.read_text("utf-8") == arrived and options.cases.is_dir():
        return
    with tempfile.TemporaryDirectory() as scratch:
        parts.join(delivery, Path(scratch))
        shutil.copytree(Path(scratch, "cases"), options.cases, dirs_exist_ok=True)
        (pip,) = Path(scratch, INSTALLER).iterdir()
        chosen = _choose_wheels(delivery, Path(scratch), pip)
        shutil.rmtree(SITE, ignore_errors=True)
        SITE.mkdir(parents=True)
        if chosen:
            offline = [
                "--isolated",
                "install",
                "--no-index",
                "--no-deps",
                "--no-compile",
                "--target",
                str(SITE),
            ]
            _pip([*offline, *chosen.values()], "install the wheels", pip)
    stamp.write_text(arrived, "utf-8")
    print(f"installed in {SITE}: {', '.join(sorted(chosen)) or 'nothing, since this Python has it all'}")


def _choose_wheels(delivery: parts.Delivery, joined: Path, pip: Path) -> dict[str, str]:
    """Ask pip what it would add to this Python. Return each wheel's address, by its package."""
    chosen = {}
    for group, lines in delivery.notes["requirements"].items():
        if group == INSTALLER:
            continue
        lacking = delivery.lacking(f"{group}/")
        if lacking and group != NEEDED:
            print(f"{group} is left out, for want of {_named(lacking)}")
            continue
        dry_run = ["--isolated", "install", "--dry-run", "--report", "-", "--no-index"]
        dry_run += ["--find-links", str(joined / group), *([] if group == NEEDED else ["--no-deps"])]
        purpose = f"find all that is needed: send {_named(lacking)}" if lacking else f"install {group}"
        for item in json.loads(_pip([*dry_run, *lines], purpose, pip))["install"]:
            chosen[item["metadata"]["name"]] = item["download_info"]["url"]
    return chosen


def _pip(arguments: Sequence[str], purpose: str, wheel: Path | None = None) -> str:
    """Run this Python's pip, or the one in `wheel`, and return its output."""
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    environment = dict(os.environ)
    if wheel:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(wheel), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{done.stderr}pip could not {purpose}")
    return done.stdout


def _package(name: str) -> str:
    return Path(name).name.partition("-")[0]


def _named(numbers: Sequence[int]) -> str:
    return " and ".join(f"part-{number}.zip" for number in numbers)


def main(arguments: Sequence[str] | None = None) -> None:
    commands = {"pack": pack, "install": install}
    parser = argparse.ArgumentParser("python -m benchmarks.gpu.bundle", description=__doc__)
    add = parser.add_argument
    add("command", choices=commands)
    add("--cases", type=Path, metavar="DIR", default=BUILD / "cases", help="the prepared workloads")
    add("--parts", type=Path, metavar="DIR", default=BUILD / "parts", help="the bundle")
    add("--python", default="3.12", metavar="3.N", help="to pack: the GPU machine's Python (default: 3.12)")
    add("--cuda", type=int, choices=(12, 13), default=13, help="to pack: its CUDA (default: 13)")
    add("--processor", choices=("x86_64", "aarch64"), default="x86_64", help="to pack: its processor")
    add("--part-mib", type=int, metavar="N", default=PART_MIB, help="to pack: the most that a part takes")
    options = parser.parse_args(arguments)
    if options.part_mib < 1:
        parser.error("--part-mib must be at least 1")
    commands[options.command](options)


if __name__ == "__main__":
    main()
