"""What is timed: a case, and the sweeps that look for slow shapes."""

import functools
import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parent
PROGRAM = "rms_norm.fold"
PROGRAM_PATH = FOLDER.parent / "examples" / "programs" / PROGRAM
MIN_SHRUNK_LENGTH = 50  # No case of top-k takes more elements.
CACHE_LINE_BYTES = 64

SWEPT_OPS = ("sum", "argmax", "var")
SWEPT_DTYPES = ("float32", "bfloat16", "float64")

Shape = tuple[int, ...]
Range = tuple[int | None, int | None, int | None]

WHOLE: Range = (None, None, None)
INNER: Range = (1, -2, None)
ALTERNATE: Range = (None, None, 2)


@dataclass(frozen=True)
class Case:
    """An op on a dense array of `shape`, which is first sliced by `ranges` and then permuted."""

    group: str
    op: str
    dtype: str
    shape: Shape
    axes: Shape | None
    offset: int = 0  # Elements from an aligned address to the first one.
    ranges: tuple[Range, ...] = ()
    order: Shape = ()
    k: int = 0  # Of top-k.
    contents: str = ""  # "ones", or "with NaNs", which the op then skips. See `Machine`.
    is_cached: bool = False  # Whether every call has the same input.

    @property
    def name(self) -> str:
        name = f"{self.op} {self.dtype} {list(self.shape)}"
        if self.offset:
            name += f" +{self.offset}"
        if self.ranges:
            name += f"[{', '.join(map(_range_text, self.ranges))}]"
        if self.order:
            name += f" as {list(self.order)}"
        if self.axes is not None:
            name += f" over {list(self.axes)}"
        notes = self.k and f"k={self.k}", self.contents, self.is_cached and "cached"
        return ", ".join([name, *(note for note in notes if note)])

    @property
    def skips_nans(self) -> bool:
        return self.contents == "with NaNs"

    @property
    def axis(self) -> int | Shape | None:
        """`axes` as most functions take it: some refuse a tuple even of one."""
        return self.axes[0] if self.axes and len(self.axes) == 1 else self.axes

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return np.dtype(ml_dtypes.bfloat16 if self.dtype == "bfloat16" else self.dtype)

    @property
    def operand_shapes(self) -> list[Shape]:
        row = self.shape[-1:]
        others = {
            "dot": [self.shape],
            "rms_norm": [row],
            "layer_norm": [row, row],
            PROGRAM: [self.shape, row],
        }
        return [self.shape, *others.get(self.op, [])]

    @property
    def bytes_read(self) -> int:
        itemsize = self.numpy_dtype.itemsize
        if self.ranges:
            return _lines_touched(self.shape, self.ranges, itemsize) * CACHE_LINE_BYTES
        return sum(map(math.prod, self.operand_shapes)) * itemsize


def slices(ranges: tuple[Range, ...]) -> tuple[slice, ...]:
    return tuple(slice(*each) for each in ranges)


def _range_text(bounds: Range) -> str:
    return ":".join("" if bound is None else str(bound) for bound in bounds).removesuffix(":")


@functools.cache
def _lines_touched(shape: Shape, ranges: tuple[Range, ...], itemsize: int) -> int:
    per_line = CACHE_LINE_BYTES // itemsize
    touched = np.zeros((-(-math.prod(shape) // per_line), per_line), dtype=bool)
    touched.reshape(-1)[: math.prod(shape)].reshape(shape)[slices(ranges)] = True
    return int(touched.any(axis=1).sum())


def shrunk(shape: Shape, factor: int) -> Shape:
    """Halves the longest axis, as long as it stays long enough for top-k."""
    lengths = list(shape)
    while factor > 1 and max(lengths) >= 2 * MIN_SHRUNK_LENGTH:
        lengths[lengths.index(max(lengths))] //= 2
        factor //= 2
    return tuple(lengths)


def _for_swept_ops(layouts: list[Case]) -> Iterator[Case]:
    for dtype, op, layout in itertools.product(SWEPT_DTYPES, SWEPT_OPS, layouts):
        yield replace(layout, op=op, dtype=dtype)


def shape_sweep(shrink: int) -> Iterator[Case]:
    """2^24 elements from one row to one column: as they are, with odd lengths, and unaligned."""
    elements = (1 << 24) // shrink
    layouts = []
    for axis, power in itertools.product((0, 1), range(elements.bit_length())):
        even = (1 << power, elements >> power)
        shorter = min(even) | 1
        longer = (elements // shorter) | 1
        odd = (shorter, longer) if even[0] <= even[1] else (longer, shorter)
        layouts += [
            Case(f"axis {axis}, powers of two", "", "", even, (axis,)),
            Case(f"axis {axis}, odd", "", "", odd, (axis,)),
            Case(f"axis {axis}, unaligned", "", "", even, (axis,), offset=1),
        ]
    # The argmax of one element reads nothing, so its "bandwidth" would be no standard for the rest.
    return (
        case
        for case in _for_swept_ops(layouts)
        if case.op != "argmax" or case.axes is None or case.shape[case.axes[0]] > 1
    )


def view_sweep(shrink: int) -> Iterator[Case]:
    """Permuted and sliced views of 2^24 elements with three and four axes, odd ones too."""
    cube = shrunk((256, 256, 256), shrink)
    images = shrunk((16, 64, 128, 128), shrink)
    odd_cube = tuple(length + step for length, step in zip(cube, (-1, 1, -3), strict=True))
    odd_images = tuple(length + step for length, step in zip(images, (1, -1, 1, -3), strict=True))
    views: list[tuple[Shape, tuple[Range, ...], Shape]] = [
        *((cube, (), order) for order in itertools.permutations(range(3))),
        *((odd_cube, (), order) for order in ((0, 2, 1), (1, 2, 0), (2, 0, 1), (2, 1, 0))),
        (cube, (INNER, INNER, INNER), ()),
        (cube, (WHOLE, ALTERNATE, WHOLE), ()),
        (cube, (WHOLE, WHOLE, ALTERNATE), ()),
        (cube, (ALTERNATE, WHOLE, INNER), (2, 0, 1)),
        (images, (), (0, 2, 3, 1)),
        (images, (), (0, 3, 1, 2)),
        (images, (), (0, 2, 1, 3)),
        (images, (), (3, 2, 1, 0)),
        (odd_images, (), (0, 2, 3, 1)),
        (odd_images, (), (0, 3, 1, 2)),
        (images, (WHOLE, WHOLE, INNER, INNER), ()),
        (images, (WHOLE, ALTERNATE, WHOLE, ALTERNATE), (1, 0, 3, 2)),
    ]
    layouts = []
    for shape, ranges, order in views:
        several = [(0, 2), (1, 2)] if len(shape) == 3 else [(2, 3), (0, 2, 3)]
        kind = "sliced" if ranges else "odd, permuted" if shape[-1] % 2 else "permuted"
        group = f"{len(shape)} axes, {kind}"
        for axes in [*((axis,) for axis in range(len(shape))), *several, None]:
            layouts.append(Case(group, "", "", shape, axes, ranges=ranges, order=order))
    return _for_swept_ops(layouts)


def _random_shape(draw: random.Random) -> list[int]:
    """About 2^24 elements. Some shapes have powers of two, and some multiples of 8."""
    weights = [draw.random() + 0.12 for _ in range(draw.choice([3, 3, 4, 4, 4]))]
    shape = [max(2, round(2 ** (24 * weight / sum(weights)))) for weight in weights]
    kind = draw.random()
    if kind < 0.3:
        shape = [1 << round(math.log2(length)) for length in shape]
    elif kind < 0.5:
        shape = [length if length < 16 else length // 8 * 8 for length in shape]
    longest = shape.index(max(shape))
    shape[longest] = max(2, round(shape[longest] * 2**24 / math.prod(shape)))
    return shape


def random_sweep(shrink: int, seed: int) -> Iterator[Case]:
    """Views of three and four axes with random lengths, order, slices and reduced axes."""
    draw = random.Random(seed)
    layouts = []
    for _ in range(120):
        shape = shrunk(tuple(_random_shape(draw)), shrink)
        rank = len(shape)
        order = list(range(rank))
        if draw.random() < 0.8:
            draw.shuffle(order)
        ranges: tuple[Range, ...] = ()
        if draw.random() < 0.4:
            choices = [WHOLE, WHOLE, WHOLE, INNER, INNER, ALTERNATE, ALTERNATE]
            ranges = tuple(draw.choice(choices) if length > 6 else WHOLE for length in shape)
        axes = sorted(draw.sample(range(rank), draw.choice([1, 1, 1, 2, 2, rank - 1, rank])))
        group = f"{rank} axes, {'sliced' if ranges else 'permuted'}"
        layouts.append(Case(group, "", "", shape, tuple(axes), ranges=ranges, order=tuple(order)))
    return _for_swept_ops(layouts)
