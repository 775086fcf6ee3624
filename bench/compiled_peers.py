"""The peers that need a compiler of their own first: torch.compile and CUB."""

import ctypes
import hashlib
import math
import multiprocessing
import os
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.cases import FOLDER, Case
from bench.contenders import Contender, Torch
from bench.machines import Array, Function, Machine


class TorchCompile(Torch):
    name = "compile"

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache / "inductor")
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        super().__init__()

    def prepare(self, cases: Sequence[Case], machine: Machine) -> None:
        """Fills Inductor's disk cache from many processes."""
        workers = min(len(cases), max(1, len(os.sched_getaffinity(0)) - 2))
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as processes:
            for case in cases:
                processes.submit(_compile_once, self._cache, case, machine.device)
        # The workers tuned on a device that they shared. Inductor gets to choose again in peace.
        for choice in (self._cache / "inductor").rglob("*.best_config"):
            choice.unlink()

    def function(self, case: Case) -> Function | None:
        # Cases share code objects, and Dynamo stops compiling one after a few variants.
        self.torch.compiler.reset()
        return self.torch.compile(super().function(case), fullgraph=True, dynamic=False)


def _compile_once(cache: Path, case: Case, device: str) -> None:
    peer = TorchCompile(cache)
    dtype = getattr(peer.torch, case.dtype)
    function = peer.function(case)
    assert function is not None
    function(
        *(peer.torch.zeros(shape, dtype=dtype, device=device) for shape in case.operand_shapes)
    )
    peer.torch.cuda.empty_cache()


class _CubCall(ctypes.Structure):
    """`CubCall` of cub_peer.hpp."""

    _fields_ = (
        ("op", ctypes.c_char_p),
        ("dtype", ctypes.c_char_p),
        ("rows", ctypes.c_int64),
        ("length", ctypes.c_int64),
        ("input", ctypes.c_void_p),
        ("output", ctypes.c_void_p),
        ("workspace", ctypes.c_void_p),
        ("workspace_bytes", ctypes.c_size_t),
        ("stream", ctypes.c_void_p),
    )


class Cub(Contender):
    """Whole tensors and dense rows, on PyTorch's memory and stream."""

    name = "cub"
    _SOURCE = FOLDER / "cub_peer.cu"
    _UNSUPPORTED = -1

    def __init__(self, cache: Path) -> None:
        import torch

        if shutil.which("nvcc") is None:
            raise ImportError("nvcc is not on PATH")
        self._torch = torch
        self._architecture = "sm_{}{}".format(*torch.cuda.get_device_capability())
        digest = hashlib.sha256(self._SOURCE.read_bytes()).hexdigest()[:8]
        self._path = cache / f"{self._SOURCE.stem}-{self._architecture}-{digest}.so"
        banner = subprocess.run(["nvcc", "--version"], capture_output=True, text=True, check=True)
        self.version = "CUDA " + banner.stdout.partition(", V")[2].split()[0]

    def prepare(self, cases: Sequence[Case], machine: Machine) -> None:
        if not self._path.exists():
            flags = ["-std=c++20", "-O3", f"-arch={self._architecture}", "-Xcompiler=-fPIC"]
            draft = self._path.with_suffix(".part")
            subprocess.run(["nvcc", "-shared", *flags, self._SOURCE, "-o", draft], check=True)
            draft.replace(self._path)
        self._library = ctypes.CDLL(str(self._path))

    def _reduce(self, call: _CubCall) -> bool:
        status = self._library.cub_reduce(ctypes.byref(call))
        if status not in (0, self._UNSUPPORTED):
            raise RuntimeError(f"CUB failed with CUDA error {status}")
        return status == 0

    def result_of(self, case: Case, x: Array) -> Array:
        gives_int64 = case.op == "argmax" or case.dtype == "int8"
        kept = case.shape[: -len(case.axes)] if case.axes else ()
        return x.new_empty(kept, dtype=self._torch.int64 if gives_int64 else x.dtype)

    def function(self, case: Case) -> Function | None:
        torch, rank = self._torch, len(case.shape)
        kept = 0 if case.axes is None else rank - len(case.axes)
        is_plain = not (case.ranges or case.order or case.skips_nans)
        if not is_plain or case.axes not in (None, tuple(range(kept, rank))):
            return None
        rows, length = math.prod(case.shape[:kept]), math.prod(case.shape[kept:])
        call = _CubCall(case.op.encode(), case.dtype.encode(), rows, length)
        if not self._reduce(call):
            return None
        workspace = torch.empty(call.workspace_bytes, dtype=torch.uint8, device="cuda")

        def run(x: Array) -> Array:
            output = self.result_of(case, x)
            call.input, call.output = x.data_ptr(), output.data_ptr()
            call.workspace = workspace.data_ptr()
            call.stream = torch.cuda.current_stream().cuda_stream
            self._reduce(call)
            return output

        return run
