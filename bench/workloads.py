"""The cases that the published figures cover: workloads.jsonl, and classes of calls beyond it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.cases import PROGRAM, Case, shrunk

FILE = Path(__file__).with_name("workloads.jsonl")

# The inputs of `_classes` have this many times the elements on a GPU.
GPU_FACTOR = 4


def _cached() -> Iterator[Case]:
    """One input over and over, as when the last op has just written it. These are for the CPU."""
    for op, dtype, shape, axes in (
        ("sum", "float32", (1 << 16,), None),
        ("sum", "float32", (1 << 21,), None),
        ("sum", "float64", (100_000,), None),
        ("mean", "float32", (256, 1000), (1,)),
        ("norm", "float32", (512, 768), (1,)),
    ):
        yield Case("cached", op, dtype, shape, axes, is_cached=True)
    yield Case("cached", "dot", "float32", (1 << 16,), (0,), is_cached=True)


def _classes() -> Iterator[Case]:
    yield Case("dot", "dot", "float32", (1 << 25,), (0,))
    yield Case("dot", "dot", "bfloat16", (32768, 768), (1,))
    yield Case("dot", "dot", "float64", (2048, 4096), (0,))

    for op, dtype, shape, axes in (
        ("sum", "float32", (1 << 25,), None),
        ("mean", "float64", (4096, 4096), (0,)),
        ("var", "float32", (4096, 4096), (1,)),
        ("max", "float32", (4096, 8192), (1,)),
        ("argmax", "float32", (4096, 4096), (1,)),
    ):
        yield Case("skip_nan", op, dtype, shape, axes, contents="with NaNs")

    yield Case("few rows", "argmax", "float32", (2, 1 << 23), (1,))
    yield Case("few rows", "argmin", "float64", (3, 2_000_003), (1,))
    yield Case("few rows", "argmax", "float32", (3, 1 << 22), (0,))

    yield Case("interleaved", "sum", "float32", (256, 32, 256, 8), (0, 2))
    yield Case("interleaved", "sum", "float32", (256, 32, 256, 8), (1, 3))
    yield Case("interleaved", "var", "float32", (64, 64, 64, 64), (0, 2))
    yield Case("interleaved", "var", "bfloat16", (8192, 4096), (0,))
    yield Case("interleaved", "sum", "float32", (2160, 3840, 3), None, order=(2, 0, 1))
    yield Case("interleaved", "sum", "float32", (3, 2160, 3840), None, order=(1, 2, 0))

    yield Case("bytes", "all", "bool", (1 << 27,), None, contents="ones")
    yield Case("bytes", "any", "bool", (262144, 256), (1,))
    yield Case("bytes", "max", "uint8", (1 << 27,), None)
    yield Case("bytes", "argmax", "int8", (16384, 4096), (1,))
    yield Case("bytes", "argmax", "bool", (1 << 27,), None)
    yield Case("bytes", "any", "bool", (1 << 27,), None, contents="ones")
    yield Case("bytes", "argmax", "bool", (16384, 4096), (1,), contents="ones")

    yield Case("topk", "topk", "float32", (64, 151936), (1,), k=50)
    yield Case("topk", "topk", "float32", (65536, 64), (1,), k=8)
    yield Case("topk", "topk", "bfloat16", (262144, 8), (1,), k=2)
    yield Case("topk", "topk", "float32", (8192, 1000), (1,), k=5)

    yield Case("fused", "layer_norm", "float16", (16384, 768), (1,))
    yield Case("fused", "layer_norm", "float16", (16384, 1001), (1,))
    yield Case("fused", "softmax", "bfloat16", (131072, 197), (1,))
    yield Case("fused", "softmax", "float16", (32768, 577), (1,))
    yield Case("fused", "rms_norm", "bfloat16", (16384, 1279), (1,))
    yield Case("fused", "log_softmax", "bfloat16", (512, 50257), (1,))


def _enlarged(case: Case) -> Case:
    """Its first axis grows, unless that is short on purpose."""
    shape = list(case.shape)
    shape[0 if shape[0] >= 8 else shape.index(max(shape))] *= GPU_FACTOR
    return replace(case, shape=tuple(shape))


def workloads(device: str, shrink: int) -> Iterator[Case]:
    cases = []
    for line in FILE.read_text().splitlines():
        entry = json.loads(line)
        shape = tuple(entry["cpu_shape" if device == "cpu" else "gpu_shape"])
        axes = None if entry["axes"] is None else tuple(entry["axes"])
        cases.append(Case(entry["group"], entry["op"], entry["dtype"], shape, axes))
    cases += [*_cached(), *_classes()] if device == "cpu" else map(_enlarged, _classes())
    yield from (replace(case, shape=shrunk(case.shape, shrink)) for case in cases)
    yield Case("fused", PROGRAM, "float32", (8, 4096), (1,))  # A program has its own shapes.
