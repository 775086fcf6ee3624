"""Inputs and clocks, for the CPU and for a CUDA device."""

import itertools
import math
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ml_dtypes
import numpy as np

import treefold
from bench.cases import Case, slices

Array = Any
Function = Callable[..., Any]
Operands = Sequence[Array]

MIN_ROTATION_BYTES = 400_000_000
MAX_INPUTS = 64
ALIGNMENT = 256
NAN_SPACING = 97

# What to make of standard normal values `x`, in a type whose greatest value is `top`.
VALUES: dict[str, Callable[[Array, float], Array]] = {
    "normal": lambda x, top: x,
    "zeros": lambda x, top: x * 0,
    "gradients": lambda x, top: (x / 8) ** 21,  # Most of their squares underflow in float32.
    "huge": lambda x, top: x * (top / 8),  # Their sums overflow, so every row needs scaling.
}


def input_count(size: int, rotation_bytes: int = MIN_ROTATION_BYTES) -> int:
    """How many inputs of `size` bytes calls take turns over, so that none is found in a cache."""
    return min(MAX_INPUTS, -(-rotation_bytes // size))


def _spacings(case: Case) -> list[int]:
    """The elements that each operand takes up in the pool."""
    unit = ALIGNMENT // case.numpy_dtype.itemsize
    return [-(-(math.prod(shape) + case.offset) // unit) * unit for shape in case.operand_shapes]


def _pool_of(case: Case) -> tuple[str, str]:
    return case.dtype, case.contents


def _inner_range(case: Case) -> tuple[int, int]:
    """The bounds, as `range` takes them, of an integer type without its two ends."""
    limits = np.iinfo(case.numpy_dtype)
    return limits.min + 1, limits.max


class Machine(ABC):
    """Cuts the inputs of every case from one pool of random values for each type.

    Floats are one of `VALUES`. Bools are false, and integers uniform but for the least and the
    greatest of their type, so that nothing can stop early. A case may instead ask for ones, or for
    a NaN in one element of every `NAN_SPACING`.
    """

    device: str

    def __init__(self, cases: Sequence[Case], values: str) -> None:
        self._cases = cases
        self._values = VALUES[values]
        self._pools: dict[tuple[str, str], Array] = {}
        info = next(each for each in treefold.devices() if each.device.startswith(self.device))
        self._rotation_bytes = max(MIN_ROTATION_BYTES, 3 * info.cache_bytes)

    def _input_count(self, case: Case) -> int:
        return 1 if case.is_cached else input_count(case.bytes_read, self._rotation_bytes)

    def inputs(self, case: Case, count: int | None = None) -> list[Operands]:
        if _pool_of(case) not in self._pools:
            alike = (each for each in self._cases if _pool_of(each) == _pool_of(case))
            size = max(sum(_spacings(each)) * self._input_count(each) for each in alike)
            pool = self._pools[_pool_of(case)] = self._random(case, size)
            if case.skips_nans:
                pool[::NAN_SPACING] = math.nan
            elif case.contents == "ones":
                pool[:] = 1
        starts = itertools.accumulate(itertools.cycle(_spacings(case)), initial=case.offset)
        return [
            [self._view(case, shape, next(starts)) for shape in case.operand_shapes]
            for _ in range(count or self._input_count(case))
        ]

    def _view(self, case: Case, shape: tuple[int, ...], start: int) -> Array:
        dense = self._pools[_pool_of(case)][start : start + math.prod(shape)].reshape(shape)
        sliced = dense[slices(case.ranges)]
        return self._permute(sliced, case.order) if case.order else sliced

    def _from_normal(self, case: Case, x: Array) -> Array:
        return self._values(x, float(ml_dtypes.finfo(case.numpy_dtype).max))

    @abstractmethod
    def _random(self, case: Case, size: int) -> Array: ...

    @abstractmethod
    def _permute(self, x: Array, order: tuple[int, ...]) -> Array: ...

    @abstractmethod
    def seconds(self, function: Function, inputs: Sequence[Operands]) -> float:
        """The median time of one call. The function has been called before."""


class Host(Machine):
    """NumPy arrays and the wall clock."""

    device = "cpu"

    def __init__(
        self, cases: Sequence[Case], seconds_per_case: float, values: str = "normal"
    ) -> None:
        super().__init__(cases, values)
        self._budget = seconds_per_case

    def _random(self, case: Case, size: int) -> Array:
        dtype = case.numpy_dtype
        memory = np.empty(size * dtype.itemsize + ALIGNMENT, np.uint8)
        pool = memory[-memory.ctypes.data % ALIGNMENT :][: size * dtype.itemsize].view(dtype)
        step = 1 << 20

        def fill(start: int) -> None:
            piece = pool[start : start + step]
            random = np.random.default_rng(start)
            if dtype.kind == "b":
                piece[:] = False
            elif dtype.kind in "iu":
                piece[:] = random.integers(*_inner_range(case), piece.size, dtype)
            else:
                piece[:] = random.standard_normal(piece.size, np.float32)
                piece[:] = self._from_normal(case, piece)

        with ThreadPoolExecutor() as threads:
            list(threads.map(fill, range(0, size, step)))
        return pool

    def _permute(self, x: Array, order: tuple[int, ...]) -> Array:
        return x.transpose(order)

    def seconds(self, function: Function, inputs: Sequence[Operands]) -> float:
        # The threads of the library that ran last may still be spinning.
        time.sleep(self._budget / 5)
        samples: list[float] = []
        spent = 0.0
        # The first call may fault in its result, so it should not be the only one.
        while spent < self._budget or (len(samples) < 5 and spent < max(5 * self._budget, 0.3)):
            operands = inputs[(len(samples) + 1) % len(inputs)]
            start = time.perf_counter()
            function(*operands)
            samples.append(time.perf_counter() - start)
            spent += samples[-1]
        return statistics.median(samples)


class Cuda(Machine):
    """PyTorch tensors, timed on the device."""

    device = "cuda"
    _MIN_CALLS = 4
    _REPLAYS = 7

    def __init__(self, cases: Sequence[Case], values: str = "normal") -> None:
        import torch

        super().__init__(cases, values)
        self._torch = torch
        torch.manual_seed(0)
        # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())

    def _random(self, case: Case, size: int) -> Array:
        pool = self._torch.zeros(size, dtype=getattr(self._torch, case.dtype), device="cuda")
        if pool.is_floating_point():
            pool = self._from_normal(case, pool.normal_())
        elif case.dtype != "bool":
            pool.random_(*_inner_range(case))
        self._torch.cuda.synchronize()
        return pool

    def _permute(self, x: Array, order: tuple[int, ...]) -> Array:
        return x.permute(order)

    def _calls(self, inputs: Sequence[Operands]) -> list[Operands]:
        return list(inputs) * -(-self._MIN_CALLS // len(inputs))

    def seconds(self, function: Function, inputs: Sequence[Operands]) -> float:
        calls = self._calls(inputs)
        # Each earlier graph has left a memory pool behind.
        if self._torch.cuda.memory_reserved() > self._torch.cuda.mem_get_info()[0] // 2:
            self._torch.cuda.empty_cache()
            # For about 3 ms for each GB that is freed, an H100 has a seventh less bandwidth.
            time.sleep(0.5)
        graph = self._torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            for operands in calls:
                function(*operands)
        finally:
            graph.capture_end()
        marks = [self._torch.cuda.Event(enable_timing=True) for _ in range(self._REPLAYS + 1)]
        for mark in marks:
            graph.replay()
            mark.record()
        marks[-1].synchronize()
        milliseconds = statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(marks))
        return milliseconds * 1e-3 / len(calls)

    def kernel_seconds(self, function: Function, inputs: Sequence[Operands]) -> float:
        """The median time for which any kernel of a call is running."""
        torch = self._torch
        calls = self._calls(inputs) * 2
        torch.cuda.synchronize()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for operands in calls:
                function(*operands)
            torch.cuda.synchronize()
        on_device = torch.autograd.DeviceType.CUDA
        spans = [event.time_range for event in profile.events() if event.device_type == on_device]
        per_call, odd = divmod(len(spans), len(calls))
        if odd or not per_call:
            raise RuntimeError(f"the profiler saw {len(spans)} kernels in {len(calls)} calls")
        # Kernels may overlap, so each counts only the time by which it outlasts those before it.
        microseconds, busy_until = [], -math.inf
        for span in sorted(spans, key=lambda span: span.start):
            microseconds.append(max(0.0, span.end - max(span.start, busy_until)))
            busy_until = max(busy_until, span.end)
        starts = range(0, len(spans), per_call)
        return statistics.median(sum(microseconds[at : at + per_call]) for at in starts) * 1e-6
