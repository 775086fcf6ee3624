"""Where the public classes appear to live."""

from collections.abc import Mapping
from typing import Any


def publish(namespace: Mapping[str, Any]) -> None:
    """Files the extension's classes under the module that exports them.

    Pickles store a class's module, so a private one could otherwise never be renamed.
    """
    for name in namespace["__all__"]:
        value = namespace[name]
        if isinstance(value, type) and value.__module__.startswith("treefold._core"):
            value.__module__ = namespace["__name__"]
