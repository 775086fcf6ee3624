"""JAX arrays, on the CPU and on the GPU if JAX has one."""

import weakref

import numpy as np
import pytest

import treefold
from support import assert_matches_numpy, need, normal

jax = need("jax")
jnp = jax.numpy


@pytest.fixture(params=list({jax.devices("cpu")[-1]: 0, jax.devices()[0]: 0}), ids=str)
def device(request):
    return request.param


def test_every_function_gives_numpys_bits(device):
    def to_numpy(result):
        assert result.devices() == {device}
        return np.asarray(result, "int64" if result.dtype == "int32" else None)

    assert_matches_numpy(lambda x: jax.device_put(x, device), to_numpy)


def test_narrow_floats(device):
    for dtype, result in (jnp.bfloat16, jnp.bfloat16), (jnp.float8_e4m3fn, jnp.float32):
        total = treefold.sum(jax.device_put(np.ones(600, dtype), device))
        assert (total.dtype, total.item()) == (result, 600)


def test_an_input_that_is_still_being_computed(device):
    x = jax.device_put(normal(500, 500), device)
    product = x @ x @ x
    assert treefold.sum(product).item() == treefold.sum(np.asarray(product))


def test_64_bit_results_are_never_cut(device):
    x = jax.device_put(np.array([2**31 - 1, 1], "int32"), device)
    index = treefold.argmin(x)
    assert (index.dtype, index.item()) == (jnp.int32, 1)
    for reduce in treefold.sum, treefold.mean:
        with pytest.raises(OverflowError, match="jax_enable_x64"):
            reduce(x)
    assert treefold.mean(x, dtype=jnp.float32).item() == 2**30
    with jax.enable_x64(True):
        assert treefold.sum(x).item() == 2**31


def test_narrowing_keeps_signs_and_shapes(device):
    x = jax.device_put(np.array([[-(2**31), 0, 0], [5, -7, 1]], "int32"), device)
    sums = treefold.sum(x, 1)
    assert (sums.dtype, sums.tolist(), sums.devices()) == (jnp.int32, [-(2**31), -1], {device})
    assert treefold.argmax(x[:0], 1).shape == (0,)
    with pytest.raises(OverflowError, match="int64"):
        treefold.sum(x)
    large = jax.device_put(np.array([2**31, 2**31 - 1], "uint32"), device)
    assert (treefold.sum(large).dtype, treefold.sum(large).item()) == (jnp.uint32, 2**32 - 1)


@pytest.mark.parametrize("guard", ["allow", "disallow"])
def test_a_result_is_an_ordinary_array(guard):
    x = jax.device_put(np.arange(6, dtype="float32").reshape(2, 3), jax.devices("cpu")[-1])
    with jax.transfer_guard(guard):
        ours, indices = treefold.sum(x, 0), treefold.argmax(x, 0)
    for result, theirs in (ours, x.sum(0)), (indices, x.argmax(0)):
        assert (jax.typeof(result), result.sharding) == (jax.typeof(theirs), theirs.sharding)
    assert jax.jit(lambda x: x + 1, donate_argnums=0)(ours).tolist() == [4, 6, 8]


def test_a_large_result_outlives_later_calls():
    x = jax.device_put(np.ones(2**20, "float32"), jax.devices("cpu")[-1])
    first = treefold.cumsum(x)
    treefold.softmax(x)
    assert np.array_equal(first, np.arange(1, 2**20 + 1))


def test_a_call_that_needs_values_refuses_tracers_but_a_callback_works():
    x = jnp.ones(3)
    with pytest.raises(TypeError, match="pure_callback"):
        jax.jit(lambda x: treefold.partial("sum", x).finalize())(x)
    scalar = jax.ShapeDtypeStruct((), x.dtype)
    callback = jax.jit(
        lambda x: jax.pure_callback(lambda v: treefold.sum(np.asarray(v)), scalar, x)
    )
    assert callback(x).item() == 3


def test_sharded_pieces_and_outputs_are_refused():
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], "rows")
    x = jax.device_put(np.ones(4), jax.NamedSharding(mesh, jax.P("rows")))
    with pytest.raises(ValueError, match="2 devices"):
        treefold.partial("sum", x)
    with pytest.raises(TypeError, match="immutable"):
        treefold.softmax(jnp.ones(2), out=jnp.ones(2))


def test_a_deleted_array_is_refused():
    x = jnp.ones(3)
    x.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        treefold.sum(x)


def test_a_result_is_committed_only_if_its_input_is(device):
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], "rows")
    sharded = jax.device_put(np.ones(4), jax.NamedSharding(mesh, jax.P("rows")))
    with jax.default_device(device):
        x = jnp.ones(4)
    for result in treefold.sum(x), treefold.count_nonzero(x), treefold.partial("sum", x).finalize():
        assert (result.committed, result.devices()) == (False, {device})
        assert (sharded / result).tolist() == [0.25] * 4
    assert treefold.sum(jax.device_put(x, device)).committed


def test_a_concrete_array_inside_jit(device):
    x = jax.device_put(np.arange(4, dtype="float32"), device)
    state = treefold.partial("sum", x)

    @jax.jit
    def scaled(factor):
        total = treefold.sum(x)
        assert treefold.max(total).item() == 6, "the result is concrete too"
        return factor * (total + treefold.argmax(x) + state.finalize())

    assert scaled(2.0).item() == 30


def test_a_state_lets_go_of_its_piece(device):
    piece = jax.device_put(np.ones(1024, "float32"), device) + 1
    address = piece.unsafe_buffer_pointer()
    state = treefold.partial("sum", piece)
    doubled = jax.jit(lambda x: x * 2, donate_argnums=0)(piece)
    assert doubled.unsafe_buffer_pointer() == address

    alive = weakref.ref(doubled)
    loaded = treefold.Partial.from_bytes(state.to_bytes(), doubled)
    del doubled
    assert alive() is None
    for result in state.finalize(), loaded.finalize():
        assert (result.item(), result.devices()) == (2048, {device})
