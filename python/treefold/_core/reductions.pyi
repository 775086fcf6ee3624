from collections.abc import Mapping
from typing import Any, Final

from treefold._core.devices import ReduceStrategy
from treefold._types import Array, Axis

class Explanation:
    layout_class: Final[str]
    layout: Final[str]
    strategy: Final[ReduceStrategy]
    schedule: Final[str]
    origin: Final[str]
    notes: Final[list[str]]
    launches: Final[int]
    workspace_bytes: Final[int]
    source: Final[str]

def reduce(op: str, x: Array, axis: Axis, keywords: Mapping[str, object]) -> Any: ...
def explain(op: str, x: Array, axis: Axis, keywords: Mapping[str, object]) -> Explanation: ...
