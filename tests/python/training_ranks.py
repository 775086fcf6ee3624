"""The training run of test_gradient_tree.py. As a script, it forks groups of ranks that run it.

training_ranks.py FOLDER DEVICE resumes what one process saved there, and writes the results.
"""

import contextlib
import json
import multiprocessing
import sys
from pathlib import Path

import treefold.torch
from small_models import batch_for, build, digest, torch

STEPS = 2
MICRO_BATCHES = 7

# Each run's model, type and optimizer. GPT-2 has dropout, and an expert may get no tokens.
RUNS = {
    "gpt2 float32 AdamW": lambda weights: torch.optim.AdamW(weights, 1e-2),
    "gpt2 bfloat16 SGD": lambda weights: torch.optim.SGD(weights, 0.1, 0.9, weight_decay=0.01),
    "qwen3_moe bfloat16 AdamW": lambda weights: torch.optim.AdamW(weights, 1e-2),
}


def train(run, steps, device="cpu", group=None, resume=None, save=None):
    """Gives a hash of the weights after these steps."""
    name, dtype, _ = run.split()
    with treefold.torch.same_bits():
        model = build(name, dtype, device)
        optimizer = RUNS[run](model.parameters())
        if resume:
            state = torch.load(resume)
            model.load_state_dict(state["model"])
            optimizer.load_state_dict(state["optimizer"])
            torch.set_rng_state(state["random"])
        gradients = treefold.torch.GradientTree(model.parameters(), MICRO_BATCHES, group)
        for step in steps:
            for i in gradients.indices:
                with gradients.micro_batch(i):
                    batch = batch_for(name, device=device, seed=step * MICRO_BATCHES + i)
                    (model(**batch).loss / MICRO_BATCHES).backward()
            gradients.finish()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.25)
            optimizer.step()
        if save:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state | {"random": torch.get_rng_state()}, save)
    return digest(model.parameters())


def is_refused(x):
    with contextlib.suppress(treefold.torch.UnsupportedOp), treefold.torch.same_bits():
        torch.distributed.all_reduce(x)
        return False
    return True


def run_rank(rank, size, folder, device):
    """Each group makes the first step, and the second from what a group of another size saved."""
    torch.set_num_threads(1)
    store = torch.distributed.FileStore(str(folder / f"store {size}"), size)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    world = torch.distributed.group.WORLD
    found = {"refused": [is_refused(torch.ones(1)), is_refused(torch.tensor([1]))]}
    for run in RUNS:
        saved = folder / f"{run} {size}" if rank == 0 else None
        found[run] = [
            train(run, range(1), device, world, save=saved),
            train(run, range(1, STEPS), device, world, resume=folder / f"{run} {size - 1}"),
        ]
    (folder / f"found {size} {rank}").write_text(json.dumps(found))
    torch.distributed.barrier()


def main(folder, device):
    # Forked ranks share what is imported by now, and that takes most of the time.
    with treefold.torch.same_bits():
        for run in RUNS:
            RUNS[run](build(run.split()[0]).parameters())
    for size in (2, 3, 4):
        ranks = [
            multiprocessing.get_context("fork").Process(
                target=run_rank, args=(rank, size, folder, device)
            )
            for rank in range(size)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        if any(process.exitcode for process in ranks):
            sys.exit(f"a rank of {size} failed")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
