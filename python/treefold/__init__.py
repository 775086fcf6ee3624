"""Tensor reductions with the same bits on every device, layout, batch size and sharding.

Functions take arrays of NumPy, PyTorch, JAX or CuPy without copying, and return the same kind.
"""

from treefold import _reductions, ir, tuning
from treefold._by_name import explain, gradients, merge, partial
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
from treefold._program import Expr, ProgramBuilder
from treefold._reductions import *  # noqa: F403 - so that a new op is named in one file only.
from treefold._segments import reduce_many, segment_reduce
from treefold.tuning import ReduceOps

__version__: str = _version()

__all__ = [
    "AxisError",
    "DeviceInfo",
    "Explanation",
    "Expr",
    "Group",
    "ImprecisePlaneDim",
    "Partial",
    "PlanesUnavailable",
    "Program",
    "ProgramBuilder",
    "ReduceOps",
    "ReduceStrategy",
    "devices",
    "explain",
    "get_num_threads",
    "gradients",
    "ir",
    "merge",
    "partial",
    "reduce_many",
    "segment_reduce",
    "set_num_threads",
    "tuning",
]
__all__ += _reductions.__all__

_publish(globals())
