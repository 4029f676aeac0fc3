"""Output that appears whole or not at all, and takes the place of no file of another kind."""

import errno
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO


def check_replaceable(path: Path, suffix: str, start: bytes | None = None) -> None:
    """Refuse to replace a file unless its name ends in `suffix`, or it begins with `start`.

    The name counts, so that a damaged file can be written again.
    """
    if not holds_data(path) or path.resolve().suffix.lower() == suffix:
        return
    with path.open("rb") as file:
        if start is None or file.read(len(start)) != start:
            raise not_replaced(path, f"a {suffix} file")


def holds_data(path: Path) -> bool:
    """Whether writing there would lose anything. Devices, pipes and empty files hold nothing."""
    return path.is_file() and path.stat().st_size > 0


def not_replaced(path: Path, kind: str) -> FileExistsError:
    reason = f"it exists and is not {kind}, so it is not replaced; write to another name, or remove it"
    return FileExistsError(errno.EEXIST, reason, str(path))


@contextmanager
def whole_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Yield a file whose bytes reach `path` (None: standard output) only if the block succeeds."""
    if path is None:
        with _spooled(sys.stdout.buffer) as file:
            yield file
    elif path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        with path.open("wb") as target, _spooled(target) as file:
            yield file
    else:
        with _replacing(path) as file:
            yield file


def write_all_or_none(contents: Mapping[Path, bytes]) -> None:
    """Write files, and their folders. None takes its place until all are written."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            file = drafts.enter_context(whole_output(path))
            file.write(content)
            file.flush()


@contextmanager
def _spooled(target: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, target)
        target.flush()


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    target = Path(os.path.realpath(path))  # A link keeps pointing at its file.
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    draft = target.with_name(f".quickwood-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft) or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        if draft.exists():
            draft.unlink()
