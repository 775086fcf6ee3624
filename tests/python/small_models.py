"""Small models of the architectures that `treefold.torch` serves, and what their tests share."""

import hashlib

import pytest

from support import need

torch = need("torch")

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
DTYPES = ["float32", "bfloat16"]
VOCABULARY = 101

_DECODER = {
    "vocab_size": VOCABULARY,
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.1,
}
_ENCODER = {
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
}

# The class of each model, and its configuration.
ARCHITECTURES = {
    "llama": ("LlamaForCausalLM", _DECODER),
    "qwen3": ("Qwen3ForCausalLM", _DECODER),
    "qwen3_moe": (
        "Qwen3MoeForCausalLM",
        _DECODER | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    ),
    "gpt2": (
        "GPT2LMHeadModel",
        {"vocab_size": VOCABULARY, "n_embd": 48, "n_layer": 2, "n_head": 3, "n_positions": 96}
        | {"bos_token_id": 1, "eos_token_id": 2, "initializer_range": 0.1},
    ),
    "bert": ("BertForMaskedLM", _ENCODER | {"vocab_size": VOCABULARY}),
    "t5": (
        "T5ForConditionalGeneration",
        {"vocab_size": VOCABULARY, "d_model": 48, "d_ff": 80, "d_kv": 16, "num_layers": 2}
        | {"num_heads": 3, "decoder_start_token_id": 0},
    ),
    "vit": (
        "ViTForImageClassification",
        _ENCODER | {"image_size": 32, "patch_size": 8, "num_labels": 10},
    ),
    "resnet": (
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 2], "num_labels": 10},
    ),
}
DECODERS = ["llama", "qwen3", "qwen3_moe", "gpt2"]


def build(name, dtype="float32", device="cpu", seed=0):
    """A model whose weights are drawn on `device`."""
    kind, configuration = ARCHITECTURES[name]
    kind = getattr(need("transformers"), kind)
    torch.manual_seed(seed)
    with torch.device(device):
        return kind(kind.config_class(**configuration)).to(getattr(torch, dtype))


def batch_for(name, dtype="float32", device="cpu", seed=1):
    """The arguments of a call that gives a loss. Text has padding at the right."""
    random = {"generator": torch.Generator(device).manual_seed(seed), "device": device}
    if name in ("vit", "resnet"):
        images = torch.randn(4, 3, 32, 32, **random).to(getattr(torch, dtype))
        return {"pixel_values": images, "labels": torch.randint(10, (4,), **random)}
    tokens = torch.randint(3, VOCABULARY, (3, 21), **random)
    mask = torch.arange(21, device=device) < torch.tensor([[21], [9], [16]], device=device)
    return {"input_ids": tokens, "attention_mask": mask.long(), "labels": tokens.where(mask, -100)}


def digest(tensors):
    """A hash of the elements' bits."""
    total = hashlib.sha256()
    for x in tensors:
        dense = x.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
        total.update(dense.view(torch.uint8).numpy())
    return total.hexdigest()[:12]
