"""Sums the rows of a matrix whose columns are spread over the ranks, and prints a hash of the sums.

It is the same for any number of ranks, on CPUs or GPUs, and the same as that of examples/mpi:

    torchrun --standalone --nproc-per-node 3 examples/one_hash.py [--backend nccl]
"""

import argparse
import os

import torch
import torch.distributed as dist

import treefold

ROWS, COLUMNS = 16, 100_003


def fnv1a(data: bytes) -> int:
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["gloo", "nccl"], default="gloo")
    backend = parser.parse_args().backend
    if backend == "nccl":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group(backend)

    with treefold.Group.from_torch() as group:
        first, end = (COLUMNS * rank // group.size for rank in (group.rank, group.rank + 1))
        places = torch.arange(ROWS)[:, None] * COLUMNS + torch.arange(first, end)
        shard = ((places * 7919 % 10007 - 5003).float() / 7).to(group.device)

        sums = group.reduce_sharded("sum", shard, axis=1)

        if group.rank == 0:
            print(f"{fnv1a(sums.cpu().numpy().tobytes()):016x}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
