"""What rollout.py and train.py share: their options, and a model with some tokenised text."""

import argparse
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import torch
import transformers

# Each model's name on the Hugging Face Hub, and its architecture for `--seeded`.
MODELS = {
    "smollm2": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        transformers.LlamaConfig(
            vocab_size=49152,
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=30,
            num_attention_heads=9,
            num_key_value_heads=3,
            tie_word_embeddings=True,
        ),
    ),
    "gpt2": ("openai-community/gpt2", transformers.GPT2Config()),
}


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", choices=MODELS, default="smollm2")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--seeded",
        action="store_true",
        help="download nothing: draw the weights from a seed, and take bytes for tokens",
    )
    return parser


def load(options: argparse.Namespace, texts: Sequence[str]) -> tuple[Any, list[torch.Tensor]]:
    """The model, and the tokens of each text."""
    name, architecture = MODELS[options.model]
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    if options.seeded:
        with torch.device(options.device):
            model = transformers.AutoModelForCausalLM.from_config(architecture, dtype=options.dtype)
        tokens = [list(text.encode()) for text in texts]
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=options.dtype)
        tokens = transformers.AutoTokenizer.from_pretrained(name)(list(texts)).input_ids
    return model.to(options.device), [torch.tensor(ids, device=options.device) for ids in tokens]


def digest(tensors: Iterable[torch.Tensor]) -> str:
    """A hash of their bits."""
    total = hashlib.sha256()
    for x in tensors:
        total.update(x.detach().cpu().contiguous().view(torch.uint8).numpy())
    return total.hexdigest()[:16]
