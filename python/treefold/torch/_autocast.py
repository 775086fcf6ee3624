"""One autocast policy for both kinds of device.

PyTorch has a list of ops for each: `softmax` gives float32 on CUDA and bfloat16 on the CPU, for
example. Here an op that either list runs in float32 does so on both, and likewise for the rest.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

_KEYS = {"AutocastCPU": "cpu", "AutocastCUDA": "cuda"}

_IN_LOW_PRECISION = frozenset(
    """
    _addmm_activation _convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d
    conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution einsum gru_cell
    linalg_multi_dot linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell
    scaled_dot_product_attention
    """.split()  # noqa: SIM905
)

_IN_WIDEST_TYPE = frozenset(
    """
    addcdiv addcmul atan2 bilinear cat cross dot grid_sampler index_copy index_put scatter_add stack
    tensordot vdot
    """.split()  # noqa: SIM905
)

_BELOW_AUTOCAST = torch.DispatchKeySet(torch.DispatchKey.AutocastCPU).add(
    torch.DispatchKey.AutocastCUDA
)


def kernels() -> Iterator[tuple[str, str, Callable[..., Any]]]:
    """The op, dispatch key and kernel of each override."""
    on_cpu, on_cuda = (
        set(torch._C._dispatch_get_registrations_for_dispatch_key(key)) for key in _KEYS
    )
    for name in on_cpu | on_cuda:
        namespace, _, overload = name.partition("::")
        op = overload.partition(".")[0]
        # Where both lists lower an op, PyTorch's kernels agree, and they also cache weights' casts.
        is_settled = op in _IN_LOW_PRECISION and name in on_cpu and name in on_cuda
        if namespace == "aten" and not is_settled:
            for key, device in _KEYS.items():
                yield name, key, functools.partial(_run_cast, overload, device)


def _run_cast(name: str, device: str, keys: object, /, *arguments: Any, **keywords: Any) -> Any:
    op, _, overload = name.partition(".")

    def is_eligible(x: object) -> bool:
        return (
            isinstance(x, Tensor)
            and x.is_floating_point()
            and x.dtype is not torch.float64
            and x.device.type == device
        )

    def cast(x: Any) -> Any:
        if isinstance(x, list):
            return [cast(item) for item in x]
        return x.to(dtype) if is_eligible(x) else x

    dtype = torch.get_autocast_dtype(device) if op in _IN_LOW_PRECISION else torch.float32
    if op in _IN_WIDEST_TYPE:
        items = [item for x in arguments for item in (x if isinstance(x, list) else [x])]
        types = [x.dtype for x in items if is_eligible(x)]
        dtype = functools.reduce(torch.promote_types, types or [dtype])
    with torch._C._ExcludeDispatchKeyGuard(_BELOW_AUTOCAST):
        function = getattr(getattr(torch.ops.aten, op), overload or "default")
        return function(*map(cast, arguments), **keywords)
