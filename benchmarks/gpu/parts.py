"""Files cut into ZIP archives of a bounded size, and joined again from whichever of those have arrived.

Every part holds the whole list of files, so any one of them tells what the others would bring.
"""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CONTENTS = "contents.json"
SPARE_BYTES = 2**17  # Of each part, for the list and the archive's own records.


@dataclass(frozen=True)
class Delivery:
    """The parts that are in a folder."""

    paths: dict[int, Path]  # By number.
    files: dict[str, dict[str, Any]]  # By name: its "sha256", and the numbers of its "parts".
    notes: Any

    def lacking(self, prefix: str = "") -> list[int]:
        """Return the parts that are still needed by the files whose names start so."""
        needed = {
            part for name, file in self.files.items() if name.startswith(prefix) for part in file["parts"]
        }
        return sorted(needed - self.paths.keys())


def cut(files: Mapping[str, Path], notes: Any, folder: Path, part_bytes: int) -> Delivery:
    """Fill the parts with the files in order, replacing any earlier parts."""
    room, position, listed = part_bytes - SPARE_BYTES, 0, {}
    pieces: dict[int, list[tuple[str, int, int]]] = {}
    for name, path in files.items():
        size = path.stat().st_size
        numbers = range(position // room, (position + max(size - 1, 0)) // room + 1)
        for number in numbers:
            begin, end = (max(edge * room - position, 0) for edge in (number, number + 1))
            pieces.setdefault(number + 1, []).append((name, begin, end))
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        listed[name] = {"sha256": digest, "parts": [number + 1 for number in numbers]}
        position += size
    folder.mkdir(parents=True, exist_ok=True)
    for old in paths_in(folder):
        old.unlink()
    for number, own in pieces.items():
        with zipfile.ZipFile(folder / f"part-{number}.zip", "w") as archive:
            archive.writestr(CONTENTS, json.dumps({"number": number, "files": listed, "notes": notes}))
            for name, begin, end in own:
                archive.writestr(name, files[name].read_bytes()[begin:end])
    return receive(folder)


def paths_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("part-*.zip"))


def receive(folder: Path) -> Delivery:
    found = {path: json.loads(_read(path, CONTENTS)) for path in paths_in(folder)}
    if not found:
        raise SystemExit(f"there are no parts in {folder}: run `make gpu-bundle` where there is a network")
    first_path, first = next(iter(found.items()))
    for path, contents in found.items():
        if (contents["files"], contents["notes"]) != (first["files"], first["notes"]):
            raise SystemExit(f"{first_path} and {path} are of different bundles: delete the older one")
    return Delivery(
        {contents["number"]: path for path, contents in found.items()}, first["files"], first["notes"]
    )


def join(delivery: Delivery, folder: Path) -> None:
    """Write each file all of whose parts are there."""
    for name, file in delivery.files.items():
        if delivery.paths.keys() >= set(file["parts"]):
            content = b"".join(_read(delivery.paths[number], name) for number in file["parts"])
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def _read(path: Path, name: str) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.read(name)
    except (zipfile.BadZipFile, KeyError, EOFError) as error:
        raise SystemExit(f"{path} is damaged ({error}): send it again") from None
