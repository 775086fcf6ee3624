"""What every rank of a group checks. As a script it is one rank: ranks.py TRANSPORT SCENARIO..."""

import os
import signal
import sys
import time

import numpy as np
import pytest

import treefold

MPI_TRANSPORTS = ("window", "messages", "no-window")


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


def check_values(group, put=np.array, get=np.asarray):
    """`put` makes the library's array of a NumPy one, and `get` is its inverse."""

    def same(actual, expected):
        actual, expected = get(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes()

    rank, size = group.rank, group.size
    stacked = normal(size, 2 * size, 50)
    own, total = stacked[rank], treefold.sum(stacked, 0)
    same(group.all_reduce(put(own)), total)
    same(group.all_reduce(put(own).T, "mean", algorithm="exchange"), treefold.mean(stacked, 0).T)
    same(group.reduce_scatter(put(own)), total[2 * rank : 2 * rank + 2])
    same(group.all_gather(put(own)), np.concatenate(stacked))

    halves = stacked.astype("float16")
    chained = sum(halves[1:], halves[0])
    same(group.all_reduce(put(halves[rank]), order="chain", accumulate="own"), chained)
    same(group.all_reduce(put(halves[rank]), "sum", "chain", np.float16), chained)

    large = normal(size, 2**20 + 1)
    several = [put(large[rank]), put(own), put(np.array([2**rank], "int8"))]
    assert group.all_reduce(several, out=several)[1] is several[1]
    same(several[0], treefold.sum(large, 0))
    same(several[1], total)
    same(several[2], np.array([2**size - 1], "int8"))

    logits, ids = normal(4, 1000), np.array([0, 999, 500, 3])
    shard = put(logits[:, 1000 * rank**2 // size**2 : 1000 * (rank + 1) ** 2 // size**2])
    same(group.reduce_sharded("argmax", shard, 1), treefold.argmax(logits, 1))
    same(group.reduce_sharded("var", shard, 1, correction=1), treefold.var(logits, 1, correction=1))
    same(group.reduce_sharded("log_prob", shard, ids=put(ids)), treefold.log_prob(logits, ids))
    cells = put(logits[:, rank::size])
    same(group.reduce_sharded("sum", cells, 1, exact=True), treefold.sum(logits, 1, exact=True))

    if size > 1:
        with pytest.raises(ValueError, match="disagree on size: rank 0 has 4, rank 1 has 5"):
            group.all_reduce(put(np.ones(4 + rank)))
        with pytest.raises(ValueError, match="disagree on op"):
            group.all_reduce(put(own), "sum" if rank else "max")
    same(group.all_reduce(put(np.ones(3))), np.full(3, float(size)))


def check_refusals(group, put=np.array, get=np.asarray):
    """Rank 0 makes a mistake, catches the error and goes on. No later call may meet a wrong one."""
    x = put(np.ones(group.size))
    frozen = np.ones(group.size)
    frozen.flags.writeable = False
    program = treefold.Program.parse(f"input x: f64[{group.size}]\noutput x")
    right = {
        "all_reduce": group.all_reduce,
        "reduce_scatter": group.reduce_scatter,
        "all_gather": group.all_gather,
        "reduce_sharded": lambda x, **keywords: group.reduce_sharded("sum", x, **keywords),
        "run_as_rank": lambda x, **keywords: program.run_as_rank({"x": x}, group, **keywords),
    }
    mistakes = [(name, object(), {}) for name in right]
    mistakes += [(name, x, {"no_such_keyword": 1}) for name in right]
    mistakes += [
        ("all_reduce", x, {"out": frozen}),
        ("all_reduce", x, {"op": "total"}),
        ("all_reduce", [x, x], {"out": [x]}),
        ("reduce_sharded", x, {"axis": 3}),
        ("run_as_rank", x[1:], {}),
    ]
    for step, (name, argument, keywords) in enumerate(mistakes):
        if group.rank == 0:
            with pytest.raises((TypeError, ValueError)) as caught:
                right[name](argument, **keywords)
            assert "refused its own" not in str(caught.value)
        else:
            with pytest.raises(ValueError, match="rank 0 refused"):
                right[name](x)
        assert get(group.all_reduce(x * step)).tolist() == [step * group.size] * group.size


def check_after_finalize(group):
    from mpi4py import MPI

    MPI.Finalize()
    with pytest.raises(RuntimeError, match="MPI_Finalize"), group:
        group.all_reduce(np.ones(3))
    with pytest.raises(RuntimeError, match=r"before MPI\.Finalize"):
        treefold.Group.from_mpi(MPI.COMM_WORLD)


def check_capture(group):
    """An unchecked NCCL group in a CUDA graph, on a stream of the caller's."""
    import torch

    stacked = torch.from_numpy(normal(group.size, 1 << 20))
    x = torch.zeros(1 << 20, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        out = group.all_reduce(x)
    for scale in (1, 3):
        x.copy_(stacked[group.rank] * scale)
        graph.replay()
        assert torch.equal(out.cpu(), treefold.sum(stacked * scale, 0))


def open_group(transport, **options):
    """Returns the group, and a barrier that does not use it."""
    if transport in MPI_TRANSPORTS:
        from mpi4py import MPI

        world = MPI.COMM_WORLD
        world.Barrier()
        group = treefold.Group.from_mpi(world, shared_memory=transport != "messages", **options)
        assert group.transport == ("shared memory" if transport == "window" else "messages")
        return group, world.Barrier

    import torch.distributed as dist

    if not dist.is_initialized():
        # NCCL lets ranks share a GPU only if it takes them to be on different hosts.
        os.environ.update(NCCL_HOSTID=f"rank{os.environ['RANK']}", NCCL_SOCKET_IFNAME="lo")
        dist.init_process_group(transport)
    spare = dist.new_group(backend="gloo")
    dist.barrier(spare)
    if transport == "gloo":
        with pytest.raises(ValueError, match="cuda:0 needs"):
            treefold.Group.from_torch(device=0)
    else:
        options["device"] = 0
    return treefold.Group.from_torch(**options), lambda: dist.barrier(spare)


def run_scenario(transport, scenario):
    options = {"absent": {"timeout": 3}, "capture": {"check": False}}.get(scenario, {})
    group, barrier = open_group(transport, **options)
    rank = group.rank
    if scenario == "values" and transport == "nccl":
        import torch

        with torch.cuda.stream(torch.cuda.Stream()):
            for check in (check_values, check_refusals):
                check(group, lambda x: torch.tensor(x).cuda(), lambda x: x.cpu().numpy())
    elif scenario == "values":
        check_values(group)
        check_refusals(group)
    elif scenario == "capture":
        check_capture(group)
    elif scenario == "finalized":
        check_after_finalize(group)
        return
    elif scenario == "absent":
        # The last rank exits straight after its timeout, while the transport may still be busy.
        if rank == 0:
            time.sleep(4)
            group.abort()
        else:
            with pytest.raises(TimeoutError, match="did not arrive"):
                group.all_reduce(np.ones(3))
        return
    elif scenario == "killed":
        barrier()
        if rank == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        group.all_reduce(np.ones(3))
    group.close()
    barrier()


if __name__ == "__main__":
    for name in sys.argv[2:]:
        run_scenario(sys.argv[1], name)
        os.write(1, f"{name} is done\n".encode())
    if sys.argv[1] == "nccl":
        sys.modules["torch"].distributed.destroy_process_group()
