"""Trains a language model for a few steps, and prints a hash of its weights after each.

    pip install torch transformers
    python examples/train.py --model gpt2

The hashes are the same on any device, threads and ranks, and after a restart on other ones:

    torchrun --standalone --nproc-per-node 3 examples/train.py --model gpt2 --steps 1 --save run.pt
    python examples/train.py --model gpt2 --resume run.pt
"""

import os

import torch
from language_models import digest, load, make_parser

import treefold.torch

# One for each micro-batch.
TEXTS = [
    "A sum depends on the order of its terms.",
    "Neighbours are added in pairs, and then pairs of pairs.",
    "Every aligned block is a subtree.",
    "So ranks can share the work as they like, and the bits stay the same.",
]


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--steps", type=int, default=2, help="the step to stop after")
    parser.add_argument("--save", metavar="FILE")
    parser.add_argument("--resume", metavar="FILE")
    options = parser.parse_args()

    group, rank = None, 0
    if "WORLD_SIZE" in os.environ:
        # With a GPU for each rank, NCCL gives the same bits sooner.
        torch.distributed.init_process_group("gloo")
        group, rank = torch.distributed.group.WORLD, torch.distributed.get_rank()

    treefold.torch.enable()
    model, batches = load(options, TEXTS)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-4)
    done = 0
    if options.resume:
        state = torch.load(options.resume, map_location="cpu")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["random"])
        done = state["done"]

    gradients = treefold.torch.GradientTree(model.parameters(), len(batches), group)
    while done < options.steps:
        for i in gradients.indices:
            with gradients.micro_batch(i):
                tokens = batches[i][None]
                (model(tokens, labels=tokens).loss / len(batches)).backward()
        gradients.finish()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        done += 1
        if rank == 0:
            print(f"step {done}: {digest(model.parameters())}")

    if options.save and rank == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"random": torch.get_rng_state(), "done": done}, options.save)
    if group is not None:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
