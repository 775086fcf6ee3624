"""PyTorch's tensors, and the test for whether autograd or a tracer must see a call."""

import functools
import importlib
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

from treefold._declarations import OPS, OPTIONS
from treefold._libraries.interface import Allocator, Fields, Library, Results, Shape, Stream
from treefold._types import Array

# No offset into a tensor is this large, so an address above it is no offset from null.
_SURELY_MEMORY = 1 << 40

# The ops whose tensors must have one type, which PyTorch's autocast therefore has to see.
AUTOCAST_OPS = frozenset(
    name
    for name, op in OPS.items()
    if op.gradient and any(OPTIONS[option].is_factor for option in op.parameters)
)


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
        if x.layout is not self.torch.strided:
            raise TypeError(f"cannot read a tensor of layout {x.layout}; pass x.to_dense()")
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
        if not (x.is_cpu or on_cuda):
            raise TypeError(f"cannot read a tensor on {x.device}")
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
