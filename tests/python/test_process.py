"""Importing, threads and forks."""

import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treefold
from support import assert_same_bits, need, normal


def test_importing_loads_no_framework_and_no_driver():
    script = "import sys, treefold; print(*sys.modules, open('/proc/self/maps').read())"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "libtreefold" in loaded
    assert not {"numpy", "torch", "jax", "cupy", "mpi4py"} & set(loaded.split())
    assert not [name for name in ("libcuda", "libnvrtc", "libOpenCL", "libmpi") if name in loaded]


def test_pytorch_can_be_imported_afterwards():
    """It needs a C++ run time at least as new as the one that Treefold brings in."""
    need("torch")
    subprocess.run([sys.executable, "-c", "import treefold, torch"], check=True)


def test_the_environment_can_choose_the_instruction_set():
    def run_with(name):
        script = "import treefold; print(treefold.explain('sum', [1.0, 2.0]).source)"
        environment = os.environ | {"TREEFOLD_INSTRUCTION_SET": name}
        command = [sys.executable, "-c", script]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    assert run_with("portable").stdout.startswith("# portable,")
    assert 'lacks the instruction set "mmx"' in run_with("mmx").stderr


def test_everything_public_is_documented():
    assert treefold.__version__.count(".") == 2
    assert not [name for name in treefold.__all__ if not getattr(treefold, name).__doc__]


def test_no_class_names_the_extension_as_its_module():
    for module in treefold, treefold.ir, treefold.tuning:
        for name in module.__all__:
            value = getattr(module, name)
            assert not (isinstance(value, type) and "_core" in value.__module__), name


def test_inputs_are_not_copied():
    x = normal(1000, 1000).T[::-1, ::2]
    x.flags.writeable = False
    tracemalloc.start()
    treefold.sum(x)
    treefold.sum(memoryview(x))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_the_gil_is_released():
    x = np.broadcast_to(np.ones(2**16, "float32"), (2**9, 2**16))
    treefold.logsumexp(x[:1])
    observed, done = threading.Event(), threading.Event()

    def reduce_until_observed():
        for _ in range(100):
            if not observed.is_set():
                treefold.logsumexp(x, threads=1)
        done.set()

    # With so long an interval, the worker keeps the GIL to its end unless a call releases it.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=reduce_until_observed)
        worker.start()
        ran_alongside = not done.is_set()
        observed.set()
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert ran_alongside


DAEMONS = """
import sys, threading, time
import numpy as np
import treefold

class Slow:
    def __array__(self, dtype=None, copy=None):
        time.sleep(1e-3)
        return np.ones(3)

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)  # The daemons get their chance to ask for the GIL.

x = np.ones(100_000, "float32")
program = treefold.Program.parse("input x: f32[100000]\\ny = exp(x)\\noutput y")
calls = [
    lambda: treefold.softmax(x),
    lambda: treefold.sum(Slow()),
    lambda: treefold.partial("sum", x).finalize(),
    lambda: program.run({"x": x}),
    treefold.tuning.records,
]
started = threading.Barrier(len(calls) + 1)

def repeat(call):
    call()
    started.wait()
    while True:
        call()

for call in calls:
    threading.Thread(target=repeat, args=[call], daemon=True).start()
started.wait()
time.sleep(0.02)
sys.modules["slow_exit"] = SlowExit()
"""


def test_python_exits_while_daemon_threads_are_inside_calls():
    ended = subprocess.run([sys.executable, "-c", DAEMONS], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_calls_from_many_threads():
    inputs = [normal(3 + seed % 5, 40_000, seed=seed) for seed in range(32)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: treefold.var_mean(x, 1), inputs))
    for x, result in zip(inputs, results, strict=True):
        assert_same_bits(result, treefold.var_mean(x, 1))


def test_the_thread_count_changes_no_bits():
    x = normal(1_000_003)
    expected, default = treefold.sum(x), treefold.get_num_threads()
    try:
        for count in 1, 3:
            treefold.set_num_threads(count)
            assert treefold.get_num_threads() == count
            assert_same_bits(treefold.sum(x), expected)
        with pytest.raises(ValueError, match="-1"):
            treefold.set_num_threads(-1)
    finally:
        treefold.set_num_threads(0)
    assert treefold.get_num_threads() == default


def assert_passes_in_a_fork(check):
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    with warnings.catch_warnings(action="ignore"):  # Python warns of forking with threads.
        child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_forked_child_can_reduce():
    x = normal(1_000_003)
    expected = treefold.sum(x, threads=2)
    assert_passes_in_a_fork(lambda: assert_same_bits(treefold.sum(x, threads=2), expected))


def test_a_forked_child_is_refused_the_drivers_of_its_parent():
    others = [info for info in treefold.devices()[1:] if not info.refusal]
    if not others:
        pytest.skip("no CUDA or OpenCL device")
    x = normal(8)
    treefold.sum(x, device=others[0])

    def check():
        assert [info.device for info in treefold.devices()] == ["cpu"]
        for device in others:
            with pytest.raises(RuntimeError, match="forked"):
                treefold.sum(x, device=device)

    assert_passes_in_a_fork(check)
