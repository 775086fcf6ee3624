"""Where random ops get their Philox keys.

Each op draws one key from a generator of the CPU, whichever device it runs on. The whole random
state is then PyTorch's own, which `manual_seed`, `get_rng_state` and activation checkpointing
already handle. The Mersenne Twister's integers are the same on every machine.
"""

import threading

import torch

from treefold.torch._rule import run_stock

# The CPU generators that stand in for CUDA ones, by seed, with the number of keys that each gave.
_twins: dict[int, tuple[int, torch.Generator]] = {}
_TWINS_KEPT = 64

# A CUDA generator's offset must be a multiple of this.
_OFFSET_STEP = 4

_thread = threading.local()


def drawn_in_this_thread() -> int:
    """How many keys it has drawn so far."""
    return getattr(_thread, "drawn", 0)


def next_key(generator: "torch.Generator | None" = None) -> int:
    """A signed integer of 64 bits. Generators of either device give the same keys for a seed."""
    _thread.drawn = drawn_in_this_thread() + 1
    if generator is None:
        generator = torch.default_generator
    elif generator.device.type == "cuda":
        generator = _twin_for_one_key(generator)
    # The Twister itself keeps only 32 bits of a seed.
    return (_draw(1, generator) ^ generator.initial_seed()) - 2**63


def _draw(count: int, generator: torch.Generator) -> int:
    """The last of `count` integers."""
    numbers = torch.empty(count, dtype=torch.int64, device="cpu")
    return run_stock("aten::random_", numbers, generator=generator)[-1].item()


def _twin_for_one_key(generator: torch.Generator) -> torch.Generator:
    """Moves a CUDA generator on by a key, and gives a CPU one that is about to yield that key."""
    seed, count = generator.initial_seed(), generator.get_offset() // _OFFSET_STEP
    generator.set_offset((count + 1) * _OFFSET_STEP)
    given, twin = _twins.pop(seed, (None, None))
    if twin is None or given != count:
        twin = torch.Generator().manual_seed(seed)
        if count > 0:
            _draw(count, twin)
    if len(_twins) >= _TWINS_KEPT:
        _twins.clear()
    _twins[seed] = (count + 1, twin)
    return twin
