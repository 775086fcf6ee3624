"""The memory and time that calls on a large Dask array take, beside those of Dask's own reduction.

python -m bench.dask_memory [--megabytes 400] [--threads 2] [--filter REGEX]
"""

import argparse
import math
import multiprocessing
import re
import resource
import time
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

import treefold
import treefold.xarray

# A matrix's rows, or None if it is square, and its number of chunks along each axis.
CUTS = {
    "rows": (None, (49, 1)),
    "tiles": (None, (7, 7)),
    "columns": (None, (1, 49)),
    "100 long rows": (100, (50, 1)),
}


def weighted_mean(x: Any) -> Any:
    weights = xr.DataArray(np.linspace(0, 1, len(x)), dims="lat")
    return xr.DataArray(x, dims=["lat", "lon"]).treefold.mean(weights=weights).data


CALLS: dict[str, Callable[[Any], Any]] = {
    "Dask's sum": da.sum,
    "sum": treefold.sum,
    "sum, exact": lambda x: treefold.sum(x, exact=True),
    "sum, axis 0": lambda x: treefold.sum(x, 0),
    "sum, axis 0, exact": lambda x: treefold.sum(x, 0, exact=True),
    "sum, unknown sizes": lambda x: treefold.sum(x[da.arange(len(x), chunks=x.chunks[0]) != 1]),
    "std, with a mask": lambda x: treefold.std(x, where=x > 0.1),
    "logsumexp": treefold.logsumexp,
    "xarray's weighted mean": weighted_mean,
}


def measure(call: str, cut: str, elements: int, threads: int) -> str:
    """The growth of the peak resident memory, and the time. It runs in a process of its own."""
    rows, counts = CUTS[cut]
    rows = rows or math.isqrt(elements)
    shape = rows, elements // rows
    chunks = [math.ceil(length / count) for length, count in zip(shape, counts, strict=True)]
    lazy = CALLS[call](da.random.default_rng(0).random(shape, chunks=chunks))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.perf_counter()
    lazy.compute(scheduler="threads", num_workers=threads)
    seconds = time.perf_counter() - start
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    return f"{growth / 1e6:.0f} MB, {seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.dask_memory", description=__doc__)
    parser.add_argument("--megabytes", type=float, default=400)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--filter", type=re.compile, default="", metavar="REGEX")
    arguments = parser.parse_args()
    elements = int(arguments.megabytes * 1e6 / 8)

    print("| Call |", " | ".join(CUTS), "|\n|---|" + "---|" * len(CUTS))
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for call in filter(arguments.filter.search, CALLS):
            cells = [pool.apply(measure, (call, cut, elements, arguments.threads)) for cut in CUTS]
            print(f"| {call} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
