from typing import Any, Final, Literal

from treefold._types import Array, Axis

class TuneKey:
    op: Final[str]
    types: Final[str]
    layout_class: Final[str]
    alignment: Final[int]
    rows: Final[int]
    length: Final[int]

class TuneTrial:
    name: Final[str]
    schedule: Final[str]
    outcome: Final[str]
    seconds: Final[float | None]

class TuneReport:
    key: Final[TuneKey]
    trials: Final[list[TuneTrial]]
    winner: Final[int]
    bytes: Final[int]
    seconds: Final[float]
    stored: Final[bool]

class TuneRecord:
    device: Final[str]
    checksum: Final[str]
    key: Final[str]
    winner: Final[int]
    name: Final[str]
    seconds: Final[float]
    default_seconds: Final[float]

class Autotunable:
    name: Final[str]
    schedule: Final[str]
    def run(self) -> Any: ...

class ReduceOps:
    def __init__(self, op: str, x: Array, axis: Axis = None, **options: Any) -> None: ...
    def key(self) -> TuneKey: ...
    def autotunables(self) -> list[Autotunable]: ...
    def should_run(self, key: TuneKey, index: int) -> bool: ...
    def fastest(self, index: int) -> Autotunable: ...
    def compute_checksum(self) -> str: ...
    def tune(self, *, exhaustive: bool = False, store: bool = True) -> TuneReport: ...

def get_mode() -> Literal["off", "cached", "on"]: ...
def set_mode(mode: Literal["off", "cached", "on"] | None) -> None: ...
def records() -> list[TuneRecord]: ...
def clear() -> int: ...
def export_bundle() -> str: ...
def import_bundle(bundle: str) -> int: ...
