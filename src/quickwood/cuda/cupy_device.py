"""The one module that touches a GPU. It does so through CuPy."""

import hashlib
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from quickwood.cuda.device import Limits
from quickwood.cuda.source import COMPILER_OPTIONS
from quickwood.errors import DeviceError, InputError, option
from quickwood.forest.arrays import Array
from quickwood.system import cache as code_cache

OUT_OF_MEMORY, NOT_INITIALIZED = 2, 3  # In the runtime's numbering of errors, and in the driver's.
AFTER_FORK = "a process forked after the GPU was used cannot use it; start workers with 'spawn'"


@cache
def open_gpu(index: int) -> "CupyDevice":
    try:
        import cupy
    except ImportError as error:
        if error.name != "cupy":
            raise DeviceError(f"CuPy is installed, but cannot be imported: {error}") from error
        raise DeviceError(
            option("device", "cuda") + " needs CuPy: pip install 'quickwood[cuda13]', "
            "or 'quickwood[cuda12]' if nvidia-smi shows CUDA 12"
        ) from error
    try:
        n_devices = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        advice = _advice_without_gpu(cupy, error)
        raise DeviceError(
            f"no GPU can be used ({error}): {advice}, or use " + option("device", "cpu")
        ) from error
    if index >= n_devices:
        raise DeviceError(f"there is no cuda:{index}; this process sees {n_devices} GPUs, numbered from 0")
    return CupyDevice(cupy, index)


def _cuda_release(cupy: Any) -> int:
    """Return the major release that this CuPy was built for."""
    return int(cupy.cuda.runtime.runtimeGetVersion() // 1000)


def _advice_without_gpu(cupy: Any, error: RuntimeError) -> str:
    if getattr(error, "status", None) == NOT_INITIALIZED:
        return AFTER_FORK
    release = _cuda_release(cupy)
    if release > cupy.cuda.runtime.driverGetVersion() // 1000 == 12:
        return f"the driver is for CUDA 12, so {_change_to_cuda_12(release)}"
    return f"install an NVIDIA driver for CUDA {release} and check that nvidia-smi lists the card"


def _change_to_cuda_12(release: int) -> str:
    """CuPy loads the newest NVRTC that it finds, so that must go too."""
    return f"pip uninstall cupy-cuda{release}x nvidia-cuda-nvrtc and pip install 'quickwood[cuda12]'"


def _too_little_memory(index: int) -> DeviceError:
    elsewhere = (
        "choose another GPU with " + option("device", "cuda:N") + ", or use " + option("device", "cpu")
    )
    return DeviceError(f"cuda:{index} has too little free memory: free some, " + elsewhere)


class CupyDevice:
    def __init__(self, cupy: Any, index: int) -> None:
        self._cupy, self._index = cupy, index
        self._modules: dict[str, tuple[Any, dict[str, Any]]] = {}
        with self.selected():
            properties = cupy.cuda.runtime.getDeviceProperties(index)
        self._architecture: int = 10 * properties["major"] + properties["minor"]
        name = f"{properties['name'].decode()} (cuda:{index})"
        self.limits = Limits(name, properties["multiProcessorCount"], properties["sharedMemPerBlockOptin"])

    @contextmanager
    def selected(self) -> Iterator[None]:
        cuda = self._cupy.cuda
        try:
            with cuda.Device(self._index):
                yield
        except (
            cuda.memory.OutOfMemoryError,
            cuda.runtime.CUDARuntimeError,
            cuda.driver.CUDADriverError,
        ) as error:
            status = getattr(error, "status", OUT_OF_MEMORY)  # The pool's error has none.
            if status == OUT_OF_MEMORY:
                raise _too_little_memory(self._index) from error
            message = f"cuda:{self._index} failed: {error}"
            if status == NOT_INITIALIZED:
                message += f" ({AFTER_FORK})"
            raise DeviceError(message) from error

    def free_bytes(self) -> int:
        self._empty_pools()
        return int(self._cupy.cuda.runtime.memGetInfo()[0])

    def allocate(self, n_bytes: int) -> "_Memory":
        cuda = self._cupy.cuda
        try:
            return _Memory(cuda.Memory(n_bytes))
        except cuda.runtime.CUDARuntimeError as error:
            if error.status != OUT_OF_MEMORY:
                raise
        self._empty_pools()
        return _Memory(cuda.Memory(n_bytes))

    def _empty_pools(self) -> None:
        """CuPy and PyTorch keep the memory of dropped arrays, which the driver counts as used."""
        self._cupy.get_default_memory_pool().free_all_blocks()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()

    def allocate_pinned(self, n_bytes: int) -> Array:
        cuda = self._cupy.cuda  # Outside CuPy's pool, which would never give the pages back.
        return np.frombuffer(cuda.PinnedMemoryPointer(cuda.PinnedMemory(n_bytes), 0), np.uint8, n_bytes)

    def is_pinned(self, array: Array) -> bool:
        ends = array.ctypes.data, array.ctypes.data + array.nbytes - 1
        runtime = self._cupy.cuda.runtime
        kinds = (runtime.pointerGetAttributes(address).type for address in ends)
        return array.size > 0 and all(kind == runtime.memoryTypeHost for kind in kinds)

    def new_stream(self) -> "_Stream":
        return _Stream(self._cupy, self._cupy.cuda.Stream(non_blocking=True))

    def compile(self, source: str, names: Sequence[str]) -> dict[str, Any]:
        if source not in self._modules:
            cuda = self._cupy.cuda
            module = cuda.Module()
            module.load(self._cubin(source))
            kernels = {name: module.get_function(name) for name in names}
            attribute = cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            for kernel in kernels.values():
                cuda.driver.funcSetAttribute(kernel.ptr, attribute, self.limits.shared_bytes)
            self._modules[source] = module, kernels
        return self._modules[source][1]

    def _cubin(self, source: str) -> bytes:
        """Call NVRTC directly: CuPy's own front end adds an option that flushes subnormals to zero."""
        nvrtc = self._load_nvrtc()
        options = [*COMPILER_OPTIONS, f"--gpu-architecture=sm_{self._architecture}"]
        key = hashlib.sha256(repr((nvrtc.getVersion(), options, source)).encode()).hexdigest()
        if (cubin := code_cache.read(key)) is None:
            program = nvrtc.createProgram(source, "quickwood.cu", [], [])
            try:
                nvrtc.compileProgram(program, options)
                cubin = nvrtc.getCUBIN(program) + b"\0"  # CuPy drops the last byte, as if it ended a string.
                code_cache.write(key, cubin)
            except nvrtc.NVRTCError as error:
                advice = (
                    "use " + option("device", "cpu") + f", and report this:\n{nvrtc.getProgramLog(program)}"
                )
                raise DeviceError(f"NVRTC failed for sm_{self._architecture}; " + advice) from error
            finally:
                nvrtc.destroyProgram(program)
        return cubin

    def _load_nvrtc(self) -> Any:
        release = _cuda_release(self._cupy)
        try:
            from cupy_backends.cuda.libs import nvrtc

            major, minor = nvrtc.getVersion()
        except (ImportError, OSError, RuntimeError) as error:
            raise DeviceError(
                f"NVRTC cannot be loaded ({error}): pip install 'quickwood[cuda{release}]'"
            ) from error
        if major > self._cupy.cuda.runtime.driverGetVersion() // 1000:
            raise DeviceError(
                f"CuPy loaded NVRTC {major}.{minor}, whose code this driver is too old to run: update the "
                f"driver, or pip uninstall nvidia-cuda-nvrtc and pip install 'quickwood[cuda{release}]'"
            )
        known = nvrtc.getSupportedArchs()
        if self._architecture not in known:
            if self._architecture > min(known):
                advice = "pip install --upgrade nvidia-cuda-nvrtc" + "-cu12" * (major == 12) + ", or "
            else:
                advice = f"{_change_to_cuda_12(release)}, or " if major > 12 else ""
            raise DeviceError(
                f"NVRTC {major}.{minor} does not compile for {self.limits.name}, which is "
                f"sm_{self._architecture}: {advice}use " + option("device", "cpu")
            )
        return nvrtc

    def borrow(self, array: Any) -> "_Resident":
        cupy, torch = self._cupy, sys.modules.get("torch")
        if isinstance(array, cupy.ndarray):
            self._require_here(array.data.device_id)
            return _Resident(cupy, array)
        if torch and isinstance(array, torch.Tensor):
            self._require_here(array.device.index)
            return _TorchResident(cupy, torch, array)
        # Under either protocol CuPy first waits for the producer's work.
        if hasattr(array, "__dlpack_device__"):
            self._require_here(array.__dlpack_device__()[1])
            resident = _Resident(cupy, cupy.from_dlpack(array))
        elif array.__cuda_array_interface__.get("mask") is not None:
            raise InputError("the array on the GPU has a mask; fill its missing values with NaN")
        else:
            resident = _Resident(cupy, cupy.asarray(array))
        # The producer knows nothing of CuPy's stream, and may reuse the memory once the array is dropped.
        weakref.finalize(resident, resident.stream.synchronize)
        return resident

    def _require_here(self, index: int) -> None:
        if index != self._index:
            raise InputError(
                f"the input is on cuda:{index} and the model on cuda:{self._index}: move the input, "
                "or compile with " + option("device", f"cuda:{index}")
            )


class _Memory:
    def __init__(self, memory: Any) -> None:
        self._memory = memory  # Freeing it waits for the device, so no queued kernel loses it.
        self.address: int = memory.ptr


class _Stream:
    def __init__(self, cupy: Any, stream: Any) -> None:
        self._runtime, self._stream = cupy.cuda.runtime, stream

    def copy_in(self, address: int, source: Array) -> None:
        direction = self._runtime.memcpyHostToDevice
        self._runtime.memcpyAsync(address, source.ctypes.data, source.nbytes, direction, self._stream.ptr)

    def copy_out(self, destination: Array, address: int) -> None:
        direction = self._runtime.memcpyDeviceToHost
        self._runtime.memcpyAsync(
            destination.ctypes.data, address, destination.nbytes, direction, self._stream.ptr
        )

    def clear(self, address: int, n_bytes: int) -> None:
        self._runtime.memsetAsync(address, 0, n_bytes, self._stream.ptr)

    def launch(
        self, kernel: Any, grid: tuple[int, int], threads: int, shared_bytes: int, arguments: Sequence[int]
    ) -> None:
        kernel(
            grid, (threads,), tuple(map(np.int64, arguments)), shared_mem=shared_bytes, stream=self._stream
        )

    def synchronize(self) -> None:
        self._stream.synchronize()


class _Resident:
    """A CuPy array."""

    def __init__(self, cupy: Any, array: Any) -> None:
        self._library, self._array = cupy, array
        self.address: int = array.data.ptr
        self.shape: tuple[int, ...] = array.shape
        self.strides: tuple[int, ...] = array.strides
        self.dtype: np.dtype[Any] = array.dtype
        self.stream: Any = _Stream(cupy, cupy.cuda.get_current_stream())

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
        array = self._library.empty(shape, dtype)
        return array, array.data.ptr

    def to_host(self, begin: int, end: int) -> Array:
        return np.asarray(self._array[begin:end].get())


@dataclass(frozen=True)
class _ForeignStream:
    """The CUDA stream protocol, which only recent releases of PyTorch speak themselves."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class _TorchResident(_Resident):
    """A PyTorch tensor. PyTorch has a current stream and an allocator of its own."""

    def __init__(self, cupy: Any, torch: Any, tensor: Any) -> None:
        if tensor.layout != torch.strided:
            raise InputError(f"a tensor on the GPU must be dense, not {tensor.layout}")
        # A view may hold its values with the sign still to be changed.
        tensor = tensor.detach().resolve_neg()
        self._library, self._array = torch, tensor
        try:
            self.dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
        except TypeError:
            raise InputError(
                f"an array on the GPU must hold float32, float64 or integers, not {tensor.dtype}"
            ) from None
        self.address, self.shape = tensor.data_ptr(), tuple(tensor.shape)
        self.strides = tuple(stride * self.dtype.itemsize for stride in tensor.stride())
        current = _ForeignStream(torch.cuda.current_stream(tensor.device).cuda_stream)
        self.stream = _Stream(cupy, cupy.cuda.Stream.from_external(current))

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
        torch, device = self._library, self._array.device
        try:
            tensor = torch.empty(shape, dtype=getattr(torch, dtype.name), device=device)
        except torch.cuda.OutOfMemoryError as error:
            raise _too_little_memory(device.index) from error
        return tensor, tensor.data_ptr()

    def to_host(self, begin: int, end: int) -> Array:
        return np.asarray(self._array[begin:end].cpu().numpy())
