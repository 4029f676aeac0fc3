"""What travels to a GPU machine with no network, and that its run needs nothing else."""

import os
import subprocess
import sys
import tomllib
import zipfile

import numpy as np
import pytest

from benchmarks.gpu import ROOT, bundle, parts

ROOM = 1000
PART_BYTES = parts.SPARE_BYTES + ROOM
PYTHON = "{}.{}".format(*sys.version_info)


def written(folder, sizes, seed=0):
    folder.mkdir(exist_ok=True)
    for name, size in sizes.items():
        (folder / name).write_bytes(np.random.default_rng(seed).bytes(size))
    return {f"group/{name}": folder / name for name in sizes}


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_files_of_any_size_come_back_from_parts_of_a_bounded_size(tmp_path):
    files = written(tmp_path / "sent", {"a": ROOM, "empty": 0, "b": 1, "c": 3 * ROOM + 5, "d": ROOM - 6})
    delivery = parts.cut(files, None, tmp_path / "parts", PART_BYTES)
    assert len(delivery.paths) == 5
    for path in delivery.paths.values():
        with zipfile.ZipFile(path) as archive:
            assert sum(archive.getinfo(name).file_size for name in archive.namelist()[1:]) == ROOM
    parts.join(delivery, tmp_path / "joined")
    assert contents_of(tmp_path / "joined") == contents_of(tmp_path / "sent")


def test_a_file_is_joined_only_when_all_of_its_parts_are_there(tmp_path):
    parts.cut(written(tmp_path, {"a": 10, "b": 2 * ROOM, "c": 10}), None, tmp_path, PART_BYTES)
    (tmp_path / "part-2.zip").unlink()
    delivery = parts.receive(tmp_path)
    parts.join(delivery, tmp_path / "joined")
    assert sorted(contents_of(tmp_path / "joined")) == ["a", "c"]
    assert (delivery.lacking("group/a"), delivery.lacking("group/b")) == ([], [2])


def test_damaged_and_mixed_parts_are_named(tmp_path):
    for seed, folder in enumerate([tmp_path / "old", tmp_path]):
        parts.cut(written(folder, {"a": 2 * ROOM}, seed), None, folder, PART_BYTES)
    second = tmp_path / "part-2.zip"
    whole = second.read_bytes()
    at = whole.index((tmp_path / "a").read_bytes()[ROOM:])
    for content, message in [
        (whole[:-30], r"part-2.zip is damaged.*send it again"),
        (whole[:at] + bytes(9) + whole[at + 9 :], r"part-2.zip is damaged.*send it again"),
        ((tmp_path / "old/part-2.zip").read_bytes(), "are of different bundles"),
    ]:
        second.write_bytes(content)
        with pytest.raises(SystemExit, match=message):
            parts.join(parts.receive(tmp_path), tmp_path / "joined")


def wheel(folder, name, version, padding=0):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}/__init__.py", "#" * padding)
        about = f"{name}-{version}.dist-info"
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")
    return path


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Pack a bundle whose last parts hold a peer and an llvmlite, and install it without some parts."""
    monkeypatch.setattr(bundle, "SITE", tmp_path / "site")
    (tmp_path / "case.npz.xz").write_text("a case")
    wheels = [
        ("pip", wheel(tmp_path, "no_pip", 1)),  # So this environment's runs.
        ("needed", wheel(tmp_path, "absent", 1)),
        ("Peer", wheel(tmp_path, "peer", 1, padding=2**22)),
        ("needed", wheel(tmp_path, "llvmlite", 99, padding=2**22)),
    ]
    files = {"cases/case.npz.xz": tmp_path / "case.npz.xz"} | {
        f"{group}/{it.name}": it for group, it in wheels
    }

    def install(llvmlite, n_parts, python=PYTHON):
        notes = {"python": python, "requirements": {"needed": ["absent", llvmlite], "Peer": ["peer"]}}
        for number, path in parts.cut(files, notes, tmp_path / "parts", 2**22).paths.items():
            if number > n_parts:
                path.unlink()
        bundle.main(["install", "--parts", str(tmp_path / "parts"), "--cases", str(tmp_path / "cases")])
        assert (tmp_path / "cases/case.npz.xz").read_text() == "a case"
        return sorted(path.parent.name for path in bundle.SITE.glob("*/__init__.py"))

    return install


@pytest.mark.extended
def test_only_what_the_machine_lacks_is_installed_or_needed(install, capsys):
    assert install("llvmlite>=0.1", n_parts=1) == ["absent"]
    assert "Peer is left out, for want of part-2.zip" in capsys.readouterr().out


@pytest.mark.extended
def test_an_unfit_llvmlite_is_overlaid_or_its_parts_are_asked_for(install):
    with pytest.raises(SystemExit, match=r"(?s)llvmlite>=99.*send part-2.zip and part-3.zip"):
        install("llvmlite>=99", n_parts=1)
    assert install("llvmlite>=99", n_parts=3) == ["absent", "llvmlite", "peer"]


def test_a_bundle_for_another_python_is_refused(install):
    with pytest.raises(SystemExit, match=f"is for Python 3.0, and this is {PYTHON}: pack it with --python"):
        install("llvmlite", n_parts=1, python="3.0")


def test_the_installer_needs_only_the_standard_library():
    command = [sys.executable, "-S", "-m", "benchmarks.gpu.bundle", "--help"]
    assert "install" in subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


# Hides all that is installed beyond the packages named by the arguments, and what those depend on.
BARE_MACHINE = """
import sys
from importlib import import_module, metadata
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

kept, waiting = set(), [Requirement(line) for line in sys.argv[1:]]
while waiting:
    wanted = waiting.pop()
    name = canonicalize_name(wanted.name)
    if name not in kept and (not wanted.marker or wanted.marker.evaluate({"extra": ""})):
        kept.add(name)
        waiting += map(Requirement, metadata.requires(name) or [])
kept.add("quickwood")
for module, packages in metadata.packages_distributions().items():
    is_kept = kept & set(map(canonicalize_name, packages))
    if not is_kept and module not in {*sys.modules, "tests", "benchmarks"}:
        sys.modules[module] = None
assert sys.modules["xgboost"] is sys.modules["pandas"] is None

for module in ("__main__", "every_kernel", "measure", "training", "rehearsal"):
    import_module(f"benchmarks.gpu.{module}")
sys.exit(import_module("pytest").main(["tests/cuda", "--collect-only", "-q", "-p", "no:cacheprovider"]))
"""


@pytest.mark.extended
def test_the_run_imports_only_the_bundle_and_scikit_learn():
    own = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    needed = bundle.requirements(13)[bundle.NEEDED]
    assert {line.partition(">")[0] for line in set(own) - set(needed)} == {"numpy"}
    command = [sys.executable, "-c", BARE_MACHINE, "scikit-learn", *needed]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
