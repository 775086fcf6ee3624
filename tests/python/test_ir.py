import copy
import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import treefold
from support import assert_same_bits, need, normal
from treefold import ir

FORMS = (Path(__file__).parents[1] / "records" / "burn_forms.jsonl").read_text().splitlines()
MATRIX = ir.TensorIr(1, (2, 3))


def ids():
    return itertools.count(2).__next__


def test_burn_forms_read_run_and_write_back():
    x = np.array([[1, -7, 3], [4, 6, 5]], "float32")
    expected = [[12], [[-3], [15]], [[2], [1]], [[3, 1], [6, 5]], [7], [True]]
    types = ["float32", "float32", "int32", "float32", "int32", "bool"]
    ops = [ir.Op.from_json(text) for text in FORMS]
    assert [op.to_json() for op in ops] == FORMS
    for op, values, dtype in zip(ops[:6], expected, types, strict=True):
        data = x.astype("int32") if op.input.dtype == ir.DTypeIr.I32 else x
        assert_same_bits(op.run(data), np.array(values, dtype))
    assert_same_bits(ops[6].run(x), (np.float32([[3], [6]]), np.int32([[2], [1]])))
    with pytest.raises(ValueError, match="Group"):
        ops[7].run(x)


@pytest.mark.parametrize(
    "value",
    [
        MATRIX,
        ir.ReduceOpIr.create_bool(MATRIX, ir.DTypeIr.BoolU32, ids()),
        ir.ReduceOpIr.create(MATRIX, ids()).to_unary(),
        ir.ReduceDimOpIr.create_arg(MATRIX, 1, 2, ir.DTypeIr.I64, ids()),
        ir.ReduceDimWithIndicesOpIr.create(MATRIX, 0, ir.DTypeIr.I32, ids()),
        ir.AllReduceOpIr.create(MATRIX, ir.ReduceOperation.Max, [ir.DeviceIdIr(0, 1)], ids()),
        ir.TpCollective("y", ["a", "b"], ["y"]),
        ir.Op("SumDim", ir.ReduceDimOpIr.create(MATRIX, 1, 1, ids())),
        treefold.ReduceStrategy(use_planes=True, shared=True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_types_are_regular_values(value):
    kind = type(value)
    copies = [
        kind.from_json(json.dumps(json.loads(value.to_json()), indent=2, sort_keys=True)),
        kind.from_msgpack(value.to_msgpack()),
        pickle.loads(pickle.dumps(value)),
        copy.deepcopy(value),
        eval(repr(value), vars(ir)),
    ]
    assert set(copies) == {value}
    assert value not in (None, ir.TensorIr(9, ()))


def test_the_op_of_a_call_gives_its_bits():
    x = normal(5, 300)
    (op,) = ir.ops_of("mean", x, 1)
    assert (op.kind, op.fields.axis, op.outputs[0].shape) == ("MeanDim", 1, (5, 1))
    assert_same_bits(op.run(x, threads=1), treefold.mean(x, 1, keepdims=True))
    assert [op.kind for op in ir.ops_of("topk", x, k=3)] == ["TopK", "ArgTopK"]
    assert ir.ops_of("var", x) == []


def test_results_belong_to_the_library_of_the_input():
    torch = need("torch")
    assert torch.equal(ir.Op.from_json(FORMS[0]).run(torch.ones(2, 3)), torch.tensor([6.0]))


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="Flex32"):
        ir.Op.from_json(FORMS[0].replace("F32", "Flex32"))
    with pytest.raises(treefold.AxisError):
        ir.ReduceDimOpIr.create(MATRIX, 2, 1, ids())
    with pytest.raises(TypeError, match="float64"):
        ir.Op.from_json(FORMS[0]).run(np.ones((2, 3)))
    with pytest.raises(TypeError, match="keepdims"):
        ir.Op.from_json(FORMS[0]).run(normal(2, 3), keepdims=True)
