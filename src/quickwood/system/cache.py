"""Object code kept on disk between processes.

An entry is a SHA-256 digest of its key and its code, then the code. It appears by an atomic rename, so
processes need no lock, and one that fails its digest is compiled again. A cache that cannot be read or
written only costs time.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

DIGEST_BYTES = 32


def read(key: str) -> bytes | None:
    try:
        with (_folder() / key).open("rb") as file:
            # Code that another user could have put here must not run.
            if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                return None
            digest, code = file.read(DIGEST_BYTES), file.read()
    except (OSError, RuntimeError):
        return None
    return code if digest == _digest(key, code) else None


def write(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        folder = _folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            entry = Path(staging, key)
            entry.write_bytes(_digest(key, code) + code)
            entry.chmod(0o644)
            entry.replace(folder / key)


def _folder() -> Path:
    """Return the cache's folder. Raises RuntimeError where the user has no home."""
    if chosen := os.environ.get("QUICKWOOD_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "quickwood")


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
