"""Functions that take a reduction by name, with that reduction's own keywords.

An `axis` that is left out is the reduction's default, and None is every axis. The second factor
of "dot" and "matmul" is `other`.
"""

from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import Unpack

from treefold._core import partial as native_partial
from treefold._core import reductions
from treefold._core.partial import Partial
from treefold._core.reductions import Explanation
from treefold._declarations import lists_options
from treefold._reductions import AnyOptions
from treefold._types import Array, Axis


@lists_options
def explain(
    op: str, x: Array, axis: Axis | EllipsisType = ..., **options: Unpack[AnyOptions]
) -> Explanation:
    """How the function named `op` would run with these arguments. It reads no element.

    `axis` defaults as in that function, and a second factor is `other`.
    """
    return reductions.explain(op, x, axis, dict(options))


@lists_options
def gradients(
    op: str,
    incoming: Array | tuple[Array | None, ...],
    x: Array,
    axis: Axis | EllipsisType = ...,
    *,
    wrt: str | Sequence[str] = "x",
    results: Array | tuple[Array, ...] | None = None,
    offsets: Array | None = None,
    segments: int | None = None,
    **options: Unpack[AnyOptions],
) -> tuple[Array, ...]:
    """The backward pass of the function named `op`, as a plain call: a gradient for each of `wrt`.

    incoming: The gradient of the result, or a tuple with one or None for each result.
    wrt: "x", or tensors among the options, such as "weight" or "other".
    results: What the forward call gave. If they are needed and left out, it runs again.
    offsets, segments: With the first, or the second and `ids`, the call is `segment_reduce(op)`.
    """
    given = {"offsets": offsets, "segments": segments, **options}
    return reductions.gradients(
        op,
        x,
        given if axis is ... else {"axis": axis, **given},
        incoming if isinstance(incoming, tuple) else (incoming,),
        [wrt] if isinstance(wrt, str) else list(wrt),
        () if results is None else results if isinstance(results, tuple) else (results,),
        is_operator=False,
    )


@lists_options
def partial(
    op: str,
    piece: Array,
    axis: Axis | EllipsisType = ...,
    *,
    offset: int = 0,
    shift: Array | None = None,
    **options: Unpack[AnyOptions],
) -> Partial:
    """The state of `piece`, which starts at index `offset` of the outermost reduced axis.

    `op` names a reduction that takes one pass, whose `axis` and keywords apply; `where`, and the
    `other` of "dot", are cut like the piece. "logsumexp" needs `shift`: the whole tensor's `max`.
    With `exact`, a piece is any of the elements of each result, and `offset` does not matter.
    """
    return native_partial.partial(op, piece, axis, offset, shift, dict(options))


def merge(states: Iterable[Partial]) -> Partial:
    """Joins the states of adjacent pieces, given in any order.

    A gap, an overlap or a difference in op, type, options or any other axis is a ValueError. Exact
    states have no ranges, and their pieces may differ along every reduced axis.
    """
    return native_partial.merge(list(states))
