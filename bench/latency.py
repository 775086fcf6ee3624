"""The host's time for a call: the first of a process, and a small one."""

import functools
import importlib.util
import multiprocessing
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import treefold
from bench.cases import Case
from bench.contenders import Contender
from bench.machines import Array
from bench.measure import Row

FIRST_CALLS = (
    Case("first", "sum", "float32", (1024, 4096), (1,)),
    Case("first", "sum", "float32", (1 << 22,), None),
    Case("first", "argmax", "float32", (4096, 1024), (0,)),
    Case("first", "var", "float32", (32, 64, 28, 28), (0, 2, 3)),
    Case("first", "softmax", "float32", (32, 131072), (1,)),
    Case("first", "var", "bfloat16", (4097, 1025), (0,)),
    Case("first", "softmax", "bfloat16", (256, 50257), (1,)),
    Case("first", "topk", "float32", (64, 151936), (1,), k=50),
)
SMALL_CALLS = tuple(
    Case("small", op, "float32", (1024,), None) for op in ("sum", "max", "argmax", "var")
)
EAGER_JAX_CALLS = (
    *(
        Case("eager", op, "float32", (1024,), None)
        for op in ("sum", "max", "argmax", "var", "any", "cumsum", "dot")
    ),
    *(Case("eager", op, "bfloat16", (32, 32), (1,)) for op in ("sum", "argmax")),
)


def _ones(case: Case, device: str) -> Array:
    if device == "cpu":
        return np.ones(case.shape, case.numpy_dtype)
    import torch

    return torch.ones(case.shape, dtype=getattr(torch, case.dtype), device=device)


def _wait_for(device: str) -> None:
    if device != "cpu":
        sys.modules["torch"].cuda.synchronize()


def _first_call_seconds(case: Case, device: str, cache: str, turn: Any) -> float:
    os.environ["TREEFOLD_CACHE_DIR"] = cache
    x = _ones(case, device)
    k = (case.k,) if case.k else ()
    function = functools.partial(getattr(treefold, case.op), x, *k, case.axis)
    _wait_for(device)
    everyone_ready, alone = turn
    everyone_ready.wait(timeout=60)
    with alone:
        start = time.perf_counter()
        function()
        _wait_for(device)
        return time.perf_counter() - start


def _first_calls(device: str) -> Iterator[Row]:
    """Microseconds in a new process whose input is ready, with a cold and a warm kernel cache.

    The processes start together, because starting is slow, and then take turns.
    """
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Manager() as manager:
        turn = (manager.Barrier(len(FIRST_CALLS)), manager.Lock())
        seconds = {}
        for state in ("cold", "warm"):
            with ProcessPoolExecutor(len(FIRST_CALLS), context) as processes:
                calls = [
                    processes.submit(_first_call_seconds, case, device, f"{folder}/{index}", turn)
                    for index, case in enumerate(FIRST_CALLS)
                ]
            seconds[f"{state} cache"] = [call.result() for call in calls]
    for index, case in enumerate(FIRST_CALLS):
        yield Row.of(case, {state: times[index] * 1e6 for state, times in seconds.items()})


def _small_calls(device: str, contenders: Sequence[Contender]) -> Iterator[Row]:
    """Microseconds that a call keeps the host. Batches are too short to fill a device's queue."""
    batch = 200
    for case in SMALL_CALLS:
        times = {}
        for contender in contenders:
            if function := contender.function(case):
                call = functools.partial(function, contender.load(_ones(case, device)))
                call()
                settle = functools.partial(_wait_for, device)
                best = min(timeit.repeat(call, settle, number=batch, repeat=20))
                times[contender.name] = best / batch * 1e6
        yield Row.of(case, times)


def _eager_jax_calls() -> Iterator[Row]:
    """Microseconds for an eager call on a JAX array on the CPU.

    JAX computes on another thread after its call returns, so it is also timed until it is done.
    """
    import jax

    def waiting(call: Callable[[], Array]) -> Callable[[], Array]:
        return lambda: call().block_until_ready()

    batch = 20
    with jax.default_device(jax.devices("cpu")[0]):
        for case in EAGER_JAX_CALLS:
            operands = [jax.numpy.ones(case.shape, case.dtype)] * (2 if case.op == "dot" else 1)
            options = {} if case.axis is None else {"axis": case.axis}
            calls: dict[str, Callable[[], Array]] = {
                name: functools.partial(getattr(library, case.op), *operands, **options)
                for name, library in (("treefold", treefold), ("jax", jax.numpy))
            }
            calls["JAX, until done"] = waiting(calls["jax"])
            row = Row.of(case, {})
            for _ in range(20):
                for name, call in calls.items():
                    call().block_until_ready()
                    row.keep_best(name, min(timeit.repeat(call, number=batch, repeat=10)) / batch)
            yield row


def measure(device: str, contenders: Sequence[Contender]) -> Iterator[Row]:
    yield from _small_calls(device, contenders)
    if device == "cpu" and importlib.util.find_spec("jax"):
        yield from _eager_jax_calls()
    yield from _first_calls(device)
