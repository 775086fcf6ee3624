"""Reductions of a tensor that arrives in pieces."""

from collections.abc import Iterable
from typing import Any

from treefold._core import partial as native
from treefold._core.partial import Partial
from treefold._types import Array, Axis


def partial(
    op: str,
    piece: Array,
    axis: Axis = None,
    *,
    offset: int = 0,
    shift: Array | None = None,
    **options: Any,
) -> Partial:
    """The state of `piece`, which starts at index `offset` of the outermost reduced axis.

    `op` names a reduction that takes one pass, and `options` are its keywords; `where`, and the
    `other` of "dot", are cut like the piece. "logsumexp" needs `shift`: the whole tensor's `max`.
    """
    return native.partial(op, piece, axis, offset, shift, options)


def merge(states: Iterable[Partial]) -> Partial:
    """Joins the states of adjacent pieces, given in any order.

    A gap, an overlap or a difference in op, type, options or any other axis is a ValueError.
    """
    return native.merge(list(states))
