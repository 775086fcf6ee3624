"""JAX's arrays. A call on one that is traced or sharded goes to `_jax_operators`.

JAX's public functions for exchanging arrays take many times as long as a small call. So on the
CPU, the two functions of jaxlib at their core are called directly, in a release that has them.
"""

import functools
import importlib
import sys
from typing import Any

from treefold._libraries.dlpack import DLPack
from treefold._libraries.interface import Results
from treefold._types import Array, DTypeLike

_SHORTCUTS = ("buffer_to_dlpack_managed_tensor", "batched_device_put")


class Jax(DLPack):
    def __init__(self, kind: type) -> None:
        self.jax: Any = sys.modules["jax"]
        self.is_traced = issubclass(kind, self.jax.core.Tracer)
        self.jaxlib: Any = sys.modules.get("jaxlib._jax")
        self.has_shortcuts = all(hasattr(self.jaxlib, name) for name in _SHORTCUTS)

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
        if self.has_shortcuts and x.platform() == "cpu":
            return self.jaxlib.buffer_to_dlpack_managed_tensor(x.addressable_data(0))
        return super().source(x, False)

    def results_like(self, x: Array) -> Results:
        (device,) = x.sharding.device_set
        if self.has_shortcuts and x.platform() == "cpu":
            return _host_results(device, x.committed)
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
            home = self.jax if hasattr(self.jax, "enable_x64") else self.jax.experimental
            with home.enable_x64(True):
                wide = self.jax.device_get(self.jax.dlpack.from_dlpack(result))
            return self.jax.device_put(_narrowed(wide, narrow), self.device)
        borrowed = self.jax.dlpack.from_dlpack(result)
        if self.device.platform == "cpu":
            return self.jax.device_put(borrowed, self.device)
        # JAX may release borrowed GPU memory while its own kernels still read it.
        return self.jax.device_put(borrowed, self.device, may_alias=False).block_until_ready()


class HostResults(Results):
    """The same arrays on a CPU device, in one step that JAX neither dispatches nor traces."""

    adopts_numpy = True

    def __init__(self, device: Any, committed: bool) -> None:
        self.jax: Any = sys.modules["jax"]
        self.put = sys.modules["jaxlib._jax"].batched_device_put
        self.guard = self.jax.transfer_guard_host_to_device
        self.type_of = functools.lru_cache(maxsize=1024)(self.jax.core.ShapedArray)
        with self.jax.ensure_compile_time_eval(), self.guard("allow"):
            self.sharding = self.jax.device_put(False, device).sharding
        self.devices = [device]
        self.committed = committed

    def adopt(self, result: Any, dtype: str) -> Array:
        if result.itemsize == 8:
            narrow = self.jax.dtypes.canonicalize_dtype(dtype)
            if narrow.itemsize < 8:
                result = _narrowed(result, narrow)
        kind = self.type_of(result.shape, result.dtype)
        if self.guard.value in (None, "allow"):
            return self.put(kind, self.sharding, [result], self.devices, self.committed)
        with self.guard("allow"):  # JAX would take this for a transfer, but the result never left.
            return self.put(kind, self.sharding, [result], self.devices, self.committed)


_host_results = functools.lru_cache(maxsize=256)(HostResults)


def _narrowed(wide: Array, narrow: DTypeLike) -> Array:
    """A NumPy array of 64-bit results in the 32 bits that JAX allows, if nothing is lost."""
    if wide.dtype.kind != "f":
        narrowed = wide.astype(narrow)
        if narrowed.astype(wide.dtype).tobytes() == wide.tobytes():  # Faster than == and all().
            return narrowed
    raise OverflowError(
        f"the result needs {wide.dtype}, which JAX would cut to {narrow}: "
        "enable jax_enable_x64, or ask for another type with dtype="
    )
