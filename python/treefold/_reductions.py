"""The reductions. Each takes the keywords of `Options`, and gives arrays of its input's library.

`axis` is None for every axis, an integer, or a sequence of them. -1 is the last axis.
"""

import operator
from typing import Any, TypeAlias, Unpack

from treefold._core import reductions
from treefold._core.reductions import Explanation, reduce
from treefold._types import Array, Axis, IndexOptions, Options, RunOptions

Pair: TypeAlias = tuple[Array, Array]


def sum(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The sum. Integers and bools add in 64 bits, and wrap."""
    return reduce("sum", x, axis, options)


def prod(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The product. Integers and bools multiply in 64 bits, and wrap."""
    return reduce("prod", x, axis, options)


def mean(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The sum, divided once by the count. Integers give float64."""
    return reduce("mean", x, axis, options)


def min(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The least element. NaN propagates, and -0 is below +0."""
    return reduce("min", x, axis, options)


def max(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The greatest element. NaN propagates, and +0 is above -0."""
    return reduce("max", x, axis, options)


def absmax(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The greatest magnitude. For integers it is unsigned."""
    return reduce("absmax", x, axis, options)


def argmin(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The index of the first NaN, else of the first least, counted over the reduced axes."""
    return reduce("argmin", x, axis, options)


def argmax(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The index of the first NaN, else of the first greatest, counted over the reduced axes."""
    return reduce("argmax", x, axis, options)


def any(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """Whether some element is not zero."""
    return reduce("any", x, axis, options)


def all(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """Whether no element is zero."""
    return reduce("all", x, axis, options)


def count_nonzero(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """The number of elements that are not zero."""
    return reduce("count_nonzero", x, axis, options)


def logsumexp(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Array:
    """log(sum(exp(x))), without overflow."""
    return reduce("logsumexp", x, axis, options)


def var(x: Array, axis: Axis = None, *, correction: float = 0, **options: Unpack[Options]) -> Array:
    """The variance, in one pass: the squared deviations over the count less `correction`."""
    return reduce("var", x, axis, {**options, "correction": correction})


def std(x: Array, axis: Axis = None, *, correction: float = 0, **options: Unpack[Options]) -> Array:
    """The square root of `var`."""
    return reduce("std", x, axis, {**options, "correction": correction})


def var_mean(
    x: Array, axis: Axis = None, *, correction: float = 0, **options: Unpack[Options]
) -> Pair:
    """`var` and `mean`, with their bits, in one pass."""
    return reduce("var_mean", x, axis, {**options, "correction": correction})


def norm(x: Array, axis: Axis = None, *, ord: float = 2, **options: Unpack[Options]) -> Array:
    """The vector norm of order 1, 2 or infinity."""
    return reduce("norm", x, axis, {**options, "ord": ord})


def minmax(x: Array, axis: Axis = None, **options: Unpack[Options]) -> Pair:
    """`min` and `max` in one pass."""
    return reduce("minmax", x, axis, options)


def min_with_index(x: Array, axis: Axis = None, **options: Unpack[IndexOptions]) -> Pair:
    """The element at `argmin`, and that index."""
    return reduce("min_with_index", x, axis, options)


def max_with_index(x: Array, axis: Axis = None, **options: Unpack[IndexOptions]) -> Pair:
    """The element at `argmax`, and that index."""
    return reduce("max_with_index", x, axis, options)


def topk(
    x: Array, k: int, axis: int = -1, largest: bool = True, **options: Unpack[IndexOptions]
) -> Pair:
    """The `k` largest or smallest elements along one axis, sorted, and their indices.

    NaN is the largest value, and ties go to the lowest index.
    """
    return reduce("topk", x, axis, {**options, "k": operator.index(k), "largest": largest})


def dot(x: Array, y: Array, axis: Axis = -1, **options: Unpack[Options]) -> Array:
    """The sum of `x * y`, which are broadcast together and must have one type."""
    return reduce("dot", x, axis, {**options, "other": y})


def softmax(x: Array, axis: Axis = -1, **options: Unpack[Options]) -> Array:
    """exp(x - m) * (1 / s), where m is the maximum and s the sum of exp(x - m)."""
    return reduce("softmax", x, axis, options)


def log_softmax(x: Array, axis: Axis = -1, **options: Unpack[Options]) -> Array:
    """(x - m) - log(s), where m is the maximum and s the sum of exp(x - m)."""
    return reduce("log_softmax", x, axis, options)


def log_prob(logits: Array, ids: Array, *, axis: Axis = -1, **options: Unpack[Options]) -> Array:
    """`log_softmax` at one id per row, in float32 or wider. An id out of range gives NaN.

    Nothing of the size of `logits` is allocated.
    """
    return reduce("log_prob", logits, axis, {**options, "ids": ids})


def rms_norm(
    x: Array,
    weight: Array | None = None,
    eps: float = 1e-6,
    *,
    axis: Axis = -1,
    **options: Unpack[RunOptions],
) -> Array:
    """`x` over its root mean square, with `eps` added to the mean square, times `weight`."""
    return reduce("rms_norm", x, axis, {**options, "weight": weight, "eps": eps})


def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    axis: Axis = -1,
    **options: Unpack[RunOptions],
) -> Array:
    """`x` less its mean, over sqrt(variance + eps), times `weight`, plus `bias`."""
    return reduce("layer_norm", x, axis, {**options, "weight": weight, "bias": bias, "eps": eps})


def explain(op: str, x: Array, axis: Axis = None, **options: Any) -> Explanation:
    """How the function named `op` would run with these arguments. It reads no element.

    Here `axis=None` means the function's default, and the second factor of `dot` is `other=`.
    """
    return reductions.explain(op, x, axis, options)
