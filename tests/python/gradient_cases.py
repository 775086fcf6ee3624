"""Calls that cover every gradient's formula, for the tests of each framework."""

import dataclasses

import numpy as np

import treefold
from support import as_tuple, normal

MASK = np.random.default_rng(1).random((3, 4, 5)) < 0.7
MASK[:, :, :2] = True
IDS = np.array([[0, 4, 2, 2], [1, 1, 3, 0], [4, 0, 1, 2]], "int32")
OFFSETS = np.array([1, 1, 3, 5], "int32")


@dataclasses.dataclass
class Case:
    op: str
    options: dict = dataclasses.field(default_factory=dict)
    shapes: dict = dataclasses.field(default_factory=dict)  # Of the tensors that have gradients.

    def __post_init__(self):
        self.shapes = {"x": (3, 4, 5), **self.shapes}

    def __str__(self):
        options = [k if hasattr(v, "shape") else f"{k}={v}" for k, v in self.options.items()]
        shapes = ["x".join(map(str, shape)) for shape in self.shapes.values()]
        return "-".join([self.op, *options, *shapes]).replace(" ", "")

    def inputs(self, dtype="float32", seed=0):
        shapes = enumerate(self.shapes.values())
        return [normal(*shape, dtype=dtype, seed=seed + i) for i, shape in shapes]

    def bound(self, convert=lambda x: x):
        """The op as a function of `inputs`, which gives its float results."""
        options = {k: convert(v) if hasattr(v, "shape") else v for k, v in self.options.items()}
        function = getattr(treefold, self.op)
        is_segmented = "offsets" in options or "segments" in options
        names = list(self.shapes)

        def call(*inputs):
            given = {**dict(zip(names, inputs, strict=True)), **options}
            if is_segmented:
                results = treefold.segment_reduce(self.op, **given)
            else:
                factors = [given.pop(name) for name in ("x", "other", "values") if name in given]
                results = function(*factors, **given)
            return tuple(y for y in as_tuple(results) if "float" in str(y.dtype))

        return call

    def incoming(self, inputs):
        results = enumerate(self.bound()(*inputs))
        return tuple(normal(*y.shape, dtype=y.dtype, seed=100 + i) for i, y in results)

    def gradients(self, inputs, incoming=None, **execution):
        tensors = dict(zip(self.shapes, inputs, strict=True))
        incoming = self.incoming(inputs) if incoming is None else incoming
        arguments = {**tensors, **self.options, **execution}
        found = treefold.gradients(self.op, incoming, wrt=list(tensors), **arguments)
        return tuple(map(np.asarray, found))


_PLAIN = "sum mean prod min max absmax minmax var std var_mean norm logsumexp softmax log_softmax"
_ONE_PASS = "sum mean prod minmax absmax var_mean std norm max_with_index"
_SCANS = "cumsum", "cumprod", "cummax", "cummin"
_HEADS = {"x": (2, 4, 3, 8), "other": (2, 2, 5, 8), "values": (2, 2, 5, 3)}

CASES = [
    *(Case(op, {"axis": -1, "where": MASK}) for op in _PLAIN.split()),
    *(Case(op, {"axis": (0, 2), "keepdims": True}) for op in _PLAIN.split()),
    Case("sum"),
    Case("mean", shapes={"x": ()}),
    Case("std", {"axis": 1, "correction": 1}),
    Case("max_with_index", {"axis": 1}),
    Case("min_with_index", {"where": MASK}),
    *(Case("norm", {"axis": 1, "ord": p}) for p in (0, 0.5, 1, 3, -2, np.inf, -np.inf)),
    Case("dot", {"where": MASK}, {"other": (3, 4, 5)}),
    Case("dot", {"axis": 0}, {"x": (3, 1, 5), "other": (4, 1)}),
    Case("log_prob", {"ids": IDS}),
    Case("log_prob", {"ids": IDS[:, :1] % 4, "axis": 1, "temperature": 0.7}),
    Case("cross_entropy", {"ids": IDS, "ignore_index": 2, "temperature": 2.5}),
    Case("rms_norm"),
    Case("rms_norm", {"eps": 0.5}, {"weight": (5,)}),
    Case("layer_norm", {}, {"weight": (5,), "bias": (5,)}),
    Case("layer_norm", {"axis": (0, 1), "eps": 0.5}, {"weight": (3, 4, 5), "bias": (4, 1)}),
    Case("matmul", {}, {"other": (5, 6), "bias": (6,)}),
    Case("matmul", {"block": 16}, {"x": (2, 1, 4, 5), "other": (3, 5, 6), "bias": (4, 1)}),
    Case("matmul", {}, {"x": (5,), "other": (3, 5, 6), "bias": (3, 6)}),
    Case("matmul", {}, {"other": (5,), "bias": ()}),
    Case("matmul", {}, {"x": (5,), "other": (5,)}),
    Case("topk", {"k": 2, "axis": 1}),
    Case("topk", {"k": 5, "largest": False, "index_dtype": "int32"}),
    *(Case(op, {"where": MASK}) for op in _SCANS),
    *(Case(op, {"axis": 1, "reverse": True}) for op in _SCANS),
    Case("attention", {"causal": True}, _HEADS),
    Case("attention", {"mask": MASK[0, :3], "scale": 0.3}, _HEADS),
    Case("attention", {}, {**_HEADS, "mask": (4, 1, 5)}),
    *(Case(op, {"offsets": OFFSETS, "axis": -1}) for op in _ONE_PASS.split()),
    *(Case(op, {"ids": IDS[2], "segments": 6, "axis": 1}) for op in ("mean", "min_with_index")),
    Case("std", {"ids": IDS[1, :3] % 2 * 2, "segments": 3, "where": MASK}),
    Case("dot", {"offsets": OFFSETS[:3]}, {"other": (4, 1)}),
]

# The last case of each operator, for tests that are slow.
ONE_PER_OP = list({(case.op, "offsets" in case.options): case for case in CASES}.values())
