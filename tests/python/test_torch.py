"""PyTorch tensors on the CPU."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treefold
from support import assert_matches_numpy, need, views
from treefold import _libraries

torch = need("torch")
functional = torch.nn.functional

PEERS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "min": torch.amin,
    "max": torch.amax,
    "argmax": torch.argmax,
    "any": torch.any,
    "count_nonzero": torch.count_nonzero,
    "var": lambda x, axis: torch.var(x, axis, correction=0),
    "norm": lambda x, axis: torch.linalg.vector_norm(x, dim=axis),
    "logsumexp": torch.logsumexp,
    "softmax": torch.softmax,
    "log_softmax": torch.log_softmax,
}


@pytest.mark.parametrize("name", PEERS)
@given(
    values=views(["float32"], min_dims=1),
    dtype=st.sampled_from([torch.float64, torch.float32, torch.float16, torch.bfloat16]),
    data=st.data(),
)
def test_against_pytorch(name, values, dtype, data):
    x = torch.from_numpy(values.copy("K")).to(dtype)
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    expected = PEERS[name](x.double(), axis).to(PEERS[name](x, axis).dtype)
    torch.testing.assert_close(getattr(treefold, name)(x, axis), expected)


def test_norm_layers_against_pytorch():
    x, weight, bias = torch.randn(3, 5, 64, generator=torch.Generator().manual_seed(0))
    weight, bias = weight[0], bias[0]
    expected = functional.layer_norm(x, (64,), weight, bias)
    torch.testing.assert_close(treefold.layer_norm(x, weight, bias), expected)
    expected = functional.rms_norm(x, (64,), weight, 1e-6)
    torch.testing.assert_close(treefold.rms_norm(x, weight), expected)


@pytest.mark.parametrize("by_exchange_api", [True, False])
def test_every_function_gives_numpys_bits(by_exchange_api, monkeypatch):
    if not by_exchange_api:
        library = _libraries.library_of(torch.Tensor)
        monkeypatch.setattr(library, "has_exchange_api", False)
        monkeypatch.setattr(library, "offer", library._make_offer())
    assert_matches_numpy(lambda x: torch.from_numpy(np.asfortranarray(x)), torch.Tensor.numpy)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_float8(dtype):
    torch.testing.assert_close(treefold.sum(torch.ones(600).to(dtype)), torch.tensor(600.0))


def test_torch_names_for_dtype_and_device():
    result = treefold.sum(torch.ones(3), dtype=torch.bfloat16, device=torch.device("cpu"))
    torch.testing.assert_close(result, torch.tensor(3, dtype=torch.bfloat16))


def test_empty_and_large_results():
    torch.testing.assert_close(treefold.sum(torch.ones(2, 0), 1), torch.zeros(2))
    assert treefold.max(torch.ones(2, 0), 0).shape == (0,)
    x = torch.arange(3_000_000).bfloat16().reshape(-1, 3)
    assert torch.equal(treefold.sum(x, ()), x)


def test_gradients_are_never_dropped_silently():
    weight = torch.nn.Parameter(torch.ones(4))
    with pytest.raises(RuntimeError, match="detach"):
        treefold.partial("sum", weight)
    with torch.no_grad():
        assert treefold.partial("sum", weight).finalize() == 4
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(4), torch.ones(4))
        with pytest.raises(RuntimeError, match="detach"):
            treefold.partial("sum", dual)


def test_autograd_notices_a_write_to_out():
    weight, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (weight * saved).sum()
    assert treefold.sum(torch.ones(2, 3), 1, out=saved) is saved
    assert saved.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_lazily_negated_tensor():
    x = torch.tensor([1 + 2j, 1 + 3j]).conj().imag
    assert x.is_neg()
    assert treefold.sum(x) == -5
    with pytest.raises(ValueError, match="negated"):
        treefold.softmax(torch.ones(2), out=x)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2, dtype=torch.complex64).conj(),
        lambda: torch.nested.nested_tensor([torch.ones(2)], layout=torch.jagged),
    ],
)
def test_tensors_that_are_not_plain_memory(make):
    x = make()
    with pytest.raises(TypeError, match=r"complex|cannot read"):
        treefold.sum(x)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr"])
def test_a_sparse_tensor_is_refused_by_its_layout(layout):
    x = torch.eye(2).to_sparse(layout=getattr(torch, layout))
    for call in (
        lambda: treefold.sum(x),
        lambda: treefold.dot(torch.eye(2), x),
        lambda: treefold.partial("sum", x),
        lambda: treefold.sum(x.detach().requires_grad_()),
    ):
        with pytest.raises(TypeError, match=rf"layout torch\.{layout}; pass x\.to_dense"):
            call()


@pytest.mark.filterwarnings("ignore")
def test_no_tracer_records_a_graph_without_the_call():
    from torch.fx.experimental.proxy_tensor import make_fx

    x = torch.ones(2, 3)
    state = treefold.partial("sum", x, 1)
    program = treefold.Program.parse("input x: f32[2, 3]\ny = exp(x)\noutput y")
    calls = [
        lambda x: treefold.softmax(np.ones((2, 3), "float32"), out=x),
        lambda x: x + float(treefold.sum([x[0], x[1]])),
        lambda x: program.run({"x": x})["y"],
        lambda x: x.sum(1) + state.finalize(),
    ]
    for call in calls:
        for tracer in make_fx(call), make_fx(call, pre_dispatch=True):
            with pytest.raises(RuntimeError, match="cannot record"):
                tracer(x)
    with pytest.raises(RuntimeError, match="cannot record"):
        torch.func.linearize(lambda y: y * state.finalize()[0], x)
    with pytest.raises(RuntimeError, match="cannot record"):
        torch.fx.symbolic_trace(lambda x: treefold.softmax(x))


def test_a_default_device_is_no_tracer():
    x = torch.ones(3)
    with torch.device("meta"):
        assert treefold.sum(x).item() == 3


def test_autograds_zeros_are_read_as_zeros():
    x = torch.ones(9, requires_grad=True)
    (zeros,) = torch.autograd.grad(x.sgn().sum(), x)
    assert zeros._is_zerotensor()
    for view in zeros, zeros[5:]:
        assert treefold.logsumexp(view) == treefold.logsumexp(torch.zeros(view.shape))
        with pytest.raises(ValueError, match="zero tensors"):
            treefold.softmax(torch.ones(view.shape), out=view)


@pytest.mark.parametrize("start", [0, 5])
def test_a_tensor_without_memory_is_refused(start):
    view = torch.ones(9)[start:]
    view.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="no memory"):
        treefold.sum(view)
    assert torch.func.functionalize(lambda x: treefold.sum(x[start:]))(torch.ones(9)) == 9 - start


@pytest.mark.parametrize("length", [3, 3_000_000])
@pytest.mark.parametrize("namespace", [None, np])
def test_plain_dlpack_bfloat16_gives_numpys(length, namespace):
    tensor = torch.ones(length, dtype=torch.bfloat16)

    class Plain:
        __dlpack__ = tensor.__dlpack__
        __dlpack_device__ = tensor.__dlpack_device__

        def __array_namespace__(self):
            return namespace

    if namespace is None:
        del Plain.__array_namespace__
    result = treefold.max(Plain(), ())
    assert (result.dtype, result[-1]) == (ml_dtypes.bfloat16, 1)
    assert type(treefold.partial("max", Plain()).finalize()) is ml_dtypes.bfloat16
