"""Attention through Python, and its accuracy. tests/attention compares its bits."""

import numpy as np
import pytest

import treefold
from support import assert_same_bits, capture, need, need_cuda, normal


def heads(queries, keys, dtype="float32"):
    """q, k, v and a gradient, with two heads of queries for each of keys."""
    shapes = (2, 4, queries, 24), (2, 2, keys, 24), (2, 2, keys, 16), (2, 4, queries, 16)
    return [normal(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


def with_gradients(q, k, v, gradient, **options):
    saved = treefold.attention_forward(q, k, v, **options)
    return saved[0], *treefold.attention_backward(q, k, v, gradient, *saved, **options)


def pytorchs(backend, q, k, v, gradient, **options):
    torch = need("torch")
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
        result = torch.nn.functional.scaled_dot_product_attention(*leaves, **options)
    mask = options.get("attn_mask")
    leaves += [mask] if mask is not None and mask.requires_grad else []
    return result.detach(), *torch.autograd.grad(result, leaves, gradient)


def test_results_and_gradients_are_pytorchs():
    torch = need("torch")
    q, k, v, gradient = map(torch.tensor, heads(9, 600, "float64"))
    bias = torch.tensor(normal(4, 9, 600, dtype="float64"))
    options = {"causal": True, "mask": bias, "scale": 0.3}
    saved = treefold.attention_forward(q, k, v, **options)
    of_scores = treefold.attention_mask_backward(q, k, v, gradient, *saved, **options)
    ours = *with_gradients(q, k, v, gradient, **options), treefold.sum(of_scores, 0)

    later = torch.ones(9, 600, dtype=torch.bool).triu(600 - 9 + 1)
    mask = bias.masked_fill(later, -torch.inf).requires_grad_()
    theirs = pytorchs("MATH", q, k, v, gradient, attn_mask=mask, scale=0.3, enable_gqa=True)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-12)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(("length", "size", "spread"), [(700, 64, 1), (200, 128, 4)])
def test_the_error_is_near_flash_attentions(device, dtype, length, size, spread):
    """On the CPU, PyTorch's kernel of that name rounds the same values as FlashAttention-2."""
    torch = need("torch") if device == "cpu" else need_cuda("torch")
    arrays = [normal(1, 2, length, size, seed=seed) for seed in range(4)]
    arrays[0] *= spread
    inputs = [torch.tensor(x).to(device, getattr(torch, dtype)) for x in arrays]
    exact = pytorchs("MATH", *(x.double() for x in inputs), is_causal=True)
    theirs = pytorchs("FLASH_ATTENTION", *inputs, is_causal=True)
    for ours, peers, wanted in zip(
        with_gradients(*inputs, causal=True), theirs, exact, strict=True
    ):
        assert (ours - wanted).norm() <= 1.25 * (peers - wanted).norm()


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_generation_has_the_bits_of_training(dtype):
    """A left-padded batch is decoded against a cache, and then scored with right padding."""
    q, k, v, _ = heads(150, 150, dtype)
    trained = treefold.attention(q, k, v, causal=True)

    padding = [11, 0]
    cache = [np.full((2, 2, 300, x.shape[3]), np.nan, dtype) for x in (k, v)]
    visible = np.zeros((2, 1, 1, 300), bool)
    for position in range(150):
        tokens = [position - each for each in padding]
        for row, token in enumerate(tokens):
            if token >= 0:
                cache[0][row, :, position] = k[row, :, token]
                cache[1][row, :, position] = v[row, :, token]
                visible[row, ..., position] = True
        decoded = treefold.attention(q[[0, 1], :, tokens][:, :, None], *cache, mask=visible)
        for row, token in enumerate(tokens):
            wanted = trained[row, :, token] if token >= 0 else np.zeros((4, 16), dtype)
            assert_same_bits(decoded[row, :, 0], wanted)


def test_out_takes_a_view_and_several_results():
    q, k, v, gradient = heads(5, 7)
    by_token = np.empty((2, 5, 4, 16), "float32")
    treefold.attention(q, k, v, out=by_token.transpose(0, 2, 1, 3))
    result, *expected = with_gradients(q, k, v, gradient)
    assert_same_bits(by_token.transpose(0, 2, 1, 3), result)
    out = tuple(map(np.empty_like, (q, k, v)))
    treefold.attention_backward(q, k, v, gradient, *treefold.attention_forward(q, k, v), out=out)
    assert_same_bits(out, tuple(expected))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_cuda_graph_of_both_passes_has_the_bits_of_the_cpu(dtype):
    torch = need_cuda("torch")
    inputs = [
        torch.tensor(normal(2, 700, count, 128, seed=seed))
        .to(getattr(torch, dtype))
        .transpose(1, 2)
        for seed, count in enumerate([4, 2, 2, 4])
    ]
    static = [torch.zeros_like(x, device="cuda") for x in inputs]
    graph = torch.cuda.CUDAGraph()
    with capture(graph):
        outputs = with_gradients(*static, causal=True)
    for target, x in zip(static, inputs, strict=True):
        target.copy_(x)
    graph.replay()
    for output, expected in zip(outputs, with_gradients(*inputs, causal=True), strict=True):
        assert torch.equal(output.cpu(), expected)


def test_errors_name_the_cause():
    q, k, v, _ = heads(5, 7)
    with pytest.raises(ValueError, match="3 heads of q are no multiple of the 2 of k"):
        treefold.attention(q[:, :3], k, v)
    with pytest.raises(ValueError, match=r"`mask` does not fit \[batch, heads, queries, keys\]"):
        treefold.attention(q, k, v, mask=np.ones((2, 7), bool))
    with pytest.raises(TypeError, match="`mask` is int64; cast it to bool"):
        treefold.attention(q, k, v, mask=np.ones(7, "int64"))
    with pytest.raises(TypeError, match="missing its argument 'v'"):
        treefold.attention(q, k)
