"""The forward and backward pass of the fused ops, through PyTorch's autograd."""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import treefold
from bench import report
from bench.machines import Array, Function, Operands, input_count
from bench.measure import TOLERANCES, Row, fault_of, machine_for, select

# Rows, their length and their type: attention scores and router logits, vocabularies, hidden sizes.
SCORES = (32768, 4096, "bfloat16"), (65536, 1024, "float32"), (262144, 128, "float32")
LOGITS = (8192, 32000, "bfloat16"), (2048, 128256, "bfloat16"), (2048, 50257, "float32")
HIDDEN = (
    (32768, 768, "bfloat16"),
    (16384, 4096, "bfloat16"),
    (8192, 8192, "bfloat16"),
    (16384, 2048, "float32"),
)
SHAPES = {
    "softmax": SCORES,
    "log_prob": LOGITS,
    "cross_entropy": LOGITS,
    "rms_norm": HIDDEN,
    "layer_norm": HIDDEN,
}
WEIGHTS = {"rms_norm": 1, "layer_norm": 2}

# The CPU takes so many times fewer rows.
CPU_SHRINK = 8


@dataclass(frozen=True)
class Case:
    op: str
    rows: int
    length: int
    dtype: str

    @property
    def name(self) -> str:
        return f"{self.op} {self.dtype} [{self.rows}, {self.length}]"

    @property
    def takes_ids(self) -> bool:
        return SHAPES[self.op] is LOGITS


def cases(device: str, shrink: int) -> Iterator[Case]:
    for op, shapes in SHAPES.items():
        for rows, length, dtype in shapes:
            fewer = rows // shrink // (CPU_SHRINK if device == "cpu" else 1)
            yield Case(op, max(2, fewer), length, dtype)


def _inputs(case: Case, device: str) -> list[Operands]:
    """Sets of the incoming gradient, and then the op's arguments."""
    import torch

    def normal(*shape: int) -> Array:
        return torch.randn(shape, dtype=getattr(torch, case.dtype), device=device)

    x = normal(case.rows, case.length)
    if case.takes_ids:
        ids = torch.randint(case.length, (case.rows,), device=device)
        first = [normal(case.rows).float(), x, ids]
    else:
        first = [
            normal(*x.shape),
            x,
            *(normal(case.length) for _ in range(WEIGHTS.get(case.op, 0))),
        ]
    count = input_count(sum(each.nbytes for each in first))
    return [first, *([each.clone() for each in first] for _ in range(count - 1))]


def _theirs(case: Case) -> Function:
    """As models write them: losses are float32, and so are the logits that they come from."""
    import torch
    from torch.nn import functional

    def widened(x: Array) -> Array:
        return x.to(torch.promote_types(x.dtype, torch.float32))

    functions: dict[str, Function] = {
        "softmax": lambda x: x.softmax(-1),
        "log_prob": lambda x, ids: widened(x).log_softmax(-1).gather(-1, ids[:, None])[:, 0],
        "cross_entropy": lambda x, ids: functional.cross_entropy(widened(x), ids, reduction="none"),
        "rms_norm": lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-6),
        "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    }
    return functions[case.op]


def _with_backward(forward: Function) -> Function:
    import torch

    def call(incoming: Array, *arguments: Array) -> tuple[Array, ...]:
        given = [x.detach().requires_grad_(x.is_floating_point()) for x in arguments]
        result = forward(*given)
        leaves = [x for x in given if x.requires_grad]
        return result.detach(), *torch.autograd.grad(result, leaves, incoming)

    return call


def _fault(case: Case, operands: Operands, results: Sequence[Array]) -> str | None:
    """Compares with float64. Without weights, rows are independent, and a few are enough."""
    rows = slice(None if case.op in WEIGHTS else 64)
    wide = [x[rows].double() if x.is_floating_point() else x[rows] for x in operands]
    for wanted, result in zip(_with_backward(_theirs(case))(*wide), results, strict=True):
        error = float((result[rows] - wanted).norm() / wanted.norm())
        if fault := fault_of(error, TOLERANCES[case.dtype]):
            return fault
    return None


def measure(arguments: argparse.Namespace, peers: Sequence[str]) -> Iterator[Row]:
    import torch

    device = arguments.device
    selected = select(arguments, cases(device, arguments.shrink), lambda c: f"{c.op}: {c.name}")
    machine = machine_for(arguments)
    for case in selected:
        inputs = _inputs(case, device)
        torch.compiler.reset()
        calls = {report.UNTUNED: _with_backward(getattr(treefold, case.op))}
        if "torch" in peers:
            calls["torch"] = _with_backward(_theirs(case))
        if "compile" in peers:
            compiled = torch.compile(_theirs(case), fullgraph=True, dynamic=False)
            calls["compile"] = _with_backward(compiled)

        row = Row(case.name, case.op, case.op, case.dtype, sum(x.nbytes for x in inputs[0]))
        for name, call in calls.items():
            results = call(*inputs[0])
            is_checked = name == report.UNTUNED and not arguments.no_check
            if is_checked and (fault := _fault(case, inputs[0], results)):
                row.faults[name] = fault
        for _, (name, call) in itertools.product(range(arguments.rounds), calls.items()):
            row.keep_best(name, machine.seconds(call, inputs))
        yield row


def tables(rows: Sequence[Row]) -> str:
    """Treefold's speed as a multiple of each peer's: over all cases, by op, and then each time."""
    return report.by_group(rows, whole="all")
