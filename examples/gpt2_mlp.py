"""Splits the first MLP block of GPT-2 over 1 to 8 chips.

    pip install huggingface_hub safetensors torch
    python examples/gpt2_mlp.py [--device cuda] [--weights model.safetensors]

Every split must have the bits of the whole block on the CPU, and match PyTorch within rounding.
"""

import argparse
import hashlib
import sys
from pathlib import Path

import torch
from safetensors import safe_open

import treefold

TOKENS = 64

# GPT-2 stores its weights as [in, out], which is how `matmul` takes them. The second
# product names its block, so the whole program has the bits of its splits.
BLOCK = f"""
input x: f32[{TOKENS}, 768]
input up: f32[768, 3072]
input up_bias: f32[3072]
input down: f32[3072, 768]
input down_bias: f32[768]

a = gelu_tanh(matmul(x, up, up_bias))
z = matmul(a, down, down_bias, block=384)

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
    parser.add_argument(
        "--device", default="cpu", help="where every chip runs: cpu, cuda or opencl"
    )
    parser.add_argument("--weights", type=Path, help="a local copy of model.safetensors")
    arguments = parser.parse_args()

    inputs = load_inputs(arguments.weights or download())
    expected = with_pytorch(inputs)
    block = treefold.Program.parse(BLOCK)
    whole = block.run(inputs)["z"]
    error = float((whole - expected).abs().max() / expected.abs().max())
    print(f"whole, on cpu     {digest(whole)}  {error:.1e} from PyTorch")
    passed = error <= TOLERANCE
    for chips in range(1, 9):
        split = block.split(chips).run_on_chips(inputs, arguments.device)["z"]
        print(f"{f'{chips} x {arguments.device}':17} {digest(split)}")
        passed &= digest(split) == digest(whole)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
