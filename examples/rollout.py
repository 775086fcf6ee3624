"""Samples from a language model, scores the samples as a trainer would, and compares the two.

    pip install torch transformers
    python examples/rollout.py

Reinforcement learning takes the two log-probabilities of a token to be equal. The sampler pads at
the left and uses a cache; the trainer pads at the right and sees each sequence whole. The hash that
Treefold's line ends with is the same on every machine.
"""

import argparse
import sys
import time
from typing import Any

import torch
from language_models import digest, load, make_parser

import treefold.torch

PROMPTS = [
    "The capital of France is",
    "Floating-point addition is not associative, which means that",
    "Once upon a time",
    "To make a good cup of tea, first",
]
NEW_TOKENS = 32


def padded(sequences: list[torch.Tensor], side: str) -> dict[str, torch.Tensor]:
    def pad(rows: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side)

    return {"input_ids": pad(sequences), "attention_mask": pad([x * 0 + 1 for x in sequences])}


def log_probabilities(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return logits.float().log_softmax(-1).gather(-1, tokens.unsqueeze(-1)).squeeze(-1)


def sample(model: Any, prompts: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """The new tokens, and the sampler's log-probabilities of them."""
    output = model.generate(
        **padded(prompts, "left"),
        max_new_tokens=NEW_TOKENS,
        do_sample=True,
        eos_token_id=None,
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
    )
    tokens = output.sequences[:, -NEW_TOKENS:]
    return tokens, log_probabilities(torch.stack(output.logits, 1), tokens)


def score(model: Any, prompts: list[torch.Tensor], tokens: torch.Tensor) -> torch.Tensor:
    """The trainer's log-probabilities of the same tokens."""
    sequences = [torch.cat(parts) for parts in zip(prompts, tokens, strict=True)]
    logits = model(**padded(sequences, "right")).logits
    rows = [row[len(x) - 1 :][:NEW_TOKENS] for row, x in zip(logits, prompts, strict=True)]
    return log_probabilities(torch.stack(rows), tokens)


def compare(title: str, options: argparse.Namespace) -> bool:
    """Prints a line, and returns whether the sampler and the trainer agree."""
    model, prompts = load(options, PROMPTS)
    model.eval()(prompts[0][None])  # Brings the weights into memory.
    start = time.perf_counter()
    tokens, sampled = sample(model, prompts)
    seconds = time.perf_counter() - start
    differing = int((sampled != score(model, prompts, tokens)).sum())
    print(
        f"{title:9} {differing:3} of {sampled.numel()} log-probabilities differ; "
        f"{seconds / NEW_TOKENS * 1000:.0f} ms a step; hash {digest([sampled])}"
    )
    return differing == 0


def main() -> int:
    options = make_parser(__doc__).parse_args()
    compare("PyTorch:", options)
    with treefold.torch.same_bits():
        return 0 if compare("Treefold:", options) else 1


if __name__ == "__main__":
    sys.exit(main())
