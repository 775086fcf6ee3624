"""The table of rules. A rule is a Python function that stands in for an aten op's kernels.

It takes the op's arguments, whichever overload they came through. The in-place and `out=` forms
follow from it: its result is copied to their target. A rule with a parameter `out` is given the
target, and may write to it and return it instead.
"""

import functools
from collections.abc import Callable
from typing import Any, Final, TypeAlias, TypeVar

import torch
from torch import Tensor

Rule: TypeAlias = Callable[..., Any]
_Rule = TypeVar("_Rule", bound=Rule)

# What a rule returns if PyTorch's own kernel is exact for its arguments.
EXACT: Final[Any] = object()

RULES: dict[str, Rule] = {}

# The ops that PyTorch composes from others, or differentiates, differently by device or layout.
ABOVE_AUTOGRAD: set[str] = set()

# Rules that take the place of what `vmap` does with an op, where that would round differently.
UNDER_VMAP: dict[str, Rule] = {}


class Unsupported(Exception):
    """Raised by a rule for arguments that it lacks. The text says which: "for torch.complex64"."""


def rule(*names: str, above_autograd: bool = False) -> Callable[[_Rule], _Rule]:
    """Registers a rule. One that runs `above_autograd` may call only differentiable ops."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names, function))
        if above_autograd:
            ABOVE_AUTOGRAD.update(names)
        return function

    return register


@functools.cache
def stock_kernel(name: str, key: str) -> Callable[..., Any]:
    """PyTorch's own kernel, which takes a set of dispatch keys and then the op's arguments.

    Whatever overrides a kernel asks for it here first, so that the cache keeps the original.
    """
    return torch.library.get_kernel(name, key).call_boxed


def run_stock(name: str, x: Tensor, *arguments: object, **keywords: object) -> Any:
    """Runs PyTorch's kernel for an overload such as "aten::scatter_.src"."""
    key = "CUDA" if x.is_cuda else "CPU"
    keys = torch.DispatchKeySet(getattr(torch.DispatchKey, key))
    return stock_kernel(name, key)(keys, x, *arguments, **keywords)
