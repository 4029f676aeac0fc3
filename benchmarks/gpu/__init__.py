"""Everything that needs a real GPU: see docs/benchmarks/gpu.md."""

import hashlib
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/gpu"
# What `bundle install` adds to this Python. Another Python in the same checkout must not find it.
SITE = BUILD / "site" / hashlib.sha256(f"{sys.prefix} {sys.version}".encode()).hexdigest()[:8]

# The checkout is what is measured, and a borrowed machine may have no way to install it.
SEARCH_PATH = [str(ROOT / "src"), str(ROOT), str(SITE)]
sys.path[:0] = SEARCH_PATH
