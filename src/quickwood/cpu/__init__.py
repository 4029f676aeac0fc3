"""The CPU back end: its engines, the planner that picks among them, and threads."""

from quickwood.cpu.backend import Backend, CpuBackend
from quickwood.cpu.bolt.options import Bolt
from quickwood.cpu.composite import CpuComposite
from quickwood.cpu.shortcut import Shortcut
from quickwood.forest import Composite, Forest

__all__ = ["Backend", "Bolt", "CpuBackend", "Shortcut", "cpu_backend"]


def cpu_backend(forest: Forest | Composite, engine: str | Bolt, n_threads: int | None) -> Backend:
    if isinstance(forest, Composite):
        return CpuComposite(forest, engine, n_threads)
    return CpuBackend(forest, engine, n_threads)
