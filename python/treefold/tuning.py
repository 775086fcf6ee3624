"""Choosing schedules by timing them. It changes speed and never bits.

`ReduceOps("sum", x, axis=1).tune()` tunes one call, and `set_mode("on")` tunes each at its first
use. Winners are stored on disk, where later calls of any process find them.
"""

from treefold._core.tuning import (
    Autotunable,
    ReduceOps,
    TuneKey,
    TuneRecord,
    TuneReport,
    TuneTrial,
    clear,
    export_bundle,
    get_mode,
    import_bundle,
    records,
    set_mode,
)
from treefold._modules import publish as _publish

__all__ = [
    "Autotunable",
    "ReduceOps",
    "TuneKey",
    "TuneRecord",
    "TuneReport",
    "TuneTrial",
    "clear",
    "export_bundle",
    "get_mode",
    "import_bundle",
    "records",
    "set_mode",
]

_publish(globals())
