"""Makes the operators a JAX primitive, which XLA runs through python/src/xla_handler.cpp.

A call on plain arrays never comes here. One does if an array is traced, or lies on several devices.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from treefold._core import xla
from treefold._libraries import as_numpy
from treefold._operators import (
    KINDS,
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

_TARGET = "treefold"

# Both primitives have the parameters `operator`, `names` (of the arguments) and `settings` (as
# pairs, which can be hashed).
_call_p = Primitive("treefold")
_call_p.multiple_results = True

# The derivative of a call, as a linear function. It is never run, only transposed into the backward
# pass. Its arguments are what that pass reads, and then the tangents of the tensors in `wrt`.
_linear_p = Primitive("treefold_linear")
_linear_p.multiple_results = True


def take_over(op: str, x: Array, options: dict[str, Any]) -> Any:
    out = options.pop("out", None)
    operator = operator_named(op)
    given, settings = split_options(operator, x, options, _as_array)
    for _, dtype in operator.results(specs_of(given), settings):
        if dtype == "float64" and _narrow(dtype) != dtype:
            raise OverflowError(
                "the result needs float64, which JAX would cut to float32: "
                "enable jax_enable_x64, or ask for another type with dtype="
            )
    tensors = {name: _to_jax(name, array) for name, array in given.items()}
    for index, (_, dtype) in enumerate(operator.results(specs_of(tensors), settings)):
        if _narrow(dtype) != dtype:
            settings["index_dtype" if index else "dtype"] = _narrow(dtype)
    return _deliver(_bind(operator, tensors, settings), out)


def _as_array(x: Array) -> Array:
    """An argument with the type that it has in a plain call."""
    return x if isinstance(x, jax.Array) else as_numpy(x)


def _narrow(dtype: Any) -> str:
    """JAX's type for this one, which has 32 bits at most without jax_enable_x64."""
    return str(jax.dtypes.canonicalize_dtype(dtype).name)


def _to_jax(name: str, x: Array) -> Array:
    narrow = _narrow(x.dtype)
    if narrow != x.dtype.name and not numpy.array_equal(x.astype(narrow), x, equal_nan=True):
        raise OverflowError(
            f"`{name}` needs {x.dtype}, which JAX would cut to {narrow}: "
            "enable jax_enable_x64, or convert it yourself"
        )
    return jnp.asarray(x)


def stack(calls: list[Any], out: Any) -> Any:
    """Joins the results of several calls."""
    return _deliver([jnp.stack(each) for each in by_result(calls)], out)


def _deliver(results: list[Array], out: Any) -> Any:
    if out is not None:
        raise TypeError("a JAX array is immutable, so it cannot be an output")
    return results[0] if len(results) == 1 else tuple(results)


def _bind(operator: Operator, tensors: Tensors, settings: Settings) -> list[Array]:
    # Inside shard_map, all arguments must vary over the same axes of the mesh.
    varying = {axis for x in tensors.values() for axis in jax.typeof(x).mat.varying}
    arguments = []
    for x in tensors.values():
        aval = jax.typeof(x)
        if missing := varying - aval.mat.varying:
            x = jax.lax.pcast(x, tuple(sorted(missing, key=str)), to="varying")
        if any(aval.sharding.spec):
            x = jax.sharding.reshard(x, aval.sharding.update(spec=jax.P()))
        arguments.append(x)
    pairs = tuple(settings.items())
    return list(_call_p.bind(*arguments, operator=operator, names=tuple(tensors), settings=pairs))


def _abstract(*avals: Any, operator: Operator, names: Sequence[str], settings: Any) -> list[Any]:
    model = next((aval for aval in avals if not aval.sharding.mesh.empty), avals[0])
    specs = specs_of(dict(zip(names, avals, strict=True)))
    return [
        model.update(
            shape=shape,
            dtype=jnp.dtype(dtype),
            weak_type=False,
            sharding=model.sharding.update(spec=jax.P(*[None] * len(shape))),
        )
        for shape, dtype in operator.results(specs, dict(settings))
    ]


def _attributes(operator: Operator, names: Sequence[str], settings: Any) -> dict[str, Any]:
    convert: dict[str, Any] = {
        "axes": lambda axes: numpy.array(axes, numpy.int64),
        "float": numpy.float64,
        "int": numpy.int64,
    }
    attributes = {"op": operator.op, "operands": ",".join(names)}
    for name, value in settings:
        if KINDS[name] != "shape":
            attributes[name] = convert[KINDS[name]](value) if KINDS[name] in convert else value
    return attributes


def _run(*arguments: Array, **parameters: Any) -> Any:
    results = _abstract(*map(jax.typeof, arguments), **parameters)
    return jax.ffi.ffi_call(_TARGET, results)(*arguments, **_attributes(**parameters))


def _lower(context: Any, *operands: Any, **parameters: Any) -> Any:
    return jax.ffi.ffi_lowering(_TARGET)(context, *operands, **_attributes(**parameters))


def _vmap(
    arguments: Sequence[Array],
    axes: Sequence[int | None],
    *,
    operator: Operator,
    names: Sequence[str],
    settings: Any,
) -> tuple[list[Array], list[int]]:
    given, settings = dict(zip(names, arguments, strict=True)), dict(settings)
    batched = {
        name: jnp.moveaxis(given[name], axis, 0)
        for name, axis in zip(names, axes, strict=True)
        if axis is not None
    }
    tensors = given | batched
    results = call_batch(operator, tensors, settings, set(batched), _bind, jnp.broadcast_to)
    if results is None:
        results = jax.lax.map(lambda each: _bind(operator, given | each, settings), batched)
    return results, [0] * len(results)


# ---- Derivatives ----


def _zero_tangent(x: Array) -> Any:
    return ad.Zero(jax.typeof(x).to_tangent_aval())


def _jvp(
    arguments: Sequence[Array],
    tangents: Sequence[Any],
    *,
    operator: Operator,
    names: Sequence[str],
    settings: Any,
) -> tuple[list[Array], list[Any]]:
    backward = operator.backward
    if backward is None:
        raise NotImplementedError(
            f"treefold's {operator.name} has no gradient: Treefold computes first derivatives only"
        )
    tensors, settings = dict(zip(names, arguments, strict=True)), dict(settings)
    everything = _bind(backward.forward, tensors, settings)
    results = everything[: operator.most_results]
    wrt = {
        name: tangent
        for name, tangent in zip(names, tangents, strict=True)
        if not isinstance(tangent, ad.Zero) and jnp.issubdtype(tensors[name].dtype, jnp.floating)
    }
    floats = [
        i for i in range(len(backward.incoming)) if jnp.issubdtype(results[i].dtype, jnp.floating)
    ]
    changes = [_zero_tangent(y) for y in results]
    if wrt and floats:
        kept, settings = backward.keep(tensors, settings, everything)
        linear = _linear_p.bind(
            *kept.values(),
            *wrt.values(),
            operator=backward,
            names=tuple(kept),
            settings=(*settings.items(), ("wrt", ",".join(wrt))),
            results=tuple((backward.incoming[i], changes[i].aval) for i in floats),
        )
        for i, change in zip(floats, linear, strict=True):
            changes[i] = change
    return results, changes


def _transpose(
    cotangents: Sequence[Any],
    *arguments: Any,
    operator: Operator,
    names: Sequence[str],
    settings: Any,
    results: Sequence[tuple[str, Any]],
) -> list[Any]:
    incoming = {
        name: cotangent
        for (name, _), cotangent in zip(results, cotangents, strict=True)
        if not isinstance(cotangent, ad.Zero)
    }
    if not incoming:
        return [None] * len(arguments)
    kept = dict(zip(names, arguments, strict=False))
    gradients = _bind(operator, incoming | kept, dict(settings))
    wanted = map(ad.is_undefined_primal, arguments[len(names) :])
    return [None] * len(names) + [
        gradient if is_wanted else None
        for gradient, is_wanted in zip(gradients, wanted, strict=True)
    ]


def _refuse_forward_mode(*arguments: Any, operator: Operator, **parameters: Any) -> NoReturn:
    raise NotImplementedError(
        f"treefold's {operator.op} has only a first derivative, in reverse mode: use grad or vjp"
    )


jax.ffi.register_ffi_target(_TARGET, xla.handler(False), platform="cpu")
jax.ffi.register_ffi_target(_TARGET, xla.handler(True), platform="CUDA")

_call_p.def_abstract_eval(_abstract)
_call_p.def_impl(_run)
mlir.register_lowering(_call_p, _lower)
batching.primitive_batchers[_call_p] = _vmap
ad.primitive_jvps[_call_p] = _jvp

_linear_p.def_abstract_eval(lambda *_, results, **__: [aval for _, aval in results])
_linear_p.def_impl(_refuse_forward_mode)
mlir.register_lowering(_linear_p, _refuse_forward_mode)
batching.primitive_batchers[_linear_p] = _refuse_forward_mode
ad.primitive_jvps[_linear_p] = _refuse_forward_mode
ad.primitive_transposes[_linear_p] = _transpose
