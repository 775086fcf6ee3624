"""Attention in prefill, training and decoding, against the kernels that PyTorch chooses from."""

import argparse
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import treefold
from bench import report
from bench.machines import Array, Function, Operands, input_count
from bench.measure import TOLERANCES, Row, fault_of, machine_for, select

LENGTHS = (512, 1024, 2048, 4096, 8192, 16384)
SIZES = (64, 128)

# What a case of prefill or training holds, whatever its length: tokens, and heads times their size.
TOKENS = {"cpu": 2048, "cuda": 16384}
WIDTH = {"cpu": 256, "cuda": 2048}

# Decoding has the heads of Llama 3.
DECODING_HEADS = (32, 8)
DECODING_BATCHES = {"cpu": (1, 4), "cuda": (1, 8, 64)}

DTYPES = {"cpu": "float32", "cuda": "bfloat16"}

# The members of `torch.nn.attention.SDPBackend`. The CPU's only fused kernel has this name too.
BACKENDS = {
    "cpu": {"torch": "FLASH_ATTENTION"},
    "cuda": {"flash": "FLASH_ATTENTION", "cudnn": "CUDNN_ATTENTION"},
}

# The peer of a masked case: Treefold itself, with `causal=True` in place of the mask.
UNMASKED = "unmasked"


@dataclass(frozen=True)
class Case:
    """A "masked" case gives causality and a little left padding as one mask of bools."""

    group: str  # "prefill", "training", "decoding" or "masked"
    causal: bool
    batch: int
    heads: int
    key_heads: int
    keys: int
    size: int

    @property
    def queries(self) -> int:
        return 1 if self.group == "decoding" else self.keys

    @property
    def name(self) -> str:
        kind = f"causal {self.group}" if self.causal else self.group
        return f"{kind}, batch {self.batch}, {self.heads} heads of {self.size}, {self.keys} keys"


def cases(device: str, shrink: int) -> Iterator[Case]:
    scale = shrink ** (1 / 2)
    for size, length in itertools.product(SIZES, LENGTHS):
        keys = max(8, round(length / scale))
        heads = WIDTH[device] // size
        shape = max(1, TOKENS[device] // length), heads, heads, keys, size
        for group, causal in itertools.product(("prefill", "training"), (True, False)):
            yield Case(group, causal, *shape)
        yield Case("masked", False, *shape)
        for batch in DECODING_BATCHES[device]:
            yield Case("decoding", False, batch, *DECODING_HEADS, keys, size)


def _inputs(case: Case, device: str) -> list[Operands]:
    """Sets of q, k, v and a gradient. A cache is read from memory, so decoding has several."""
    import torch

    dtype = getattr(torch, DTYPES[device])
    queries = case.batch, case.heads, case.queries, case.size
    keys = case.batch, case.key_heads, case.keys, case.size
    cache_bytes = 2 * torch.Size(keys).numel() * dtype.itemsize
    count = input_count(cache_bytes) if case.queries == 1 else 1
    first = [torch.randn(s, dtype=dtype, device=device) for s in (queries, keys, keys, queries)]
    return [first, *([x.clone() for x in first] for _ in range(count - 1))]


def _mask(case: Case, device: str) -> Array:
    """As Hugging Face's models pass it: [batch, 1, queries, keys]."""
    import torch

    position = torch.arange(case.keys, device=device)
    padding = (3 + 5 * torch.arange(case.batch, device=device)) % (case.keys // 2)
    return (position <= position[:, None]) & (position >= padding[:, None, None, None])


def _ours(case: Case, **options: Any) -> Function:
    def infer(q: Array, k: Array, v: Array, _: Array) -> tuple[Array, ...]:
        return (treefold.attention(q, k, v, **options),)

    def train(q: Array, k: Array, v: Array, gradient: Array) -> tuple[Array, ...]:
        result, statistics = treefold.attention_forward(q, k, v, **options)
        return result, *treefold.attention_backward(
            q, k, v, gradient, result, statistics, **options
        )

    return train if case.group == "training" else infer


def _theirs(case: Case, backend: str, mask: Array = None) -> Function:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    attention = functools.partial(
        torch.nn.functional.scaled_dot_product_attention,
        attn_mask=mask,
        is_causal=case.causal and mask is None,
        enable_gqa=case.heads != case.key_heads,
    )

    def call(q: Array, k: Array, v: Array, gradient: Array) -> tuple[Array, ...]:
        with sdpa_kernel(getattr(SDPBackend, backend)):
            if case.group != "training":
                return (attention(q, k, v),)
            leaves = [x.detach().requires_grad_() for x in (q, k, v)]
            result = attention(*leaves)
            return result, *torch.autograd.grad(result, leaves, gradient)

    return call


def _fault(case: Case, operands: Operands, results: Sequence[Array], mask: Array) -> str | None:
    """Compares the last head's last queries with float64: their results, and any gradient."""
    import torch

    rows = slice(-16, None)
    q, k, v, gradient = (x[-1:, -1:].double() for x in operands)
    if mask is None:
        mask = torch.ones(1, 1, min(16, case.queries), case.keys, dtype=torch.bool, device=q.device)
        mask = mask.tril(case.keys - mask.shape[2]) if case.causal else mask
    exact = _theirs(case, "MATH", mask[-1:, :, rows])(q[:, :, rows], k, v, gradient[:, :, rows])
    for wanted, result in zip(exact[:2], results[:2], strict=True):
        error = float(((result[-1:, -1:, rows] - wanted).norm() / wanted.norm()).detach())
        if fault := fault_of(error, TOLERANCES[DTYPES[q.device.type]]):
            return fault
    return None


def measure(arguments: argparse.Namespace, peers: Sequence[str]) -> Iterator[Row]:
    device = arguments.device
    selected = select(arguments, cases(device, arguments.shrink), lambda c: f"{c.group}: {c.name}")
    machine = machine_for(arguments)
    for case in selected:
        inputs = _inputs(case, device)
        q, k, v, _ = inputs[0]
        mask = _mask(case, device) if case.group == "masked" else None
        options: dict[str, Any] = {"causal": case.causal, "mask": mask, "tune": "off"}
        calls = {report.UNTUNED: _ours(case, **options)}
        if mask is not None:
            calls[UNMASKED] = _ours(case, causal=True, tune="off")
        elif "torch" in peers:
            calls |= {name: _theirs(case, backend) for name, backend in BACKENDS[device].items()}

        row = Row(case.name, case.group, "attention", DTYPES[device], 2 * (q.nbytes + k.nbytes))
        plan = treefold.explain("attention", q, other=k, values=v, **options)
        row.schedules[report.UNTUNED] = plan.schedule
        for name, call in list(calls.items()):
            try:
                results = call(*inputs[0])
            except RuntimeError as error:  # cuDNN has no kernel for some shapes.
                row.faults[name] = f"{type(error).__name__}: {error}"[:300]
                del calls[name]
                continue
            is_checked = name == report.UNTUNED and not arguments.no_check
            if is_checked and (fault := _fault(case, inputs[0], results, mask)):
                row.faults[name] = fault
        for _, (name, call) in itertools.product(range(arguments.rounds), calls.items()):
            row.keep_best(name, machine.seconds(call, inputs))
        yield row


def tables(rows: Sequence[Row]) -> str:
    return report.by_group(rows)
