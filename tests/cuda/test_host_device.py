"""The host device catches each mistake that it claims to, shown on kernels of a few lines."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from quickwood.errors import DeviceError
from tests.cuda.host_compilers import Sanitized, Watched
from tests.cuda.host_memory import POISON, DeviceFault

SOURCE = """
extern "C" __global__ void reverse(int* values, long long shift) {
    int* tile = (int*)shared_memory();
    int* own = values + blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = *own;
    __syncthreads();
    own[shift] = tile[blockDim.x - 1 - threadIdx.x];
}
extern "C" __global__ void diverge(int* values, long long) {
    if (threadIdx.x) __syncthreads();
}
extern "C" __global__ void read_shared(int* values, long long offset) {
    values[blockIdx.x * blockDim.x + threadIdx.x] = *(int*)(shared_memory() + offset);
}
extern "C" __global__ void count_blocks(int* values, long long) {
    if (threadIdx.x == 0) ++*values;
}
"""
NAMES = ["reverse", "diverge", "read_shared", "count_blocks"]
VALUES = np.arange(8, dtype=np.int32)
REVERSED = [3, 2, 1, 0, 7, 6, 5, 4]


@pytest.fixture
def stream(host_device):
    with host_device.selected():
        yield host_device.new_stream()


@pytest.fixture
def run(host_device, stream):
    def run(name, number=0, grid=(2, 1), threads=4, shared_bytes=16):
        memory, result = host_device.allocate(VALUES.nbytes), np.empty_like(VALUES)
        kernel = host_device.compile(SOURCE, NAMES)[name]
        stream.copy_in(memory.address, VALUES)
        try:
            stream.launch(kernel, grid, threads, shared_bytes, [memory.address, number])
            stream.copy_out(result, memory.address)
        finally:
            stream.synchronize()
        return result

    return run


def test_threads_meet_at_barriers(run):
    assert_array_equal(run("reverse"), REVERSED)


def test_fresh_memory_is_poisoned(host_device, stream, run):
    memory, found = host_device.allocate(5), np.zeros(5, np.uint8)
    stream.copy_out(found, memory.address)
    stream.synchronize()
    assert {*found, *host_device.allocate_pinned(5), *run("read_shared").view(np.uint8)} == {POISON}


def test_watched_kernels_and_copies_may_read_only_what_was_written(host_device, build_folder, stream, run):
    host_device.compiler = Watched(build_folder)
    assert_array_equal(run("reverse"), REVERSED)
    memory = host_device.allocate(8)
    stream.clear(memory.address, 2)
    stream.launch(host_device.compile(SOURCE, NAMES)["count_blocks"], (1, 1), 1, 0, [memory.address, 0])
    with pytest.raises(DeviceFault, match="count_blocks read byte 2 of argument 0, which was never written"):
        stream.synchronize()
    stream.copy_out(np.zeros(8, np.uint8), memory.address)
    with pytest.raises(DeviceFault, match="a copy of 8 bytes read memory that was never written"):
        stream.synchronize()


def test_work_waits_for_its_own_stream(host_device, stream):
    memory, found = host_device.allocate(4), np.ones(4, np.uint8)
    stream.clear(memory.address, 4)
    stream.copy_out(found, memory.address)
    host_device.new_stream().synchronize()
    assert found.all()
    stream.synchronize()
    assert not found.any()


@pytest.mark.parametrize(
    ("name", "launch", "fault"),
    [
        ("reverse", {"threads": 1025}, "1025 threads"),
        ("reverse", {"grid": (0, 1)}, "a grid of"),
        ("reverse", {"grid": (1, 65536)}, "a grid of"),
        ("reverse", {"shared_bytes": 228 * 1024}, "bytes of shared memory"),
        ("reverse", {"shared_bytes": 12}, "past its shared memory"),
        ("reverse", {"number": 1}, "outside its memory"),
        ("diverge", {}, "the same barrier"),
    ],
)
def test_bad_launches_are_caught_and_spoil_no_later_one(run, name, launch, fault):
    with pytest.raises(DeviceFault, match=fault):
        run(name, **launch)
    assert_array_equal(run("reverse"), REVERSED)


def test_copies_must_lie_within_live_memory(host_device, stream):
    memory = host_device.allocate(VALUES.nbytes)
    address = memory.address
    with pytest.raises(DeviceFault, match="outside live device memory"):
        stream.copy_in(address + 1, VALUES)
    del memory
    with pytest.raises(DeviceFault, match="outside live device memory"):
        stream.copy_in(address, VALUES)


@pytest.mark.parametrize("kind", ["device", "pinned"])
def test_memory_must_outlive_the_work_that_uses_it(host_device, stream, kind):
    held = {"device": host_device.allocate(4), "pinned": host_device.allocate_pinned(4)}
    stream.copy_in(held["device"].address, held["pinned"])
    del held[kind]
    with pytest.raises(DeviceFault, match=f"{kind} memory was freed while queued work"):
        stream.synchronize()


def test_capacity_is_enforced_and_the_peak_recorded(host_device, stream):
    host_device.memory.capacity = 100
    memory = host_device.allocate(60)
    with pytest.raises(DeviceError, match="out of memory"):
        host_device.allocate(60)
    del memory
    host_device.allocate(70)
    assert (host_device.memory.used, host_device.memory.peak) == (0, 70)


def test_the_device_must_be_selected(host_device):
    with pytest.raises(DeviceFault, match="without being selected"):
        host_device.allocate(4)


@pytest.mark.parametrize(
    ("sanitizers", "name", "number", "report"),
    [
        ("thread", "count_blocks", 0, "data race"),
        ("address,undefined", "read_shared", 16, "heap-buffer-overflow"),
        ("address,undefined", "read_shared", 2, "misaligned address"),
    ],
)
def test_sanitizers_see_what_fibers_miss(host_device, build_folder, run, sanitizers, name, number, report):
    run(name, number)
    host_device.compiler = Sanitized(build_folder, sanitizers)
    assert_array_equal(run("reverse"), REVERSED)
    with pytest.raises(DeviceFault, match=report):
        run(name, number)
