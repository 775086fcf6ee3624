"""Less common ops, which run as PyTorch's own Python definitions of them in terms of other ops.

Each of those is judged by itself, and none of these definitions asks which device it is on.
"""

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from treefold.torch._rule import RULES, rule

_NAMES = """
    _prelu_kernel _prelu_kernel_backward addr
    binary_cross_entropy_backward col2im elu elu_backward glu glu_backward hardsigmoid
    hardsigmoid_backward hardswish hardswish_backward hardtanh hardtanh_backward huber_loss
    huber_loss_backward leaky_relu leaky_relu_backward logaddexp logit logit_backward mish
    mish_backward mse_loss mse_loss_backward
    reflection_pad1d_backward reflection_pad2d_backward smooth_l1_loss smooth_l1_loss_backward
    softplus softplus_backward trace unfold_backward
""".split()  # noqa: SIM905


def _add_rule(name: str) -> None:
    definition = decomposition_table[getattr(torch.ops.aten, name).default]
    RULES[name] = lambda *arguments, **keywords: definition(*arguments, **keywords)


for _name in _NAMES:
    _add_rule(_name)


@rule("binary_cross_entropy")
def binary_cross_entropy(x: Tensor, target: Tensor, *arguments: object) -> Tensor:
    """Its definition leaves out the check that catches logits."""
    is_valid = (x >= 0) & (x <= 1) & (target >= 0) & (target <= 1)
    torch._assert_async(is_valid.all(), "all elements of input and target must be from 0 to 1")
    return decomposition_table[torch.ops.aten.binary_cross_entropy.default](x, target, *arguments)
