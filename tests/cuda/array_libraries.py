"""The few things that tests do with a user's arrays on the device, in each library.

`upload` returns an array that is filled only after a delay on the library's stream. Whatever reads it on
another stream finds other values. `described` hides an array behind `__cuda_array_interface__`.
"""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests.cuda.host_arrays import DeviceArray
from tests.cuda.host_device import HostStream

DELAY_CYCLES = 50_000_000  # Some 30 ms: far longer than a warm call takes to queue its work.


class HostArrays:
    name = "host"
    has_negative_strides = True

    def __init__(self, device):
        self._device, self._stream = device, HostStream(device, is_users=True)

    def working(self):
        return nullcontext()

    def upload(self, values):
        array = DeviceArray.empty(self._device, self._stream, values.shape, values.dtype, counted=False)
        self._device.memory.find(array.contents.ctypes.data).is_written.fill(True)
        with self._device.selected():
            self._stream.enqueue(partial(np.copyto, array.contents, values.copy()))
        return array

    def download(self, array):
        assert isinstance(array, DeviceArray)
        with self._device.selected():
            self._stream.synchronize()
        return array.contents.copy()

    def described(self, array):
        return SimpleNamespace(**vars(array), __cuda_array_interface__={"shape": array.shape})

    def pinned(self, values):
        with self._device.selected():
            copy = self._device.allocate_pinned(values.nbytes).view(values.dtype).reshape(values.shape)
        copy[...] = values
        return copy


class CupyArrays:
    name = "cupy"
    has_negative_strides = True

    def __init__(self, _):
        import cupy

        self._cupy, self._stream = cupy, cupy.cuda.Stream(non_blocking=True)
        self._delay = cupy.RawKernel(
            'extern "C" __global__ void delay() {'
            f"    for (long long end = clock64() + {DELAY_CYCLES}; clock64() < end;) {{}}"
            "}",
            "delay",
        )

    def working(self):
        return self._stream

    def upload(self, values):
        staged = self._cupy.asarray(np.ascontiguousarray(values))
        array = self._cupy.zeros_like(staged)
        self._stream.synchronize()
        self._delay((1,), (1,), ())
        array[...] = staged
        return array

    def download(self, array):
        assert isinstance(array, self._cupy.ndarray)
        return array.get()

    def described(self, array):
        return SimpleNamespace(owner=array, __cuda_array_interface__=array.__cuda_array_interface__)

    def pinned(self, values):
        import cupyx

        copy = cupyx.empty_pinned(values.shape, values.dtype)
        copy[...] = values
        return copy


class TorchArrays:
    name = "torch"
    has_negative_strides = False

    def __init__(self, _):
        import torch

        self._torch, self._stream = torch, torch.cuda.Stream()

    def working(self):
        return self._torch.cuda.stream(self._stream)

    def upload(self, values):
        staged = self._torch.from_numpy(values.copy()).cuda()
        array = self._torch.zeros_like(staged)
        self._stream.synchronize()
        self._torch.cuda._sleep(DELAY_CYCLES)
        return array.copy_(staged)

    def download(self, array):
        assert isinstance(array, self._torch.Tensor)
        assert array.is_cuda
        return array.cpu().numpy()

    def pinned(self, values):
        return self._torch.from_numpy(values.copy()).pin_memory().numpy()
