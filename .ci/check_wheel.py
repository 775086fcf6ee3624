"""Checks an installed wheel. Run it with that environment's Python, beside matrix.npy."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import treefold

prefix = Path(sys.prefix).resolve()
package = Path(treefold.__file__).resolve().parent
assert package.is_relative_to(prefix), f"imported {package}"
assert (package / "py.typed").exists()
assert list(package.glob("_core/*.pyi"))

x = np.load("matrix.npy")
assert treefold.sum(x, axis=1).tolist() == [10, 26, 42]

command = [prefix / "bin/treefold", "reduce", "max", "matrix.npy", "--axis", "0", "-o", "max.npy"]
subprocess.run(command, check=True)
assert np.load("max.npy").tolist() == [9, 10, 11, 12]

# This machine has the libraries too, so working is no proof that the wheel carries them.
for line in Path("/proc/self/maps").read_text().splitlines():
    path = Path(line.split()[-1])
    if path.name.startswith(("libtreefold", "libhwy", "libfmt")):
        assert path.is_relative_to(package), f"loaded {path}"

print(f"the wheel of treefold {treefold.__version__} works")
