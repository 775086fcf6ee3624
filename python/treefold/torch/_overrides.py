"""Puts kernels into PyTorch's dispatcher, on top of its own, and takes them out again.

An op that has a kernel for the CPU or CUDA is left alone if it is exact, is given its rule if it
has one, and otherwise gets a kernel that raises. docs/internals/torch.md has the reasons.
"""

import functools
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeAlias

import torch
from torch import Tensor

from treefold.torch import _autocast, _exact, _rules  # noqa: F401 - `_rules` fills `RULES`.
from treefold.torch._record import Recorder
from treefold.torch._rule import (
    ABOVE_AUTOGRAD,
    EXACT,
    RULES,
    UNDER_VMAP,
    Rule,
    Unsupported,
    stock_kernel,
)

# It takes the dispatch keys that are left, and then the op's arguments.
Kernel: TypeAlias = Callable[..., Any]

_KEYS = ("CPU", "CUDA") if torch.backends.cuda.is_built() else ("CPU",)

# Other devices and layouts, for which no rule is written.
_OTHER_KEYS = (
    *(kind + key for key in _KEYS for kind in ("NestedTensor", "Quantized", "Sparse", "SparseCsr")),
    *("HPU", "MPS", "MTIA", "MkldnnCPU", "PrivateUse1", "XLA", "XPU"),
)

_registered_for = torch._C._dispatch_get_registrations_for_dispatch_key
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key


class UnsupportedOp(RuntimeError):
    """Inside `same_bits`, an op was called whose bits Treefold cannot vouch for."""

    __module__ = "treefold.torch"


def family_of(name: str) -> str:
    """An op without its overload and its mark for in place: "aten::add" for "aten::add_.Tensor"."""
    return name.partition(".")[0].rstrip("_")


def _short_name(name: str) -> str:
    return family_of(name).removeprefix("aten::")


class Overrides:
    """The kernels for one choice of options. They apply to every thread until `remove`."""

    def __init__(self, allowed: Collection[str], recorder: Recorder | None) -> None:
        """`allowed` holds the families of the ops that may run their stock kernels."""
        self._allowed = allowed
        self._recorder = recorder
        self._libraries: dict[str, Any] = {}

    def install(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # PyTorch warns of any override.
            for name, key, kernel in list(self._kernels()):
                self._register(name, key, kernel)
            for name, key, kernel in _autocast.kernels():
                self._register(name, key, kernel)
        for name in torch._C._dispatch_get_all_op_names():
            self.guard_extension(name)

    def remove(self) -> None:
        while self._libraries:
            self._libraries.popitem()[1].reset()

    def guard_extension(self, name: str) -> None:
        """Refuses an op from outside aten, unless it is composed from others."""
        if name.startswith(("aten::", *_exact.TRUSTED_PREFIXES)):
            return
        if family_of(name) in self._allowed or not torch._C._dispatch_has_kernel(name):
            return
        keys = (*_KEYS, "QuantizedCPU", "CompositeExplicitAutograd")
        if any(_has_kernel(name, key) for key in keys):
            with warnings.catch_warnings(action="ignore"):
                for key in keys[:-1]:
                    self._register(name, key, functools.partial(_refuse, name, ""))

    def _register(self, name: str, key: str, kernel: Kernel) -> None:
        namespace = name.partition("::")[0]
        if namespace not in self._libraries:
            self._libraries[namespace] = torch._C._dispatch_library("IMPL", namespace, "")
        self._libraries[namespace].impl(name, key, kernel, True)

    def _kernels(self) -> Iterator[tuple[str, str, Kernel]]:
        for key in _KEYS:
            names = {name for name in _registered_for(key) if name.startswith("aten::")}
            # An op with a rule but no kernel of its own has a composite one, which this replaces.
            with_kernels = {name.partition(".")[0] for name in names}
            names.update({f"aten::{op}" for op in RULES} - with_kernels)
            names.update(_exact.FALSE_COMPOSITES)
            for name in names:
                if kernel := self._kernel_for(name, key):
                    yield name, key, kernel
            for name in (f"aten::{op}" for op in ABOVE_AUTOGRAD):
                yield name, f"Autograd{key}", self._kernel_of_rule(name, f"Autograd{key}")
            for name in _exact.COMBINING_COLLECTIVES if torch.distributed.is_available() else ():
                if family_of(name) not in self._allowed:
                    yield name, key, _integers_only(name, key, _ABOUT_COLLECTIVES)
        for op, function in UNDER_VMAP.items():
            name, key = f"aten::{op}", "FuncTorchBatched"
            yield name, key, self._kernel_of_rule(name, key, function)
        for key in _OTHER_KEYS:
            for name in _registered_for(key):
                is_free = _short_name(name) in _exact.EXACT_OPS or family_of(name) in self._allowed
                if name.startswith("aten::") and not is_free:
                    yield name, key, functools.partial(_refuse, name, f" for {key} tensors")

    def _kernel_for(self, name: str, key: str) -> Kernel | None:
        """None leaves the stock kernel in place."""
        short = _short_name(name)
        if _rule_of(name):
            return self._kernel_of_rule(name, key)
        if short in _exact.BOOKKEEPING:
            return None
        if short in _exact.EXACT_OPS or family_of(name) in self._allowed:
            return self._recorded(name, _stock(name, key)) if self._recorder else None
        if short in _exact.EXACT_ON_INTEGERS:
            return self._recorded(name, _integers_only(name, key, " for floats"))
        if key == "CUDA" and _is_composed_on_the_cpu(name):
            return stock_kernel(name, "CPU")  # Such as a `_foreach_` op, which becomes a loop.
        return functools.partial(_refuse, name, "")

    def _kernel_of_rule(self, name: str, key: str, function: Rule | None = None) -> Kernel:
        compute, stock = function or _adapted_rule(name), _stock(name, key)
        is_allowed = family_of(name) in self._allowed

        def kernel(keys: object, *arguments: object, **keywords: object) -> Any:
            try:
                result = compute(*arguments, **keywords)
            except Unsupported as missing:
                if not is_allowed:
                    raise _refusal(name, f" {missing}") from None
                result = EXACT
            return stock(keys, *arguments, **keywords) if result is EXACT else result

        return self._recorded(name, kernel)

    def _recorded(self, name: str, kernel: Kernel) -> Kernel:
        return kernel if self._recorder is None else self._recorder.wrap(_short_name(name), kernel)


_ABOUT_COLLECTIVES = " for floats (GradientTree sums gradients, and treefold.Group anything else)"


def _refusal(name: str, case: str) -> UnsupportedOp:
    family = family_of(name)
    return UnsupportedOp(
        f"{name.partition('.')[0]} has no version with the same bits everywhere{case}. To run its "
        f'own kernel, whose bits may vary, use same_bits(allow=["{family}"])'
    )


def _refuse(name: str, case: str, /, *arguments: object, **keywords: object) -> None:
    raise _refusal(name, case)


def _is_composed_on_the_cpu(name: str) -> bool:
    return _has_kernel(name, "CompositeExplicitAutograd") and not (
        _has_kernel(name, "CPU") or name in _exact.FALSE_COMPOSITES
    )


def _integers_only(name: str, key: str, case: str) -> Kernel:
    stock = _stock(name, key)

    def has_floats(value: object) -> bool:
        if isinstance(value, list | tuple):
            return any(map(has_floats, value))
        if isinstance(value, Tensor):
            return value.is_floating_point() or value.is_complex()
        return isinstance(value, float | complex)

    def kernel(keys: object, *arguments: object, **keywords: object) -> Any:
        if has_floats(arguments):
            raise _refusal(name, case)
        return stock(keys, *arguments, **keywords)

    return kernel


@functools.cache
def _schema_of(name: str) -> Any:
    op, _, overload = name.partition(".")
    return torch._C._get_schema(op, overload)


def _rule_of(name: str) -> Rule | None:
    op = name.partition(".")[0].removeprefix("aten::")
    return RULES.get(op) or RULES.get(op.removesuffix("_"))


@functools.cache
def _stock(name: str, key: str) -> Kernel:
    """PyTorch's kernel. In `x + 1`, a Python kernel gets a number where this one needs a tensor."""
    kernel = stock_kernel(name, key)
    if [str(argument.type) for argument in _schema_of(name).arguments[:2]] != ["Tensor"] * 2:
        return kernel

    def binary(keys: object, *arguments: Any, **keywords: object) -> Any:
        if len(arguments) < 2 or (
            isinstance(arguments[0], Tensor) and isinstance(arguments[1], Tensor)
        ):
            return kernel(keys, *arguments, **keywords)
        dtype = torch.result_type(*arguments[:2])
        pair = [
            x if isinstance(x, Tensor) else _as_tensor(x, repr(x), dtype) for x in arguments[:2]
        ]
        return kernel(keys, *pair, *arguments[2:], **keywords)

    return binary


@functools.lru_cache(maxsize=256)
def _as_tensor(number: complex, text: str, dtype: torch.dtype) -> Tensor:
    """`text` tells -0 from 0, and 1 from True."""
    return torch.scalar_tensor(number, dtype=type(number), device="cpu").to(dtype)


@functools.cache
def _adapted_rule(name: str) -> Rule:
    """The rule of an overload, which stores its results where the overload wants them."""
    function, schema = _rule_of(name), _schema_of(name)
    assert function is not None
    takes_out = "out" in inspect.signature(function).parameters
    takes_dtype = any(argument.name == "dtype" for argument in schema.arguments)
    outs = [argument.name for argument in schema.arguments if argument.is_out]

    def in_place(x: Tensor, *arguments: object, **keywords: object) -> Any:
        if takes_out:
            keywords["out"] = x
        result = function(x, *arguments, **keywords)
        if result is EXACT or result is x:
            return result
        if result.shape != x.shape:
            raise RuntimeError(
                f"output with shape {list(x.shape)} doesn't match the broadcast shape "
                f"{list(result.shape)}"
            )
        return _store(result, x)

    def with_out(*arguments: object, **keywords: Any) -> Any:
        targets = [keywords.pop(out) for out in outs]
        if takes_out:
            keywords["out"] = targets[0]
        if takes_dtype:
            keywords.setdefault("dtype", targets[0].dtype)
        results = function(*arguments, **keywords)
        if results is EXACT:
            return EXACT
        if len(targets) == 1:
            return _store(results, targets[0])
        return tuple(map(_store, results, targets))

    if outs:
        return with_out
    return in_place if schema.name.endswith("_") and schema.returns else function


def _store(result: Tensor, target: Tensor) -> Tensor:
    if result is target:
        return target
    if not torch.can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"result type {result.dtype} can't be cast to the desired output type {target.dtype}"
        )
    if result.device != target.device:
        raise RuntimeError(f"the result is on {result.device}, but its output on {target.device}")
    return (target if target.shape == result.shape else target.resize_(result.shape)).copy_(result)
