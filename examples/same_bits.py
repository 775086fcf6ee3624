"""Reduces the same rows in several ways, and counts the results whose bits change.

Run it with PyTorch installed: python examples/same_bits.py
"""

from collections.abc import Callable, Iterator

import torch

import treefold

Reduce = Callable[..., torch.Tensor]

ROWS, LENGTH = 256, 50_257


def arrangements(reduce: Reduce, x: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
    """One result per row of `x`, got in ways that are equal in exact arithmetic."""
    yield "each row alone", torch.stack([reduce(row, 0) for row in x])
    yield "in batches of 8", torch.cat([reduce(batch, 1) for batch in x.split(8)])
    yield "transposed", reduce(x.T.contiguous(), 0)


def changed(a: torch.Tensor, b: torch.Tensor) -> int:
    return int((a.cpu().view(torch.int32) != b.cpu().view(torch.int32)).sum())


def count_changes(reduce: Reduce, x: torch.Tensor) -> dict[str, int]:
    """Compares each arrangement with the whole batch on its device, and devices with the CPU."""
    counts = {}
    on_cpu = reduce(x, 1)
    for device in ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]:
        rows = x.to(device)
        batch = reduce(rows, 1)
        if device != "cpu":
            counts[f"{device} against cpu"] = changed(batch, on_cpu)
        for label, result in arrangements(reduce, rows):
            counts[f"{device}, {label}"] = changed(result, batch)
    return counts


def main() -> None:
    x = torch.randn(ROWS, LENGTH, generator=torch.Generator().manual_seed(0))
    # PyTorch has no tensors on these, so Treefold is sent there with device=.
    opencl = [d.device for d in treefold.devices() if "opencl" in d.device and not d.refusal]

    print(f"Of {ROWS} float32 rows of {LENGTH}, the number whose result changes its bits")
    total = 0
    for op in "sum", "logsumexp":
        reduce = getattr(treefold, op)
        theirs, ours = count_changes(getattr(torch, op), x), count_changes(reduce, x)
        for device in opencl:
            ours[f"{device} against cpu"] = changed(reduce(x, 1, device=device), reduce(x, 1))
        print(f"\n{op:<28}{'PyTorch':>9}{'Treefold':>10}")
        for label, count in ours.items():
            print(f"  {label:<26}{theirs.get(label, '-'):>9}{count:>10}")
        total += sum(ours.values())
    raise SystemExit(1 if total else 0)


if __name__ == "__main__":
    main()
