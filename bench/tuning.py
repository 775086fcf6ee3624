"""Measures the tuner: how good its choices are, how long it takes, and what a hit costs.

    python -m bench.tuning --device cuda

Each workload is tuned with cold caches. A second, exhaustive run then times every candidate, and
all ratios come from that run, so the tuner is not judged on the timings that it chose by.
"""

import argparse
import json
import os
import subprocess
import tempfile
import timeit
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import treefold


def tune(workloads: Path, device: str, *flags: str) -> Any:
    command = ["treefold", "tune", "--workloads", str(workloads), "--device", device, "--json"]
    return json.loads(subprocess.check_output([*command, *flags]))["tunings"]


def print_quality(tunings: Any, exhaustive: Any) -> None:
    over_best, over_default = [], []
    print(f"{'workload':<52} tuning s  default us  tuned us  best us  winner; best")
    for tuning, full in zip(tunings, exhaustive, strict=True):
        candidates = full["candidates"]
        default, tuned = candidates[0], candidates[tuning["winner"]]
        best = min((c for c in candidates if c["seconds"]), key=lambda c: c["seconds"])
        over_best.append(tuned["seconds"] / best["seconds"])
        over_default.append(tuned["seconds"] / default["seconds"])
        times = "".join(f"{c['seconds'] * 1e6:10.1f}" for c in (default, tuned, best))
        names = f"{tuned['name']}; {best['name']}"
        print(f"{tuning['workload']:<52} {tuning['tuning_seconds']:8.2f} {times}  {names}")
    for name, ratios in (("best", over_best), ("default", over_default)):
        print(
            f"tuned / {name}: geometric mean {geometric_mean(ratios):.3f}, most {max(ratios):.3f}"
        )
    print(f"longest tuning: {max(t['tuning_seconds'] for t in tunings):.2f} s")


def print_hit_cost() -> None:
    """Finding a winner is the same host code on every device, so the CPU stands for all."""
    x = np.ones(4, np.float32)
    treefold.ReduceOps("sum", x).tune()
    calls = 200
    timers = {
        "off": timeit.Timer(lambda: treefold.sum(x, tune="off")),
        "cached": timeit.Timer(lambda: treefold.sum(x, tune="cached")),
    }
    rounds = [[timer.timeit(calls) for timer in timers.values()] for _ in range(200)]
    for mode, seconds in zip(timers, np.min(rounds, axis=0), strict=True):
        print(f"a call with tune={mode}: {seconds / calls * 1e6:.3f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workloads", type=Path, default=Path(__file__).parent / "workloads.jsonl")
    parser.add_argument("--output", type=Path, help="write every candidate's time there, as JSON")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        # NVRTC and PoCL keep caches of their own.
        os.environ.update(TREEFOLD_CACHE_DIR=cache, CUDA_CACHE_PATH=cache, POCL_CACHE_DIR=cache)
        tunings = tune(arguments.workloads, arguments.device)
        exhaustive = tune(arguments.workloads, arguments.device, "--exhaustive", "--no-store")
        print_quality(tunings, exhaustive)
        print_hit_cost()
    if arguments.output:
        arguments.output.write_text(json.dumps(exhaustive))


if __name__ == "__main__":
    main()
