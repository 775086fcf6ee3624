from collections.abc import Mapping, Sequence
from typing import Any, Final

from treefold._types import Array, Axis

class Partial:
    op: Final[str]
    offset: Final[int]
    length: Final[int]
    def finalize(self, length: int | None = None) -> Any: ...
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_bytes(data: bytes | bytearray | memoryview, like: Array | None = None) -> Partial: ...

def partial(
    op: str,
    piece: Array,
    axis: Axis,
    offset: int,
    shift: Array | None,
    keywords: Mapping[str, object],
) -> Partial: ...
def merge(states: Sequence[Partial]) -> Partial: ...
