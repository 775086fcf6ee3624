"""Reductions across threads, processes and devices, whose bits do not depend on the cluster."""

import functools
import importlib
import numbers
import sys
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, Literal, Self, TypeAlias, TypeVar, Unpack, cast

from treefold import _transports, ir
from treefold._core import group as native
from treefold._core.devices import DeviceInfo
from treefold._declarations import lists_options
from treefold._reductions import AnyOptions
from treefold._types import Array, Axis, DeviceLike, DTypeLike

Order: TypeAlias = Literal["tree", "chain"]
Algorithm: TypeAlias = Literal["auto", "gather", "exchange"]

# The op, order, accumulator, algorithm and numerics version.
How: TypeAlias = tuple[str | ir.ReduceOperation, Order, DTypeLike, Algorithm, int]

_TIMEOUT = 300.0

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _collective(method: _Method) -> _Method:
    """Keeps a rank in step with the others if a call raises before it reaches the native group.

    Ranks pair their calls by counting. If this one merely raised, and its caller went on, its next
    call would be combined with the call that the others are still in.
    """

    @functools.wraps(method)
    def call(self: "Group", /, *arguments: Any, **keywords: Any) -> Any:
        # No local holds the native group: a traceback would keep it alive past `close`.
        calls = self._native.calls
        try:
            return method(self, *arguments, **keywords)
        except BaseException as error:
            if self._handle is not None and self._handle.calls == calls:
                if isinstance(error, Exception):
                    self._handle.refuse()
                else:  # Ctrl-C or an exit, which must not wait for the others.
                    self._handle.abort()
            raise

    return cast(_Method, call)


def _autograd_for(*arrays: object) -> Any:
    """The module that records collectives, if PyTorch wants the gradient of one of these."""
    for x in arrays:
        if getattr(x, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
            return importlib.import_module("treefold._torch_collectives")
    return None


def _name_of(op: str | ir.ReduceOperation) -> str:
    return op if isinstance(op, str) else op.name.lower()


class Group:
    """One rank's end of a group. Every rank must make the same calls in the same order.

    Ranks that disagree all get a ValueError that names the field, and can go on. So can they if one
    rank's arguments are wrong: it gets the cause, and the others a ValueError. A rank that is
    more than `timeout` seconds late gives the others a TimeoutError, which ends the group.
    """

    def __init__(
        self, handle: native.NativeGroup, transport: _transports.Transport | None = None
    ) -> None:
        """Use `threads`, `from_mpi`, `from_torch` or `from_nccl`."""
        self._handle: native.NativeGroup | None = handle
        self._transport = transport

    @classmethod
    def threads(
        cls, devices: int | Sequence[DeviceLike], *, timeout: float = _TIMEOUT
    ) -> list[Self]:
        """The ranks of a group in this process: so many on the CPU, or one per device named."""
        if isinstance(devices, str):
            raise TypeError(f"give a number of ranks or a list of devices, such as [{devices!r}]")
        if not isinstance(devices, Sequence) and devices < 1:
            raise ValueError(f"a group of threads needs at least 1 rank, not {devices}")
        names = devices if isinstance(devices, Sequence) else ["cpu"] * devices
        return [cls(handle) for handle in native.threads(list(names), timeout)]

    @classmethod
    def from_mpi(cls, comm: Any, *, timeout: float = _TIMEOUT, shared_memory: bool = True) -> Self:
        """The ranks of an mpi4py communicator. If all are on one node, they share a window."""
        transport = _transports.Mpi(comm, timeout)
        return cls(native.from_transport(transport, timeout, shared_memory), transport)

    @classmethod
    def from_torch(
        cls,
        process_group: Any = None,
        *,
        device: DeviceLike = None,
        timeout: float = _TIMEOUT,
        check: bool = True,
    ) -> Self:
        """The ranks of a Gloo or NCCL process group; by default, of the world.

        One that has NCCL folds on `device`, by default PyTorch's current GPU. As in PyTorch, an
        integer is the number of a GPU. See `from_nccl`.
        """
        torch: Any = importlib.import_module("torch")
        distributed = torch.distributed
        if distributed.get_rank(process_group) < 0:
            raise ValueError("this process is not a member of the process group")
        members = distributed.group.WORLD if process_group is None else process_group
        backends = distributed.get_backend_config(members)
        if device is None:
            device = "cuda" if "nccl" in backends else "cpu"
        elif isinstance(device, numbers.Integral):
            device = f"cuda:{device}"
        elif isinstance(device, DeviceInfo):
            device = device.device
        place = torch.device(device)
        if place.type == "cpu" and "cpu:gloo" in backends:
            return cls(native.from_transport(_transports.Gloo(members, timeout), timeout, False))
        if place.type != "cuda" or "nccl" not in backends:
            raise ValueError(f"{place} needs Gloo or NCCL, but the process group has {backends}")

        ids = [cls.nccl_id() if members.rank() == 0 else b""]
        gpu = torch.device("cuda", torch.cuda.current_device()) if place.index is None else place
        distributed.broadcast_object_list(
            ids, distributed.get_global_rank(members, 0), members, gpu
        )
        return cls.from_nccl(
            ids[0], members.rank(), members.size(), gpu, timeout=timeout, check=check
        )

    @staticmethod
    def nccl_id() -> bytes:
        """An id for `from_nccl`. One rank makes it, and sends it to the others by any means."""
        return native.nccl_id()

    @classmethod
    def from_nccl(
        cls,
        id: bytes,
        rank: int,
        size: int,
        device: DeviceLike,
        *,
        timeout: float = _TIMEOUT,
        check: bool = True,
    ) -> Self:
        """A group whose bytes NCCL moves, on the stream of each call's array.

        With `check=False`, calls never wait for the stream and can be captured in a graph, but
        they neither compare the ranks' arguments nor keep the deadline, and a rank whose own
        arguments are wrong aborts the group.
        """
        return cls(native.from_nccl(id, rank, size, device, timeout, check))

    @property
    def _native(self) -> native.NativeGroup:
        if self._handle is None:
            raise ValueError("the group is closed")
        return self._handle

    @property
    def rank(self) -> int:
        return self._native.rank

    @property
    def size(self) -> int:
        return self._native.size

    @property
    def device(self) -> str:
        """Where this rank folds. Arrays that lie elsewhere are staged through it."""
        return self._native.device

    @property
    def transport(self) -> str:
        """One of "threads", "shared memory", "messages" and "nccl"."""
        return self._native.transport

    @property
    def device_ids(self) -> list[ir.DeviceIdIr]:
        """How an `ir.AllReduceOpIr` names the ranks, in rank order."""
        return self._native.device_ids

    @_collective
    def all_reduce(
        self,
        x: Array | Sequence[Array],
        op: str | ir.ReduceOperation = "sum",
        order: Order = "tree",
        accumulate: DTypeLike = None,
        *,
        out: Array | Sequence[Array] | None = None,
        algorithm: Algorithm = "auto",
        numerics: int = 1,
    ) -> Any:
        """Combines `x` across the ranks, element by element. A list of arrays gives a list.

        op: "sum", "mean", "prod", "min" or "max". Integers keep their type.
        order: "tree" is (p0 + p1) + (p2 + p3); "chain" is ((p0 + p1) + p2) + p3.
        accumulate: None is wide, with one rounding. "own", or the dtype of `x`, rounds at each
            step. float64 is wider still.
        out: Where to write; `out=x` works in place.
        algorithm: Forces how bytes move, which never changes a bit.
        """
        how = (op, order, accumulate, algorithm, numerics)
        is_list = isinstance(x, list | tuple)
        if out is None and (autograd := _autograd_for(*x) if is_list else _autograd_for(x)):
            results = autograd.all_reduce(
                self,
                _name_of(op),
                lambda xs: self._native.all_reduce(list(xs), [None] * len(xs), how),
                x if is_list else [x],
            )
            return list(results) if is_list else results[0]
        if not is_list:
            return self._native.all_reduce([x], [out], how)[0]
        if out is not None and not (isinstance(out, list | tuple) and len(out) == len(x)):
            raise ValueError(f"out must be a list of {len(x)} arrays, like the input")
        return self._native.all_reduce(list(x), list(out or [None] * len(x)), how)

    @_collective
    def run(
        self,
        op: ir.AllReduceOpIr | ir.Op,
        x: Array,
        order: Order = "tree",
        accumulate: DTypeLike = None,
        *,
        out: Array | None = None,
    ) -> Array:
        """Runs this rank's all-reduce op. The ranks are folded in the order of its `device_ids`."""
        fields = op.fields if isinstance(op, ir.Op) else op
        if not isinstance(fields, ir.AllReduceOpIr):
            raise TypeError(f"a group runs only all-reduce ops, not {type(fields).__name__}")
        return self._native.run(fields, x, out, ("sum", order, accumulate, "auto", 1))

    @_collective
    def reduce_scatter(
        self,
        x: Array,
        op: str | ir.ReduceOperation = "sum",
        order: Order = "tree",
        accumulate: DTypeLike = None,
        *,
        out: Array | None = None,
        numerics: int = 1,
    ) -> Array:
        """This rank's part of `all_reduce(x)`, whose first axis is cut into `size` equal parts."""
        how = (op, order, accumulate, "auto", numerics)
        if out is None and (autograd := _autograd_for(x)):
            return autograd.reduce_scatter(
                self, _name_of(op), lambda x: self._native.reduce_scatter(x, None, how), x
            )
        return self._native.reduce_scatter(x, out, how)

    @_collective
    def all_gather(self, x: Array, *, out: Array | None = None) -> Array:
        """The arrays of all ranks, joined along the first axis."""
        if out is None and (autograd := _autograd_for(x)):
            return autograd.all_gather(self, x)
        return self._native.all_gather(x, out)

    def replicated(self, x: Array) -> Array:
        """`x`, which all ranks hold alike and are about to use each in its own way.

        Nothing is sent now, but its gradient is summed over the ranks. The input of a
        column-parallel layer goes through this.
        """
        autograd = _autograd_for(x)
        return autograd.replicated(self, x) if autograd else x

    @_collective
    @lists_options
    def reduce_sharded(
        self, op: str, shard: Array, axis: Axis | EllipsisType = ..., **options: Unpack[AnyOptions]
    ) -> Any:
        """The result of `op` on the ranks' shards, joined along the outermost reduced axis.

        Shards may have any lengths, and `options` are the op's keywords. Indices, and the `ids` of
        "log_prob", count in the whole tensor; `where`, and the `other` of "dot", are cut like it.
        With `exact`, the ranks may share out the elements of each result in any way.
        """
        if autograd := _autograd_for(shard, *options.values()):
            given = dict(options) if axis is ... else {"axis": axis, **options}
            return autograd.reduce_sharded(self, op, shard, given)
        return self._native.reduce_sharded(op, shard, axis, dict(options))

    @_collective
    def _sharded_gradients(
        self, op: str, shard: Array, options: dict[str, Any], incoming: Any, wrt: list[str]
    ) -> list[Array]:
        return self._native.sharded_gradients(op, shard, options, incoming, wrt)

    def abort(self) -> None:
        """Gives up: later calls raise, and so do ranks that wait for this one in shared memory."""
        self._native.abort()

    def close(self) -> None:
        """Frees the group. Over MPI every rank must call it, or else MPI frees it at exit."""
        if self._transport is not None:
            self._transport.closes_with_the_others = True
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is not None and self._handle is not None:
            self.abort()
        self.close()

    def __repr__(self) -> str:
        if self._handle is None:
            return "<Group, closed>"
        return f"<Group over {self.transport}: rank {self.rank} of {self.size} on {self.device}>"
