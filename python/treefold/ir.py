"""Reductions as values that can be stored, sent and run.

op = treefold.ir.Op.from_json(text)
result = op.run(x)
"""

from treefold._core.devices import ReduceStrategy
from treefold._core.ir import (
    AllReduceOpIr,
    DeviceIdIr,
    DTypeIr,
    Op,
    ReduceDimOpIr,
    ReduceDimWithIndicesOpIr,
    ReduceOperation,
    ReduceOpIr,
    TensorIr,
    TensorStatus,
    TpCollective,
    UnaryOpIr,
    ops_of,
)
from treefold._modules import publish as _publish

__all__ = [
    "AllReduceOpIr",
    "DTypeIr",
    "DeviceIdIr",
    "Op",
    "ReduceDimOpIr",
    "ReduceDimWithIndicesOpIr",
    "ReduceOpIr",
    "ReduceOperation",
    "ReduceStrategy",
    "TensorIr",
    "TensorStatus",
    "TpCollective",
    "UnaryOpIr",
    "ops_of",
]

_publish(globals())
