"""Times Treefold and its peers, checks each result, and writes JSON, a table and a plot."""

import argparse
import importlib.util
import json
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import treefold
from bench import attention, cases, exact, latency, matmul, model, report, scans, segments, training
from bench.compiled_peers import Cub, TorchCompile
from bench.contenders import Contender, Jax, NumPy, Torch, Treefold
from bench.machines import VALUES, Cuda, Host, Machine
from bench.measure import Judge, Row, measure, select
from bench.workloads import workloads

SUITES = {
    "workloads": "reductions, fused ops and top-k as users call them, against the peers",
    "shapes": "2^24 elements from one row to one column",
    "views": "permuted and sliced views of three and four axes",
    "random": "such views with random lengths, tiny ones too",
    "threads": "the workloads on 1, 2, 4... CPU threads",
    "matmul": "the products of three models' layers, forward and backward; needs PyTorch",
    "attention": "prefill, training and decoding, with and without a mask; needs PyTorch",
    "scans": "cumsum and its siblings, beside a copy; needs PyTorch",
    "training": "softmax, the losses and the norm layers, forward and backward; needs PyTorch",
    "model": "a Llama's training step and tokens under same_bits; needs Transformers",
    "segments": "segment_reduce and reduce_many, against their peers; needs PyTorch",
    "exact": "exact sums beside plain ones, and merges of partial states",
    "latency": "the first call of a process, and the host's time for a small call",
}
# The suites that have cases of their own: a module with `measure` and `tables`.
MODULES = {
    "matmul": matmul,
    "attention": attention,
    "scans": scans,
    "segments": segments,
    "training": training,
    "model": model,
    "exact": exact,
}
PEERS = {"cpu": ["torch", "jax", "numpy"], "cuda": ["torch", "compile", "jax", "cub"]}
STARTED = time.perf_counter()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog="suites:\n" + "".join(f"  {name:10} {what}\n" for name, what in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suite", nargs="?", default="workloads", choices=SUITES)
    add("--device", default="cpu", choices=PEERS)
    add(
        "--peers",
        nargs="*",
        choices=sorted({*PEERS["cpu"], *PEERS["cuda"]}),
        metavar="PEER",
        help="any of: %(choices)s",
    )
    add("--tuned", action="store_true", help="time Treefold with tuning too")
    add("--filter", type=re.compile, default="", metavar="REGEX", help="on 'GROUP: CASE'")
    add("--values", default="normal", choices=VALUES, help="what float inputs hold")
    add("--every", type=int, default=1, metavar="N", help="run only every Nth case")
    add("--shrink", type=int, default=1, metavar="N", help="N times smaller inputs, as a trial")
    add("--seconds", type=float, help="CPU time for one contender on one case")
    add("--rounds", type=int, default=1, metavar="N", help="keep each case's best of N rounds")
    add("--seed", type=int, default=1, metavar="N", help="of the random suite's views")
    add("--no-check", action="store_true", help="do not compare results with float64")
    add("--output", type=Path, default=Path("build/results"), metavar="FOLDER")
    add("--replot", type=Path, metavar="JSON", help="write the table and plot of an earlier run")
    arguments = parser.parse_args()
    if min(arguments.every, arguments.rounds) < 1 or not 1 <= arguments.shrink <= 1 << 20:
        parser.error("--every and --rounds take a positive number, and --shrink one from 1 to 2^20")
    if arguments.suite == "threads" and arguments.device != "cpu":
        parser.error("the threads suite is for --device cpu")
    if arguments.suite == "matmul" and set(arguments.peers or ()) - {"torch", "numpy"}:
        parser.error("the peers of the matmul suite are torch and numpy")
    if arguments.suite == "attention" and set(arguments.peers or ()) - {"torch"}:
        parser.error("the peer of the attention suite is torch")
    if arguments.suite == "scans" and set(arguments.peers or ()) - {"torch", "numpy", "cub"}:
        parser.error("the peers of the scans suite are torch, numpy and cub")
    if arguments.suite == "training" and set(arguments.peers or ()) - {"torch", "compile"}:
        parser.error("the peers of the training suite are torch and compile")
    if {"cpu": "cub", "cuda": "numpy"}[arguments.device] in (arguments.peers or ()):
        parser.error("numpy is a peer only on cpu, and cub only on cuda")
    return arguments


def log(text: str) -> None:
    sys.stderr.write(f"[{time.perf_counter() - STARTED:5.1f} s] {text}\n")


def select_cases(arguments: argparse.Namespace) -> list[cases.Case]:
    every: Iterator[cases.Case]
    match arguments.suite:
        case "shapes":
            every = cases.shape_sweep(arguments.shrink)
        case "views":
            every = cases.view_sweep(arguments.shrink)
        case "random":
            every = cases.random_sweep(arguments.shrink, arguments.seed)
        case _:
            every = workloads(arguments.device, arguments.shrink)
    return select(arguments, every, lambda case: f"{case.group}: {case.name}")


def find_peers(arguments: argparse.Namespace) -> list[Contender]:
    cache = (arguments.output / "compiled").resolve()
    cache.mkdir(exist_ok=True)
    makers: dict[str, Callable[[], Contender]] = {
        "compile": lambda: TorchCompile(cache),
        "torch": Torch,
        "jax": Jax,
        "numpy": NumPy,
        "cub": lambda: Cub(cache),
    }
    usual = {
        "workloads": PEERS[arguments.device],
        "matmul": ["torch", "numpy"] if arguments.device == "cpu" else ["torch"],
        "attention": ["torch"],
        "segments": ["torch", "numpy"] if arguments.device == "cpu" else ["torch"],
        "model": ["torch"],
        "training": ["torch"] if arguments.device == "cpu" else ["torch", "compile"],
        "scans": ["torch", "numpy" if arguments.device == "cpu" else "cub"],
        "latency": ["numpy" if arguments.device == "cpu" else "torch"],
    }
    peers = []
    for name in usual.get(arguments.suite, []) if arguments.peers is None else arguments.peers:
        try:
            peers.append(makers[name]())
        except ImportError as error:
            if arguments.peers is not None:
                raise SystemExit(f"{name} cannot run: {error}") from error
            log(f"leaving out {name}: {error}")
    return peers


def our_contenders(arguments: argparse.Namespace) -> list[Contender]:
    if arguments.suite == "threads":
        most = treefold.get_num_threads()
        counts = sorted({most, *(1 << power for power in range(most.bit_length()))})
        return [Treefold(str(count), tune="off", threads=count) for count in counts]
    tuned = [Treefold(report.TUNED, tune="on")] if arguments.tuned else []
    return [Treefold(report.UNTUNED, tune="off"), *tuned]


def prepared(
    contenders: Sequence[Contender], selected: Sequence[cases.Case], machine: Machine
) -> list[Contender]:
    """Compiles side by side. A peer that fails to is left out, with a message."""

    def prepare(contender: Contender) -> bool:
        try:
            contender.prepare(selected, machine)
        except Exception as error:
            if isinstance(contender, Treefold):
                raise
            log(f"leaving out {contender.name}: {error}")
            return False
        log(f"{contender.name} is ready")
        return True

    with ThreadPoolExecutor() as threads:
        ready = list(threads.map(prepare, contenders))
    return [contender for contender, is_ready in zip(contenders, ready, strict=True) if is_ready]


def describe(arguments: argparse.Namespace, contenders: Sequence[Contender]) -> dict[str, Any]:
    found = [info for info in treefold.devices() if info.device.startswith(arguments.device)]
    if not found:
        raise SystemExit("there is no CUDA device; `treefold devices` lists those that there are")
    threads = f", {treefold.get_num_threads()} threads" if arguments.device == "cpu" else ""
    peers = {each.name: each.version for each in contenders if not isinstance(each, Treefold)}
    return {
        "suite": arguments.suite,
        "command": shlex.join(["python", "-m", "bench", *sys.argv[1:]]),
        "hardware": f"{found[0].name} ({found[0].architecture}){threads}",
        "versions": {"treefold": treefold.__version__, **peers},
    }


def save(path: Path, about: dict[str, Any], rows: Sequence[Row]) -> None:
    lines = ",\n".join(json.dumps(asdict(row)) for row in rows)
    draft = path.with_suffix(".part")
    draft.write_text(f'{{"about": {json.dumps(about)},\n"rows": [\n{lines}\n]}}\n')
    draft.replace(path)


def publish(path: Path) -> None:
    """Writes the table and the plot beside the JSON file."""
    results = json.loads(path.read_text())
    about, rows = results["about"], [Row(**row) for row in results["rows"]]
    suite = "sweep" if about["suite"] in ("shapes", "views", "random") else about["suite"]
    versions = ", ".join(
        f"{report.TITLES[name]} {each}" for name, each in about["versions"].items()
    )
    text = f"`{about['command']}` on {about['hardware']}, with {versions}.\n\n"
    tables = MODULES[suite].tables if suite in MODULES else getattr(report, suite)
    text += tables(rows) + report.faults(rows)
    path.with_suffix(".md").write_text(text)
    print(text, flush=True)
    if suite not in ("workloads", "sweep"):
        return
    if importlib.util.find_spec("matplotlib") is None:
        log("no plot: matplotlib is not installed")
        return
    from bench import plots

    getattr(plots, suite)(rows, about["hardware"], path.with_suffix(".png"))


def run(arguments: argparse.Namespace, path: Path) -> bool:
    """Saves rows as they come, and returns whether Treefold ran every case correctly."""
    describe(arguments, [])
    contenders = [*our_contenders(arguments), *find_peers(arguments)]
    if arguments.suite == "latency":
        measured = latency.measure(arguments.device, contenders)
    elif arguments.suite in MODULES:
        measured = MODULES[arguments.suite].measure(arguments, [each.name for each in contenders])
    else:
        selected = select_cases(arguments)
        seconds = arguments.seconds or (0.1 if arguments.suite == "workloads" else 0.015)
        values = arguments.values
        is_cpu = arguments.device == "cpu"
        machine = Host(selected, seconds, values) if is_cpu else Cuda(selected, values)
        contenders = prepared(contenders, selected, machine)
        judge = None
        if not arguments.no_check:
            judge = Judge(Torch() if importlib.util.find_spec("torch") else NumPy())
        measured = measure(selected, contenders, machine, judge, arguments.rounds)

    about = describe(arguments, contenders)
    rows: dict[int, Row] = {}
    saved_at = 0.0
    try:
        for row in measured:
            rows[id(row)] = row
            times = ", ".join(f"{name} {us:.1f}" for name, us in (row.kernel_us or row.us).items())
            log(f"{row.case}: {times} {row.faults or ''}")
            if time.perf_counter() > saved_at + 2:
                save(path, about, list(rows.values()))
                saved_at = time.perf_counter()
    finally:
        if rows:
            save(path, about, list(rows.values()))
    ours = {each.name for each in contenders if isinstance(each, Treefold)}
    return not any(ours & row.faults.keys() for row in rows.values())


def main() -> int:
    arguments = parse_arguments()
    if arguments.replot:
        publish(arguments.replot)
        return 0
    # JAX must leave the GPU's memory to the others, and idle OpenMP threads the cores.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("KMP_BLOCKTIME", "10")
    if arguments.device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    arguments.output.mkdir(parents=True, exist_ok=True)
    path = arguments.output / f"{arguments.suite}-{arguments.device}.json"
    correct = run(arguments, path)
    publish(path)
    log(f"wrote {path.with_suffix('.*')}")
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main())
