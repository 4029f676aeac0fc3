"""System tools that some tests need."""

import os
import shutil

import pytest


def require_tool(name: str) -> str:
    """Return the path of a program. Without it the test is skipped, except in CI, where it fails."""
    if path := shutil.which(name):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} is not installed, and CI must run this test: install it in .ci/run")
    pytest.skip(f"{name} is not installed")


def emulated(cpu: str | None) -> list[str]:
    """Return what to put before a command to run it on another x86-64 CPU, as qemu names them."""
    return [require_tool("qemu-x86_64"), "-cpu", f"{cpu},check=off"] if cpu else []
