"""How ops lay out their axes, for the two things that the library's own checks cannot do.

A compiler's lengths may be symbols, so `results` restates the shapes of an op's results. And vmap
adds a leading axis to some tensors, so `batch` says how to make one call for the whole batch. Both
are given only calls that the library has checked.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

from treefold._core import tables
from treefold._declarations import OPTIONS

Shape: TypeAlias = tuple[Any, ...]
Shapes: TypeAlias = Mapping[str, Shape]

# The options that are no tensors, as plain values. `axis` is a tuple.
Settings: TypeAlias = Mapping[str, Any]


@dataclasses.dataclass
class Batch:
    """One call whose results, reshaped, are those of all the calls of a batch."""

    shapes: dict[str, Shape]
    settings: Settings
    full: set[str]  # The tensors that have a copy for each call. The others are shared.


class Layout:
    """This base serves any op: it fixes symbolic lengths, and vmap makes the calls one by one."""

    is_symbolic = False

    def results(self, shapes: Shapes, settings: Settings, examples: list[Shape]) -> list[Shape]:
        """`examples` are the results' shapes when each symbol has some plain value."""
        return examples

    def batch(self, size: Any, shapes: Shapes, settings: Settings, full: set[str]) -> Batch | None:
        """`shapes` are those of one call, and the tensors in `full` differ from call to call."""
        return None


def _is_one(length: Any) -> bool:
    return isinstance(length, int) and length == 1


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _broadcast(first: Shape, second: Shape) -> Shape:
    """It compares no symbols, which would tie a compiled graph to their values."""
    rank = max(len(first), len(second))
    return tuple(
        b if _is_one(a) or (isinstance(b, int) and b != 1) else a
        for a, b in zip(_padded(first, rank), _padded(second, rank), strict=True)
    )


def _with_batch_axis(size: Any, shapes: Shapes, settings: Settings, full: set[str]) -> Batch:
    batched = {name: (size if name in full else 1, *shape) for name, shape in shapes.items()}
    return Batch(batched, settings, full)


class AlongAxes(Layout):
    """An op whose tensors broadcast together, and which works along some of their axes."""

    is_symbolic = True

    def __init__(self, op: tables.Op) -> None:
        self.defaults_to_last_axis = op.defaults_to_last_axis
        self.keeps_shape = op.keeps_shape

    def _domain(self, shapes: Shapes, settings: Settings) -> tuple[Shape, list[int]]:
        domain = _broadcast(shapes["x"], shapes.get("other", ()))
        every = range(len(domain))
        axes = settings.get("axis", every[-1:] if self.defaults_to_last_axis else every)
        return domain, [axis % max(len(domain), 1) for axis in axes]

    def results(self, shapes: Shapes, settings: Settings, examples: list[Shape]) -> list[Shape]:
        domain, axes = self._domain(shapes, settings)
        if self.keeps_shape:
            shape = domain
        elif settings.get("keepdims"):
            shape = tuple(1 if axis in axes else n for axis, n in enumerate(domain))
        else:
            shape = tuple(n for axis, n in enumerate(domain) if axis not in axes)
        return [shape] * len(examples)

    def batch(self, size: Any, shapes: Shapes, settings: Settings, full: set[str]) -> Batch | None:
        domain, axes = self._domain(shapes, settings)
        rank = max(len(domain), 1)
        axes = axes if domain else [0]
        per_result = {name for name in shapes if name != "x" and OPTIONS[name].per_result}
        padded = {
            name: _padded(shape, rank - len(axes) if name in per_result else rank)
            for name, shape in shapes.items()
        }
        settings = {**settings, "axis": tuple(axis + 1 for axis in axes)}
        return _with_batch_axis(size, padded, settings, {"x", *full, *per_result})


class TopK(AlongAxes):
    def results(self, shapes: Shapes, settings: Settings, examples: list[Shape]) -> list[Shape]:
        domain, (axis,) = self._domain(shapes, settings)
        return [(*domain[:axis], settings.get("k", 1), *domain[axis + 1 :])] * 2


class BySegments(AlongAxes):
    def results(self, shapes: Shapes, settings: Settings, examples: list[Shape]) -> list[Shape]:
        domain, (axis,) = self._domain(shapes, {"axis": (0,), **settings})
        count = shapes["offsets"][0] - 1 if "offsets" in shapes else settings["segments"]
        return [(*domain[:axis], count, *domain[axis + 1 :])] * len(examples)

    def batch(self, size: Any, shapes: Shapes, settings: Settings, full: set[str]) -> Batch | None:
        """Only calls that have the same segments can be made as one."""
        index = "offsets" if "offsets" in shapes else "ids"
        others = {name: shape for name, shape in shapes.items() if name != index}
        batch = super().batch(size, others, {"axis": (0,), **settings}, full)
        if batch is None or index in full:
            return None
        batch.shapes[index] = shapes[index]
        return batch


class Matmul(Layout):
    is_symbolic = True

    def results(self, shapes: Shapes, settings: Settings, examples: list[Shape]) -> list[Shape]:
        a, b = shapes["x"], shapes["other"]
        return [(*_broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))]

    def batch(self, size: Any, shapes: Shapes, settings: Settings, full: set[str]) -> Batch | None:
        """Vectors become matrices, so that the new axis is a batch axis of both factors."""
        a, b = shapes["x"], shapes["other"]
        rank = max(len(a), len(b), 2)
        padded = {"x": _padded(a, rank), "other": _padded(b if len(b) > 1 else (*b, 1), rank)}
        if "bias" in shapes:
            bias = _padded(shapes["bias"] if len(b) > 1 else (*shapes["bias"], 1), 1)
            padded["bias"] = _padded(bias if len(a) > 1 else (*bias[:-1], 1, bias[-1]), rank)
        return _with_batch_axis(size, padded, settings, full if "other" in full else {"x", *full})


class Attention(Layout):
    is_symbolic = True

    def results(self, shapes: Shapes, settings: Settings, examples: list[Shape]) -> list[Shape]:
        queries = shapes["x"][:3]
        return [(*queries, shapes["values"][3]), queries][: len(examples)]

    def batch(self, size: Any, shapes: Shapes, settings: Settings, full: set[str]) -> Batch | None:
        """The new axis is merged into the first."""
        padded = {name: _padded(shape, 4) for name, shape in shapes.items()}
        shared = {"mask"} if "mask" in shapes and _is_one(padded["mask"][0]) else set()
        if shared & full and not _is_one(shapes["x"][0]):
            return None
        full = full | (shapes.keys() - shared)
        merged = {
            name: (size * shape[0] if name in full else 1, *shape[1:])
            for name, shape in padded.items()
        }
        return Batch(merged, settings, full)


def layout_of(op: tables.Op) -> Layout:
    if not op.has_own_shape:
        return AlongAxes(op)
    own = {
        "topk": TopK(op),
        "matmul": Matmul(),
        "attention": Attention(),
        "attention_forward": Attention(),
    }
    return own.get(op.name, Layout())
