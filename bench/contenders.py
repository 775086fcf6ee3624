"""Each case as a user of Treefold, PyTorch, NumPy or JAX would write it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import treefold
from bench.cases import PROGRAM, PROGRAM_PATH, Case
from bench.machines import Array, Function, Machine

RMS_EPS = 1e-6
LAYER_EPS = 1e-5


class Contender(ABC):
    name: str
    version: str

    def prepare(self, cases: Sequence[Case], machine: Machine) -> None:  # noqa: B027
        """Compiles ahead. Contenders do this side by side, before anything is timed."""

    def load(self, x: Array) -> Array:
        """One of the machine's arrays as this library's."""
        return x

    @abstractmethod
    def function(self, case: Case) -> Function | None:
        """A function of the case's operands, or None if the library does not offer it."""


class Treefold(Contender):
    version = treefold.__version__

    def __init__(self, name: str, **options: Any) -> None:
        self.name = name
        self._options = options

    def prepare(self, cases: Sequence[Case], machine: Machine) -> None:
        # Tuning measures, so it has to wait for an idle device.
        if machine.device == "cuda" and self._options["tune"] == "off":
            with ThreadPoolExecutor() as threads:
                for case in cases:
                    threads.submit(self.schedule, case, machine.inputs(case, count=1)[0][0])

    def function(self, case: Case) -> Function:
        if case.op == PROGRAM:
            program = treefold.Program.parse(PROGRAM_PATH.read_text())
            return lambda x, residual, weight: tuple(
                program.run(
                    {"x": x, "residual": residual, "weight": weight}, **self._options
                ).values()
            )
        own = {"k": case.k} if case.k else {"skip_nan": True} if case.skips_nans else {}
        return partial(getattr(treefold, case.op), axis=case.axis, **own, **self._options)

    def schedule(self, case: Case, x: Array) -> str:
        if len(case.operand_shapes) > 1 or case.k or case.skips_nans:
            return ""
        return treefold.explain(case.op, x, case.axis, **self._options).schedule


class Torch(Contender):
    name = "torch"

    def __init__(self) -> None:
        import torch

        self.torch = torch
        self.version = torch.__version__

    def load(self, x: Array) -> Array:
        if not isinstance(x, np.ndarray | np.generic):
            return x.detach() if self.torch.is_tensor(x) else self.torch.from_dlpack(x)
        x = np.asarray(x)
        if x.dtype.name == "bfloat16":
            return self.torch.from_numpy(x.view(np.int16)).view(self.torch.bfloat16)
        return self.torch.from_numpy(x)

    def as_float64(self, x: Array) -> Array:
        return self.load(x).double()

    def function(self, case: Case) -> Function | None:
        torch, axis, row = self.torch, case.axis, case.shape[-1:]
        layers = torch.nn.functional

        def program(x: Array, residual: Array, weight: Array) -> tuple[Array, Array]:
            h = x + residual
            return h, layers.rms_norm(h, row, weight, RMS_EPS)

        def argmax(x: Array) -> Array:
            if not isinstance(axis, tuple):
                return torch.argmax(x.view(torch.uint8) if x.dtype == torch.bool else x, axis)
            last = tuple(range(-len(axis), 0))
            return x.movedim(axis, last).flatten(last[0]).argmax(-1)

        def nanvar(x: Array) -> Array:
            return (x - x.nanmean(axis, keepdim=True)).square().nanmean(axis)

        def without_nans(x: Array) -> Array:
            return x.nan_to_num(-math.inf)

        if case.skips_nans:
            skipping: dict[str, Function] = {
                "sum": lambda x: x.nansum(axis),
                "mean": lambda x: x.nanmean(axis),
                "var": nanvar,
                "max": lambda x: without_nans(x).amax(axis),
                "argmax": lambda x: without_nans(x).argmax(axis),
            }
            return skipping[case.op]
        special: dict[str, Function] = {
            "argmax": argmax,
            "dot": torch.dot if len(case.shape) == 1 else partial(torch.linalg.vecdot, dim=axis),
            "max": lambda x: torch.amax(x, () if axis is None else axis),
            "var": lambda x: torch.var(x, axis, correction=0),
            "norm": lambda x: torch.linalg.vector_norm(x, dim=axis),
            "topk": lambda x: torch.topk(x, case.k, axis),
            "rms_norm": lambda x, weight: layers.rms_norm(x, row, weight, RMS_EPS),
            "layer_norm": lambda x, weight, bias: layers.layer_norm(
                x, row, weight, bias, LAYER_EPS
            ),
            PROGRAM: program,
        }
        if case.op in special:
            return special[case.op]
        plain = getattr(torch, case.op)
        return (lambda x: plain(x)) if axis is None else (lambda x: plain(x, axis))


def _formula(xp: Any, case: Case) -> Function:
    """The case in the functions that NumPy and jax.numpy share."""
    axis = case.axis

    def shifted(x: Array) -> Array:
        return x - xp.max(x, axis, keepdims=True)

    def total_exp(x: Array) -> Array:
        return xp.sum(xp.exp(x), axis, keepdims=True)

    def logsumexp(x: Array) -> Array:
        top = xp.max(x, axis, keepdims=True)
        return xp.squeeze(top + xp.log(total_exp(x - top)), axis)

    def softmax(x: Array) -> Array:
        powers = xp.exp(shifted(x))
        return powers / xp.sum(powers, axis, keepdims=True)

    def log_softmax(x: Array) -> Array:
        x = shifted(x)
        return x - xp.log(total_exp(x))

    def rms_norm(x: Array, weight: Array, eps: float = RMS_EPS) -> Array:
        return x * (xp.mean(x * x, axis, keepdims=True) + eps) ** -0.5 * weight

    def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
        return rms_norm(x - xp.mean(x, axis, keepdims=True), weight, LAYER_EPS) + bias

    def program(x: Array, residual: Array, weight: Array) -> tuple[Array, Array]:
        h = x + residual
        return h, rms_norm(h, weight)

    def argmax(x: Array) -> Array:
        if not isinstance(axis, tuple):
            return xp.argmax(x, axis)
        moved = xp.moveaxis(x, axis, tuple(range(-len(axis), 0)))
        return xp.argmax(moved.reshape(*moved.shape[: -len(axis)], -1), -1)

    def topk(x: Array) -> tuple[Array, Array]:
        best = xp.argpartition(x, -case.k, -1)[..., -case.k :]
        order = xp.argsort(-xp.take_along_axis(x, best, -1), -1)
        indices = xp.take_along_axis(best, order, -1)
        return xp.take_along_axis(x, indices, -1), indices

    if case.skips_nans:
        return partial(getattr(xp, f"nan{case.op}"), axis=axis)
    special: dict[str, Function] = {
        "argmax": argmax,
        "dot": partial(xp.vecdot, axis=axis),
        "norm": lambda x: xp.linalg.norm(x, axis=axis),
        "logsumexp": logsumexp,
        "softmax": softmax,
        "log_softmax": log_softmax,
        "rms_norm": rms_norm,
        "layer_norm": layer_norm,
        "topk": topk,
        PROGRAM: program,
    }
    return special.get(case.op) or partial(getattr(xp, case.op), axis=axis)


class NumPy(Contender):
    name = "numpy"
    version = np.__version__

    def as_float64(self, x: Array) -> Array:
        return np.asarray(x, np.float64)

    def function(self, case: Case) -> Function | None:
        # NumPy would add bfloat16 in bfloat16, which gives no useful result.
        return None if case.dtype == "bfloat16" else _formula(np, case)


class Jax(Contender):
    name = "jax"

    def __init__(self) -> None:
        import jax

        self._jax = jax
        self._jitted: dict[Case, Any] = {}
        self.version = jax.__version__

    def prepare(self, cases: Sequence[Case], machine: Machine) -> None:
        jax = self._jax
        if (jax.default_backend() == "cpu") != (machine.device == "cpu"):
            raise RuntimeError(f"it runs on {jax.default_backend()}, not on {machine.device}")

        def build(case: Case) -> Any:
            operands = [
                jax.ShapeDtypeStruct(each, case.numpy_dtype) for each in case.operand_shapes
            ]
            return jax.jit(self._traced(case)).lower(*operands)

        # Lowering depends on the global 64-bit switch; compiling does not. On a GPU, XLA times
        # candidates as it compiles, so there it compiles one case at a time.
        with ThreadPoolExecutor(1 if machine.device == "cuda" else None) as threads:
            for case in cases:
                self._allow_64_bits(case)
                self._jitted[case] = threads.submit(build(case).compile)

    def _allow_64_bits(self, case: Case) -> None:
        """Only where the result needs them: by default JAX gives 32-bit indices."""
        needed = case.dtype == "float64" or (case.op == "sum" and "int" in case.dtype)
        self._jax.config.update("jax_enable_x64", needed)

    def _traced(self, case: Case) -> Function:
        jax = self._jax
        if case.op == "topk":
            return lambda x: tuple(jax.lax.top_k(x, case.k))
        if case.op in ("logsumexp", "softmax", "log_softmax"):
            function: Function = partial(getattr(jax.nn, case.op), axis=case.axis)
        elif case.op in ("rms_norm", "layer_norm"):
            function = _formula(jax.numpy, case)
        else:
            return _formula(jax.numpy, case)
        return lambda *xs: function(*(x.astype("float32") for x in xs)).astype(xs[0].dtype)

    def load(self, x: Array) -> Array:
        on_host = isinstance(x, np.ndarray)
        return self._jax.device_put(x) if on_host else self._jax.dlpack.from_dlpack(x)

    def function(self, case: Case) -> Function | None:
        if case.ranges or case.order or case.offset:
            return None
        self._allow_64_bits(case)
        compiled = self._jitted[case].result()
        if case.op in ("topk", PROGRAM):
            return lambda *operands: self._jax.block_until_ready(compiled(*operands))
        return lambda *operands: compiled(*operands).block_until_ready()
