"""The matrix product through Python. Its bits are compared with the reference in tests/matmul."""

import numpy as np
import pytest

import treefold
from support import assert_same_bits, need, need_cuda, normal


@pytest.mark.parametrize(
    ("left", "right"),
    [((5,), (5,)), ((3, 5), (5,)), ((5,), (2, 5, 4)), ((2, 1, 3, 5), (6, 5, 4)), ((3, 0), (0, 2))],
)
def test_shapes_and_values_are_numpys(left, right):
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape) for shape in (left, right))
    assert_same_bits(treefold.matmul(a, b, bias=np.int64(3)), a @ b + 3)
    assert_same_bits(treefold.matmul(a.astype("f4"), b.astype("f4")), (a @ b).astype("f4"))


def test_a_block_of_one_term_is_dot():
    a, b = normal(3, 100), normal(7, 100)
    assert_same_bits(treefold.matmul(a, b.T, block=1), treefold.dot(a[:, None], b))
    assert "block 1" in treefold.explain("matmul", a, other=b.T, block=1).layout


def test_k_may_be_cut_between_blocks():
    a, b = normal(3, 100), normal(100, 7)
    states = [
        treefold.partial("matmul", a[:, k : k + 30], other=b[k : k + 30], offset=k, block=10)
        for k in range(0, 100, 30)
    ]
    assert_same_bits(treefold.merge(states).finalize(), treefold.matmul(a, b, block=10))


def test_a_linear_layer_of_pytorch():
    torch = need("torch")
    x, weight, bias = (torch.tensor(normal(*shape)).bfloat16() for shape in [(4, 99), (7, 99), [7]])
    wide = treefold.matmul(x, weight.T, bias=bias, dtype=torch.float32)
    torch.testing.assert_close(wide, x.float() @ weight.float().T + bias, atol=1e-4, rtol=0)
    assert torch.equal(treefold.matmul(x, weight.T, bias=bias), wide.bfloat16())


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_cuda_has_the_bits_of_the_cpu(dtype):
    torch = need_cuda("torch")
    x, weight = (torch.tensor(normal(rows, 1000)).to(getattr(torch, dtype)) for rows in (300, 520))
    expected = treefold.matmul(x, weight.T, block=256)
    for rows in (1, 16, 300):
        result = treefold.matmul(x.cuda()[:rows], weight.cuda().T, block=256)
        assert torch.equal(result.cpu(), expected[:rows])


def test_errors_name_the_cause():
    a = normal(3, 4)
    with pytest.raises(TypeError, match="float32 and float64"):
        treefold.matmul(a, a.T.astype("f8"))
    with pytest.raises(ValueError, match="4 columns, and the second 3 rows"):
        treefold.matmul(a, a)
    with pytest.raises(ValueError, match="multiple of 16"):
        treefold.matmul(a.astype("f2"), a.T.astype("f2"), block=8)
