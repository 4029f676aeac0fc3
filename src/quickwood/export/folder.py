"""An export's files, and how they reach their folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickwood.errors import OptionError, option
from quickwood.system.files import write_all_or_none

MARK = "/* Written by quickwood export."  # How the file with the declarations starts.


@dataclass(frozen=True)
class Export:
    files: dict[str, bytes]  # The first has the declarations.
    report: dict[str, Any]  # In JSON's types.

    def write(self, folder: Path) -> None:
        """Replace the files of an earlier export of this name, and no others."""
        paths = [folder / file_name for file_name in self.files]
        if folder.exists() and not folder.is_dir():
            raise OptionError(f"{folder} is a file; " + option("folder") + " names the folder to write in")
        if not _is_marked(paths[0]) and (taken := [path for path in paths if path.exists()]):
            cause = f"{taken[0]} exists, and is not part of an export"
            raise OptionError(f"{cause}; use another " + option("name") + " or folder")
        write_all_or_none(dict(zip(paths, self.files.values(), strict=True)))


def _is_marked(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MARK)) == MARK.encode()
