"""The signatures that editors and `help` show, against the library's tables and real calls."""

import inspect
import pickle
import pydoc
from inspect import Parameter
from typing import get_args

import numpy as np
import pytest

import treefold
from support import as_tuple, assert_same_bits, normal
from treefold._declarations import OPS, OPTIONS

X = normal(5, 5)
REQUIRED = {"k": 2, "other": X, "ids": np.arange(5)}
HEADS = X[None, None]
FOR_ATTENTION = {"statistics": HEADS[..., 0] + 9} | dict.fromkeys(
    ["other", "values", "gradient", "result"], HEADS
)
RENAMED = {"matmul": {"b": "y"}} | {
    name: {"k": "y", "v": "values"} for name in OPS if "attention" in name
}


def parameters_of(function):
    return list(inspect.signature(function).parameters.values())


@pytest.mark.parametrize("name", OPS)
def test_a_signature_agrees_with_the_tables(name):
    op, function = OPS[name], getattr(treefold, name)
    assert name in treefold.__all__
    _, *parameters = parameters_of(function)
    own, shared = parameters[: len(op.parameters)], parameters[len(op.parameters) :]

    names = [RENAMED.get(name, {}).get(p.name, p.name) for p in own]
    assert names == [OPTIONS[key].program_name for key in op.parameters]
    assert [p.default is Parameter.empty for p in own] == [i < op.required for i in range(len(own))]
    taken = {key for key, option in OPTIONS.items() if op.takes(option)}
    assert {p.name for p in shared} == taken - set(op.parameters)
    assert all(p.kind is Parameter.KEYWORD_ONLY for p in shared)
    assert max(len(get_args(inspect.signature(function).return_annotation)), 1) == len(op.results)


@pytest.mark.parametrize("name", OPS)
def test_the_defaults_that_a_signature_shows_are_the_real_ones(name):
    op, function = OPS[name], getattr(treefold, name)
    x, arguments = (HEADS, FOR_ATTENTION) if "attention" in name else (X, REQUIRED)
    x = x * np.float32(1e-3)  # So that eps matters.
    required = [arguments[key] for key in op.parameters[: op.required]]
    defaults = {p.name: p.default for p in parameters_of(function)[1 + op.required :]}
    expected = function(x, *required)
    assert len(as_tuple(expected)) == len(op.results)
    assert_same_bits(function(x, *required, **defaults), expected)

    own = {"axis", *op.parameters, *RENAMED.get(name, ())}
    of_others = {key: o.default for key, o in OPTIONS.items() if key not in own}
    assert_same_bits(function(x, *required, **of_others), expected)


@pytest.mark.parametrize(
    "function", [treefold.explain, treefold.partial, treefold.Group.reduce_sharded]
)
def test_a_function_that_takes_an_op_by_name_lists_every_keyword(function):
    assert {p.name for p in parameters_of(function)} >= set(OPTIONS)


@pytest.mark.parametrize(
    "function",
    [
        treefold.sum,
        treefold.explain,
        treefold.ReduceOps.__init__,
        treefold.ir.ops_of,
        treefold.ir.Op.run,
        treefold.Program.run,
        treefold.Program.run_on_chips,
    ],
)
def test_help_shows_real_keywords(function):
    text = pydoc.render_doc(function)
    assert "threads: int | None" in text
    assert "**" not in text


def test_any_argument_may_be_named():
    assert_same_bits(treefold.dot(axis=0, y=X, x=X), treefold.dot(X, X, 0))
    assert_same_bits(treefold.log_prob(ids=[0, 1], logits=X[:2]), treefold.log_prob(X[:2], [0, 1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: treefold.sum(), "missing its argument 'x'"),
        (lambda: treefold.topk(X), "missing its argument 'k'"),
        (lambda: treefold.var(X, 0, 1), "at most 2 positional"),
        (lambda: treefold.sum(X, 0, axis=1), "multiple values for argument 'axis'"),
        (lambda: treefold.sum(X, x=X), "multiple values for argument 'x'"),
        (lambda: treefold.log_prob(X, [0, 0, 0], ids=[1, 1, 1]), "multiple values"),
        (lambda: treefold.dot(X, X, other=X), "unexpected keyword argument 'other'"),
        (lambda: treefold.dot(X, other=X), "unexpected keyword argument 'other'"),
        (lambda: treefold.dot(X, None), "needs a value for 'y'"),
    ],
)
def test_arguments_that_do_not_fit(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_a_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(treefold.var)) is treefold.var
