"""A jar's files, and the committed classes."""

import hashlib
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from quickwood.cli import main
from quickwood.errors import OptionError
from quickwood.export.java import jar
from tests.export.java.subjects import model_of
from tests.system_tools import require_tool

FOLDER = Path(jar.__file__).parent
SOURCES = sorted(FOLDER.glob("sources/*.java"))
COMPILER = (FOLDER / "classes/built-from.txt").read_text().partition("\n")[0]


@pytest.mark.parametrize("folder", [FOLDER, FOLDER.parents[1] / "cluster/jvm"], ids=["jar", "Spark"])
def test_the_classes_are_from_these_sources(folder):
    sources = folder.glob("sources/*.java")
    digests = {f"{hashlib.sha256(it.read_bytes()).hexdigest()}  sources/{it.name}" for it in sources}
    assert digests == set((folder / "classes/built-from.txt").read_text().splitlines()[1:]), "run `make java`"


@pytest.mark.extended
def test_the_classes_are_what_javac_makes(tmp_path):
    """Another release of javac may write other bytes, but it writes the same public classes and members."""

    def run(tool, *arguments):
        return subprocess.run([require_tool(tool), *arguments], capture_output=True, check=True).stdout

    run("javac", "--release", "17", "-d", tmp_path, *SOURCES)
    new, committed = (sorted(it.glob("quickwood/*.class")) for it in (tmp_path, FOLDER / "classes"))
    assert {it.read_bytes()[6:8] for it in committed} == {bytes([0, 61])}  # The format of Java 17.
    if run("javac", "-version").decode().strip() == COMPILER:
        assert [*map(Path.read_bytes, new)] == [*map(Path.read_bytes, committed)]
    else:
        assert run("javap", "-public", *new) == run("javap", "-public", *committed)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": []}, "target= is empty"),
        ({"target": ["x86_64-linux", "riscv64-linux"]}, "not 'riscv64-linux'"),
        ({"isa": "avx2"}, "needs target= with it"),
        ({"name": "a/b"}, "must be a C identifier"),
    ],
)
def test_bad_options_are_refused(options, cause, tmp_path):
    with pytest.raises(OptionError, match=cause):
        model_of("array").export(tmp_path, "java", **options)


def test_the_default_platforms():
    usual = {"x86_64-linux", "x86_64-windows", "aarch64-linux", "aarch64-macos"}
    assert set(jar.platforms_of(None, None)) == usual | set(jar.platforms_of([None], None))


@pytest.mark.extended
def test_every_platform_holds_the_very_library(tmp_path):
    model, path = model_of("array"), tmp_path / "forest.jar"
    systems = {"linux": "libforest.so", "macos": "libforest.dylib", "windows": "forest.dll"}
    targets = [f"{architecture}-{system}" for architecture in ("x86_64", "aarch64") for system in systems]
    model.export(tmp_path, "java", target=targets, isa="generic")
    with zipfile.ZipFile(path) as archive:
        entries = {it: archive.read(it) for it in archive.namelist()}
    methods = re.findall(r"native \S+ (\w+)\(", (FOLDER / "sources/Bridge.java").read_text())
    for target in targets:
        library = systems[target.partition("-")[2]]
        file_name = target + Path(library).suffix
        assert all(
            f"Java_quickwood_Bridge_{it}".encode() in entries[f"{jar.BRIDGE_FOLDER}/{file_name}"]
            for it in methods
        )
        model.export(tmp_path / target, "library", target=target, isa="generic")
        assert entries[f"quickwood/models/forest/{file_name}"] == (tmp_path / target / library).read_bytes()

    with pytest.raises(OptionError, match="name= cannot be 'quickwood'"):  # The other process says so.
        model.export(tmp_path, "java", name="quickwood", target=targets[:2])


@pytest.mark.extended
def test_the_command_writes_the_same_bytes_again_and_replaces_no_other_jar(tmp_path, capsys):
    model_of("array").save(tmp_path / "model.qwf")
    path, written = tmp_path / "forest.jar", []
    command = ["export", str(tmp_path / "model.qwf"), "--to", "java", "-o", str(tmp_path), "--isa", "generic"]
    for targets in (["aarch64-linux", "arm64-macos"], ["aarch64-macos", "aarch64-linux-gnu"]):
        assert main([*command, *(f"--target={it}" for it in targets)]) == 0
        written.append(path.read_bytes())
    assert written[0] == written[1]
    assert "For aarch64-macos, aarch64-linux" in capsys.readouterr().out

    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("META-INF/MANIFEST.MF", "Manifest-Version: 1.0\r\n")
    assert main([*command, "--target=aarch64-linux"]) != 0
    assert "is not part of an export" in capsys.readouterr().err
