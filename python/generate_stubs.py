"""Writes the stubs of `treefold._core`. The argument is the folder of the built package."""

import sys
import types

from nanobind import stubgen

folder = sys.argv[1]

# An empty package stands in for the real one, which files the extension's classes under its own
# name. The generator would take those for imports, and leave them out.
package = sys.modules["treefold"] = types.ModuleType("treefold")
package.__path__ = [folder]

stubgen.main(["--module", "treefold._core", "--recursive", "--output-dir", folder, "--quiet"])
