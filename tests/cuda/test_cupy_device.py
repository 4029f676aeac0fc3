"""What a user is told when CuPy, the driver, the card or its memory is lacking. CuPy is a stand-in here."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

import quickwood as qw
from quickwood.cuda.cupy_device import open_gpu
from quickwood.errors import DeviceError
from tests.forests import random_forest

PROPERTIES = {
    "name": b"Card",
    "major": 9,
    "minor": 0,
    "multiProcessorCount": 2,
    "sharedMemPerBlockOptin": 2**16,
}


class StatusError(RuntimeError):
    """As CuPy's errors from the runtime and the driver are."""

    def __init__(self, status, text):
        super().__init__(text)
        self.status = status


class PoolError(MemoryError):
    """As CuPy's error from its memory pool is: without a status."""


@pytest.fixture(autouse=True)
def forget_devices():
    open_gpu.cache_clear()
    yield
    open_gpu.cache_clear()


@pytest.fixture
def runtime(monkeypatch):
    runtime = SimpleNamespace(
        CUDARuntimeError=StatusError,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda _: PROPERTIES,
        runtimeGetVersion=lambda: 13020,
    )
    cuda = SimpleNamespace(
        runtime=runtime,
        driver=SimpleNamespace(CUDADriverError=StatusError),
        memory=SimpleNamespace(OutOfMemoryError=PoolError),
        Device=nullcontext,
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    return runtime


def test_without_cupy_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(
        qw.QuickwoodError, match=r"needs CuPy: pip install 'quickwood\[cuda13]', or 'quickwood\[cuda12]'"
    ):
        qw.compile(random_forest(0), device="cuda")


def test_a_broken_cupy_is_not_called_absent(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('built for another NumPy')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with pytest.raises(DeviceError, match="is installed, but cannot be imported: built for another NumPy"):
        qw.compile(random_forest(0), device="cuda")


@pytest.mark.parametrize(
    ("status", "driver", "advice"),
    [
        (35, 0, "install an NVIDIA driver for CUDA 13"),
        (35, 12040, r"pip uninstall cupy-cuda13x nvidia-cuda-nvrtc and pip install 'quickwood\[cuda12]'"),
        (3, 13000, "start workers with 'spawn'"),
    ],
)
def test_without_a_usable_driver_the_cause_and_the_remedy_are_named(runtime, status, driver, advice):
    def count_devices():
        raise StatusError(status, "the cause")

    runtime.getDeviceCount, runtime.driverGetVersion = count_devices, lambda: driver
    with pytest.raises(DeviceError, match=rf"the cause.*{advice}.*device='cpu'"):
        qw.compile(random_forest(0), device="cuda")


def test_a_card_that_is_not_there_is_refused(runtime):
    assert "Card (cuda:0)" in str(qw.compile(random_forest(0), device="cuda").plan)
    with pytest.raises(DeviceError, match="there is no cuda:1"):
        qw.compile(random_forest(0), device="cuda:1")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (PoolError(), "too little free memory: free some"),
        (StatusError(2, "cudaErrorMemoryAllocation"), "too little free memory: free some"),
        (StatusError(3, "cudaErrorInitializationError"), "start workers with 'spawn'"),
        (StatusError(700, "cudaErrorIllegalAddress"), "cuda:0 failed: cudaErrorIllegalAddress$"),
    ],
)
def test_cupys_errors_become_refusals(runtime, error, message):
    with pytest.raises(DeviceError, match=message), open_gpu(0).selected():
        raise error


@pytest.mark.parametrize("pooled_bytes", [100, 10])
def test_the_pools_are_emptied_before_memory_is_called_short(runtime, monkeypatch, pooled_bytes):
    cupy, free = sys.modules["cupy"], [0]

    def allocate(n_bytes):
        if n_bytes > sum(free):
            raise StatusError(2, "cudaErrorMemoryAllocation")
        return SimpleNamespace(ptr=256)

    def empty():
        free.append(pooled_bytes)

    cupy.cuda.Memory, cupy.get_default_memory_pool = allocate, lambda: SimpleNamespace(free_all_blocks=empty)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(empty_cache=empty)))
    refusal = (
        pytest.raises(DeviceError, match="too little free memory") if pooled_bytes == 10 else nullcontext()
    )
    with refusal, open_gpu(0).selected():
        assert open_gpu(0).allocate(200).address == 256
