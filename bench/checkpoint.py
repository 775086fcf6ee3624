"""Checks and times `treefold stats` against PyTorch, and measures the command's memory.

python -m bench.checkpoint speed [MODEL.safetensors]
python -m bench.checkpoint memory GIGABYTES...
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Figures = dict[str, dict[str, float]]

GPT2_BLOCK = {
    "attn.bias": (1, 1, 1024, 1024),
    "attn.c_attn.weight": (768, 2304),
    "attn.c_attn.bias": (2304,),
    "attn.c_proj.weight": (768, 768),
    "mlp.c_fc.weight": (768, 3072),
    "mlp.c_fc.bias": (3072,),
    "mlp.c_proj.weight": (3072, 768),
    **dict.fromkeys(["attn.c_proj.bias", "mlp.c_proj.bias"], (768,)),
    **dict.fromkeys(["ln_1.weight", "ln_1.bias", "ln_2.weight", "ln_2.bias"], (768,)),
}
GPT2 = {
    "wte.weight": (50257, 768),
    "wpe.weight": (1024, 768),
    **dict.fromkeys(["ln_f.weight", "ln_f.bias"], (768,)),
    **{f"h.{i}.{name}": shape for i in range(12) for name, shape in GPT2_BLOCK.items()},
}
MEMORY_COMMANDS = (
    "stats {0}",
    "diff {0} {0}",
    "reduce sum {0}",
    "reduce var {0} --axis 0",
    "reduce logsumexp {0} --axis 1",
    "reduce topk {0} --axis 0 -k 5",
)


def write_like_gpt2(path: Path) -> None:
    from safetensors.numpy import save_file

    values = np.random.default_rng(0).standard_normal(50257 * 768, np.float32)
    save_file({name: values[: np.prod(shape)].reshape(shape) for name, shape in GPT2.items()}, path)


def torch_stats(path: Path, dtype: str) -> Figures:
    """The script that `stats` replaces. It masks only a tensor that needs it."""
    import torch
    from safetensors import safe_open

    figures = {}
    with safe_open(path, "pt") as file:
        for name in file.keys():  # noqa: SIM118
            x = file.get_tensor(name)
            nans, infinities = int(x.isnan().sum()), int(x.isinf().sum())
            finite = (x[x.isfinite()] if nans or infinities else x).to(getattr(torch, dtype))
            least, most = map(float, torch.aminmax(finite))
            figures[name] = {
                "nan": nans,
                "inf": infinities,
                "zeros": x.numel() - int(x.count_nonzero()),
                "min": least,
                "max": most,
                "absmax": max(-least, most),
                "mean": float(finite.mean()),
                "std": float(finite.std(correction=0)),
                "norm": float(torch.linalg.vector_norm(finite)),
            }
    return figures


def check(ours: list[dict[str, Any]], theirs: Figures) -> None:
    if {tensor["name"] for tensor in ours} != theirs.keys():
        raise SystemExit("the two list different tensors")
    for key in next(iter(theirs.values())):
        pairs = [(tensor[key], theirs[tensor["name"]][key]) for tensor in ours]
        error = max(abs(a - b) / abs(b) if b else abs(a) for a, b in pairs)
        print(f"{key}: largest relative difference from PyTorch in float64 {error:.1e}")
        if error > (1e-9 if key in ("mean", "std", "norm") else 0):
            raise SystemExit(f"{key} differs")


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def read_ceiling(programs: Path, scratch: Path) -> float:
    """In GB/s, from the first row that the bandwidth benchmark prints."""
    workloads = scratch / "one.jsonl"
    workloads.write_text(Path(__file__).with_name("workloads.jsonl").read_text().splitlines()[0])
    table = subprocess.check_output([programs / "bandwidth", "cpu", workloads], text=True)
    row = next(line for line in table.splitlines() if line.startswith("| sum"))
    return float(row.split("|")[2])


def speed(programs: Path, scratch: Path, model: Path | None) -> None:
    if model is None:
        model = scratch / "model.safetensors"
        write_like_gpt2(model)

    def stats() -> Any:
        return json.loads(
            subprocess.check_output([programs / "treefold", "stats", model, "--json"])
        )

    report = stats()
    check(report["tensors"], torch_stats(model, "float64"))
    seconds = median_seconds(stats, 15)
    rate = report["total"]["bytes"] / seconds * 1e-9
    print(f"treefold stats, as a process: {seconds * 1e3:.1f} ms, {rate:.1f} GB/s", flush=True)
    ceiling = read_ceiling(programs, scratch)
    print(f"read ceiling: {ceiling:.1f} GB/s, of which stats reaches {rate / ceiling:.0%}")
    for dtype in ("float64", "float32"):
        peer = median_seconds(lambda: torch_stats(model, dtype), 3)  # noqa: B023
        print(f"PyTorch in {dtype}, already imported: {peer * 1e3:.0f} ms, {peer / seconds:.1f}x")


def memory(programs: Path, scratch: Path, gigabytes: float) -> None:
    """The files are sparse. A hole, once read, is resident like any other page."""
    path = scratch / "x.npy"
    side = int((gigabytes * 1e9 / 4) ** 0.5)
    for order in ("C", "Fortran"):
        np.lib.format.open_memmap(path, "w+", np.float32, (side, side), order == "Fortran")
        for command in MEMORY_COMMANDS:
            words = [str(programs / "treefold"), *(w.format(path) for w in command.split())]
            start = time.perf_counter()
            child = subprocess.Popen(words, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status != 0:
                raise SystemExit(f"{words} failed")
            print(
                f"| {gigabytes:g} GB, {order} | {command.format('FILE')} "
                f"| {usage.ru_maxrss / 1024:.0f} MiB | {time.perf_counter() - start:.1f} s |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.checkpoint")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"))
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("speed").add_argument("model", type=Path, nargs="?")
    modes.add_parser("memory").add_argument("gigabytes", type=float, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as scratch:
        if arguments.mode == "speed":
            speed(arguments.programs, Path(scratch), arguments.model)
        else:
            for gigabytes in arguments.gigabytes:
                memory(arguments.programs, Path(scratch), gigabytes)


if __name__ == "__main__":
    main()
