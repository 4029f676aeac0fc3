"""What a command checks before it writes."""

from collections import Counter
from pathlib import Path

from quickwood.errors import OptionError


def check_file_output(output: Path, inputs: list[Path]) -> None:
    """Refuse before the work, not after it."""
    if output.is_dir() or not output.parent.is_dir() or str(output) == "-":
        raise OptionError(f"cannot save to {output}: name a file in a folder that exists")
    check_not_input(output, inputs)


def check_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise OptionError(f"the output would have two columns named {repeated[0]!r}")


def check_not_input(output: Path, inputs: list[Path]) -> None:
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise OptionError(f"{output} is an input of this command; write to another file")
