import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ranks
import treefold
from support import assert_same_bits, need, need_cuda

EXAMPLE = Path(__file__).parents[2] / "examples" / "one_hash.py"

# Shared memory and loopback only, with more ranks than cores, and in containers.
ENVIRONMENT = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
}


def launch(transport, size, *script, **variables):
    if transport in ranks.MPI_TRANSPORTS:
        need("mpi4py")
        launcher = [shutil.which("mpirun") or "mpiexec", "-n", str(size), sys.executable]
    else:
        (need_cuda if transport == "nccl" else need)("torch")
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={size}"]
        launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | ENVIRONMENT | variables
    if transport == "no-window":
        environment["OMPI_MCA_osc"] = "^sm"
    return subprocess.run(
        [*launcher, *script], env=environment, capture_output=True, text=True, timeout=280
    )


def check_job(transport, size, *scenarios, **variables):
    """Starting a job takes seconds, so one runs several scenarios."""
    job = launch(transport, size, ranks.__file__, transport, *scenarios, **variables)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("is done") == size * len(scenarios)


def on_each(groups, work):
    def run(group):
        with group:
            return work(group)

    with ThreadPoolExecutor(len(groups)) as pool:
        return list(pool.map(run, groups))


@pytest.mark.parametrize("size", [1, 2, 5])
def test_threads(size):
    on_each(treefold.Group.threads(size), ranks.check_values)


def test_a_mistake_on_one_rank_is_an_error_on_all():
    on_each(treefold.Group.threads(3, timeout=60), ranks.check_refusals)


def test_ranks_with_different_programs_are_refused():
    def program(factor, comment=""):
        return treefold.Program.parse(
            f"chips 2\ninput x: f32[2]{comment}\na = x * {factor} on 0\nb = x * {factor} on 1\n"
            "y = a + b\noutput y"
        )

    def as_text(chip_program):
        return treefold.Program.parse(str(chip_program))

    def work(group):
        rank, inputs = group.rank, {"x": np.ones(2, "float32")}
        for wrong in [
            program(2 + rank),
            program(2 + rank).chip_program(rank),
            treefold.Program.parse(f"input x: f32[2]\ny = x * {2 + rank}\noutput y"),
        ]:
            with pytest.raises(ValueError, match="disagree on the program"):
                wrong.run_as_rank(inputs, group)
        with pytest.raises(ValueError, match="rank 1 was given the program of chip 0"):
            program(2).chip_program(0).run_as_rank(inputs, group)
        for right in [
            program(2, "  # A comment.\n" * rank),
            program(2).chip_program(rank),
            as_text(program(2).chip_program(rank)) if rank else program(2),
        ]:
            assert right.run_as_rank(inputs, group)["y"].tolist() == [4, 4]

    on_each(treefold.Group.threads(2, timeout=60), work)


def test_nccl_comes_from_pip_before_the_system(tmp_path):
    """Any shared object will do as the package's NCCL: what counts is which file is loaded."""
    packages = tmp_path / "site-packages"
    (packages / "nvidia/nccl/lib").mkdir(parents=True)
    (tmp_path / "system").mkdir()
    stand_in = np.fft._pocketfft_umath.__file__
    for copy in ["site-packages/any.so", "site-packages/nvidia/nccl/lib/libnccl.so.2"]:
        shutil.copy(stand_in, tmp_path / copy)
    shutil.copy(stand_in, tmp_path / "system/libnccl.so.2")
    script = f"""
import contextlib, ctypes, treefold
ctypes.CDLL({str(packages / "any.so")!r})
with contextlib.suppress(RuntimeError):
    treefold.Group.nccl_id()
print(*{{line.split()[-1] for line in open("/proc/self/maps") if "libnccl" in line}})"""
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path / "system")}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert len(loaded.split()) == 1
    assert not loaded.startswith(str(tmp_path / "system"))


def test_ctrl_c_ends_a_wait():
    groups = treefold.Group.threads(2, timeout=30)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt) as caught:
            groups[0].all_reduce(np.ones(1))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert caught.value.__context__ is None  # Not a TimeoutError that the signal then overtook.


def test_threads_take_torch_tensors():
    torch = need("torch")

    def work(group):
        x = torch.tensor([1 if group.rank else 256], dtype=torch.bfloat16)
        return [group.all_reduce(x, accumulate=sums).item() for sums in (None, torch.bfloat16)]

    assert on_each(treefold.Group.threads(3), work) == [[258, 256]] * 3


def test_an_op_folds_in_the_order_of_its_devices():
    ir = treefold.ir
    stacked = ranks.normal(3, 100)

    def work(group):
        devices = group.device_ids[::-1]
        op = ir.AllReduceOpIr.create(
            ir.TensorIr(1, [100]), ir.ReduceOperation.Sum, devices, lambda: 2
        )
        return group.run(ir.Op("AllReduce", op), stacked[group.rank])

    for result in on_each(treefold.Group.threads(3), work):
        assert_same_bits(result, treefold.sum(stacked[::-1], 0))


def test_wrong_arguments_name_their_cause():
    with pytest.raises(ValueError, match="not -1"):
        treefold.Group.threads(-1)
    (group,) = treefold.Group.threads(["cpu"])
    x = np.ones(3, "float32")
    with pytest.raises(ValueError, match="tree or chain"):
        group.all_reduce(x, order="ring")
    with pytest.raises(TypeError, match="cannot accumulate in float16"):
        group.all_reduce(x, accumulate="float16")
    for name, value in [("op", None), ("order", None), ("algorithm", 1), ("numerics", "1")]:
        with pytest.raises(TypeError, match=name):
            group.all_reduce(x, **{name: value})
    for call in (group.reduce_sharded, treefold.partial):
        with pytest.raises(TypeError, match=r"^op .*string"):
            call(None, x)
    assert_same_bits(group.all_reduce(x, treefold.ir.ReduceOperation.Max), x)
    with pytest.raises(ValueError, match="list of 2"):
        group.all_reduce([x, x], out=[x])
    assert_same_bits(group.all_gather(np.float32(2)), np.array([2], "float32"))
    group.close()
    with pytest.raises(ValueError, match="closed"):
        group.all_reduce(x)


def test_a_thread_that_raises_wakes_the_others():
    first, second = treefold.Group.threads(2)
    with pytest.raises(KeyError), second:
        raise KeyError
    with pytest.raises(RuntimeError, match="rank 1 has failed"):
        first.all_reduce(np.ones(1))


@pytest.mark.parametrize(
    ("transport", "size", "scenarios"),
    [
        ("window", 3, "values finalized"),
        ("no-window", 4, "values finalized"),
        ("messages", 2, "absent"),
        ("gloo", 2, "values absent"),
    ],
)
def test_processes(transport, size, scenarios):
    check_job(transport, size, *scenarios.split())


@pytest.mark.parametrize("transport", ["window", "gloo"])
def test_a_killed_rank_ends_the_job(transport):
    job = launch(transport, 2, ranks.__file__, transport, "killed")
    assert job.returncode != 0
    assert "is done" not in job.stdout
    assert "signal 9" in (job.stdout + job.stderr).lower()


def test_the_example_prints_the_hash_of_the_unsharded_sums():
    places = np.arange(16 * 100_003).reshape(16, -1)
    sums = treefold.sum((places * 7919 % 10007 - 5003).astype("float32") / 7, 1)
    expected = 0xCBF29CE484222325
    for byte in sums.tobytes():
        expected = (expected ^ byte) * 0x100000001B3 % 2**64
    assert expected == 0x89995FCB5C4EE602  # What the C++ example prints.
    job = launch("gloo", 2, str(EXAMPLE))
    assert job.returncode == 0, job.stderr
    assert f"{expected:016x}" in job.stdout
