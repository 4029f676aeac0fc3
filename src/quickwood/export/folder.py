"""An export's files, and how they reach their folder."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickwood.errors import OptionError, option
from quickwood.system.files import whole_output

MARK = "/* Written by quickwood export."  # How the file with the declarations starts.


@dataclass(frozen=True)
class Export:
    files: dict[str, bytes]  # The first has the declarations.
    report: dict[str, Any]  # In JSON's types.

    def write(self, folder: Path) -> None:
        """Replace the files of an earlier export of this name, and no others."""
        paths = [folder / file_name for file_name in self.files]
        if folder.exists() and not folder.is_dir():
            raise OptionError(f"{folder} is a file; -o names the folder to write in")
        if not _is_marked(paths[0]) and (taken := [path for path in paths if path.exists()]):
            raise OptionError(
                f"{taken[0]} exists, and is not part of an export; use another "
                + option("name")
                + " or folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:  # None takes its place until all are written.
            for path, content in zip(paths, self.files.values(), strict=True):
                file = drafts.enter_context(whole_output(path))
                file.write(content)
                file.flush()


def _is_marked(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MARK)) == MARK.encode()
