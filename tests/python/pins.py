"""Hashes that every device must reproduce, in pins.json.

With TREEFOLD_WRITE_PINS=1, a test stores its hash there instead of comparing it. Do that only for a
new test, or where PyTorch or Transformers has changed which ops a model runs.
"""

import json
import os
from pathlib import Path

_FILE = Path(__file__).with_name("pins.json")


def assert_pinned(name, digest):
    pins = json.loads(_FILE.read_text())
    if os.environ.get("TREEFOLD_WRITE_PINS") == "1":
        _FILE.write_text(json.dumps(pins | {name: digest}, indent=0, sort_keys=True) + "\n")
    else:
        assert digest == pins[name], f"the bits of {name} are not the pinned ones"
