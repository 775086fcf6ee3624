"""The matrix products of three models' linear layers, forward and backward."""

import argparse
import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import numpy as np

import treefold
from bench import report
from bench.machines import ALIGNMENT, Array, Function, Machine, Operands, input_count
from bench.measure import TOLERANCES, Row, fault_of, machine_for, select

# Each layer's inputs and outputs.
LAYERS = {
    "Llama-3-8B q, o": (4096, 4096),
    "Llama-3-8B k, v": (4096, 1024),
    "Llama-3-8B up": (4096, 14336),
    "Llama-3-8B down": (14336, 4096),
    "Llama-3-8B head": (4096, 128256),
    "Llama-3.2-1B q, o": (2048, 2048),
    "Llama-3.2-1B k, v": (2048, 512),
    "Llama-3.2-1B up": (2048, 8192),
    "Llama-3.2-1B down": (8192, 2048),
    "Llama-3.2-1B head": (2048, 128256),
    "GPT-2 qkv": (768, 2304),
    "GPT-2 o": (768, 768),
    "GPT-2 up": (768, 3072),
    "GPT-2 down": (3072, 768),
    "GPT-2 head": (768, 50257),
}
ROWS = (1, 16, 128, 1024, 8192)

# A prime. With a power of two, rows of one factor would be columns of the other.
POOL_PERIOD = 1_048_573

# After a product, OpenBLAS's threads spin for about this long, and would slow the next library.
SPIN_SECONDS = 0.12

# A type, and the blocks that k is cut into if the default is not used.
VARIANTS = {
    "cpu": [("float32", 0), ("float64", 0), ("bfloat16", 0), ("float16", 0)],
    "cuda": [("bfloat16", 0), ("float16", 0), ("bfloat16", 8), ("float16", 8), ("float32", 0)],
}


@dataclass(frozen=True)
class Product:
    """[m, k] times [k, n]. In `layout`, T marks an operand that is stored transposed."""

    label: str
    dtype: str
    blocks: int
    layout: str
    m: int
    n: int
    k: int

    @property
    def group(self) -> str:
        return self.dtype + (f", k in {self.blocks} blocks" if self.blocks else "")

    @property
    def name(self) -> str:
        return f"{self.label}, {self.dtype} {self.layout} {self.m} x {self.n} x {self.k}"

    @property
    def block(self) -> int | None:
        return -(-self.k // (16 * self.blocks)) * 16 if self.blocks else None


def products(device: str, shrink: int) -> Iterator[Product]:
    """With weights stored as [outputs, inputs], as PyTorch's are."""
    scale = shrink ** (1 / 2)
    for variant, (layer, sizes), rows in itertools.product(VARIANTS[device], LAYERS.items(), ROWS):
        r, i, o = (max(1, round(size / scale)) for size in (rows, *sizes))
        label = f"{layer}, {rows} rows"
        yield Product(f"{label}, forward", *variant, "NT", r, o, i)
        yield Product(f"{label}, input gradient", *variant, "NN", r, i, o)
        yield Product(f"{label}, weight gradient", *variant, "TN", o, i, r)


class Inputs:
    """Cuts operands from a pool of normal values, so that calls can take turns over several."""

    def __init__(self, device: str) -> None:
        import torch

        self._torch = torch
        self._device = device
        self._pools: dict[str, Array] = {}

    def of(self, product: Product, dtype: str) -> list[Operands]:
        m, n, k = product.m, product.n, product.k
        a_size, b_size = (-(-size // ALIGNMENT) * ALIGNMENT for size in (m * k, k * n))
        step = a_size + b_size
        element = getattr(self._torch, dtype)
        count = input_count(step * element.itemsize)
        if len(self._pools.get(dtype, ())) < count * step:
            self._pools.pop(dtype, None)
            values = self._torch.randn(POOL_PERIOD, device=self._device).to(element)
            self._pools[dtype] = values.repeat(-(-count * step // len(values)))

        def matrix(start: int, rows: int, columns: int, layout: str) -> Array:
            flat = self._pools[dtype][start : start + rows * columns]
            return flat.view(rows, columns) if layout == "N" else flat.view(columns, rows).T

        return [
            [matrix(at, m, k, product.layout[0]), matrix(at + a_size, k, n, product.layout[1])]
            for at in range(0, count * step, step)
        ]


def _fault(product: Product, operands: Operands, result: Array) -> str | None:
    """Compares a grid of about 16 by 16 results with float64."""
    rows, columns = (slice(None, None, max(1, size // 16)) for size in (product.m, product.n))
    a, b = operands[0][rows].double(), operands[1][:, columns].double()
    error = float((result[rows, columns] - a @ b).norm() / (a.square() @ b.square()).sum().sqrt())
    return fault_of(error, TOLERANCES[product.dtype])


def _seconds(machine: Machine, function: Function, inputs: Sequence[Operands]) -> float:
    if machine.device == "cpu":
        time.sleep(SPIN_SECONDS)
    function(*inputs[0])
    return machine.seconds(function, inputs)


def measure(arguments: argparse.Namespace, peers: Sequence[str]) -> Iterator[Row]:
    """On the CPU, the peers run the 16-bit products in float32."""
    import torch

    device = arguments.device
    every = products(device, arguments.shrink)
    selected = select(arguments, every, lambda each: f"{each.group}: {each.name}")
    torch.set_float32_matmul_precision("highest")
    machine = machine_for(arguments)
    source = Inputs(device)
    modes = {report.UNTUNED: "off", **({report.TUNED: "on"} if arguments.tuned else {})}
    for product in selected:
        ours = source.of(product, product.dtype)
        a, b = ours[0]
        widens = device == "cpu" and product.dtype in ("bfloat16", "float16")
        theirs = source.of(product, "float32") if widens else ours
        row = Row(product.name, product.group, "matmul", product.dtype, 0)
        calls: dict[str, tuple[Function, Sequence[Operands]]] = {}
        for name, mode in modes.items():
            options: dict[str, Any] = {"block": product.block, "tune": mode}
            calls[name] = functools.partial(treefold.matmul, **options), ours
            result = treefold.matmul(a, b, **options)
            row.bytes = sum(x.nbytes for x in (a, b, result))
            row.schedules[name] = treefold.explain("matmul", a, other=b, **options).schedule
            if not arguments.no_check and (fault := _fault(product, ours[0], result)):
                row.faults[name] = fault
        if "torch" in peers:
            calls["torch"] = torch.matmul, theirs
        if "numpy" in peers:
            calls["numpy"] = np.matmul, [[x.numpy() for x in operands] for operands in theirs]
        for _, (name, call) in itertools.product(range(arguments.rounds), calls.items()):
            row.keep_best(name, _seconds(machine, *call))
        yield row


def tables(rows: Sequence[Row]) -> str:
    """Treefold's speed as a multiple of the fastest peer's: by type, and then for each product."""
    names = report.names(rows)

    def speed(row: Row, ours: str) -> float:
        return min(report.speedups(row, ours).values(), default=float("nan"))

    summary = []
    for ours in (name for name in names if name in (report.UNTUNED, report.TUNED)):
        for group in dict.fromkeys(row.group for row in rows):
            speeds = {row.case: speed(row, ours) for row in rows if row.group == group}
            worst = min(speeds, key=speeds.__getitem__)
            mean = geometric_mean(speeds.values())
            title = f"{report.TITLES[ours]}, {group} ({len(speeds)})"
            summary.append([title, f"{mean:.2f}", f"{speeds[worst]:.2f}", worst])
    each = (
        [
            f"{row.case}{row.group.removeprefix(row.dtype)}",
            *(f"{row.us[name]:.1f}" for name in names),
            f"{speed(row, report.UNTUNED):.2f}",
        ]
        for row in rows
    )
    titles = [f"{report.TITLES[name]}, us" for name in names]
    return (
        report.table(["Products", "Geometric mean", "Worst", "Worst product"], summary)
        + "\n"
        + report.table(["Product, m x n x k", *titles, "Speed"], each)
    )
