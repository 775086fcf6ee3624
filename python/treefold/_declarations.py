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


def is_compiling() -> bool:
    """Whether torch.compile is reading the caller's code. It cannot see into the extension."""
    return "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling()


def reduction(declaration: Function) -> Function:
    """Gives a body to the declaration of the op with the same name.

    The body passes on only the arguments that the caller gave. If Python filled in a dozen defaults
    for the extension to read, small calls would be slower. It also lets a function
    accept the keywords of the others at their default values, without listing them.
    """
    name, code = declaration.__name__, declaration.__code__
    positional = code.co_varnames[: code.co_argcount]
    signature = Signature(name, positional)
    option_of = dict(zip(positional, ["x", *OPS[name].parameters], strict=False))
    required = ("x", *OPS[name].parameters[: OPS[name].required])

    def function(*arguments: object, **keywords: object) -> Any:
        # This is `is_compiling()`, without the cost of a call.
        if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
            from treefold._torch_operators import is_tensor, take_over

            given = dict(zip(option_of.values(), arguments, strict=False))
            given.update({option_of.get(key, key): value for key, value in keywords.items()})
            fits = len(given) == len(arguments) + len(keywords) and all(
                given.get(option) is not None for option in required
            )
            if fits and any(is_tensor(value) for value in given.values()):
                return take_over(name, given.pop("x"), given)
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
