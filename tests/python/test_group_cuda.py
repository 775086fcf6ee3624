"""Groups over NCCL. Their ranks share one GPU."""

import os
import subprocess
import sys

import pytest

from support import need_cuda
from test_group import check_job

need_cuda("torch")


@pytest.mark.parametrize(("size", "blocking"), [(3, "1"), (2, "0")])
def test_processes(size, blocking):
    # PyTorch's own communicator follows NCCL's variable, but must be told so separately.
    for_torch = {"TORCH_NCCL_USE_COMM_NONBLOCKING": "1"} if blocking == "0" else {}
    check_job("nccl", size, "values", NCCL_COMM_BLOCKING=blocking, **for_torch)


def test_an_unchecked_group_can_be_captured():
    check_job("nccl", 2, "capture")


@pytest.mark.parametrize("blocking", ["1", "0"])
def test_torch_can_be_imported_after_nccl_is_loaded(blocking):
    script = """
import treefold
id = treefold.Group.nccl_id()
import torch
x = torch.arange(1000.0, device="cuda")
with treefold.Group.from_nccl(id, 0, 1, "cuda:0", timeout=60) as group:
    for algorithm in ("gather", "exchange"):
        assert torch.equal(group.all_reduce(x, algorithm=algorithm), x)
"""
    environment = os.environ | {"NCCL_SOCKET_IFNAME": "lo", "NCCL_COMM_BLOCKING": blocking}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)
