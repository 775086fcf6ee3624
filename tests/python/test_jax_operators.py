"""Treefold's functions under JAX's transforms, on the GPU if JAX has one."""

import numpy as np
import pytest

import treefold
from gradient_cases import CASES, IDS
from support import assert_same_bits, calls, need, normal

jax = need("jax")
jnp = jax.numpy


def to_numpy(arrays):
    return tuple(map(np.asarray, arrays))


def loss(weight, x):
    logits = treefold.layer_norm(x, weight)
    return treefold.sum(treefold.cross_entropy(logits, 2))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_jit_grad_and_vmap_give_the_librarys_bits(case):
    first = case.inputs()
    second = [*first[:-1], case.inputs(seed=50)[-1]]
    incoming = case.incoming(first)

    def both(*inputs):
        results, pull_back = jax.vjp(case.bound(), *inputs)
        return *results, *pull_back(incoming)

    axes = (*[None] * (len(first) - 1), -1)
    stacked = *first[:-1], np.stack([first[-1], second[-1]], -1)
    alone, batch = jax.jit(lambda a, b: (both(*a), jax.vmap(both, axes)(*b)))(first, stacked)
    expected = [(*case.bound()(*each), *case.gradients(each)) for each in (first, second)]
    assert_same_bits(to_numpy(alone), expected[0])
    for i in 0, 1:
        assert_same_bits(tuple(y[i] for y in to_numpy(batch)), expected[i])


def test_every_function_under_jit():
    arguments = normal(7, 300), normal(300, seed=1), np.arange(7, dtype="int32")
    expected = calls(*map(jnp.asarray, arguments))
    found = jax.jit(calls)(*arguments)
    assert_same_bits(*(to_numpy(jax.tree.leaves(results)) for results in (found, expected)))


def test_transforms_compose():
    weight, x = normal(5), normal(3, 4, 5)
    expected = np.asarray(jax.jit(jax.grad(loss))(weight, x))
    for function in loss, jax.jit(loss), jax.checkpoint(loss):
        assert_same_bits(np.asarray(jax.grad(function)(weight, x)), expected)

    def batched(weight):
        logits = jax.vmap(lambda rows: treefold.layer_norm(rows, weight))(x)
        return treefold.sum(treefold.cross_entropy(logits, 2))

    assert_same_bits(np.asarray(jax.grad(batched)(weight)), expected)
    scanned = jax.grad(lambda w: jax.lax.map(lambda rows: loss(w, rows), x).sum())(weight)
    np.testing.assert_allclose(scanned, expected, rtol=1e-5)


@pytest.mark.parametrize("axis_type", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_sharded_arrays(axis_type):
    mesh = jax.make_mesh((2,), ("rows",), (axis_type,), devices=jax.devices("cpu")[:2])
    weight, x = normal(5), normal(6, 5)
    sharded = jax.device_put(x, jax.NamedSharding(mesh, jax.P("rows")))
    for call in treefold.sum, jax.jit(treefold.sum):
        assert_same_bits(np.asarray(call(sharded)), treefold.sum(x))

    def each(weight, rows):
        return jax.lax.psum(loss(weight, rows), "rows")

    total = jax.shard_map(each, mesh=mesh, in_specs=(jax.P(), jax.P("rows")), out_specs=jax.P())
    halves = [to_numpy(jax.grad(loss, (0, 1))(weight, half)) for half in np.split(x, 2)]
    expected = halves[0][0] + halves[1][0], np.concatenate([halves[0][1], halves[1][1]])
    with jax.set_mesh(mesh):
        assert_same_bits(to_numpy(jax.jit(jax.grad(total, (0, 1)))(weight, sharded)), expected)
        whole = jax.jit(jax.grad(loss, 1))(weight, sharded)
    assert_same_bits(np.asarray(whole), expected[1])


def test_reduce_many_and_segments_that_differ_within_a_batch():
    def loss(tensors, ids):
        norms = treefold.reduce_many("norm", tensors)
        return treefold.prod(treefold.segment_reduce("mean", norms, ids=ids, segments=2))

    tensors = [np.float32([0, 5]), np.float32([[1]]), np.float32(2)]
    found = jax.vmap(jax.grad(loss), (None, 0))(tensors, np.int32([[0, 0, 1], [0, 1, 1]]))
    assert [x.tolist() for x in found] == [[[0, 1], [0, 1.5]], [[[1]], [[2.5]]], [3, 2.5]]


def test_wide_results_follow_jaxs_rules():
    x = np.int32([2**31 - 1, 1])
    assert jax.jit(treefold.sum)(x).item() == jnp.sum(x).item()
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        jax.jit(treefold.mean)(x)
    with jax.enable_x64(True):
        assert jax.jit(treefold.sum)(x).item() == 2**31


def test_options_reach_the_library():
    x = normal(3, 4, 5, dtype=jnp.bfloat16)
    options = {"accumulate": jnp.float64, "dtype": "float16", "threads": 1, "strategy": "unit"}
    for call in (
        lambda x: treefold.log_prob(x, IDS, temperature=3, **options),
        lambda x: treefold.sum(x, (), skip_nan=True, device="cpu", tune="off"),
    ):
        assert_same_bits(np.asarray(jax.jit(call)(x)), call(x))
    with pytest.raises(treefold.AxisError):
        jax.jit(lambda x: treefold.sum(x, 3))(x)
    with pytest.raises(Exception, match="cuda:99"):
        jax.jit(lambda x: treefold.sum(x, device="cuda:99"))(x).block_until_ready()


def test_higher_and_forward_derivatives_are_refused():
    x = jnp.arange(3.0)
    for transform in jax.jacfwd, jax.hessian, lambda f: jax.jacrev(jax.grad(f)):
        with pytest.raises(NotImplementedError, match="first derivative"):
            transform(treefold.norm)(x)


def test_a_traced_call_narrows_no_argument_silently():
    x = jnp.ones(3)
    with pytest.raises(OverflowError, match="`ids` needs int64"):
        jax.jit(lambda x: treefold.cross_entropy(x, np.int64(2**32 + 1)))(x)
    with pytest.raises(TypeError, match="float64"):
        jax.jit(lambda x: treefold.dot(x, np.ones(3)))(x)


def test_constants_may_be_arrays_but_not_traced():
    def call(x, temperature):
        return treefold.log_prob(x, jnp.array(1), temperature=temperature)

    x, half = jnp.arange(3.0), jnp.float32(0.5)
    assert jax.jit(lambda x: call(x, half))(x) == call(x, 0.5)
    for traced in jax.jit(call), jax.grad(call, 1):
        with pytest.raises(TypeError, match="`temperature` is a constant"):
            traced(x, half)
