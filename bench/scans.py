"""Scans of one long row, of many rows and of columns, beside a copy of the same bytes."""

import argparse
import functools
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

import numpy as np

from bench import report
from bench.cases import FOLDER, Case
from bench.compiled_peers import Cub
from bench.contenders import Contender, NumPy, Torch, Treefold
from bench.machines import Array, Function
from bench.measure import Judge, Row, machine_for, select
from bench.measure import measure as measure_cases

COPY = "copy"
ELEMENTS = {"cpu": 1 << 24, "cuda": 1 << 27}
KERNELS = [
    *(("cumsum", dtype) for dtype in ("float32", "bfloat16", "float64", "int32")),
    ("cummax", "float32"),
    ("cumprod", "float32"),
]
# The lengths of rows, and the numbers of columns. All kernels take the first of each.
LENGTHS = (128, 7, 32, 1000, 4096, 50257, 151936)
COLUMNS = (8192, 512, 5001, 1 << 20)


def scans(device: str, shrink: int) -> Iterator[Case]:
    count = ELEMENTS[device] // shrink
    for number, (op, dtype) in enumerate(KERNELS):
        most = len(LENGTHS) if number == 0 else 1
        yield Case("one row", op, dtype, (count,), (0,))
        for length in LENGTHS[:most]:
            yield Case("rows", op, dtype, (max(1, count // length), length), (1,))
        for columns in COLUMNS[:most]:
            yield Case("columns", op, dtype, (max(2, count // columns), columns), (0,))


class TorchScans(Torch):
    def function(self, case: Case) -> Function:
        scan = functools.partial(getattr(self.torch, case.op), dim=case.axis)
        # It cannot leave out the indices of a running maximum.
        return (lambda x: scan(x).values) if case.op == "cummax" else scan


class NumPyScans(NumPy):
    def function(self, case: Case) -> Function | None:
        if case.dtype == "bfloat16":
            return None
        scan: Function = np.maximum.accumulate if case.op == "cummax" else getattr(np, case.op)
        return functools.partial(scan, axis=case.axis)


class CubScans(Cub):
    _SOURCE = FOLDER / "cub_scan_peer.cu"

    def result_of(self, case: Case, x: Array) -> Array:
        return self._torch.empty_like(x, dtype=_result_type(x))


def _result_type(x: Array) -> Array:
    import torch

    return x.dtype if x.is_floating_point() else torch.int64


def measure(arguments: argparse.Namespace, peers: Sequence[str]) -> Iterator[Row]:
    """The copy goes to a result that exists already, and widens integers as a sum does."""
    device = arguments.device
    cases = select(arguments, scans(device, arguments.shrink), lambda c: f"{c.group}: {c.name}")
    machine = machine_for(arguments, cases)
    torch = TorchScans()
    contenders: list[Contender] = [Treefold(report.UNTUNED, tune="off")]
    if arguments.tuned:
        contenders.append(Treefold(report.TUNED, tune="on"))
    contenders += [peer for peer in (torch, NumPyScans()) if peer.name in peers]
    if "cub" in peers:
        contenders.append(CubScans((arguments.output / "compiled").resolve()))
    for contender in contenders:
        contender.prepare(cases, machine)

    judge = None if arguments.no_check else Judge(torch)
    for case in cases:
        *_, row = measure_cases([case], contenders, machine, judge, arguments.rounds)
        inputs = [[torch.load(x)] for (x,) in machine.inputs(case)]
        out = inputs[0][0].to(_result_type(inputs[0][0]), copy=True)
        copies = [out.copy_]
        # On a GPU, PyTorch's own kernel can beat the driver's copy.
        if out.is_floating_point():
            copies.append(functools.partial(torch.torch.neg, out=out))
        for copy in copies * arguments.rounds:
            row.keep_best(COPY, machine.seconds(copy, inputs))
        yield row


def tables(rows: Sequence[Row]) -> str:
    """Treefold's speed as a share of the copy's, and as a multiple of the fastest peer's."""
    names = report.names(rows)

    def speeds(row: Row) -> tuple[float, float]:
        speedups = report.speedups(row, report.UNTUNED)
        return speedups.pop(COPY, float("nan")), min(speedups.values(), default=float("nan"))

    def cells(of_copy: float, of_peer: float) -> list[str]:
        return [f"{of_copy:.0%}", f"{of_peer:.2f}"]

    summary = []
    for group in dict.fromkeys(row.group for row in rows):
        columns = list(zip(*(speeds(row) for row in rows if row.group == group), strict=True))
        summary.append([group, *cells(*map(geometric_mean, columns)), *cells(*map(min, columns))])
    each = (
        [
            row.case,
            *(f"{row.us[name]:.0f}" if name in row.us else "" for name in names),
            *cells(*speeds(row)),
        ]
        for row in rows
    )
    titles = [f"{report.TITLES[name]}, us" for name in names]
    ratios = ["Of a copy", "Speed"]
    return (
        report.table(["Geometric mean", *ratios, "Worst, of a copy", "Worst speed"], summary)
        + "\n"
        + report.table(["Scan", *titles, *ratios], each)
    )
