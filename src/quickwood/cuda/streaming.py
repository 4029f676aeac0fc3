"""Rows from the host, a chunk at a time. While one stream computes, the others copy.

Each stream has a *slot*: a pinned buffer and a device buffer, both laid out as input, margin, the suspect
flag and output; the device's has scratch after those. Memory therefore does not grow with the batch.

One thread fills pinned memory several times more slowly than the bus empties it, so each slot gets a thread
of its own. Rows that are pinned already need no filling, and one thread keeps all the streams busy.
"""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import accumulate, cycle

from quickwood.cuda.device import Device
from quickwood.cuda.plan import LaunchSettings
from quickwood.cuda.runner import ALIGNMENT, Addresses, DeviceRows, Runner
from quickwood.forest import Ensemble, Output, Rows
from quickwood.forest.arrays import Array
from quickwood.jit.blob import round_up
from quickwood.system.threads import share

LEAST_CHUNK_BYTES = 2**21  # A smaller batch gains less from a second stream than the stream costs.


class Slot:
    def __init__(self, device: Device, pinned_bytes: int, device_bytes: int) -> None:
        self.memory, self.device_bytes = device.allocate(device_bytes), device_bytes
        self.pinned, self.stream = device.allocate_pinned(pinned_bytes), device.new_stream()


def chunk_rows(runner: Runner, output: Output, row_bytes: int, settings: LaunchSettings) -> int:
    """Return the most rows that fit a chunk, with their scratch. It is at least one."""
    fits, too_many = 1, settings.chunk_bytes // max(row_bytes, 1) + 1
    if (too_many - 1) * row_bytes + runner.scratch_bytes(output, too_many - 1) <= settings.chunk_bytes:
        return max(too_many - 1, 1)
    while too_many - fits > 1:
        middle = (fits + too_many) // 2
        if middle * row_bytes + runner.scratch_bytes(output, middle) <= settings.chunk_bytes:
            fits = middle
        else:
            too_many = middle
    return fits


class Streamer:
    def __init__(
        self, forest: Ensemble, runner: Runner, device: Device, settings: LaunchSettings, n_threads: int
    ) -> None:
        self._forest, self._runner, self._device, self._settings = forest, runner, device, settings
        self._n_threads = n_threads
        self._idle: list[Slot] = []  # A call takes the slots that it uses, so threads never share one.

    def run(
        self, output: Output, rows: Rows, margin: Array | None, deliver: Callable[[slice, Array], None]
    ) -> None:
        """Pass each chunk's results to `deliver`, in any order and from any thread."""
        forest, runner, settings = self._forest, self._runner, self._settings
        width = rows.width_for(forest)
        margin_bytes = 0 if margin is None else forest.n_outputs * forest.score_dtype.itemsize
        dtype, row_shape = forest.dtype_of(output), forest.row_shape_of(output)
        input_bytes, out_bytes = width * rows.dtype.itemsize, forest.width_of(output) * dtype.itemsize
        row_bytes = max(input_bytes + margin_bytes + out_bytes, 1)
        even_step = max(-(-rows.n_rows // settings.n_streams), -(-LEAST_CHUNK_BYTES // row_bytes))
        step = min(chunk_rows(runner, output, row_bytes, settings), even_step, rows.n_rows)
        sizes = step * input_bytes, step * margin_bytes, ALIGNMENT, step * out_bytes
        margin_at, suspect_at, out_at, scratch_at = accumulate(round_up(size, ALIGNMENT) for size in sizes)

        def submit(slot: Slot, chunk: slice) -> Array:
            block, base = rows.checked_block(forest, chunk.start, chunk.stop), slot.memory.address
            staged = self._stage(block, slot)
            if staged.size:
                slot.stream.copy_in(base, staged)
            if margin is not None:
                start = slot.pinned[margin_at : margin_at + len(block) * margin_bytes].view(
                    forest.score_dtype
                )
                start.reshape(len(block), -1)[:] = margin[chunk]
                slot.stream.copy_in(base + margin_at, start)
            slot.stream.clear(base + suspect_at, ALIGNMENT)
            on_device = DeviceRows(base, len(block), staged.strides, rows.dtype, rows.compact, rows.sparse)
            to = Addresses(
                base + out_at, base + scratch_at, base + suspect_at, margin_bytes and base + margin_at
            )
            runner.enqueue(slot.stream, output, on_device, to)
            slot.stream.copy_out(slot.pinned[suspect_at : out_at + len(block) * out_bytes], base + suspect_at)
            return staged

        def collect(slot: Slot, chunk: slice, staged: Array) -> None:
            slot.stream.synchronize()
            if slot.pinned[suspect_at]:
                runner.check_values(staged, rows, chunk.start)
            results = slot.pinned[out_at : out_at + len(staged) * out_bytes].view(dtype)
            deliver(chunk, results.reshape(len(staged), *row_shape))

        def work(own_starts: Iterator[int]) -> None:
            slots, in_flight = (
                [spare.pop() for _ in range(n_slots // n_threads)],
                deque[tuple[Slot, slice, Array]](),
            )
            with self._device.selected():
                try:
                    for slot, begin in zip(cycle(slots), own_starts):
                        chunk = slice(begin, min(begin + step, rows.n_rows))
                        in_flight.append((slot, chunk, submit(slot, chunk)))
                        if len(in_flight) == len(slots):
                            collect(*in_flight.popleft())
                    while in_flight:
                        collect(*in_flight.popleft())
                except BaseException:
                    for slot in slots:  # Queued work must not outlive the memory that it uses.
                        slot.stream.synchronize()
                    raise

        starts, device_bytes = range(0, rows.n_rows, step), scratch_at + runner.scratch_bytes(output, step)
        n_slots = min(settings.n_streams, len(starts))
        is_pinned = n_slots > 1 and rows.in_place and self._is_ready(rows.read(0, step))
        n_threads = 1 if is_pinned else min(self._n_threads, n_slots)
        if n_threads > 1:  # With one slot each, a thread's error is of its last chunk, as `share` expects.
            n_slots = n_threads
        taken = [self._take_slot(scratch_at, device_bytes) for _ in range(n_slots)]
        spare = taken.copy()
        share(work, starts, n_threads)
        self._idle += taken[: max(settings.n_streams - len(self._idle), 0)]

    def _take_slot(self, pinned_bytes: int, device_bytes: int) -> Slot:
        try:
            slot = self._idle.pop()
            if len(slot.pinned) >= pinned_bytes and slot.device_bytes >= device_bytes:
                return slot
            pinned_bytes, device_bytes = (
                max(pinned_bytes, len(slot.pinned)),
                max(device_bytes, slot.device_bytes),
            )
            del slot  # Free it before its replacement is made.
        except IndexError:
            pass
        return Slot(self._device, pinned_bytes, device_bytes)

    def _is_ready(self, block: Array) -> bool:
        return block.flags.forc and self._device.is_pinned(block)

    def _stage(self, block: Array, slot: Slot) -> Array:
        """Return the block in pinned, contiguous memory: itself, if it is already."""
        if self._is_ready(block):
            return block
        by_columns = abs(block.strides[0]) < abs(block.strides[1])
        staged = (
            slot.pinned[: block.nbytes]
            .view(block.dtype)
            .reshape(block.shape, order="F" if by_columns else "C")
        )
        staged[...] = block
        return staged
