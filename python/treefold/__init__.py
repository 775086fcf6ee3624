"""Tensor reductions with the same bits on every device, layout, batch size and sharding.

Functions take arrays of NumPy, PyTorch, JAX or CuPy without copying, and return the same kind.
`Options` lists the keywords that they share.
"""

from treefold import ir, tuning
from treefold._core.devices import (
    DeviceInfo,
    ReduceStrategy,
    devices,
    get_num_threads,
    set_num_threads,
)
from treefold._core.devices import version as _version
from treefold._core.errors import AxisError, ImprecisePlaneDim, PlanesUnavailable
from treefold._core.partial import Partial
from treefold._core.programs import Program
from treefold._core.reductions import Explanation
from treefold._group import Group
from treefold._modules import publish as _publish
from treefold._partial import merge, partial
from treefold._program import Expr, ProgramBuilder
from treefold._reductions import (
    absmax,
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    dot,
    explain,
    layer_norm,
    log_prob,
    log_softmax,
    logsumexp,
    max,
    max_with_index,
    mean,
    min,
    min_with_index,
    minmax,
    norm,
    prod,
    rms_norm,
    softmax,
    std,
    sum,
    topk,
    var,
    var_mean,
)
from treefold._types import IndexOptions, Options, RunOptions
from treefold.tuning import ReduceOps

__version__: str = _version()

__all__ = [
    "AxisError",
    "DeviceInfo",
    "Explanation",
    "Expr",
    "Group",
    "ImprecisePlaneDim",
    "IndexOptions",
    "Options",
    "Partial",
    "PlanesUnavailable",
    "Program",
    "ProgramBuilder",
    "ReduceOps",
    "ReduceStrategy",
    "RunOptions",
    "absmax",
    "all",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "devices",
    "dot",
    "explain",
    "get_num_threads",
    "ir",
    "layer_norm",
    "log_prob",
    "log_softmax",
    "logsumexp",
    "max",
    "max_with_index",
    "mean",
    "merge",
    "min",
    "min_with_index",
    "minmax",
    "norm",
    "partial",
    "prod",
    "rms_norm",
    "set_num_threads",
    "softmax",
    "std",
    "sum",
    "topk",
    "tuning",
    "var",
    "var_mean",
]

_publish(globals())
