"""Runs clang-tidy on C++ sources: tidy.py BUILD_FOLDER SOURCE...

Most of clang-tidy's time goes to parsing headers, so the sources of one folder that have the same
flags are checked as one translation unit. Two files that use one private name are enough to
fail such a batch, so the files that its errors name are checked alone, and that is their verdict.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

build = Path(sys.argv[1])


def batches_of(sources: list[Path]) -> list[list[Path]]:
    entries = json.loads((build / "compile_commands.json").read_text())
    flags = {Path(entry["file"]).resolve(): entry["command"].split(" -o ")[0] for entry in entries}
    batches: dict[object, list[Path]] = defaultdict(list)
    for source in sources:
        # A file outside the build borrows a neighbour's flags, and a kernel includes itself.
        is_alone = source not in flags or "foreach_target.h" in source.read_text()
        batches[source if is_alone else (source.parent, flags[source])].append(source)
    return sorted(batches.values(), key=len, reverse=True)


def failures_in(batch: list[Path]) -> list[str]:
    *others, last = batch
    extra = ["-w", '-DTREEFOLD_READER="npy"', *(f"-include{source}" for source in others)]
    command = ["clang-tidy-22", "-p", str(build), "--quiet", str(last)]
    command += [f"--extra-arg={argument}" for argument in extra]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        return []
    if not others:
        return [f"{last}:\n{result.stdout}{result.stderr}"]
    suspects = [source for source in batch if f"{source}:" in result.stdout] or batch
    print("Checking alone:", *(os.path.relpath(source) for source in suspects), flush=True)
    rest = [source for source in batch if source not in suspects]
    parts = [[source] for source in suspects] + ([rest] if rest else [])
    return [failure for part in parts for failure in failures_in(part)]


with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    results = pool.map(failures_in, batches_of([Path(name).resolve() for name in sys.argv[2:]]))
    failures = [failure for found in results for failure in found]
sys.exit("\n".join(failures) or 0)
