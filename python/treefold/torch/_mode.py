"""Entering and leaving the mode."""

import atexit
import contextlib
import ctypes
import dataclasses
import difflib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from treefold._core.launcher import use_openmp_threads
from treefold.torch._overrides import Overrides, family_of
from treefold.torch._record import Recorder


@dataclasses.dataclass(eq=False)
class _Request:
    """A `same_bits` block that is open, or the call of `enable` that is in force."""

    allowed: frozenset[str]
    recorder: Recorder | None


class _Mode:
    """Keeps PyTorch as the open requests want it. There is one for the process."""

    def __init__(self) -> None:
        self.requests: list[_Request] = []
        self.enabled: _Request | None = None
        self._lock = threading.RLock()
        self._options: tuple[frozenset[str], Recorder | None] | None = None
        self._changes = contextlib.ExitStack()

    def open(self, allow: Iterable[Any], record: str | os.PathLike[str] | None) -> _Request:
        allowed = frozenset(map(_family_to_allow, [allow] if isinstance(allow, str) else allow))
        request = _Request(allowed, None if record is None else Recorder(record))
        with self._lock:
            self.requests.append(request)
            try:
                self._update()
            except BaseException:
                self.close(request)
                raise
        return request

    def close(self, request: _Request) -> None:
        with self._lock:
            self.requests.remove(request)
            self._update()
        if request.recorder is not None:
            request.recorder.close()

    def _update(self) -> None:
        """Nested requests add to what is allowed, and the innermost record is written."""
        allowed = frozenset().union(*(request.allowed for request in self.requests))
        recorders = [request.recorder for request in self.requests if request.recorder]
        recorder = recorders[-1] if recorders else None
        options = (allowed, recorder) if self.requests else None
        if options == self._options:
            return
        self._changes.close()
        self._options = options
        if options is not None:
            _change_pytorch(self._changes, Overrides(allowed, recorder))
            if recorder is not None:
                self._changes.enter_context(recorder.following_modules())


def _change_pytorch(changes: contextlib.ExitStack, overrides: Overrides) -> None:
    """Closing `changes` undoes all of it."""
    # Compilers and fused layers would do arithmetic that never reaches the dispatcher.
    changes.enter_context(torch.compiler.set_stance("force_eager"))
    for read, write in (
        (torch._C._jit_texpr_fuser_enabled, torch._C._jit_set_texpr_fuser_enabled),
        (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
    ):
        changes.callback(write, read())
        write(False)
    if (opt_einsum := torch.backends.opt_einsum).is_available():
        # It orders an einsum's products by their shapes, and so by the batch.
        changes.callback(setattr, opt_einsum, "enabled", opt_einsum.enabled)
        opt_einsum.enabled = False

    # If PyTorch is built with OpenMP, its exact ops and Treefold's kernels share one team.
    if parallel := getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None):
        use_openmp_threads(ctypes.cast(parallel, ctypes.c_void_p).value or 0)
        changes.callback(use_openmp_threads, 0)

    changes.callback(overrides.remove)
    overrides.install()

    # An extension that is loaded later shows its ops as Python registers or first looks them up.
    def after_impl(library: Any, op_name: Any, *arguments: object, **keywords: object) -> None:
        name = op_name if isinstance(op_name, str) else op_name.name()
        overrides.guard_extension(name if "::" in name else f"{library.ns}::{name}")

    def after_lookup(name: str, *arguments: object) -> None:
        for schema in torch._C._jit_get_schemas_for_operator(name):
            overrides.guard_extension(f"{name}.{schema.overload_name}".removesuffix("."))

    _follow(changes, torch.library.Library, "impl", after_impl)
    _follow(changes, torch._ops, "_get_packet", after_lookup)


def _follow(
    changes: contextlib.ExitStack, owner: object, name: str, after: Callable[..., None]
) -> None:
    """Has each call of a function of PyTorch followed by `after`, with the same arguments."""
    original = getattr(owner, name)

    def followed(*arguments: object, **keywords: object) -> Any:
        result = original(*arguments, **keywords)
        after(*arguments, **keywords)
        return result

    changes.callback(setattr, owner, name, original)
    setattr(owner, name, followed)


def _family_to_allow(op: Any) -> str:
    """Takes "aten::erfc", "erfc", `torch.ops.aten.erfc` or one of its overloads."""
    if isinstance(op, torch._ops.OpOverload):
        op = op.overloadpacket
    name = op._qualified_op_name if isinstance(op, torch._ops.OpOverloadPacket) else op
    if not isinstance(name, str):
        raise TypeError(f'`allow` takes names such as "aten::erfc", not a {type(op).__name__}')
    family = family_of(name if "::" in name else f"aten::{name.removeprefix('aten.')}")
    if family.startswith("aten::"):  # An extension may not be loaded yet.
        known = set(map(family_of, torch._C._dispatch_get_all_op_names()))
        if family not in known:
            near = difflib.get_close_matches(family, known, n=1)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise ValueError(f"`allow` names {name!r}, which is no op of PyTorch{hint}")
    return family


_mode = _Mode()


@contextlib.contextmanager
def same_bits(
    *, allow: Iterable[Any] = (), record: str | os.PathLike[str] | None = None
) -> Iterator[None]:
    """Within the block, each op is exact, runs on Treefold, or raises `UnsupportedOp`.

    That holds in every thread of the process, so enter and leave while no other one runs PyTorch.

    allow: Ops that may run their own kernels where they would raise, such as "aten::erfc".
    record: A file to write a hash of each op's result to, for `treefold diff`.
    """
    request = _mode.open(allow, record)
    try:
        yield
    finally:
        _mode.close(request)


def enable(*, allow: Iterable[Any] = (), record: str | os.PathLike[str] | None = None) -> None:
    """As `same_bits`, until `disable`. Another call replaces the options of this one."""
    earlier, _mode.enabled = _mode.enabled, _mode.open(allow, record)
    if earlier is not None:
        _mode.close(earlier)


@atexit.register
def disable() -> None:
    """Undoes `enable`, if that was called. An open `same_bits` block stays in force."""
    request, _mode.enabled = _mode.enabled, None
    if request is not None:
        _mode.close(request)


def is_enabled() -> bool:
    """Whether `enable` or a `same_bits` block is in force."""
    return bool(_mode.requests)
