"""The table of ops as *operators*: what PyTorch and JAX each register, in a form common to both.

An operator is a pure function of named tensors and of plain settings. Each op has one, and its
backward pass is another. Nothing here knows a framework, and the frameworks' modules know no op.
"""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from treefold._core import reductions, tables
from treefold._core.devices import DeviceInfo
from treefold._declarations import OPS, OPTIONS
from treefold._libraries import check_constant, dtype_name
from treefold._shapes import Batch, BySegments, Settings, Shape, layout_of
from treefold._types import Array

Tensors: TypeAlias = Mapping[str, Array]
Spec: TypeAlias = tuple[Shape, str]
Specs: TypeAlias = Mapping[str, Spec]

# The kind of each setting is that of its option, or one of these.
KINDS = {name: option.kind for name, option in OPTIONS.items()} | {
    "offsets": "tensor",
    "segments": "int",
    "wrt": "text",
    "x_shape": "shape",
    "x_dtype": "dtype",
}
_SEGMENTS = ("offsets", "ids", "segments")
_DEFAULTS = {name: option.default for name, option in OPTIONS.items()}

# Stands in for a symbolic length that has no example, such as one that depends on data.
_ANY_LENGTH = 1 << 16


class Operator:
    name: str
    op: str  # As the library knows it.
    tensors: tuple[str, ...]
    settings: tuple[str, ...]
    most_results: int
    backward: "Backward | None" = None

    def run(self, tensors: Tensors, settings: Settings) -> tuple[Array, ...]:
        raise NotImplementedError

    def results(self, specs: Specs, settings: Settings) -> list[Spec]:
        """Checks a call, whose lengths may be symbols."""
        raise NotImplementedError

    def batch(self, size: Any, specs: Specs, settings: Settings, full: set[str]) -> Batch | None:
        """See `Layout.batch`."""
        raise NotImplementedError


def _example(value: Any) -> Any:
    """A plain value for a symbolic integer, which leaves the symbol free."""
    if isinstance(value, numbers.Integral):
        return value
    hint = getattr(getattr(value, "node", None), "hint", None)
    return _ANY_LENGTH if hint is None else int(hint)


def _shapes_of(specs: Specs) -> dict[str, Shape]:
    return {name: shape for name, (shape, _) in specs.items()}


class Forward(Operator):
    def __init__(self, op: tables.Op, by_segments: bool = False) -> None:
        self.name, self.op = f"segment_{op.name}" if by_segments else op.name, op.name
        taken = [name for name, option in OPTIONS.items() if op.takes(option) and name != "out"]
        names = dict.fromkeys([*op.parameters, *taken, *(_SEGMENTS if by_segments else ())])
        self.tensors = ("x", *(name for name in names if KINDS[name] == "tensor"))
        self.settings = tuple(name for name in names if KINDS[name] != "tensor")
        self.most_results = len(op.results)
        self.layout = BySegments(op) if by_segments else layout_of(op)

    def run(self, tensors: Tensors, settings: Settings) -> tuple[Array, ...]:
        options = {**tensors, **settings}
        return reductions.call(self.op, options.pop("x"), options)

    def results(self, specs: Specs, settings: Settings) -> list[Spec]:
        plain = _example if self.layout.is_symbolic else int
        options: dict[str, Any] = {
            name: (tuple(map(plain, shape)), dtype) for name, (shape, dtype) in specs.items()
        }
        for name, value in settings.items():
            options[name] = plain(value) if hasattr(value, "node") else value
        examples = reductions.infer(self.op, options.pop("x"), options)
        shapes = self.layout.results(_shapes_of(specs), settings, [shape for shape, _ in examples])
        return [(shape, dtype) for shape, (_, dtype) in zip(shapes, examples, strict=True)]

    def batch(self, size: Any, specs: Specs, settings: Settings, full: set[str]) -> Batch | None:
        return self.layout.batch(size, _shapes_of(specs), settings, full)


class Backward(Operator):
    """Gives the gradients of the tensors that the setting `wrt` names, between commas.

    It takes the forward call's arguments, the gradient of each result as `incoming0` and so on,
    and, if it reads them, the results as `result0` and so on. If it does not read `x`, it takes
    the settings `x_shape` and `x_dtype` instead, so that `x` need not be kept.
    """

    def __init__(self, operator: Forward, info: tables.Gradient, forward: Forward) -> None:
        self.name, self.op = f"{operator.name}_gradients", operator.op
        self.forward = forward  # To run in place of `operator`. Its first results are the same.
        self.reads_input = info.reads_input
        # The results that `forward` has only for this pass's sake have no gradient.
        served = (op for op in OPS.values() if op.gradient and op.gradient.forward == forward.op)
        self.incoming = tuple(f"incoming{i}" for i in range(min(len(op.results) for op in served)))
        self.saved = tuple(f"result{i}" for i in range(forward.most_results) if info.reads_results)
        self.tensors = (*self.incoming, *self.saved, *operator.tensors)
        self.settings = ("wrt", "x_shape", "x_dtype", *operator.settings)
        self.most_results = sum(
            name == "x" or (name in OPTIONS and OPTIONS[name].may_be_float)
            for name in operator.tensors
        )

    def keep(
        self, tensors: Tensors, settings: Settings, results: Sequence[Array]
    ) -> tuple[dict[str, Array], Settings]:
        """The arguments that a forward call leaves for this pass, all but `incoming` and `wrt`."""
        kept = {**tensors, **dict(zip(self.saved, results, strict=False))}
        if self.reads_input or settings.get("skip_nan"):
            return kept, settings
        x = kept.pop("x")
        return kept, {**settings, "x_shape": tuple(x.shape), "x_dtype": dtype_name(x.dtype)}

    def _forward_call(self, specs: Specs, settings: Settings) -> tuple[Specs, Settings]:
        given = {name: specs[name] for name in self.forward.tensors if name in specs}
        if "x" not in given:
            given["x"] = (tuple(settings["x_shape"]), settings["x_dtype"])
        return given, {name: settings[name] for name in self.forward.settings if name in settings}

    def run(self, tensors: Tensors, settings: Settings) -> tuple[Array, ...]:
        """`x` must be among the tensors, if only as a stand-in."""
        options = {**tensors, **settings}
        options.pop("x_shape", None)
        options.pop("x_dtype", None)
        x, wrt = options.pop("x"), options.pop("wrt").split(",")
        incoming = tuple(options.pop(name, None) for name in self.incoming)
        results = tuple(options.pop(name) for name in self.saved)
        return reductions.gradients(self.op, x, options, incoming, wrt, results, is_operator=True)

    def results(self, specs: Specs, settings: Settings) -> list[Spec]:
        given, _ = self._forward_call(specs, settings)
        return [given[name] for name in settings["wrt"].split(",")]

    def batch(self, size: Any, specs: Specs, settings: Settings, full: set[str]) -> Batch | None:
        """Each call has its own gradient of a tensor, even if all share that tensor."""
        given, forward_settings = self._forward_call(specs, settings)
        full = {*(full & given.keys()), *settings["wrt"].split(",")}
        batch = self.forward.batch(size, given, forward_settings, full)
        if batch is None:
            return None
        batched = {name: (batch.shapes[name], dtype) for name, (_, dtype) in given.items()}
        shapes = [shape for shape, _ in self.forward.results(batched, batch.settings)]
        of_results = dict(zip(self.incoming, shapes, strict=False))
        of_results.update(zip(self.saved, shapes, strict=False))
        settings = {**settings, **batch.settings}
        if "x" not in specs:
            settings["x_shape"] = batch.shapes["x"]
        return Batch(batch.shapes | of_results, settings, {*batch.full, *of_results})


def _make_operators() -> dict[str, Forward]:
    operators = {name: Forward(op) for name, op in OPS.items()}
    for name, op in OPS.items():
        if not (info := op.gradient):
            continue
        operators[name].backward = Backward(operators[name], info, operators[info.forward])
        if not (op.keeps_shape or op.has_own_shape or "ids" in op.parameters):
            segmented = Forward(op, by_segments=True)
            segmented.backward = Backward(segmented, info, segmented)
            operators[segmented.name] = segmented
    return operators


OPERATORS = _make_operators()


def operator_named(name: str) -> Forward:
    if name not in OPERATORS:
        raise ValueError(f"{name}: only reductions that take one pass are offered, such as sum")
    return OPERATORS[name]


# ---- Calls ----


def _plain(name: str, value: Any) -> Any:
    """A setting in a form that frameworks can hash and store."""
    kind = KINDS[name]
    if kind == "axes":
        return tuple(_as_axis(axis) for axis in (value if _is_list(value) else [value]))
    if kind == "dtype" and not isinstance(value, str):
        return dtype_name.__wrapped__(value)  # torch.compile warns of the cache.
    if kind == "text":
        return str(value.device if isinstance(value, DeviceInfo) else value)
    if not isinstance(value, int | float | str) and hasattr(value, "shape"):
        check_constant(name, value)
        value = value.item()
    return bool(value) if kind == "bool" else value


def _is_list(axes: Any) -> bool:
    if isinstance(axes, int):  # torch.compile cannot ask a symbolic integer for attributes.
        return False
    return isinstance(axes, tuple | list | range) or getattr(axes, "ndim", 0) == 1


def _as_axis(axis: Any) -> int:
    if isinstance(axis, bool | float | str):
        raise TypeError(f"an axis must be an integer, not {type(axis).__name__}")
    return int(axis)


def split_options(
    operator: Operator, x: Array, options: Mapping[str, Any], convert: Callable[[Array], Array]
) -> tuple[dict[str, Array], dict[str, Any]]:
    """The tensors and settings for a function's arguments. torch.compile traces this code."""
    tensors = {"x": convert(x)}
    settings = {}
    for name, value in options.items():
        if name not in _DEFAULTS and name not in operator.tensors + operator.settings:
            raise TypeError(f"{operator.name}() got an unexpected keyword argument '{name}'")
        if value is None:
            continue
        if name in operator.tensors:
            tensors[name] = convert(value)
        elif name in operator.settings:
            settings[name] = _plain(name, value)
        elif _DEFAULTS[name] is None or value != _DEFAULTS[name]:
            raise ValueError(f"{operator.name}: `{name}` does not apply to this op")
    if "axis" in operator.settings and options.get("axis", ...) is None:
        rank = max(tensors["x"].ndim, tensors["other"].ndim if "other" in tensors else 0)
        settings["axis"] = tuple(range(rank))
    return tensors, settings


def by_result(calls: list[Any]) -> list[list[Array]]:
    """Regroups what several calls gave, as a list for each of the op's results."""
    tuples = [each if isinstance(each, tuple) else (each,) for each in calls]
    if any(each[0].dtype != tuples[0][0].dtype for each in tuples):
        raise TypeError("the tensors' results differ in type; ask for one with dtype=")
    return [list(results) for results in zip(*tuples, strict=True)]


def specs_of(tensors: Tensors) -> dict[str, Spec]:
    return {name: (tuple(x.shape), dtype_name(x.dtype)) for name, x in tensors.items()}


def call_batch(
    operator: Operator,
    tensors: Tensors,
    settings: Settings,
    batched: set[str],
    call: Callable[[Operator, Tensors, Settings], Sequence[Array]],
    broadcast_to: Callable[[Array, Shape], Array],
) -> list[Array] | None:
    """vmap's rule. The `batched` tensors and the results have the batch as their first axis.

    Gives None if the calls must be made one by one.
    """
    size = tensors[min(batched)].shape[0]
    specs = {
        name: (shape[1:] if name in batched else shape, dtype)
        for name, (shape, dtype) in specs_of(tensors).items()
    }
    expected = operator.results(specs, settings)
    batch = operator.batch(size, specs, settings, batched)
    if batch is None:
        return None
    arranged = {}
    for name, x in tensors.items():
        whole = broadcast_to(x, (size, *specs[name][0])) if name in batch.full else x
        arranged[name] = whole.reshape(batch.shapes[name])
    results = call(operator, arranged, batch.settings)
    return [y.reshape((size, *shape)) for y, (shape, _) in zip(results, expected, strict=True)]
