"""Splits the first MLP block of GPT-2 over 1, 2, 3 and 4 chips.

    pip install huggingface_hub safetensors torch
    python examples/gpt2_mlp.py [--device cuda] [--weights model.safetensors]

Each split must match its own run on one device bit for bit, and PyTorch within rounding.
"""

import argparse
import hashlib
import sys
from pathlib import Path

import torch
from safetensors import safe_open

import treefold

TOKENS = 64

# GPT-2 stores its weights as [in, out], which is how `matmul` takes them.
BLOCK = f"""
input x: f32[{TOKENS}, 768]
input up: f32[768, 3072]
input up_bias: f32[3072]
input down: f32[3072, 768]
input down_bias: f32[768]

h = matmul(x, up)
a = gelu_tanh(h + up_bias)
y = matmul(a, down)
z = y + down_bias

output z
"""

# The most that an element may differ from PyTorch's, as a share of the largest element.
TOLERANCE = 1e-5


def download() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))


def load_inputs(path: Path) -> dict[str, torch.Tensor]:
    """The block's weights, and as `x` the normalised embeddings of some tokens."""
    with safe_open(path, framework="pt") as file:
        embedded = file.get_slice("wte.weight")[1000 : 1000 + TOKENS]
        embedded = embedded + file.get_slice("wpe.weight")[:TOKENS]
        norm = [file.get_tensor(f"h.0.ln_2.{name}") for name in ("weight", "bias")]
        return {
            "x": treefold.layer_norm(embedded, *norm),
            "up": file.get_tensor("h.0.mlp.c_fc.weight"),
            "up_bias": file.get_tensor("h.0.mlp.c_fc.bias"),
            "down": file.get_tensor("h.0.mlp.c_proj.weight"),
            "down_bias": file.get_tensor("h.0.mlp.c_proj.bias"),
        }


def with_pytorch(inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    hidden = torch.addmm(inputs["up_bias"], inputs["x"], inputs["up"])
    active = torch.nn.functional.gelu(hidden, approximate="tanh")
    return torch.addmm(inputs["down_bias"], active, inputs["down"])


def digest(tensor: torch.Tensor) -> str:
    return hashlib.sha256(tensor.numpy().tobytes()).hexdigest()[:12]


def main() -> int:
    parser = argparse.ArgumentParser(description="Splits GPT-2's first MLP block over chips.")
    parser.add_argument("--device", default="cpu", help="where every chip runs: cpu or cuda")
    parser.add_argument("--weights", type=Path, help="a local copy of model.safetensors")
    arguments = parser.parse_args()

    inputs = load_inputs(arguments.weights or download())
    expected = with_pytorch(inputs)
    block = treefold.Program.parse(BLOCK)
    print("chips  on chips      on one device  from PyTorch")
    passed = True
    for chips in (1, 2, 3, 4):
        program = block.split(chips)
        split = program.run_on_chips(inputs, arguments.device)["z"]
        single = program.run(inputs, device=arguments.device)["z"]
        error = float((split - expected).abs().max() / expected.abs().max())
        print(f"{chips:5}  {digest(split)}  {digest(single)}   {error:.1e}")
        passed &= digest(split) == digest(single) and error <= TOLERANCE
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
