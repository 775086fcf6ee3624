import enum
from collections.abc import Callable, Sequence
from typing import Any, Final, Literal, Self, TypeAlias, type_check_only

from treefold._core.devices import ReduceStrategy
from treefold._types import Array, Axis, DeviceLike

_NewId: TypeAlias = Callable[[], int]
_Fields: TypeAlias = ReduceOpIr | ReduceDimOpIr | ReduceDimWithIndicesOpIr | AllReduceOpIr

@type_check_only
class _Stored:
    def to_json(self) -> str: ...
    @classmethod
    def from_json(cls, text: str) -> Self: ...
    def to_msgpack(self) -> bytes: ...
    @classmethod
    def from_msgpack(cls, data: bytes) -> Self: ...

class TensorStatus(enum.Enum):
    ReadOnly = 0
    ReadWrite = 1
    NotInit = 2

class ReduceOperation(enum.Enum):
    Sum = 0
    Mean = 1
    Prod = 2
    Min = 3
    Max = 4

class DTypeIr(enum.Enum):
    F64 = 0
    F32 = 1
    F16 = 2
    BF16 = 3
    I8 = 4
    I16 = 5
    I32 = 6
    I64 = 7
    U8 = 8
    U16 = 9
    U32 = 10
    U64 = 11
    BoolNative = 12
    BoolU8 = 13
    BoolU32 = 14

class TensorIr(_Stored):
    id: Final[int]
    shape: Final[tuple[int, ...]]
    status: Final[TensorStatus]
    dtype: Final[DTypeIr]
    def __init__(
        self, id: int, shape: Sequence[int], status: TensorStatus = ..., dtype: DTypeIr = ...
    ) -> None: ...

class UnaryOpIr(_Stored):
    input: Final[TensorIr]
    out: Final[TensorIr]
    def __init__(self, input: TensorIr, out: TensorIr) -> None: ...
    @staticmethod
    def create(input: TensorIr, new_id: _NewId) -> UnaryOpIr: ...

class ReduceOpIr(_Stored):
    input: Final[TensorIr]
    out: Final[TensorIr]
    def __init__(self, input: TensorIr, out: TensorIr) -> None: ...
    @staticmethod
    def create(input: TensorIr, new_id: _NewId) -> ReduceOpIr: ...
    @staticmethod
    def create_bool(input: TensorIr, bool_dtype: DTypeIr, new_id: _NewId) -> ReduceOpIr: ...
    def to_unary(self) -> UnaryOpIr: ...

class ReduceDimOpIr(_Stored):
    input: Final[TensorIr]
    out: Final[TensorIr]
    axis: Final[int]
    accumulator_len: Final[int]
    def __init__(
        self, input: TensorIr, out: TensorIr, axis: int, accumulator_len: int = 1
    ) -> None: ...
    @staticmethod
    def create(
        input: TensorIr, axis: int, accumulator_len: int, new_id: _NewId
    ) -> ReduceDimOpIr: ...
    @staticmethod
    def create_arg(
        input: TensorIr, axis: int, accumulator_len: int, index_dtype: DTypeIr, new_id: _NewId
    ) -> ReduceDimOpIr: ...
    @staticmethod
    def create_bool(
        input: TensorIr, axis: int, bool_dtype: DTypeIr, new_id: _NewId
    ) -> ReduceDimOpIr: ...

class ReduceDimWithIndicesOpIr(_Stored):
    tensor: Final[TensorIr]
    dim: Final[int]
    out: Final[TensorIr]
    out_indices: Final[TensorIr]
    def __init__(
        self, tensor: TensorIr, dim: int, out: TensorIr, out_indices: TensorIr
    ) -> None: ...
    @staticmethod
    def create(
        tensor: TensorIr, dim: int, index_dtype: DTypeIr, new_id: _NewId
    ) -> ReduceDimWithIndicesOpIr: ...

class DeviceIdIr(_Stored):
    type_id: Final[int]
    index_id: Final[int]
    def __init__(self, type_id: int, index_id: int) -> None: ...

class AllReduceOpIr(_Stored):
    tensor: Final[TensorIr]
    out: Final[TensorIr]
    op: Final[ReduceOperation]
    device_ids: Final[list[DeviceIdIr]]
    def __init__(
        self, tensor: TensorIr, out: TensorIr, op: ReduceOperation, device_ids: Sequence[DeviceIdIr]
    ) -> None: ...
    @staticmethod
    def create(
        tensor: TensorIr, op: ReduceOperation, device_ids: Sequence[DeviceIdIr], new_id: _NewId
    ) -> AllReduceOpIr: ...

class TpCollective(_Stored):
    out: Final[str]
    partials: Final[list[str]]
    folds: Final[list[str]]
    def __init__(self, out: str, partials: Sequence[str], folds: Sequence[str]) -> None: ...

class Op(_Stored):
    kind: Final[str]
    fields: Final[_Fields]
    input: Final[TensorIr]
    outputs: Final[list[TensorIr]]
    def __init__(self, kind: str, fields: _Fields) -> None: ...
    def run(
        self,
        x: Array,
        *,
        strategy: ReduceStrategy | str | None = None,
        device: DeviceLike = None,
        threads: int | None = None,
        tune: Literal["off", "cached", "on"] | None = None,
    ) -> Array: ...

def ops_of(op: str, x: Array, axis: Axis = None, **options: Any) -> list[Op]: ...
