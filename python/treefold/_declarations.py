"""Decorators that join the signatures of this package to the library's tables."""

import functools
import inspect
from collections.abc import Callable
from sys import modules
from typing import Any, TypeVar, cast, get_args

from treefold._core import tables
from treefold._core.reductions import Signature, run

Function = TypeVar("Function", bound=Callable[..., Any])

OPS = {op.name: op for op in tables.ops()}
OPTIONS = {option.name: option for option in tables.options()}

# For each op, as plain data that torch.compile can read: the option behind each positional
# parameter, and how many are required besides the input.
_POSITIONAL: dict[str, dict[str, str]] = {}
_REQUIRED = {name: op.required for name, op in OPS.items()}


def is_compiling() -> bool:
    """Whether torch.compile is reading the caller's code. It cannot see into the extension."""
    return "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling()


def _trace(op: str, arguments: tuple[object, ...], keywords: dict[str, object]) -> Any:
    """A call as torch.compile can read it. None if it has no tensor, or is for `run` to refuse."""
    from treefold._torch_operators import is_tensor, take_over

    option_of = _POSITIONAL[op]
    given = dict(zip(option_of.values(), arguments, strict=False))
    given.update({option_of.get(key, key): value for key, value in keywords.items()})
    required = list(option_of.values())[: 1 + _REQUIRED[op]]
    if (
        len(given) != len(arguments) + len(keywords)
        or any(given.get(option) is None for option in required)
        or not any(is_tensor(value) for value in given.values())
    ):
        return None
    return take_over(op, given.pop("x"), given)


def reduction(declaration: Function) -> Function:
    """Gives a body to the declaration of the op with the same name.

    The body passes on only the arguments that the caller gave. If Python filled in a dozen defaults
    for the extension to read, small calls would be slower. It also lets a function
    accept the keywords of the others at their default values, without listing them.
    """
    name, code = declaration.__name__, declaration.__code__
    positional = code.co_varnames[: code.co_argcount]
    signature = Signature(name, positional)
    _POSITIONAL[name] = dict(zip(positional, ["x", *OPS[name].parameters], strict=False))

    def function(*arguments: object, **keywords: object) -> Any:
        # This is `is_compiling()`, without the cost of a call.
        if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
            results = _trace(name, arguments, keywords)
            if results is not None:
                return results
        return run(signature, arguments, keywords)

    # Tracebacks, profilers and torch.compile tell functions apart by their code objects.
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    functools.update_wrapper(function, declaration)
    described = "".join(
        f"\n{key}: {OPTIONS[key].help}." for key in declaration.__kwdefaults__ or ()
    )
    function.__doc__ = f"{inspect.getdoc(declaration)}\n{described}"
    return cast(Function, function)


def lists_options(function: Function) -> Function:
    """Shows `help` the keywords behind `**options: Unpack[...]`, as editors already see them."""
    signature = inspect.signature(function)
    *parameters, options = signature.parameters.values()
    (keywords,) = get_args(options.annotation)
    parameters += [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=OPTIONS[name].default, annotation=kind
        )
        for name, kind in keywords.__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function
