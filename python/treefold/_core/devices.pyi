from typing import Final

from treefold._types import DeviceLike

class DeviceInfo:
    device: Final[str]
    name: Final[str]
    architecture: Final[str]
    driver: Final[str]
    compute_units: Final[int]
    min_plane_width: Final[int]
    max_plane_width: Final[int]
    memory_bytes: Final[int]
    cache_bytes: Final[int]
    has_float64: Final[bool]
    refusal: Final[str]

class ReduceStrategy:
    use_planes: Final[bool]
    shared: Final[bool]
    def __init__(self, use_planes: bool = True, shared: bool = False) -> None: ...
    @staticmethod
    def for_device(device: DeviceLike, shared: bool = False) -> ReduceStrategy: ...
    def validate(self, device: DeviceLike) -> ReduceStrategy: ...

def devices() -> list[DeviceInfo]: ...
def set_num_threads(n: int) -> None: ...
def get_num_threads() -> int: ...
def version() -> str: ...
