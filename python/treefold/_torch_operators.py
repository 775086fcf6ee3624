"""Registers each operator with PyTorch, as `torch.ops.treefold.NAME`.

A plain call never comes here. One does if autograd, a tracer, a transform or autocast must see it.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy
import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from treefold._declarations import OPTIONS
from treefold._libraries import as_numpy
from treefold._libraries.torch import AUTOCAST_OPS
from treefold._operators import (
    KINDS,
    OPERATORS,
    Operator,
    Tensors,
    by_result,
    call_batch,
    operator_named,
    specs_of,
    split_options,
)
from treefold._shapes import Settings
from treefold._types import Array

_core: Any = torch._C
_library = torch.library.Library("treefold", "DEF")

_SCHEMA_TYPES = {
    "axes": "int[1]",
    "bool": "bool",
    "dtype": "str",
    "float": "float",
    "int": "SymInt",
    "shape": "SymInt[]",
    "text": "str",
}


# ---- From a function to its operator. torch.compile traces this part. ----


def is_tensor(x: object) -> bool:
    return isinstance(x, torch.Tensor)


def _as_tensor(x: Array) -> Array:
    if not is_tensor(x):
        if torch.compiler.is_dynamo_compiling():  # It traces NumPy's arrays as tensors.
            return torch.as_tensor(numpy.asarray(x)).clone()
        return torch.tensor(as_numpy(x))
    if x.is_nested:
        raise TypeError(
            "cannot read a nested tensor: pad it, or give its values and offsets to segment_reduce"
        )
    return x


def take_over(op: str, x: Array, options: dict[str, Any]) -> Any:
    out = options.pop("out", None)
    operator = operator_named(op)
    return _deliver(_call(operator, *split_options(operator, x, options, _as_tensor)), out)


def stack(calls: list[Any], out: Any) -> Any:
    """Joins the results of several calls."""
    return _deliver(tuple(torch.stack(each) for each in by_result(calls)), out)


def _deliver(results: tuple[Array, ...], out: Any) -> Any:
    if out is not None:
        results = _copy_to(out if isinstance(out, tuple) else (out,), results)
    return results[0] if len(results) == 1 else results


def _copy_to(out: tuple[Array, ...], results: tuple[Array, ...]) -> tuple[Array, ...]:
    if len(out) != len(results):
        raise ValueError(f"`out` has {len(out)} tensors, but there are {len(results)} results")
    for target, result in zip(out, results, strict=True):
        if not is_tensor(target) or target.dtype != result.dtype:
            raise TypeError(f"`out` must be a tensor of {result.dtype}, like the result")
        if target.shape != result.shape:
            raise ValueError(f"`out` has shape {target.shape}, but the result has {result.shape}")
    return tuple(target.copy_(result) for target, result in zip(out, results, strict=True))


def _call(operator: Operator, tensors: Tensors, settings: Settings) -> tuple[Array, ...]:
    if torch.compiler.is_dynamo_compiling() or _is_watched(operator, tensors):
        return _dispatch(operator, tensors, settings)
    # Only autograd cares, so the dispatcher's round trips through Python can be saved.
    return _through_autograd(operator, None, tensors, settings)


def _dispatch(operator: Operator, tensors: Tensors, settings: Settings) -> tuple[Array, ...]:
    return _unpadded(
        getattr(torch.ops.treefold, operator.name).default(**tensors, **settings), settings
    )


def _is_watched(operator: Operator, tensors: Tensors) -> bool:
    return bool(
        _core._len_torch_dispatch_stack()
        or _core._is_torch_function_mode_enabled()
        or _core._are_functorch_transforms_active()
        or _core._is_tracing()
        or (operator.name in AUTOCAST_OPS and _core._is_any_autocast_enabled())
        or any(
            type(x) not in (torch.Tensor, torch.nn.Parameter)
            or x.is_meta
            or not _core._has_storage(x)
            for x in tensors.values()
        )
    )


# ---- Schemas ----


def _schema(operator: Operator) -> str:
    """An argument that is None is one that the caller did not give."""
    arguments = [f"Tensor? {name}=None" for name in operator.tensors]
    if operator.tensors[0] == "x":
        arguments[0] = "Tensor x"
    arguments += [f"{_SCHEMA_TYPES[KINDS[name]]}? {name}=None" for name in operator.settings]
    results = ", ".join(["Tensor"] * operator.most_results)
    return f"{operator.name}({', '.join(arguments)}) -> ({results})"


def _named(operator: Operator, arguments: Sequence[Any]) -> tuple[Tensors, Settings]:
    """The dispatcher passes arguments by position, without the defaults at their end."""
    tensors = zip(operator.tensors, arguments, strict=False)
    settings = zip(operator.settings, arguments[len(operator.tensors) :], strict=False)
    return (
        {name: value for name, value in tensors if value is not None},
        {name: value for name, value in settings if value is not None},
    )


def _padded(operator: Operator, results: Sequence[Array]) -> Any:
    """A schema has a fixed number of results, so empty ones follow the wanted gradients."""
    missing = range(operator.most_results - len(results))
    padded = (*results, *(results[0].new_empty(0) for _ in missing))
    return padded if len(padded) > 1 else padded[0]


def _unpadded(results: Any, settings: Settings) -> tuple[Array, ...]:
    if not isinstance(results, tuple):
        return (results,)
    return results[: settings["wrt"].count(",") + 1] if "wrt" in settings else results


# ---- Kernels. Each takes a call by name, and gives its results without padding. ----


def _compute(operator: Operator, tensors: Tensors, settings: Settings) -> Sequence[Array]:
    if "x" not in tensors:
        shape, dtype = settings["x_shape"], getattr(torch, settings["x_dtype"])
        device = next(iter(tensors.values())).device
        stand_in = torch.empty_strided(shape, [0] * len(shape), dtype=dtype, device=device)
        tensors = {**tensors, "x": stand_in}
    return operator.run(tensors, settings)


def _fake(operator: Operator, tensors: Tensors, settings: Settings) -> Sequence[Array]:
    first = next(iter(tensors.values()))
    results = operator.results(specs_of(tensors), settings)
    return [first.new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in results]


def _autocast(
    device: str, key: Any, operator: Operator, tensors: Tensors, settings: Settings
) -> Sequence[Array]:
    """As in PyTorch: matrix products run in the lower precision, and `dot` in the widest given."""
    factors = {
        name: x
        for name, x in tensors.items()
        if (name == "x" or OPTIONS[name].is_factor)
        and x.is_floating_point()
        and x.dtype != torch.float64
    }
    dtype = torch.get_autocast_dtype(device)
    if "axis" in operator.settings and factors:
        dtype = functools.reduce(torch.promote_types, (x.dtype for x in factors.values()))
    with _core._ExcludeDispatchKeyGuard(_core.DispatchKeySet(key)):
        cast = {name: x.to(dtype) for name, x in factors.items()}
        return _dispatch(operator, {**tensors, **cast}, settings)


def _vmap(operator: Operator, info: Any, dims: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
    given, settings = _named(operator, arguments)
    batched, _ = _named(operator, dims)
    tensors = {
        name: x.movedim(batched[name], 0) if name in batched else x for name, x in given.items()
    }
    results = call_batch(operator, tensors, settings, set(batched), _dispatch, torch.broadcast_to)
    if results is None:
        calls = (
            _dispatch(
                operator, {**tensors, **{name: tensors[name][i] for name in batched}}, settings
            )
            for i in range(info.batch_size)
        )
        results = [torch.stack(each) for each in zip(*calls, strict=True)]
    axes = tuple(0 if i < len(results) else None for i in range(operator.most_results))
    return _padded(operator, results), axes if len(axes) > 1 else 0


# ---- Autograd ----
#
# `torch.library.register_autograd` would not work under `torch.func`, and cannot run one operator
# in place of another. `keys` are the dispatch keys that have yet to see a call, or None if it came
# past the dispatcher.


def _below_autograd(
    operator: Operator, keys: Any, tensors: Tensors, settings: Settings
) -> tuple[Array, ...]:
    if keys is None:
        return tuple(_compute(operator, tensors, settings))
    overload = getattr(torch.ops.treefold, operator.name).default
    with _core._AutoDispatchBelowAutograd():
        results = overload.redispatch(keys & _core._after_autograd_keyset, **tensors, **settings)
    return _unpadded(results, settings)


def _through_autograd(
    operator: Operator, keys: Any, tensors: Tensors, settings: Settings
) -> tuple[Array, ...]:
    needs_graph = torch.is_grad_enabled() and _core._any_requires_grad(*tensors.values())
    if not needs_graph and forward_ad._current_level < 0:
        return _below_autograd(operator, keys, tensors, settings)
    # The dispatcher has already peeled off the transforms that `Function.apply` would handle.
    apply: Any = super(torch.autograd.Function, Treefold).apply
    with contextlib.nullcontext() if keys is None else enable_single_level_autograd_function():
        return tuple(apply((operator, keys, list(tensors), settings), *tensors.values()))


class Treefold(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: tuple[Operator, Any, list[str], Settings], *given: Array) -> Any:
        operator, keys, names, settings = call
        tensors = dict(zip(names, given, strict=True))
        backward = operator.backward
        forward = backward.forward if backward else operator
        with contextlib.ExitStack() as modes:
            if keys is not None:  # An outer transform may have yet to differentiate this call.
                modes.enter_context(torch.enable_grad())
                modes.enter_context(forward_ad._set_fwd_grad_enabled(True))
            results = _below_autograd(forward, keys, tensors, settings)
        ctx.operator, ctx.names = operator, names
        if backward:
            kept, ctx.settings = backward.keep(tensors, settings, results)
            ctx.kept = list(kept)
            ctx.save_for_backward(*kept.values())
            ctx.set_materialize_grads(False)
            ctx.mark_non_differentiable(*results[len(backward.incoming) : operator.most_results])
        return results[: operator.most_results]

    @staticmethod
    def backward(ctx: Any, *incoming: Array) -> Any:
        backward = ctx.operator.backward
        if backward is None:
            raise RuntimeError(
                f"treefold::{ctx.operator.name} has no gradient: "
                "Treefold computes first derivatives only"
            )
        given = {
            name: g for name, g in zip(backward.incoming, incoming, strict=False) if g is not None
        }
        needs = zip(ctx.names, ctx.needs_input_grad[1:], strict=True)
        wrt = [name for name, is_needed in needs if is_needed]
        gradients = {}
        if given:
            given.update(zip(ctx.kept, ctx.saved_tensors, strict=True))
            results = _call(backward, given, {**ctx.settings, "wrt": ",".join(wrt)})
            gradients = dict(zip(wrt, results, strict=True))
        return None, *map(gradients.get, ctx.names)

    @staticmethod
    def jvp(ctx: Any, *tangents: Array) -> NoReturn:
        raise RuntimeError(
            f"treefold::{ctx.operator.name} has no forward-mode derivative: use reverse mode"
        )


def _register(operator: Operator) -> None:
    def positional(kernel: Any) -> Any:
        return lambda *arguments: _padded(operator, kernel(operator, *_named(operator, arguments)))

    def autograd(keys: Any, *arguments: Any) -> Any:
        return _padded(operator, _through_autograd(operator, keys, *_named(operator, arguments)))

    name = operator.name
    # Bits depend on no layout, so a compiler may choose the inputs' strides.
    tags = (torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout)
    _library.define(_schema(operator), tags=tags)
    _library.impl(name, positional(_compute), "CompositeExplicitAutograd")
    _library.impl(name, autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(f"treefold::{name}", positional(_fake), lib=_library)
    torch.library.register_vmap(
        f"treefold::{name}", functools.partial(_vmap, operator), lib=_library
    )
    if name in AUTOCAST_OPS:
        for device in ("cpu", "cuda"):
            key = f"Autocast{device.upper()}"
            kernel = functools.partial(_autocast, device, getattr(_core.DispatchKey, key))
            _library.impl(name, positional(kernel), key)


for _operator in OPERATORS.values():
    _register(_operator)
    if _operator.backward:
        _register(_operator.backward)
