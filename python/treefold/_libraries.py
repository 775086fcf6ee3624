"""What the extension must know of each array library but NumPy, which it reads itself.

No library is imported here until one of its arrays has been passed in.
"""

import contextlib
import functools
import importlib
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from treefold import _array_likes
from treefold._declarations import OPS, OPTIONS
from treefold._types import Array, DTypeLike

Shape: TypeAlias = tuple[int, ...]

# The handle of a CUDA stream, and an object that keeps it alive.
Stream: TypeAlias = tuple[int, object]

# An array, its address, dtype, shape, strides in bytes, device and `Stream`.
Fields: TypeAlias = tuple[Array, int, DTypeLike, Shape, Shape, int, int, object]

# One function that makes an array, and one that gives its address.
Allocator: TypeAlias = tuple[Callable[[], Array], Callable[[Array], int]]

_DLPACK_CUDA_DEVICES = (2, 13)
_DLPACK_LEGACY_STREAM = 1

# No offset into a tensor is this large, so an address above it is no offset from null.
_SURELY_MEMORY = 1 << 40

# The ops whose tensors must have one type, which PyTorch's autocast therefore has to see.
AUTOCAST_OPS = frozenset(
    name
    for name, op in OPS.items()
    if op.gradient and any(OPTIONS[option].is_factor for option in op.parameters)
)


class Results:
    """How to make a library's arrays. A device is a CUDA device's number, or -1 for the host."""

    def current_stream(self, device: int) -> Stream:
        """Where to queue work now, for a call that is given no array."""
        return 0, None

    def allocator(self, device: int, shape: Shape, dtype: str) -> Allocator | None:
        """What makes dense arrays. None if the library lends no memory to write to."""
        return None

    def adopt(self, result: Any, dtype: str) -> Array:
        """An array for `result`, a DLPack object in Treefold's memory."""
        return result

    def are_plain(self, arrays: tuple[Array, ...]) -> bool:
        """Whether DLPack's exchange API may read all these arrays, once one has passed `source`."""
        return False


class Library:
    """How to read a library's arrays. This base takes whatever NumPy can convert."""

    def source(self, x: Array, write: bool) -> object:
        """`x` in a form that the extension reads, which also decides what makes the results.

        A NumPy array: NumPy.
        `Fields`, or an object with DLPack's exchange API: this library, which is also `Results`.
        A DLPack capsule: `results_like(x)`.
        """
        return _array_likes.as_output(x) if write else _array_likes.as_input(x, _check_item)

    def offer(self, x: Array, op: str) -> object:
        """`source` for an argument of the function `op`, or NotImplemented to `take_over`."""
        return self.source(x, False)

    def take_over(self, op: str, x: Array, options: dict[str, Any]) -> Any:
        """Makes a whole call. `options` are those that the caller gave, by the table's names."""
        raise NotImplementedError

    def memory(self, x: Array, write: bool) -> object:
        """`source` for a call that was taken over, and has come back to be computed."""
        return self.source(x, write)

    def note_write(self, x: Array) -> None:
        """Called once `x` has been used as an output."""


def _check_item(item: Array) -> None:
    """Raises if an array within a list would be refused on its own."""
    kind: type = type(item)
    library_of(kind).source(item, write=False)


class DLPack(Library):
    """Any other library that speaks DLPack. Its stream is unknown, so GPU calls synchronise."""

    def source(self, x: Array, write: bool) -> object:
        stream = _DLPACK_LEGACY_STREAM if _is_on_gpu(x) else None
        try:
            return x.__dlpack__(stream=stream, max_version=(1, 1), copy=False if write else None)
        except TypeError:  # A producer from before DLPack 1.
            return x.__dlpack__(stream=stream)
        except BufferError as error:
            if write:
                raise ValueError(f"this {type(x).__name__} cannot be an output: {error}") from error
            raise

    def results_like(self, x: Array) -> Results | None:
        """None stands for NumPy, whose own `from_dlpack` knows neither bfloat16 nor float8."""
        namespace = x.__array_namespace__() if hasattr(x, "__array_namespace__") else None
        if namespace is not None and namespace is not sys.modules.get("numpy"):
            return NamespaceResults(namespace)
        return Results() if _is_on_gpu(x) else None


def _is_on_gpu(x: Array) -> bool:
    return x.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES


class NamespaceResults(Results):
    """Results for a library that follows the array API standard."""

    def __init__(self, namespace: Any) -> None:
        self.namespace = namespace

    def adopt(self, result: Any, dtype: str) -> Array:
        return self.namespace.from_dlpack(result)


class Torch(Library, Results):
    def __init__(self, kind: type) -> None:
        torch: Any = sys.modules["torch"]
        self.torch = torch
        self.has_exchange_api = hasattr(kind, "__dlpack_c_exchange_api__")
        self.is_wrapper = getattr(kind, "__torch_dispatch__", None) is not (
            torch.Tensor.__torch_dispatch__
        )
        self.offer = self._make_offer()  # type: ignore[method-assign, assignment]

    def _make_offer(self) -> Callable[[Array, str], object]:
        """Every plain call pays for this function, so it is a closure, and asks little."""
        torch = self.torch
        is_grad_enabled = torch.is_grad_enabled
        forward_ad = torch.autograd.forward_ad
        is_jit_tracing = torch._C._is_tracing
        count_dispatch_modes = torch._C._len_torch_dispatch_stack
        has_function_mode = torch._C._is_torch_function_mode_enabled
        is_autocasting = torch._C._is_any_autocast_enabled
        is_wrapper, has_exchange_api = self.is_wrapper, self.has_exchange_api

        def offer(x: Array, op: str) -> object:
            if (
                is_wrapper
                or (x.requires_grad and is_grad_enabled())
                or forward_ad._current_level >= 0
                or is_jit_tracing()
                or count_dispatch_modes()
                or (has_function_mode() and self._has_early_dispatch_mode())
                or (op in AUTOCAST_OPS and is_autocasting())
            ):
                return NotImplemented
            try:
                if x.data_ptr() >= _SURELY_MEMORY and has_exchange_api and not x.is_neg():
                    return x
            except RuntimeError:  # It has no storage, as inside vmap.
                return NotImplemented
            if x.is_meta or torch._C._are_functorch_transforms_active():
                return NotImplemented
            return self.memory(x, False)

        return offer

    def take_over(self, op: str, x: Array, options: dict[str, Any]) -> Any:
        return importlib.import_module("treefold._torch_operators").take_over(op, x, options)

    def source(self, x: Array, write: bool) -> object:
        self._refuse_tracers()
        forward_ad = self.torch.autograd.forward_ad
        if (x.requires_grad and self.torch.is_grad_enabled()) or (
            forward_ad._current_level >= 0 and forward_ad.unpack_dual(x).tangent is not None
        ):
            what = "an output cannot have a gradient" if write else "this call has no gradient"
            raise RuntimeError(
                f"{what}, but this tensor requires one: "
                "pass x.detach(), or call under torch.no_grad()"
            )
        return self.memory(x, write)

    def memory(self, x: Array, write: bool) -> object:
        if self.is_wrapper:
            raise TypeError(
                f"a {type(x).__name__} is not plain memory; pass the tensor that it wraps"
            )
        if x.is_neg():
            if write:
                raise ValueError("cannot write to a lazily negated tensor")
            x = x.resolve_neg()
        if x._is_zerotensor():  # Autograd's zeros, which have no memory.
            if write:
                raise ValueError("cannot write to one of PyTorch's immutable zero tensors")
            x = self.torch.zeros((), dtype=x.dtype, device=x.device).expand(x.shape)
        # The extension refuses a null address, but an offset from null would pass for memory.
        if x.storage_offset() and not _has_memory(x):
            raise TypeError(f"this {type(x).__name__} has no memory")
        return x if self.has_exchange_api else self._fields(x)

    def are_plain(self, arrays: tuple[Array, ...]) -> bool:
        """The tests that `source` makes of each tensor, in loops that run no Python code."""
        torch, tensor = self.torch, self.torch.Tensor
        return (
            self.has_exchange_api
            and set(map(type, arrays)) <= {tensor, torch.nn.Parameter}
            and torch.autograd.forward_ad._current_level < 0
            and not torch._C._are_functorch_transforms_active()
            and not (torch.is_grad_enabled() and any(map(_requires_grad, arrays)))
            and not any(map(tensor.is_neg, arrays))
            and all(map(_has_memory, filter(tensor.storage_offset, arrays)))
        )

    def _has_early_dispatch_mode(self) -> bool:
        """Modes that run before the dispatcher are kept apart, and come with a function mode."""
        core = self.torch._C
        return bool(core._dispatch_tls_is_dispatch_key_included(core.DispatchKey.PreDispatch))

    def _refuse_tracers(self) -> None:
        """A tracer would record the allocation of a result, but not the kernel that fills it."""
        core = self.torch._C
        if core._is_tracing():
            raise RuntimeError("torch.jit.trace cannot record this Treefold call")
        if core._len_torch_dispatch_stack() or (
            core._is_torch_function_mode_enabled() and self._has_early_dispatch_mode()
        ):
            raise RuntimeError(
                "a PyTorch dispatch mode, such as that of make_fx, linearize or export, "
                "cannot record this Treefold call: make the call outside it"
            )

    def _fields(self, x: Array) -> Fields:
        """For PyTorch before 2.10."""
        on_cuda = x.is_cuda and self.torch.version.hip is None
        if x.layout is not self.torch.strided or not (x.is_cpu or on_cuda):
            raise TypeError(f"cannot read a tensor of layout {x.layout} on {x.device}")
        strides = tuple(stride * x.element_size() for stride in x.stride())
        device = x.get_device()
        return x, x.data_ptr(), x.dtype, x.shape, strides, device, *self._stream(device)

    def current_stream(self, device: int) -> Stream:
        self._refuse_tracers()
        return self._stream(device)

    def _stream(self, device: int) -> Stream:
        return 0 if device < 0 else self.torch.cuda.current_stream(device).cuda_stream, None

    @functools.lru_cache(maxsize=256)  # noqa: B019 - a Library lives as long as the process.
    def allocator(self, device: int, shape: Shape, dtype: str) -> Allocator:
        torch = self.torch
        kind = getattr(torch, dtype)
        strides = tuple(math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape)))
        place = torch.device("cpu" if device < 0 else f"cuda:{device}")
        # This has one overload, so its arguments parse in half the time of torch.empty's.
        anywhere = functools.partial(torch.empty_strided, shape, strides, dtype=kind, device=place)
        # What torch.compile's code allocates with: the same allocators, without the dispatcher.
        quick = getattr(torch._C._dynamo.guards, f"_empty_strided_{place.type}", None)
        if quick is None:
            return anywhere, torch.Tensor.data_ptr
        if device < 0:
            return functools.partial(quick, shape, strides, kind), torch.Tensor.data_ptr
        current = torch._C._cuda_getDevice
        return (
            lambda: quick(shape, strides, kind) if current() == device else anywhere(),
            torch.Tensor.data_ptr,
        )

    def adopt(self, result: Any, dtype: str) -> Array:
        return self.torch.from_dlpack(result)

    def note_write(self, x: Array) -> None:
        if not x.is_inference():
            self.torch.autograd.graph.increment_version(x)


_requires_grad = operator.attrgetter("requires_grad")


def _has_memory(tensor: Array) -> bool:
    """False if its storage was freed, as FSDP frees parameters, or is only a stand-in for one."""
    try:
        return tensor.untyped_storage().data_ptr() != 0 or tensor.numel() == 0
    except RuntimeError:
        return False


class CuPy(Library, Results):
    def __init__(self) -> None:
        self.cupy: Any = sys.modules["cupy"]
        if self.cupy.cuda.runtime.is_hip:
            raise RuntimeError("this CuPy is built for ROCm, and Treefold reads only CUDA memory")

    def source(self, x: Array, write: bool) -> Fields:
        device = x.data.device_id
        stream = self.cupy.cuda.get_current_stream(device)
        return x, x.data.ptr, x.dtype, x.shape, x.strides, device, stream.ptr, stream

    def current_stream(self, device: int) -> Stream:
        stream = self.cupy.cuda.get_current_stream(device)
        return stream.ptr, stream

    @functools.lru_cache(maxsize=256)  # noqa: B019 - a Library lives as long as the process.
    def allocator(self, device: int, shape: Shape, dtype: str) -> Allocator:
        on_current = functools.partial(self.cupy.ndarray, shape, numpy_dtype(dtype))
        current = self.cupy.cuda.runtime.getDevice

        def empty() -> Array:
            if current() == device:
                return on_current()
            with self.cupy.cuda.Device(device):
                return on_current()

        return empty, operator.attrgetter("data.ptr")


class Jax(DLPack):
    def __init__(self, kind: type) -> None:
        self.jax: Any = sys.modules["jax"]
        self.is_traced = issubclass(kind, self.jax.core.Tracer)

    def offer(self, x: Array, op: str) -> object:
        if self.is_traced or len(x.sharding.device_set) > 1:
            return NotImplemented
        return self._capsule(x)

    def take_over(self, op: str, x: Array, options: dict[str, Any]) -> Any:
        return importlib.import_module("treefold._jax_operators").take_over(op, x, options)

    def source(self, x: Array, write: bool) -> object:
        if self.is_traced:
            raise TypeError(
                "this Treefold call needs values, but this array is being traced by jit, vmap or "
                "grad: call it outside, or through jax.pure_callback"
            )
        if write:
            raise TypeError("a JAX array is immutable, so it cannot be an output")
        if len(x.sharding.device_set) > 1:
            raise ValueError(
                f"this JAX array is spread over {len(x.sharding.device_set)} devices: move it to "
                "one with jax.device_put, or give each shard to treefold.partial"
            )
        return self._capsule(x)

    def _capsule(self, x: Array) -> object:
        if x.is_deleted():
            raise RuntimeError("this JAX array has been deleted, or donated to a jitted function")
        return super().source(x, False)

    def results_like(self, x: Array) -> Results:
        (device,) = x.devices()
        return JaxResults(device, x.committed)


class JaxResults(Results):
    """As in JAX's own functions, a result is committed to its device only if the input was.

    One that is not can be combined with arrays on other devices.
    """

    def __init__(self, device: Any, committed: bool) -> None:
        self.jax: Any = sys.modules["jax"]
        self.device = device
        self.committed = committed

    def adopt(self, result: Any, dtype: str) -> Array:
        # The input was concrete. Inside jit, these steps would otherwise be traced.
        with self.jax.ensure_compile_time_eval():
            array = self._committed(result, dtype)
        if self.committed:
            return array
        # JAX has no function that takes the commitment back without a trip through the host.
        return type(array)(array.aval, array.sharding, [array], committed=False)

    def _committed(self, result: Any, dtype: str) -> Array:
        narrow = self.jax.dtypes.canonicalize_dtype(dtype)
        if narrow != dtype:
            return self.jax.device_put(self._narrowed(result, dtype, narrow), self.device)
        borrowed = self.jax.dlpack.from_dlpack(result)
        if self.device.platform == "cpu":
            return self.jax.device_put(borrowed, self.device)
        # JAX may release borrowed GPU memory while its own kernels still read it.
        return self.jax.device_put(borrowed, self.device, may_alias=False).block_until_ready()

    def _narrowed(self, result: Any, dtype: str, narrow: DTypeLike) -> Array:
        """A 64-bit result in the 32 bits that JAX allows, if nothing is lost."""
        if dtype != "float64":
            home = self.jax if hasattr(self.jax, "enable_x64") else self.jax.experimental
            with home.enable_x64(True):
                wide = self.jax.device_get(self.jax.dlpack.from_dlpack(result))
            narrowed = wide.astype(narrow)
            if (narrowed == wide).all():
                return narrowed
        raise OverflowError(
            f"the result needs {dtype}, which JAX would cut to {narrow}: "
            "enable jax_enable_x64, or ask for another type with dtype="
        )


class Dask(Library):
    """The ops give lazy results. Whatever else is given a Dask array computes it."""

    def offer(self, x: Array, op: str) -> object:
        is_lazy = op in OPS or op in ("segment_reduce", "reduce_many")
        return NotImplemented if is_lazy else self.source(x, False)

    def take_over(self, op: str, x: Array, options: dict[str, Any]) -> Any:
        return importlib.import_module("treefold._dask").take_over(op, x, options)


@functools.lru_cache(maxsize=64)
def library_of(kind: type) -> Library:
    """The library that reads arrays of this type."""
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__}
    if ("torch", "Tensor") in bases:
        return Torch(kind)
    if ("torch", "Proxy") in bases:
        raise RuntimeError("torch.fx cannot record a Treefold call")
    if ("cupy", "ndarray") in bases:
        return CuPy()
    if bases & {("jax", "Array"), ("jax", "Tracer"), ("jaxlib", "ArrayImpl")}:
        return Jax(kind)
    if ("dask", "Array") in bases:
        return Dask()
    if hasattr(kind, "__dlpack__") and ("numpy", "ndarray") not in bases:
        return DLPack()
    return Library()


def check_constant(name: str, value: object) -> None:
    """Raises if taking an array as a plain number would cut it off from its framework."""
    if getattr(value, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
        raise TypeError(
            f"`{name}` is a constant, but this tensor requires a gradient: to learn it, apply it "
            "to the input yourself; otherwise pass it detached"
        )
    if "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer):
        raise TypeError(
            f"`{name}` is a constant, but this array is being traced: compute it with Python's "
            "math, name it in static_argnames, or apply it to the input yourself"
        )


@functools.lru_cache(maxsize=64, typed=True)
def dtype_name(dtype: DTypeLike) -> str:
    """Treefold's name for a dtype of any library."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    import numpy  # torch.compile follows this statement, but not importlib.

    return str(numpy.dtype(dtype).name)


@functools.cache
def numpy_dtype(name: str) -> DTypeLike:
    """NumPy's dtype of that name. Those that NumPy lacks come from ml_dtypes."""
    numpy = importlib.import_module("numpy")
    with contextlib.suppress(TypeError):
        return numpy.dtype(name)
    try:
        return numpy.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise TypeError(f"NumPy has no {name}: install ml_dtypes, or give another dtype") from None
