"""Turns Python functions of `Expr` into functions of PyTorch tensors.

A function is traced into a program once for each combination of types, shapes and strides. Later
calls find the prepared kernels in a cache and pass them addresses, so that they cost about as much
as PyTorch's own ops. Nothing here knows of autograd.
"""

import ctypes
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from treefold import Expr, ProgramBuilder
from treefold._core.launcher import Launcher
from treefold.torch._rule import Unsupported

Operand: TypeAlias = "Tensor | float"
Shape: TypeAlias = tuple[int, ...]

# All that a kernel depends on: the dtype, shape, strides, address modulo 16, and the number of the
# GPU or -1. It is a plain tuple since each call makes and hashes one for each tensor.
_Layout: TypeAlias = tuple[Any, Shape, Shape, int, int]

_KERNELS_KEPT = 8192

# A GPU computes the last few elements twice unless they fill a vector. That is harmless unless the
# result is also an input.
_IN_PLACE_MULTIPLE = 64


def working_type(dtype: torch.dtype) -> torch.dtype:
    """The float type in which arithmetic on `dtype` is done."""
    return torch.float64 if dtype is torch.float64 else torch.float32


def widened(x: Expr) -> Expr:
    """`x` in its working type."""
    return x.cast("float64" if x.dtype == "float64" else "float32")


def is_integral(*operands: "Operand | None") -> bool:
    """Whether all of them that are given are integers or bools."""
    return not any(
        x.dtype.is_floating_point or x.dtype.is_complex
        if isinstance(x, Tensor)
        else isinstance(x, float | complex)
        for x in operands
    )


def scalar(value: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A number as an input of a kernel. As a constant, each new value would compile another one."""
    if dtype is torch.float32:
        value = ctypes.c_float(value).value  # PyTorch refuses to round to infinity.
    if device.type == "cpu":
        return _kept_scalar(value, repr(value), dtype, device, 0)
    if torch.cuda.is_current_stream_capturing():  # A graph outlives the cache's entries.
        return torch.full((), value, dtype=dtype, device=device)
    stream = torch._C._cuda_getCurrentRawStream(device.index)
    return _kept_scalar(value, repr(value), dtype, device, stream)


@functools.lru_cache(maxsize=256)
def _kept_scalar(
    value: float, text: str, dtype: torch.dtype, device: torch.device, stream: int
) -> Tensor:
    """`text` tells -0 from 0. Only `stream` is sure to see the value written."""
    return torch.full((), value, dtype=dtype, device=device)


def _layout_of(x: Tensor) -> _Layout:
    return x.dtype, x.shape, x.stride(), x.data_ptr() & 15, x.get_device()


def _dense_strides(shape: Shape, order: Sequence[int]) -> Shape:
    """`order` lists the axes from the outermost in memory to the innermost."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


class _Kernel:
    """A traced function that is prepared for the layouts of its inputs."""

    def __init__(
        self,
        trace: Callable[..., Expr | tuple[Expr, ...]],
        layouts: Sequence[_Layout],
        threads: int,
        order: Sequence[int] | None = None,
    ) -> None:
        """With `order`, axis i of the program's results is axis `order[i]` of the tensors."""
        devices = {_device_of(layout[4]) for layout in layouts}
        if len(devices) > 1:
            found = " and ".join(sorted(map(str, devices)))
            raise RuntimeError(f"Expected all tensors to be on the same device, but found {found}")
        (self.device,) = devices
        self._gpu = self.device.index
        if complex_types := [layout[0] for layout in layouts if layout[0].is_complex]:
            raise Unsupported(f"for {complex_types[0]}")

        builder = ProgramBuilder()
        inputs = [builder.input(f"x{i}", layout[0], layout[1]) for i, layout in enumerate(layouts)]
        try:
            traced = trace(*inputs)
        except (TypeError, ValueError) as error:  # PyTorch's callers expect its kind of error.
            raise RuntimeError(str(error)) from None
        results = traced if isinstance(traced, tuple) else (traced,)
        for i, result in enumerate(results):
            builder.output(f"y{i}", result)
        places = [(layout[3], layout[2]) for layout in layouts]
        self._launcher = Launcher(builder.build(), places, self.device, threads)
        self._workspace_bytes = self._launcher.workspace_bytes

        self.results: list[_Layout] = []
        for result in results:
            axes = range(len(result.shape)) if order is None else order
            shape = tuple(length for _, length in sorted(zip(axes, result.shape, strict=True)))
            dtype = getattr(torch, result.dtype)
            self.results.append((dtype, shape, _dense_strides(shape, axes), 0, layouts[0][4]))

    def __call__(self, inputs: Iterable[Tensor], out: "Tensor | None" = None) -> Any:
        """Gives the result, or a tuple if there are several."""
        device = self.device
        results = (
            [
                torch.empty_strided(shape, strides, dtype=dtype, device=device)
                for dtype, shape, strides, _, _ in self.results
            ]
            if out is None
            else [out]
        )
        address = 0
        if self._workspace_bytes:
            workspace = torch.empty(self._workspace_bytes, dtype=torch.uint8, device=device)
            address = workspace.data_ptr()
        stream = 0 if self._gpu is None else torch._C._cuda_getCurrentRawStream(self._gpu)
        self._launcher.run([x.data_ptr() for x in (*inputs, *results)], address, stream)
        return results[0] if len(results) == 1 else tuple(results)


def _device_of(number: int) -> torch.device:
    return torch.device("cpu") if number < 0 else torch.device("cuda", number)


def formula(trace: Callable[..., Expr | tuple[Expr, ...]]) -> Callable[..., Any]:
    """Makes a function of tensors, or None for them, whose results are row-major.

    Keyword arguments reach `trace` as they are, and each new value prepares another kernel.
    """

    @functools.wraps(trace)
    def call(*tensors: "Tensor | None", **constants: object) -> Any:
        layouts = tuple([None if x is None else _layout_of(x) for x in tensors])
        kernel = _formula_kernel(trace, layouts, tuple(constants.items()), torch.get_num_threads())
        return kernel([x for x in tensors if x is not None])

    return call


@functools.lru_cache(maxsize=_KERNELS_KEPT)
def _formula_kernel(
    trace: Callable[..., Expr | tuple[Expr, ...]],
    layouts: tuple[_Layout | None, ...],
    constants: tuple[tuple[str, object], ...],
    threads: int,
) -> _Kernel:
    def with_gaps(*inputs: Expr) -> Expr | tuple[Expr, ...]:
        given = iter(inputs)
        return trace(*(layout and next(given) for layout in layouts), **dict(constants))

    return _Kernel(with_gaps, [layout for layout in layouts if layout], threads)


def elementwise(trace: Callable[..., Expr]) -> Callable[..., Tensor]:
    """Makes an element-wise function of tensors and numbers, with a float result.

    The result has the type and the order of axes that PyTorch would give it, unless `dtype` names
    another type. `trace` gets each operand in the working type, and its result is rounded once.
    The function writes to `out` and returns it if it can, and otherwise returns a new tensor.
    """

    def call(*operands: Operand, out: "Tensor | None" = None, dtype: Any = None) -> Tensor:
        layouts = tuple([_layout_of(x) if isinstance(x, Tensor) else type(x) for x in operands])
        kernel, numbers, working = _elementwise_kernel(
            trace, layouts, dtype, torch.get_default_dtype(), torch.get_num_threads()
        )
        inputs: list[Any] = list(operands)
        for i in numbers:
            inputs[i] = scalar(float(inputs[i]), working, kernel.device)
        return kernel(inputs, out if out is not None and _can_write(kernel, inputs, out) else None)

    return call


def _can_write(kernel: _Kernel, inputs: Sequence[Tensor], out: Tensor) -> bool:
    return (
        _layout_of(out) == kernel.results[0]
        and out.numel() % _IN_PLACE_MULTIPLE == 0
        and all(x is out or not torch._C._is_alias_of(x, out) for x in inputs)
    )


@functools.lru_cache(maxsize=_KERNELS_KEPT)
def _elementwise_kernel(
    trace: Callable[..., Expr],
    operands: tuple[_Layout | type, ...],
    dtype: Any,
    default: torch.dtype,
    threads: int,
) -> tuple[_Kernel, list[int], torch.dtype]:
    """The kernel, the operands that it takes through `scalar`, and the working type."""
    tensors = [x for x in operands if isinstance(x, tuple)]
    if complex in operands:
        raise Unsupported("for complex numbers")
    promoted = _promoted_float(tensors, default)
    working = working_type(promoted)
    device = max((x[4] for x in tensors), default=-1)
    try:
        shape = np.broadcast_shapes(*(x[1] for x in tensors))
    except ValueError as error:
        raise RuntimeError(str(error)) from None
    order = _memory_order(tensors, shape)

    layouts: list[_Layout] = []
    numbers = []
    for i, x in enumerate(operands):
        # As in PyTorch, a CPU tensor without axes may stand beside tensors on a GPU.
        if not isinstance(x, tuple) or (x[4] == -1 != device and not x[1]):
            numbers.append(i)
            layouts.append((working, (), (), 0, device))
            continue
        missing = len(shape) - len(x[1])
        lengths, strides = (1,) * missing + tuple(x[1]), (0,) * missing + x[2]
        layouts.append(
            (x[0], tuple(lengths[a] for a in order), tuple(strides[a] for a in order), *x[3:])
        )

    def rounded_once(*inputs: Expr) -> Expr:
        return trace(*(x.cast(working) for x in inputs)).cast(dtype or promoted)

    return _Kernel(rounded_once, layouts, threads, order), numbers, working


def _promoted_float(tensors: Sequence[_Layout], default: torch.dtype) -> torch.dtype:
    """PyTorch's rule: tensors with axes decide, and only failing that those without."""
    floats = [x for x in tensors if x[0].is_floating_point]
    deciding = [x[0] for x in floats if x[1]] or [x[0] for x in floats] or [default]
    return functools.reduce(torch.promote_types, deciding)


def _memory_order(tensors: Sequence[_Layout], shape: Shape) -> list[int]:
    """The axes, outermost first, as they lie in the first tensor that is not broadcast."""
    order = list(range(len(shape)))
    long_axes = [axis for axis in order if shape[axis] > 1]
    for _, lengths, strides, _, _ in tensors:
        if lengths == shape and all(strides[axis] for axis in long_axes):
            by_stride = sorted(long_axes, key=strides.__getitem__, reverse=True)
            for place, axis in zip(long_axes, by_stride, strict=True):
                order[place] = axis
            break
    return order
