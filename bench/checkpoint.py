"""Checks and times `treefold stats` against PyTorch and the page cache, and measures memory.

python -m bench.checkpoint speed [MODEL.safetensors]
python -m bench.checkpoint files [PATTERN]
python -m bench.checkpoint memory GIGABYTES...
"""

import argparse
import functools
import json
import math
import mmap
import os
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ml_dtypes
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
FILE_BYTES = 1 << 29
SAFETENSORS_TYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "I8": np.int8,
}
# The type and the number of the tensors that share a file.
SAFETENSORS_FILES = (*((name, 4) for name in SAFETENSORS_TYPES), ("F32", 2048), ("F32", 32768))
FORTRAN_SHAPES = (
    (8192, 16384),
    (11585, 11585),
    (134_000, 1001),
    (44_000_000, 3),
    (3, 44_000_000),
    (511, 511, 511),
)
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
    plain = min(median_seconds(reader, 15) for reader in page_cache_readers(model))
    ceiling = model.stat().st_size / plain * 1e-9
    print(f"page cache: {ceiling:.1f} GB/s, of which stats reaches {rate / ceiling:.0%}")
    for dtype in ("float64", "float32"):
        peer = median_seconds(lambda: torch_stats(model, dtype), 3)  # noqa: B023
        print(f"PyTorch in {dtype}, already imported: {peer * 1e3:.0f} ms, {peer / seconds:.1f}x")


def random_values(dtype: Any, count: int) -> np.ndarray[Any, Any]:
    return np.resize(np.random.default_rng(0).normal(0, 4, 1 << 16).astype(dtype), count)


def write_safetensors(path: Path, type_name: str, tensors: int) -> None:
    """Tensors of one size. The safetensors package cannot write all these types from NumPy."""
    size = FILE_BYTES // tensors
    dtype = np.dtype(SAFETENSORS_TYPES[type_name])
    described = {"dtype": type_name, "shape": [size // dtype.itemsize]}
    header = {
        f"layers.{i}.weight": {**described, "data_offsets": [i * size, (i + 1) * size]}
        for i in range(tensors)
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.write(random_values(dtype, FILE_BYTES // dtype.itemsize).view(np.uint8).data)


def write_fortran(path: Path, shape: tuple[int, ...]) -> None:
    with path.open("wb") as file:
        np.save(file, random_values(np.float32, math.prod(shape)).reshape(shape, order="F"))


def page_cache_readers(path: Path) -> list[Callable[[], object]]:
    """Two ways to read a file on all cores, and do next to nothing else: by `read`, and mapped."""
    threads = len(os.sched_getaffinity(0))
    share = path.stat().st_size // threads & -mmap.ALLOCATIONGRANULARITY

    def by_reading(thread: int) -> None:
        buffer = bytearray(1 << 19)
        with path.open("rb", buffering=0) as file:
            file.seek(thread * share)
            for _ in range(0, share, len(buffer)):
                file.readinto(buffer)

    def by_mapping(thread: int) -> None:
        np.asarray(np.memmap(path, np.uint8, "r", thread * share, share)).max()

    def on_all_cores(work: Callable[[int], None]) -> None:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, range(threads)))

    return [functools.partial(on_all_cores, work) for work in (by_reading, by_mapping)]


def files(programs: Path, scratch: Path, pattern: str) -> None:
    """Times each kind of file whose title has `pattern`, in turns with plain readings of it."""
    writers: dict[str, Callable[[Path], None]] = {}
    for name, count in SAFETENSORS_FILES:
        writers[f"{count} {name} tensors"] = functools.partial(
            write_safetensors, type_name=name, tensors=count
        )
    for shape in FORTRAN_SHAPES:
        writers[f"F32 {list(shape)}, Fortran order"] = functools.partial(write_fortran, shape=shape)

    path = scratch / "tensors"
    command = [str(programs / "treefold"), "stats", str(path), "--json"]
    stats = functools.partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
    print("| File | `stats`, GB/s | Page cache, GB/s | Share |\n|---|--:|--:|--:|")
    for title, write in writers.items():
        if pattern not in title:
            continue
        write(path)
        works: list[Callable[[], object]] = [stats, *page_cache_readers(path)]
        rounds = [[timeit.timeit(work, number=1) for work in works] for _ in range(11)]
        ours, *plain = (
            path.stat().st_size / min(each) * 1e-9 for each in zip(*rounds, strict=True)
        )
        print(f"| {title} | {ours:.1f} | {max(plain):.1f} | {ours / max(plain):.0%} |", flush=True)
        path.unlink()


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
    modes.add_parser("files").add_argument("pattern", nargs="?", default="")
    modes.add_parser("memory").add_argument("gigabytes", type=float, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as scratch:
        if arguments.mode == "speed":
            speed(arguments.programs, Path(scratch), arguments.model)
        elif arguments.mode == "files":
            files(arguments.programs, Path(scratch), arguments.pattern)
        else:
            for gigabytes in arguments.gigabytes:
                memory(arguments.programs, Path(scratch), gigabytes)


if __name__ == "__main__":
    main()
