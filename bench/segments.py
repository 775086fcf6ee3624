"""Sums of sorted segments and of unsorted groups, and the norms of a list of tensors."""

import argparse
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import treefold
from bench import report
from bench.machines import Array, Cuda, Function, Host
from bench.measure import TOLERANCES, Row, fault_of, select

ELEMENTS = {"cpu": 1 << 25, "cuda": 1 << 27}
LONGEST = 10**7
PLAIN = "plain"

Draw = Callable[[np.random.Generator, int], Array]

# Each draws so many lengths.
LENGTHS: dict[str, Draw] = {
    **{
        f"{length:,}": functools.partial(lambda each, _, count: np.full(count, each), length)
        for length in (1, 4, 10, 100, 1000, 100_000, LONGEST)
    },
    **{
        f"0 to {most:,}": functools.partial(
            lambda end, random, count: random.integers(end, size=count), most + 1
        )
        for most in (8, 200, 2000)
    },
    "Zipf(1.5), 1 to 10^7": lambda random, count: np.minimum(random.zipf(1.5, count), LONGEST),
    "Zipf(2), 1 to 10^7": lambda random, count: np.minimum(random.zipf(2, count), LONGEST),
}

# Tokens, their width and type, and the vocabulary.
EMBEDDINGS = [(8192, 768, "float32", 50257), (32768, 2048, "bfloat16", 128256)]


@dataclass
class Work:
    """Calls that take no arguments, by contender, and Treefold's result in float64."""

    calls: dict[str, Function]
    expect: Callable[[], Array]
    bytes: int
    includes_host: bool = False
    dtype: str = "float32"


class Maker:
    def __init__(self, device: str, shrink: int) -> None:
        import torch

        self.torch = torch
        self.device = device
        self.shrink = shrink
        self.pool = torch.randn(ELEMENTS[device] // shrink, device=device)

    def put(self, array: Array) -> Array:
        return self.torch.from_numpy(array).to(self.device)

    def sorted(self, draw: Draw, columns: int) -> Work:
        x = self.pool.view(-1, columns).squeeze(1)
        random, ends = np.random.default_rng(0), np.zeros(1, np.int64)
        while ends[-1] < len(x):
            ends = np.append(ends, ends[-1] + draw(random, len(ends)).cumsum())
        starts = ends[ends < len(x)]
        offsets = self.put(np.append(starts, len(x)))
        calls: dict[str, Function] = {
            report.UNTUNED: lambda: treefold.segment_reduce("sum", x, offsets=offsets),
            PLAIN: lambda: treefold.sum(self.pool),
            "torch": lambda: self.torch.segment_reduce(x, "sum", offsets=offsets, unsafe=True),
        }
        if self.device == "cpu":
            calls["numpy"] = lambda: np.add.reduceat(x.numpy(), starts)
        return Work(
            calls,
            lambda: self.torch.segment_reduce(x.double(), "sum", offsets=offsets),
            x.nbytes + offsets.nbytes + len(starts) * x[0].nbytes,
        )

    def unsorted(self, shape: tuple[int, ...], dtype: str, groups: int, is_zipf: bool) -> Work:
        """Zipf's law ranks the tokens in a random order."""
        torch, random = self.torch, np.random.default_rng(0)
        count, groups = max(shape[0] // self.shrink, 1), max(groups // self.shrink, 10)
        weights = random.permutation(1 / np.arange(1, groups + 1)) if is_zipf else np.ones(groups)
        ids = self.put(random.choice(groups, count, p=weights / weights.sum()))
        x = torch.randn(count, *shape[1:], device=self.device).to(getattr(torch, dtype))

        def index_add(x: Array) -> Array:
            return x.new_zeros(groups, *shape[1:]).index_add_(0, ids, x)

        def deterministic() -> Array:
            torch.use_deterministic_algorithms(True)
            try:
                return index_add(x)
            finally:
                torch.use_deterministic_algorithms(False)

        calls: dict[str, Function] = {
            report.UNTUNED: lambda: treefold.segment_reduce("sum", x, ids=ids, segments=groups),
            "torch": deterministic,
        }
        size = x.nbytes + ids.nbytes + groups * x[0].nbytes
        return Work(calls, lambda: index_add(x.double()), size, True, dtype)

    def norms(self, largest: int) -> Work:
        """The logarithms of the sizes are uniform."""
        torch = self.torch
        exponents = np.random.default_rng(0).uniform(0, math.log(largest / 8), 2000)
        sizes = [max(int(8 * math.exp(each)) // self.shrink, 1) for each in exponents]
        tensors = [torch.randn(size, device=self.device) for size in sizes]
        calls: dict[str, Function] = {
            report.UNTUNED: lambda: treefold.reduce_many("norm", tensors),
            "torch": lambda: torch._foreach_norm(tensors),
        }
        return Work(
            calls, lambda: torch.stack([x.double().norm() for x in tensors]), 4 * sum(sizes), True
        )

    def cases(self) -> Iterator[tuple[str, str, Callable[[], Work]]]:
        """The group, name and maker of each."""
        make = functools.partial
        for name, draw in LENGTHS.items():
            yield "sorted", f"lengths {name}", make(self.sorted, draw, 1)
        for name in ("0 to 8", "0 to 200", "Zipf(1.5), 1 to 10^7"):
            yield "sorted", f"lengths {name}, 128 columns", make(self.sorted, LENGTHS[name], 128)
        for tokens, width, dtype, words in EMBEDDINGS:
            name = f"embedding, {dtype} {tokens} x {width} into {words}"
            yield "unsorted", name, make(self.unsorted, (tokens, width), dtype, words, True)
        for groups in (10, 10**6):
            name = f"10^7 scalars into {groups:,}"
            yield "unsorted", name, make(self.unsorted, (10**7,), "float32", groups, False)
        for largest in (10**4, 10**6):
            yield "many", f"norms of 2,000 tensors of 8 to {largest:,}", make(self.norms, largest)


def _fault(work: Work) -> str | None:
    expected = work.expect()
    error = float((work.calls[report.UNTUNED]() - expected).norm() / expected.norm())
    return fault_of(error, TOLERANCES[work.dtype])


def measure(arguments: argparse.Namespace, peers: Sequence[str]) -> Iterator[Row]:
    host = Host([], arguments.seconds or 0.1)
    cuda = Cuda([]) if arguments.device == "cuda" else None
    maker = Maker(arguments.device, arguments.shrink)
    selected = select(arguments, maker.cases(), lambda each: f"{each[0]}: {each[1]}")

    def seconds(call: Function, includes_host: bool) -> float:
        call()
        if not cuda:
            return host.seconds(call, [()])
        if not includes_host:
            return cuda.seconds(call, [()])
        return host.seconds(lambda: (call(), maker.torch.cuda.synchronize()), [()])

    for group, name, make in selected:
        work = make()
        row = Row(name, group, "norm" if group == "many" else "sum", work.dtype, work.bytes)
        if not arguments.no_check and (fault := _fault(work)):
            row.faults[report.UNTUNED] = fault
        for contender in [*work.calls] * arguments.rounds:
            if contender in (report.UNTUNED, PLAIN, *peers):
                row.keep_best(contender, seconds(work.calls[contender], work.includes_host))
        if PLAIN in row.us:
            row.us[PLAIN] *= row.bytes / maker.pool.nbytes
        yield row


def tables(rows: Sequence[Row]) -> str:
    """The time of the plain sum is that for as many bytes as the case reads and writes."""
    peers = [name for name in report.names(rows) if name not in (report.UNTUNED, PLAIN)]

    def cells(row: Row) -> list[str]:
        ours = row.us[report.UNTUNED]
        return [
            f"{row.group}: {row.case}",
            f"{ours:.0f}",
            f"{report.gigabytes_per_second(row):.0f}",
            f"{row.us[PLAIN] / ours:.0%}" if PLAIN in row.us else "",
            *(f"{row.us[name] / ours:.2f}" if name in row.us else "" for name in peers),
        ]

    leads = [f"Lead over {report.TITLES[name]}" for name in peers]
    return report.table(["Case", "us", "GB/s", "Of a plain sum's GB/s", *leads], map(cells, rows))
