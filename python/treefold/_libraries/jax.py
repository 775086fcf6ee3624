"""JAX's arrays. A call on one that is traced or sharded goes to `_jax_operators`."""

import importlib
import sys
from typing import Any

from treefold._libraries.dlpack import DLPack
from treefold._libraries.interface import Results
from treefold._types import Array, DTypeLike


class Jax(DLPack):
    def __init__(self, kind: type) -> None:
        self.jax: Any = sys.modules["jax"]
        self.is_traced = issubclass(kind, self.jax.core.Tracer)

    def offer(self, x: Array, op: str) -> object:
        if self.is_traced or len(x.sharding.device_set) > 1:
            return NotImplemented
        return self._capsule(x)

    def take_over(self, op: str, x: Array, options: dict[str, Any]) -> Any:
        return importlib.import_module("treefold._jax_operators").take_over(op, x, options)

    def source(self, x: Array, write: bool) -> object:
        if self.is_traced:
            raise TypeError(
                "this Treefold call needs values, but this array is being traced by jit, vmap or "
                "grad: call it outside, or through jax.pure_callback"
            )
        if write:
            raise TypeError("a JAX array is immutable, so it cannot be an output")
        if len(x.sharding.device_set) > 1:
            raise ValueError(
                f"this JAX array is spread over {len(x.sharding.device_set)} devices: move it to "
                "one with jax.device_put, or give each shard to treefold.partial"
            )
        return self._capsule(x)

    def _capsule(self, x: Array) -> object:
        if x.is_deleted():
            raise RuntimeError("this JAX array has been deleted, or donated to a jitted function")
        return super().source(x, False)

    def results_like(self, x: Array) -> Results:
        (device,) = x.devices()
        return JaxResults(device, x.committed)


class JaxResults(Results):
    """As in JAX's own functions, a result is committed to its device only if the input was.

    One that is not can be combined with arrays on other devices.
    """

    def __init__(self, device: Any, committed: bool) -> None:
        self.jax: Any = sys.modules["jax"]
        self.device = device
        self.committed = committed

    def adopt(self, result: Any, dtype: str) -> Array:
        # The input was concrete. Inside jit, these steps would otherwise be traced.
        with self.jax.ensure_compile_time_eval():
            array = self._committed(result, dtype)
        if self.committed:
            return array
        # JAX has no function that takes the commitment back without a trip through the host.
        return type(array)(array.aval, array.sharding, [array], committed=False)

    def _committed(self, result: Any, dtype: str) -> Array:
        narrow = self.jax.dtypes.canonicalize_dtype(dtype)
        if narrow != dtype:
            return self.jax.device_put(self._narrowed(result, dtype, narrow), self.device)
        borrowed = self.jax.dlpack.from_dlpack(result)
        if self.device.platform == "cpu":
            return self.jax.device_put(borrowed, self.device)
        # JAX may release borrowed GPU memory while its own kernels still read it.
        return self.jax.device_put(borrowed, self.device, may_alias=False).block_until_ready()

    def _narrowed(self, result: Any, dtype: str, narrow: DTypeLike) -> Array:
        """A 64-bit result in the 32 bits that JAX allows, if nothing is lost."""
        if dtype != "float64":
            home = self.jax if hasattr(self.jax, "enable_x64") else self.jax.experimental
            with home.enable_x64(True):
                wide = self.jax.device_get(self.jax.dlpack.from_dlpack(result))
            narrowed = wide.astype(narrow)
            if (narrowed == wide).all():
                return narrowed
        raise OverflowError(
            f"the result needs {dtype}, which JAX would cut to {narrow}: "
            "enable jax_enable_x64, or ask for another type with dtype="
        )
