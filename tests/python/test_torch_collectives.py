"""Gradients through a group's collectives, with threads as the ranks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import treefold
from support import need

torch = need("torch")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def on_ranks(size, work):
    def run(group):
        with torch.autograd.set_multithreading_enabled(False):  # The ranks share one GPU.
            return work(group)

    with ThreadPoolExecutor(size) as threads:
        return list(threads.map(run, treefold.Group.threads(size, timeout=20)))


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE)


def gradients_of(function, *arguments):
    leaves = [x.clone().requires_grad_() for x in arguments]
    result = function(*leaves)
    result = result[0] if isinstance(result, tuple) else result
    return torch.autograd.grad(result, leaves, normal(*result.shape))


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_a_tensor_parallel_model_has_the_gradients_of_the_whole():
    x, up, down, head = normal(6, 8), normal(8, 16), normal(16, 8), normal(8, 16) / 9
    ids = torch.tensor([0, 3, 7, 8, 15, -100], device=DEVICE)

    def whole(x, up, down, head):
        hidden = treefold.matmul(treefold.matmul(x, up).relu(), down, block=4)
        return treefold.cross_entropy(treefold.matmul(hidden, head, block=4), ids)

    def work(group):
        def split(x, up, down, head):
            inner = treefold.matmul(group.replicated(x), up).relu()
            hidden = group.all_reduce(treefold.matmul(inner, down, block=4))
            logits = treefold.matmul(group.replicated(hidden), head, block=4)
            return group.reduce_sharded("cross_entropy", logits, ids=ids)

        own = slice(4 * group.rank, 4 * group.rank + 4)
        return gradients_of(split, x, up[:, own], down[own], head[:, own])

    of_x, *of_weights = zip(*on_ranks(4, work), strict=True)
    expected = gradients_of(whole, x, up, down, head)
    assert_equal(list(map(torch.cat, of_weights, (1, 0, 1))), list(expected[1:]))
    for each in of_x:
        torch.testing.assert_close(each, expected[0])


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "max"])
def test_all_reduce_and_reduce_scatter(op):
    x = normal(3, 6, 2)

    def work(group):
        calls = (
            lambda x: group.all_reduce(x, op),
            lambda x: group.all_reduce([x, x.new_ones(2, dtype=torch.int32)], op)[0],
            lambda x: group.all_gather(group.reduce_scatter(x, op)),
        )
        return [gradients_of(call, x[group.rank])[0] for call in calls]

    (expected,) = gradients_of(lambda x: getattr(treefold, op)(x, 0), x)
    for found in zip(*on_ranks(3, work), strict=True):
        assert_equal(torch.stack(found), expected)


@pytest.mark.parametrize(
    ("op", "options"),
    [
        *((op, {}) for op in ("sum", "mean", "prod", "std", "logsumexp", "max_with_index")),
        ("mean", {"exact": True}),
        ("norm", {"ord": 3, "keepdims": True}),
        ("log_prob", {"ids": torch.tensor([0, 10], device=DEVICE), "temperature": 2}),
    ],
)
def test_reduce_sharded_has_the_bits_of_the_whole(op, options):
    x = normal(2, 11)
    shards = x.split([3, 0, 8], 1)

    def work(group):
        return gradients_of(lambda x: group.reduce_sharded(op, x, 1, **options), shards[group.rank])

    (expected,) = gradients_of(lambda x: getattr(treefold, op)(x, axis=1, **options), x)
    assert_equal(torch.cat([each for (each,) in on_ranks(3, work)], 1), expected)


def test_what_has_no_gradient_is_refused():
    (group,) = treefold.Group.threads(1)
    x = normal(4).requires_grad_()
    with pytest.raises(RuntimeError, match="detach"):
        group.all_reduce(x, out=x)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(group.all_reduce(x, "prod").sum(), x, create_graph=True)
