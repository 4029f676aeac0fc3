"""The manual lists the steps that are compiled, and no others."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from quickwood.importers.steps.tracing import CONTAINERS, LIBRARIES

PAGE = Path(__file__).parents[3] / "docs/reference/pipeline-steps.md"
HEADINGS = {"sklearn": "scikit-learn", "feature_engine": "feature-engine"}


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_manual_lists_each_librarys_steps(library):
    section = PAGE.read_text().split(f"\n## {HEADINGS.get(library, library)}\n")[1].split("\n## ")[0]
    listed = [name for row in section.splitlines() if row[:1] == "|" for name in re.findall(r"`(\w+)`", row)]
    readers = import_module(f"quickwood.importers.steps.{LIBRARIES[library]}").READERS
    assert sorted(listed) == sorted([*readers, *(CONTAINERS if library == "sklearn" else ())])
