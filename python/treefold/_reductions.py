"""The signatures of the reductions.

The functions are only declared here, for editors and `help`; `reduction` gives each its body. A
test checks them against the library's tables of ops and options.
"""

# mypy: disable-error-code="empty-body"
# The formatter would give each of some 350 parameters a line of its own.
# fmt: off

from typing import TypedDict

from treefold._declarations import reduction
from treefold._types import Array, Axis, DeviceLike, DTypeLike, Pair, Strategy, Tune

__all__ = [
    "AnyOptions", "IndexOptions", "Options", "RunOptions", "absmax", "all", "any", "argmax",
    "argmin", "attention", "attention_backward", "attention_forward", "attention_mask_backward",
    "count_nonzero", "cross_entropy", "cummax", "cummin", "cumprod", "cumsum",
    "dot", "layer_norm", "log_prob", "log_softmax", "logsumexp",
    "matmul", "max", "max_with_index", "mean", "min", "min_with_index", "minmax", "norm", "prod",
    "rms_norm", "softmax", "std", "sum", "topk", "var", "var_mean",
]


class RunOptions(TypedDict, total=False):
    """The keywords of the norm layers, for annotating a function that passes them on."""

    dtype: DTypeLike
    accumulate: DTypeLike
    out: Array
    device: DeviceLike
    strategy: Strategy
    threads: int | None
    tune: Tune
    numerics: int


class Options(RunOptions, total=False):
    """The keywords of `sum` and most other reductions."""

    keepdims: bool
    skip_nan: bool
    where: Array


class IndexOptions(Options, total=False):
    """The keywords of the reductions that give values with their indices."""

    index_dtype: DTypeLike


class AnyOptions(IndexOptions, total=False):
    """The keywords of every reduction, for functions that take one by name, as `explain` does."""

    correction: float
    ord: float
    k: int
    largest: bool
    reverse: bool
    eps: float | None
    other: Array
    ids: Array
    weight: Array
    bias: Array
    block: int | None
    exact: bool
    ignore_index: int
    temperature: float
    values: Array
    causal: bool
    mask: Array
    scale: float | None
    gradient: Array
    result: Array
    statistics: Array


@reduction
def sum(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    exact: bool = False, accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The sum. Integers and bools add in 64 bits, and wrap."""


@reduction
def prod(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The product. Integers and bools multiply in 64 bits, and wrap."""


@reduction
def mean(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    exact: bool = False, accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The sum, divided once by the count. Integers give float64."""


@reduction
def min(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The least element. NaN propagates, and -0 is below +0."""


@reduction
def max(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The greatest element. NaN propagates, and +0 is above -0."""


@reduction
def absmax(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The greatest magnitude. For integers it is unsigned."""


@reduction
def argmin(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The index of the first NaN, else of the first least, counted over the reduced axes."""


@reduction
def argmax(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The index of the first NaN, else of the first greatest, counted over the reduced axes."""


@reduction
def any(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """Whether some element is not zero."""


@reduction
def all(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """Whether no element is zero."""


@reduction
def count_nonzero(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The number of elements that are not zero."""


@reduction
def logsumexp(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """log(sum(exp(x))), without overflow."""


@reduction
def var(
    x: Array, axis: Axis = None, *, correction: float = 0,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The variance, in one pass: the squared deviations over the count less `correction`."""


@reduction
def std(
    x: Array, axis: Axis = None, *, correction: float = 0,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The square root of `var`."""


@reduction
def var_mean(
    x: Array, axis: Axis = None, *, correction: float = 0,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Pair:
    """`var` and `mean`, with their bits, in one pass."""


@reduction
def norm(
    x: Array, axis: Axis = None, *, ord: float = 2,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The vector norm of any order. Order 0 counts the elements that are not zero."""


@reduction
def minmax(
    x: Array, axis: Axis = None, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Pair:
    """`min` and `max` in one pass."""


@reduction
def min_with_index(
    x: Array, axis: Axis = None, *, index_dtype: DTypeLike = None,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Pair:
    """The element at `argmin`, and that index."""


@reduction
def max_with_index(
    x: Array, axis: Axis = None, *, index_dtype: DTypeLike = None,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Pair:
    """The element at `argmax`, and that index."""


@reduction
def topk(
    x: Array, k: int, axis: int | None = -1, largest: bool = True, *,
    keepdims: bool = False, index_dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Pair:
    """The `k` largest or smallest elements along one axis, sorted, and their indices.

    NaN is the largest value, and ties go to the lowest index.
    """


@reduction
def cumsum(
    x: Array, axis: int | None = -1, *, reverse: bool = False,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The running sum along one axis: element i has the bits of `sum` of the first i + 1.

    With `reverse`, it runs from the last element to the first.
    """


@reduction
def cumprod(
    x: Array, axis: int | None = -1, *, reverse: bool = False,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The running product, as `cumsum` is the running sum. It has the range rule of `prod`."""


@reduction
def cummax(
    x: Array, axis: int | None = -1, *, reverse: bool = False,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The running maximum, as `cumsum` is the running sum. It gives values, and no indices."""


@reduction
def cummin(
    x: Array, axis: int | None = -1, *, reverse: bool = False,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The running minimum, as `cumsum` is the running sum. It gives values, and no indices."""


@reduction
def dot(
    x: Array, y: Array, axis: Axis = -1, *,
    keepdims: bool = False, where: Array = None, dtype: DTypeLike = None,
    exact: bool = False, accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The sum of `x * y`, which are broadcast together and must have one type."""


@reduction
def matmul(
    a: Array, b: Array, *, bias: Array = None, block: int | None = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """`a @ b + bias`, with the shapes of `numpy.matmul`. The factors must have one type.

    Each `block` terms are one chain of additions, and the tree joins the chains. The default is
    16384 for 16-bit floats without `accumulate`, and otherwise 512.
    """


@reduction
def attention(
    q: Array, k: Array, v: Array, *,
    causal: bool = False, mask: Array = None, scale: float | None = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """softmax(scale * q @ k^T + mask) @ v, on arrays of shape [batch, heads, length, size].

    `k` and `v` may have fewer heads. `mask` broadcasts to [batch, heads, queries, keys]. A query
    has the same bits in prefill and decoding, and with any padding. One that sees no key gives 0.
    """


@reduction
def attention_forward(
    q: Array, k: Array, v: Array, *,
    causal: bool = False, mask: Array = None, scale: float | None = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Pair:
    """The result of `attention`, and the statistics that `attention_backward` needs."""


@reduction
def attention_backward(
    q: Array, k: Array, v: Array, gradient: Array, result: Array, statistics: Array, *,
    causal: bool = False, mask: Array = None, scale: float | None = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> tuple[Array, Array, Array]:
    """The gradients of `q`, `k` and `v`, from that of the result and what `attention_forward` gave.

    `causal`, `mask` and `scale` must be those of the forward pass.
    """


@reduction
def attention_mask_backward(
    q: Array, k: Array, v: Array, gradient: Array, result: Array, statistics: Array, *,
    causal: bool = False, mask: Array = None, scale: float | None = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """The gradient of an additive mask, as [batch, heads, queries, keys] in float32 or float64.

    `sum` it over the axes along which the mask was broadcast.
    """


@reduction
def softmax(
    x: Array, axis: Axis = -1, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """exp(x - m) * (1 / s), where m is the maximum and s the sum of exp(x - m)."""


@reduction
def log_softmax(
    x: Array, axis: Axis = -1, *,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """(x - m) - log(s), where m is the maximum and s the sum of exp(x - m)."""


@reduction
def log_prob(
    logits: Array, ids: Array, *, axis: Axis = -1, temperature: float = 1,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """`log_softmax` at one id per row, in float32 or wider. An id out of range gives NaN.

    The logits are first divided by `temperature`. Nothing of their size is allocated.
    """


@reduction
def cross_entropy(
    logits: Array, ids: Array, *, axis: Axis = -1, ignore_index: int = -100, temperature: float = 1,
    keepdims: bool = False, skip_nan: bool = False, where: Array = None, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """A loss for each id: minus its `log_prob`, or 0 where the id is `ignore_index`."""


@reduction
def rms_norm(
    x: Array, weight: Array = None, eps: float = 1e-6, *, axis: Axis = -1,
    keepdims: bool = False, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """`x` over its root mean square, with `eps` added to the mean square, times `weight`."""


@reduction
def layer_norm(
    x: Array, weight: Array = None, bias: Array = None, eps: float = 1e-5, *, axis: Axis = -1,
    keepdims: bool = False, dtype: DTypeLike = None,
    accumulate: DTypeLike = None, out: Array = None, device: DeviceLike = None,
    strategy: Strategy = None, threads: int | None = None, tune: Tune = None, numerics: int = 1,
) -> Array:
    """`x` less its mean, over sqrt(variance + eps), times `weight`, plus `bias`."""
