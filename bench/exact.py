"""Exact sums beside plain ones, and merges of partial states of both kinds."""

import argparse
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import treefold
from bench import report
from bench.machines import Array, Function, Machine, Operands
from bench.measure import Row, machine_for, select

# The bytes of one input, which no cache holds.
INPUT_BYTES = {"cpu": 256 << 20, "cuda": 1 << 30}

# Inputs repeat after so many values. It is a prime, so that no two rows are alike.
PERIOD = 1_048_573

SPAN = "a span of 2^60"
PIECE_LENGTH = 1000
STATE_COUNTS = (16, 1024, 100_000)


@dataclass(frozen=True)
class Sum:
    """`shape` has -1 for the axis that takes up the rest of the input."""

    op: str
    values: str
    shape: tuple[int, ...] = (-1,)
    axis: int = 0

    @property
    def name(self) -> str:
        lengths = ", ".join("n" if length < 0 else str(length) for length in self.shape)
        layout = f" of [{lengths}] along {self.axis}" if len(self.shape) > 1 else ""
        return f"{self.op}{layout}, {self.values}"


SUMS = [
    *(Sum("sum", values) for values in (SPAN, "random bits", "outliers", "subnormals", "NaNs")),
    *(Sum("dot", values) for values in (SPAN, "random bits")),
    *(Sum("sum", SPAN, shape, 1) for shape in [(-1, 4096), (-1, 8)]),
    *(Sum("sum", SPAN, shape, 0) for shape in [(-1, 4096), (8, -1)]),
]


def _period(values: str, dtype: str, size: int) -> Array:
    random = np.random.default_rng(0)
    limits = np.finfo(dtype)
    if values == "random bits":
        x = np.frombuffer(random.bytes(size * limits.dtype.itemsize), dtype)
        return np.where(np.isfinite(x), x, 0)
    x = random.uniform(1, 2, size) * random.choice([-1, 1], size)
    if values == SPAN:
        x *= 2.0 ** random.integers(-30, 30, size)
    elif values == "subnormals":
        x *= float(limits.smallest_normal) / 4
    elif values == "outliers":
        # Every run spans the whole range, yet nearly all terms go to the same digits.
        x[::200], x[1::200], x[2::200] = limits.max / 4, -limits.max / 4, limits.smallest_subnormal
    else:
        x[::3] = np.nan
    return x.astype(dtype)


def _operands(case: Sum, dtype: str, device: str, shrink: int) -> Operands:
    size = max(INPUT_BYTES[device] // np.dtype(dtype).itemsize // shrink // 4096, 2) * 4096
    period = _period(case.values, dtype, min(size, PERIOD))
    if device == "cpu":
        x = np.resize(period, size)
    else:
        import torch

        x = torch.from_numpy(period).cuda().repeat(-(-size // len(period)))[:size]
    return [x[: size // 2], x[size // 2 :]] if case.op == "dot" else [x.reshape(case.shape)]


def _is_right(case: Sum, operands: Operands) -> bool:
    """Compares the start of the first row with a sum of Python's integers."""
    rows = [x[:4096] if x.ndim == 1 else x.swapaxes(case.axis, 1)[0, :4096] for x in operands]
    result = float(getattr(treefold, case.op)(*rows, exact=True, dtype="float64"))
    factors = [row.tolist() for row in rows]
    if any(map(math.isnan, factors[0])):
        return math.isnan(result)
    one = 1 << 1074
    whole = [[a * (one // b) for a, b in map(float.as_integer_ratio, row)] for row in factors]
    total = sum(map(math.prod, zip(*whole, strict=True)))
    try:
        return bool(result == total / one ** len(rows))
    except OverflowError:
        return math.isinf(result)


def _time(
    row: Row, machine: Machine, calls: dict[str, tuple[Function, Operands]], rounds: int
) -> Row:
    for name, (function, operands) in [*calls.items()] * rounds:
        function(*operands)
        row.keep_best(name, machine.seconds(function, [operands]))
    return row


def _sum_row(case: Sum, dtype: str, machine: Machine, arguments: argparse.Namespace) -> Row:
    operands = _operands(case, dtype, machine.device, arguments.shrink)
    row = Row(case.name, dtype, case.op, dtype, sum(x.nbytes for x in operands))
    if not arguments.no_check and not _is_right(case, operands):
        row.faults[report.UNTUNED] = "wrong: not the true result, rounded"
    function = functools.partial(getattr(treefold, case.op), axis=case.axis, tune="off")
    calls: dict[str, tuple[Function, Operands]] = {
        "plain": (function, operands),
        "exact": (functools.partial(function, exact=True), operands),
    }
    return _time(row, machine, calls, arguments.rounds)


def _merge_row(name: str, count: int, machine: Machine, arguments: argparse.Namespace) -> Row:
    piece = _period(SPAN, "float64", PIECE_LENGTH)
    order = np.random.default_rng(0).permutation(count) if "shuffled" in name else range(count)
    offsets = [int(index) * PIECE_LENGTH for index in order]

    def merge(states: Sequence[treefold.Partial]) -> Array:
        return treefold.merge(states).finalize()

    calls: dict[str, tuple[Function, Operands]] = {
        kind: (merge, [[treefold.partial("sum", piece, offset=at, exact=exact) for at in offsets]])
        for kind, exact in [("plain", False), ("exact", True)]
    }
    return _time(Row(name, "merges", "sum", "float64", 0), machine, calls, arguments.rounds)


def measure(arguments: argparse.Namespace, _peers: Sequence[str]) -> Iterator[Row]:
    """Its only peer is Treefold's own plain call. States are merged on the CPU."""
    is_cpu = arguments.device == "cpu"
    machine = machine_for(arguments)
    cases = {
        f"{dtype}: {case.name}": functools.partial(_sum_row, case, dtype)
        for dtype in ("float64", "float32")
        for case in SUMS
    }
    for count in (max(1, each // arguments.shrink) for each in STATE_COUNTS if is_cpu):
        for name in (f"{count:,} states", f"{count:,} states, shuffled"):
            cases[f"merges: {name}"] = functools.partial(_merge_row, name, count)
    for title in select(arguments, cases, str):
        yield cases[title](machine, arguments)


def tables(rows: Sequence[Row]) -> str:
    lines = (
        [
            f"{row.group}: {row.case}",
            *(f"{row.us[kind]:.1f}" for kind in ("plain", "exact")),
            f"{row.us['exact'] / row.us['plain']:.2f}",
        ]
        for row in rows
    )
    return report.table(["Case", "Plain, us", "Exact, us", "Exact / plain"], lines)
