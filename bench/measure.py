"""Runs contenders over cases, and checks what they compute."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from bench.cases import Case
from bench.contenders import Contender, Jax, NumPy, Torch, Treefold
from bench.machines import Array, Cuda, Function, Host, Machine, Operands

# Of the error relative to a result's size. They allow for any order of addition, and for a few
# roundings to the result's type. Other types, and indices, must be exact.
TOLERANCES = {"float64": 1e-9, "float32": 1e-3, "float16": 4e-3, "bfloat16": 3e-2}

Clock = Callable[[Function, Sequence[Operands]], float]

_Case = TypeVar("_Case")


@dataclass
class Row:
    """One case. The dictionaries are by contender."""

    case: str
    group: str
    op: str
    dtype: str
    bytes: int
    us: dict[str, float] = field(default_factory=dict)
    kernel_us: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    schedules: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, case: Case, us: dict[str, float]) -> "Row":
        return cls(case.name, case.group, case.op, case.dtype, case.bytes_read, us)

    def keep_best(self, contender: str, seconds: float) -> None:
        """Records a time, unless an earlier round was faster."""
        us = round(seconds * 1e6, 3)
        self.us[contender] = min(us, self.us.get(contender, us))


def select(
    arguments: argparse.Namespace, cases: Iterable[_Case], title: Callable[[_Case], str]
) -> list[_Case]:
    """The cases that `--filter` and `--every` leave. A title is "GROUP: CASE"."""
    selected = [case for case in cases if arguments.filter.search(title(case))]
    if not selected:
        raise SystemExit(f"no case matches '{arguments.filter.pattern}'")
    return selected[:: arguments.every]


def machine_for(arguments: argparse.Namespace, cases: Sequence[Case] = ()) -> Machine:
    """Only a suite that takes its inputs from the machine needs to give `cases`."""
    return Host(cases, arguments.seconds or 0.1) if arguments.device == "cpu" else Cuda(cases)


def fault_of(error: float, tolerance: float) -> str | None:
    """What to report of a relative error, which may be NaN."""
    return None if error <= tolerance else f"wrong: relative error {error:.2g}"


def _parts(result: Any) -> tuple[Array, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


class Judge:
    """Compares results with those that a peer computes in float64."""

    def __init__(self, library: Torch | NumPy) -> None:
        self._library = library

    def expect(self, case: Case, operands: Operands) -> tuple[Array, ...]:
        function = self._library.function(replace(case, dtype="float64"))
        assert function is not None
        expected = _parts(function(*map(self._library.as_float64, operands)))
        # Libraries may order equal elements differently, so top-k is judged by its values.
        return expected[:1] if case.op == "topk" else expected

    def fault(self, case: Case, expected: tuple[Array, ...], result: Any) -> str | None:
        is_exact = case.op in ("argmax", "argmin", "max", "topk")
        tolerance = 0.0 if is_exact else TOLERANCES.get(case.dtype, 0.0)
        for index, part in enumerate(expected):
            want, got = map(self._library.as_float64, (part, _parts(result)[index]))
            if tuple(got.shape) != tuple(want.shape):
                return f"wrong: shape {list(got.shape)}, not {list(want.shape)}"
            size = abs(want)
            error = float((abs(got - want) / (size + (size.mean() + 1e-300))).max())
            if fault := fault_of(error, tolerance):
                return fault
        return None


def _run(
    case: Case,
    row: Row,
    contenders: Sequence[Contender],
    machine: Machine,
    clock: Clock,
    judge: Judge | None,
) -> dict[str, float]:
    """The contenders' times in microseconds. Faults go into `row`, and the run goes on."""
    inputs = machine.inputs(case)
    expected = judge.expect(case, inputs[0]) if judge else ()
    times = {}
    for contender in contenders:
        try:
            function = contender.function(case)
            if function is None:
                continue
            loaded = [[contender.load(x) for x in operands] for operands in inputs]
            result = function(*loaded[0])
            if isinstance(contender, Treefold):
                row.bytes = case.bytes_read + sum(part.nbytes for part in _parts(result))
                row.schedules[contender.name] = contender.schedule(case, inputs[0][0])
            if judge and (fault := judge.fault(case, expected, result)):
                row.faults[contender.name] = fault
            del result  # Or the first timed call could not reuse its memory, as later ones do.
            times[contender.name] = round(clock(function, loaded) * 1e6, 3)
        except Exception as error:
            row.faults[contender.name] = f"{type(error).__name__}: {error}"[:300]
    return times


def measure(
    cases: Sequence[Case],
    contenders: Sequence[Contender],
    machine: Machine,
    judge: Judge | None,
    rounds: int,
) -> Iterator[Row]:
    """Yields each row when it has been timed, and again whenever it changes.

    A shared machine is slow for seconds at a time, so a round goes through every case.
    """
    rows = [Row.of(case, {}) for case in cases]
    # JAX cannot be captured in a graph, so on a GPU both it and Treefold get a second pass under
    # the profiler. That comes last, because the profiler slows later launches.
    profiled = [each for each in contenders if isinstance(each, Jax) and machine.device == "cuda"]
    timed = [each for each in contenders if each not in profiled]
    for case, row in zip(cases, rows, strict=True):
        row.us = _run(case, row, timed, machine, machine.seconds, judge)
        yield row
    for _ in range(1, rounds):
        for case, row in zip(cases, rows, strict=True):
            for name, us in _run(case, row, timed, machine, machine.seconds, None).items():
                row.keep_best(name, us * 1e-6)
            yield row
    if profiled and isinstance(machine, Cuda):
        both = [*(each for each in contenders if isinstance(each, Treefold)), *profiled]
        for case, row in zip(cases, rows, strict=True):
            row.kernel_us = _run(case, row, both, machine, machine.kernel_seconds, judge)
            yield row
