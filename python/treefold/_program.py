"""Builds programs with ordinary operators."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from treefold._core.programs import Builder, Program, Value
from treefold._declarations import OPS, OPTIONS
from treefold._types import DTypeLike

Operand: TypeAlias = "Expr | float"


class ProgramBuilder:
    """Collects statements, and checks each as it is added.

    builder = ProgramBuilder()
    x = builder.input("x", "float32", (8, 4096))
    builder.output("y", x / ((x * x).mean(axis=1, keepdims=True) + 1e-6).sqrt())
    program = builder.build()
    """

    def __init__(self, chips: int | None = None) -> None:
        self._native = Builder() if chips is None else Builder(chips)
        self._chip: int | None = None

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Expr:
        return Expr(self, self._native.input(name, dtype, shape))

    def positions(self, shape: Sequence[int]) -> Expr:
        """Each element's place in row-major order, as a uint64."""
        result: Expr = self.call("positions", tuple(shape))
        return result

    def output(self, name: str, value: Expr) -> None:
        if not isinstance(value, Expr):
            raise TypeError(f"an output must be an Expr, not {type(value).__name__}")
        self._native.output(name, value._native)

    @contextmanager
    def on(self, chip: int | None) -> Iterator[None]:
        """Places what the block adds on one chip, or with None on every chip."""
        outer = self._chip
        self._native.on(chip)
        self._chip = chip
        try:
            yield
        finally:
            self._native.on(outer)
            self._chip = outer

    def call(self, function: str, *arguments: object, **keywords: object) -> Any:
        """Applies a function by its name in program text. It gives an `Expr`, or several."""
        if function in OPS:
            arguments = _name_from_first_none(function, arguments, keywords)
        if "axis" in keywords and keywords["axis"] is None:  # Every axis, whatever the default.
            ranks = [len(x.shape) for x in (*arguments, *keywords.values()) if isinstance(x, Expr)]
            keywords["axis"] = range(max(ranks, default=0))
        results = self._native.call(
            function,
            [_plain(argument) for argument in arguments],
            {name: _plain(value, name) for name, value in keywords.items() if value is not None},
        )
        values = tuple(Expr(self, result) for result in results)
        return values[0] if len(values) == 1 else values

    def build(self) -> Program:
        """The program so far. Values without a name become t1, t2 and so on."""
        return self._native.build()


def _name_from_first_none(
    op: str, arguments: tuple[object, ...], keywords: dict[str, object]
) -> tuple[object, ...]:
    """Moves a None and what follows it to `keywords`, since program text cannot leave a gap."""
    names = ["x", *(OPTIONS[name].program_name for name in OPS[op].parameters)]
    gaps = [position for position, value in enumerate(arguments) if value is None]
    if not gaps or len(arguments) > len(names):
        return arguments
    for name, value in zip(names[gaps[0] :], arguments[gaps[0] :], strict=False):
        if name in keywords:
            raise TypeError(f"{op}() got multiple values for argument '{name}'")
        keywords[name] = value
    return arguments[: gaps[0]]


def _plain(value: object, keyword: str = "") -> object:
    """The argument as the extension takes it."""
    if isinstance(value, Expr):
        return value._native
    is_type = keyword in OPTIONS and OPTIONS[keyword].kind == "dtype"
    if is_type or isinstance(value, bool | str | tuple | list | range):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise TypeError(
        f"a program cannot hold a {type(value).__name__}; declare an array as an input, and "
        "leave out or name an argument that is None"
    )


def _operator(symbol: str, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def apply(self: Expr, other: Operand) -> Expr:
        result: Expr = self.builder.call(symbol, *((other, self) if reflected else (self, other)))
        return result

    return apply


def _method(function: str) -> Callable[..., Any]:
    def apply(self: Expr, *arguments: object, **keywords: object) -> Any:
        return self.builder.call(function, self, *arguments, **keywords)

    apply.__doc__ = f"`{function}` of program text, with this value as its first argument."
    return apply


class Expr:
    """A tensor of a program that is being built. Each function of program text is a method."""

    __array_ufunc__ = None  # Makes a NumPy scalar on the left defer to these operators.

    def __init__(self, builder: ProgramBuilder, native: Value) -> None:
        self.builder = builder
        self._native = native

    @property
    def dtype(self) -> str:
        return self._native.spec()[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._native.spec()[1]

    def named(self, name: str) -> Expr:
        """Names this value. If it has a name already, the result is a new statement."""
        return Expr(self.builder, self._native.named(name))

    def cast(self, dtype: DTypeLike) -> Expr:
        result: Expr = self.builder.call("cast", self, dtype=dtype)
        return result

    def uniform(self, dtype: DTypeLike) -> Expr:
        """Turns the bits of `philox` into floats from 0 to below 1."""
        result: Expr = self.builder.call("uniform", self, dtype=dtype)
        return result

    def normal(self, dtype: DTypeLike) -> Expr:
        """Turns the bits of `philox` into floats of mean 0 and variance 1."""
        result: Expr = self.builder.call("normal", self, dtype=dtype)
        return result

    def __bool__(self) -> bool:
        raise TypeError("an Expr has no truth value; use &, | and `where`")

    def __repr__(self) -> str:
        return f"<Expr {self.dtype}{list(self.shape)}>"

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __and__, __rand__ = _operator("&"), _operator("&", reflected=True)
    __or__, __ror__ = _operator("|"), _operator("|", reflected=True)
    __lt__, __le__, __gt__, __ge__ = (
        _operator("<"),
        _operator("<="),
        _operator(">"),
        _operator(">="),
    )
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__, __invert__, __abs__ = _method("-"), _method("~"), _method("abs")
    __matmul__ = _operator("matmul")

    abs = _method("abs")
    sqrt = _method("sqrt")
    exp = _method("exp")
    log = _method("log")
    tanh = _method("tanh")
    relu = _method("relu")
    gelu_tanh = _method("gelu_tanh")
    gelu = _method("gelu")
    sigmoid = _method("sigmoid")
    silu = _method("silu")
    rsqrt = _method("rsqrt")
    sin = _method("sin")
    cos = _method("cos")
    erf = _method("erf")
    erfinv = _method("erfinv")
    expm1 = _method("expm1")
    log1p = _method("log1p")
    pow = _method("pow")
    philox = _method("philox")
    minimum = _method("minimum")
    maximum = _method("maximum")
    where = _method("where")
    slice = _method("slice")
    reshape = _method("reshape")

    if TYPE_CHECKING:
        # The reductions, which are added below.
        def __getattr__(self, name: str) -> Callable[..., Any]: ...


for _op in OPS:
    setattr(Expr, _op, _method(_op))
