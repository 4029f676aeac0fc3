"""The suite runs on the host device, or on the first GPU if QUICKWOOD_TEST_GPU=1.

QUICKWOOD_TEST_GPU=rehearsal runs only the tests that a GPU would, on a host device with an H100's limits.
"""

import gc
import os

import pytest

from tests.cuda.array_libraries import CupyArrays, HostArrays, TorchArrays
from tests.cuda.host_compilers import Fibers
from tests.cuda.host_device import H100, LIMITS, HostDevice
from tests.system_tools import require_tool

ON_GPU = os.environ.get("QUICKWOOD_TEST_GPU") == "1"
REHEARSES = os.environ.get("QUICKWOOD_TEST_GPU") == "rehearsal"


@pytest.fixture(scope="session")
def build_folder(tmp_path_factory):
    """Parallel workers share it, so that each source is compiled once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cuda-on-host"
    folder.mkdir(exist_ok=True)
    return folder


def opened_on_host(monkeypatch, build_folder, limits):
    require_tool("g++")
    device = HostDevice(Fibers(build_folder), limits)
    monkeypatch.setattr("quickwood.cuda.backend.open_device", lambda index: device)
    yield device
    gc.collect(1)
    device.raise_faults()


@pytest.fixture
def host_device(monkeypatch, build_folder):
    """The device that `device="cuda"` opens, for tests that look inside it. They are skipped on a GPU."""
    if ON_GPU or REHEARSES:
        pytest.skip("needs the host device")
    yield from opened_on_host(monkeypatch, build_folder, LIMITS)


@pytest.fixture
def device(request, monkeypatch, build_folder):
    """Make `device="cuda"` work, wherever the suite runs."""
    if REHEARSES:
        yield from opened_on_host(monkeypatch, build_folder, H100)
    else:
        yield None if ON_GPU else request.getfixturevalue("host_device")


@pytest.fixture(params=[CupyArrays, TorchArrays] if ON_GPU else [HostArrays], ids=lambda kind: kind.name)
def arrays(request, device):
    """A library of arrays on the device, which is working on a stream of its own."""
    library = request.param(device)
    with library.working():
        yield library
