"""Gives a whole PyTorch model the same bits in any batch, on any device and any number of ranks.

docs/models.md is the manual, and docs/internals/torch.md says how it works.
"""

from treefold import _torch_operators  # noqa: F401 - it registers torch.ops.treefold.
from treefold.torch._gradient_tree import GradientTree
from treefold.torch._mode import disable, enable, is_enabled, same_bits
from treefold.torch._overrides import UnsupportedOp

__all__ = ["GradientTree", "UnsupportedOp", "disable", "enable", "is_enabled", "same_bits"]
