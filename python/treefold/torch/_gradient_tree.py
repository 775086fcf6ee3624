"""Sums the gradients of micro-batches in an order that the number of ranks cannot change.

Micro-batch i is leaf i of Treefold's tree. A rank takes consecutive leaves, and adds two subtrees
as soon as it has both, so it holds only a few at a time. For 8 micro-batches on 3 ranks:

    leaves    0 1 2 | 3 4 5 | 6 7
    subtrees  [0 1] [2] | [3] [4 5] | [6 7]

The ranks then exchange their subtrees, unrounded, and each finishes the same tree.
"""

import contextlib
import operator
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from treefold import Group
from treefold.torch import _keys
from treefold.torch._formulas import elementwise, working_type

# Ranks exchange a gradient in pieces, so that all that they gather at once has so many elements.
_GATHERED_ELEMENTS = 2**25

_Value = TypeVar("_Value")
_Gradients = list[Any]  # For each parameter, a tensor, or None if it has had no gradient.

_add = elementwise(operator.add)


class _Subtrees(Generic[_Value]):
    """The largest subtrees that some leaves make up, by their first leaf and their width.

    A width is a power of two, even where the subtree is cut short by the end of the tree.
    """

    def __init__(self, count: int, join: Any) -> None:
        self.count = count
        self.values: dict[tuple[int, int], _Value] = {}
        self._join = join

    def insert(self, first: int, width: int, value: _Value) -> None:
        while width < self.count:
            sibling = first ^ width
            if (sibling, width) in self.values:
                value = self._join(self.values.pop((sibling, width)), value)
            elif sibling < self.count:
                break
            first, width = min(first, sibling), 2 * width
        self.values[first, width] = value


def _share(count: int, rank: int, ranks: int) -> range:
    return range(-(-count * rank // ranks), -(-count * (rank + 1) // ranks))


def _subtrees_of(count: int, leaves: range) -> list[tuple[int, int]]:
    subtrees: _Subtrees[None] = _Subtrees(count, lambda a, b: None)
    for leaf in leaves:
        subtrees.insert(leaf, 1, None)
    return sorted(subtrees.values)


def _sum(a: Any, b: Any) -> Any:
    """The unrounded sum of two gradients, either of which may be None."""
    if a is None or b is None:
        return b if a is None else a
    return _add(a, b, dtype=working_type(a.dtype))


def _join(earlier: _Gradients, later: _Gradients) -> _Gradients:
    """Frees each pair of gradients as it goes."""
    for i in range(len(earlier)):
        earlier[i], later[i] = _sum(earlier[i], later[i]), None
    return earlier


class _Report(NamedTuple):
    """What a rank tells the others before they exchange gradients."""

    micro_batches: int
    parameters: int  # A checksum of their shapes and types.
    key: int
    uses_key: int
    mistake: int  # A place in `_MISTAKES`, or -1.
    leaf: int


_MISTAKES = _MISSING, _REPEATED, _FOREIGN, _STRAY = (
    "micro-batch {} is missing",
    "micro-batch {} was repeated",
    "micro-batch {} is not among its indices",
    "gradients appeared outside micro_batch()",
)

_groups: weakref.WeakKeyDictionary[Any, Group] = weakref.WeakKeyDictionary()


class GradientTree:
    """Sums the gradients of `count` micro-batches, with the same bits on any number of ranks.

        for i in gradients.indices:
            with gradients.micro_batch(i):
                loss_of(model, batches[i]).backward()
        gradients.finish()

    It can be made for each step, or once for all. `group` is a `treefold.Group` or a process group
    of `torch.distributed`, or None for one process. Each rank has all the parameters.
    """

    __module__ = "treefold.torch"

    def __init__(self, parameters: Iterable[Tensor], count: int, group: Any = None) -> None:
        self.count = operator.index(count)
        if self.count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        given = [parameters] if isinstance(parameters, Tensor) else list(parameters)
        if strangers := [p for p in given if not isinstance(p, Tensor)]:
            raise TypeError(f"parameters must be tensors, not {type(strangers[0]).__name__}")
        # A frozen parameter counts too, since it may be thawed later.
        self._parameters = [p for p in dict.fromkeys(given) if p.is_floating_point()]
        if not self._parameters:
            raise ValueError("there is no parameter of a float type")
        self._has_new_gradients = threading.Event()
        self._hooks: dict[Tensor, Any] = {}
        weakref.finalize(self, _remove_hooks, self._hooks)

        if not (group is None or isinstance(group, Group)):
            if not isinstance(group, torch.distributed.ProcessGroup):
                raise TypeError(
                    f"group must be a Group or a process group, not {type(group).__name__}"
                )
            if group not in _groups:
                _groups[group] = Group.from_torch(group)
            group = _groups[group]
        self._group: Group | None = group
        self._rank: int = 0 if group is None else group.rank
        self._ranks: int = 1 if group is None else group.size
        self._start_step()

    def _start_step(self) -> None:
        notice = self._has_new_gradients.set  # A hook that held the tree would keep it alive.
        for p in (p for p in self._parameters if p.requires_grad and p not in self._hooks):
            is_plain = type(p).__torch_dispatch__ is Tensor.__torch_dispatch__
            if not (is_plain and (p.is_cpu or p.is_cuda)):
                raise TypeError(f"cannot sum the gradients of a {type(p).__name__} on {p.device}")
            self._hooks[p] = p.register_post_accumulate_grad_hook(lambda _: notice())
        self._subtrees: _Subtrees[_Gradients] = _Subtrees(self.count, _join)
        self._done: list[int] = []
        self._mistake: tuple[str, int] | None = None
        self._key: int | None = None
        self._uses_key = False
        self._is_in_micro_batch = False

    @property
    def indices(self) -> range:
        """This rank's share of the micro-batches."""
        return _share(self.count, self._rank, self._ranks)

    @contextlib.contextmanager
    def micro_batch(self, index: int) -> Iterator[None]:
        """Takes the gradients that the block computes. If it raises, they are dropped.

        Random numbers in the block depend on the index, and on the random state at the start of the
        step. A wrong index is reported by `finish`, so that no rank is left waiting for this one.
        """
        index = operator.index(index)
        self._refuse_nesting("micro_batch")
        self._clear_gradients()
        seed = self._step_key() + index * 0x9E3779B97F4A7C15
        outer_state, drawn = torch.get_rng_state(), _keys.drawn_in_this_thread()
        torch.default_generator.manual_seed(seed % 2**64)
        self._is_in_micro_batch = True
        try:
            yield
        finally:
            self._is_in_micro_batch = False
            self._uses_key |= _keys.drawn_in_this_thread() != drawn
            torch.set_rng_state(outer_state)
            gradients = self._take_gradients()
        if index not in self.indices or index in self._done:
            self._note(_REPEATED if index in self._done else _FOREIGN, index)
        else:
            self._done.append(index)
            self._subtrees.insert(index, 1, gradients)

    def finish(self) -> None:
        """Sets each `.grad` to the tree sum over the micro-batches, rounded once.

        Every rank must call it. If one has missed or repeated a micro-batch, all raise a ValueError
        and drop the step's gradients. A parameter that no micro-batch used gets None.
        """
        self._refuse_nesting("finish")
        try:
            self._clear_gradients()
            self._check_all_ranks()
            nodes = [value for _, value in sorted(self._subtrees.values.items())]
            with torch.no_grad():
                for parameter, total in zip(self._parameters, self._totals(nodes), strict=True):
                    parameter.grad = total if total is None else _like(parameter, total)
        finally:
            self._start_step()

    def _refuse_nesting(self, method: str) -> None:
        if self._is_in_micro_batch:
            raise RuntimeError(f"{method}() cannot be called inside a micro_batch() block")

    def _step_key(self) -> int:
        """Each rank draws one for each step, so that their generators stay alike."""
        if self._key is None:
            self._key = _keys.next_key()
        return self._key

    def _note(self, mistake: str, leaf: int) -> None:
        self._mistake = self._mistake or (mistake, leaf)

    def _take_gradients(self) -> _Gradients:
        gradients = [
            p.grad if p.grad is None else p.grad.detach().to_dense() for p in self._parameters
        ]
        for parameter in self._parameters:
            parameter.grad = None
        self._has_new_gradients.clear()
        return gradients

    def _clear_gradients(self) -> None:
        """Those of the step before are dropped. Any that came since would be lost."""
        are_new = self._has_new_gradients.is_set() or self._done
        gradients = self._take_gradients()
        if are_new and any(gradient is not None and gradient.any() for gradient in gradients):
            self._note(_STRAY, 0)

    def _gather(self, numbers: Any) -> Any:
        """An array with each rank's `numbers`."""
        mine = np.array([numbers], dtype=np.int64)
        return mine if self._group is None else self._group.all_gather(mine)

    def _check_all_ranks(self) -> None:
        if missing := set(self.indices) - set(self._done):
            self._note(_MISSING, min(missing))
        mistake = (
            (_MISTAKES.index(self._mistake[0]), self._mistake[1]) if self._mistake else (-1, 0)
        )
        checksum = zlib.crc32(str([(p.shape, p.dtype) for p in self._parameters]).encode())
        mine = _Report(self.count, checksum, self._step_key(), self._uses_key, *mistake)
        reports = [_Report(*numbers) for numbers in self._gather(mine).tolist()]

        if len({report.micro_batches for report in reports}) > 1:
            raise ValueError(f"the ranks have the counts {[r.micro_batches for r in reports]}")
        if len({report.parameters for report in reports}) > 1:
            raise ValueError("the ranks' parameters differ in number, shape or type")
        for rank, report in enumerate(reports):
            if report.mistake >= 0:
                raise ValueError(f"on rank {rank}, {_MISTAKES[report.mistake].format(report.leaf)}")
        if any(r.uses_key for r in reports) and len({r.key for r in reports}) > 1:
            raise ValueError(
                "micro-batches use random numbers, but the ranks' random states differ: give all "
                "ranks one seed, and draw what only one of them needs inside micro_batch()"
            )

    def _totals(self, nodes: list[_Gradients]) -> Iterator[Any]:
        """Each parameter's unrounded sum over all ranks. `nodes` are this rank's subtrees."""
        count = len(self._parameters)
        is_used = self._gather([any(n[i] is not None for n in nodes) for i in range(count)]).any(0)
        ranks = range(self._ranks)
        subtrees = [_subtrees_of(self.count, _share(self.count, r, self._ranks)) for r in ranks]
        for i, parameter in enumerate(self._parameters):
            own = [node[i] for node in nodes]
            for node in nodes:
                node[i] = None
            if not is_used[i]:
                yield None
            elif self._group is None or self._ranks == 1:
                yield own[0]
            else:
                yield _across_ranks(self._group, self.count, subtrees, own, parameter)


def _remove_hooks(hooks: dict[Tensor, Any]) -> None:
    for hook in hooks.values():
        hook.remove()


def _across_ranks(
    group: Group,
    count: int,
    subtrees: list[list[tuple[int, int]]],
    own: _Gradients,
    parameter: Tensor,
) -> Tensor:
    """Finishes one parameter's tree. `subtrees` lists those of each rank."""
    # What a rank lacks is -0, which changes no sum.
    rows = max(map(len, subtrees))
    mine = parameter.new_full((rows, parameter.numel()), -0.0, dtype=working_type(parameter.dtype))
    for row, gradient in zip(mine, own, strict=False):
        if gradient is not None:
            row.view(parameter.shape).copy_(gradient)

    # If each rank has one subtree and all are as wide, the tree over the ranks is the rest of it.
    if all(len(held) == 1 and held[0][1] == subtrees[0][0][1] for held in subtrees):
        return group.all_reduce(mine, out=mine).view(parameter.shape)

    for piece in mine.split(max(_GATHERED_ELEMENTS // (rows * group.size), 1), dim=1):
        gathered = group.all_gather(piece).unflatten(0, (group.size, rows))
        tree: _Subtrees[Tensor] = _Subtrees(count, _sum)
        for held, values in zip(subtrees, gathered, strict=True):
            for (first, width), value in zip(held, values, strict=False):
                tree.insert(first, width, value)
        piece[0].copy_(*tree.values.values())
    return mine[0].view(parameter.shape)


def _like(parameter: Tensor, total: Tensor) -> Tensor:
    """`total` as a gradient of `parameter`, with its strides and no memory to spare."""
    dtype = parameter.grad_dtype or parameter.dtype
    is_ready = total.dtype == dtype and total.stride() == parameter.stride()
    if is_ready and total.untyped_storage().nbytes() == total.nbytes:
        return total
    return torch.empty_like(parameter, dtype=dtype).copy_(total)
