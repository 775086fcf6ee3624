"""`segment_reduce` and `reduce_many`. tests/segments checks every op, type and layout."""

import numpy as np
import pytest

import treefold
from support import assert_same_bits, capture, need, need_cuda, normal

X = normal(3000, 5)
IDS = np.random.default_rng(1).zipf(1.5, len(X)) % 40
OFFSETS = np.array([2, 2, 3, 700, 3000])
TENSORS = [normal(*shape, seed=i) for i, shape in enumerate([(), (7,), (0, 3), (30, 400), (9, 2)])]


def test_ids_give_the_bits_of_each_group_alone():
    expected = np.stack([treefold.mean(X[i == IDS], 0) for i in range(41)])
    assert_same_bits(treefold.segment_reduce("mean", X, ids=IDS, segments=41), expected)


def test_offsets_along_any_axis_with_the_options_of_the_op():
    x = np.where(X > 2, np.nan, X).T
    options = {"correction": 1, "skip_nan": True, "dtype": "float64"}
    results = treefold.segment_reduce(
        "var_mean", x, offsets=list(OFFSETS), axis=-1, where=x > -1, **options
    )
    for i, part in enumerate(np.split(x, OFFSETS, 1)[1:-1]):
        expected = treefold.var_mean(part, 1, where=part > -1, **options)
        assert_same_bits(tuple(result[:, i] for result in results), expected)


def test_weights_broadcast_and_out_is_returned():
    out, weights = np.empty((4, 5), "float32"), normal(len(X), 1, seed=2)
    assert treefold.segment_reduce("dot", X, offsets=OFFSETS, other=weights, out=out) is out
    assert_same_bits(out[2], treefold.dot(X[3:700], weights[3:700], 0))


def test_an_empty_segment_is_like_a_row_that_is_wholly_skipped():
    values, indices = treefold.segment_reduce("max_with_index", [1.0, 5.0], offsets=[0, 0, 2])
    assert_same_bits((values, indices), (np.array([np.nan, 5]), np.array([-1, 1])))
    assert_same_bits(treefold.segment_reduce("sum", [], ids=[], segments=2), np.zeros(2))


def test_many_tensors():
    masks = [tensor > 0 for tensor in TENSORS]
    expected = [treefold.dot(x, x, None, where=w) for x, w in zip(TENSORS, masks, strict=True)]
    results = treefold.reduce_many("dot", iter(TENSORS), where=masks, other=TENSORS)
    assert_same_bits(results, np.array(expected))
    assert treefold.reduce_many("norm", []).shape == (0,)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({}, TypeError, "either `offsets` or `ids`"),
        ({"offsets": OFFSETS, "ids": IDS}, TypeError, "either `offsets` or `ids`"),
        ({"ids": IDS}, TypeError, "needs `segments`"),
        ({"ids": IDS, "segments": 2.5}, TypeError, "segments"),
        ({"ids": IDS, "segments": 39}, ValueError, r"ids\[\d+\] is 39"),
        ({"offsets": OFFSETS[::-1]}, ValueError, "must not decrease"),
        ({"offsets": OFFSETS, "segments": 5}, ValueError, "make 4 segments"),
        ({"offsets": OFFSETS, "axis": 2}, treefold.AxisError, "out of range"),
        ({"offsets": OFFSETS, "ord": 1}, ValueError, "`ord` does not apply"),
    ],
)
def test_wrong_segments(keywords, error, message):
    with pytest.raises(error, match=message):
        treefold.segment_reduce("sum", X, **keywords)


@pytest.mark.parametrize("op", ["sum", "max"])
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"offsets": [0, 5, 3]}, "must not decrease"),
        ({"offsets": [0, 5, 3001]}, "the axis has 3000 elements"),
        ({"ids": IDS, "segments": 2}, "less than `segments`, 2"),
    ],
)
def test_gradients_refuse_wrong_segments_too(op, keywords, message):
    out = np.ones_like(X)
    with pytest.raises(ValueError, match=message):
        treefold.gradients(op, X[:2], X, out=(out,), **keywords)
    assert (out == 1).all()


def test_a_count_of_segments_cannot_overflow():
    with pytest.raises(ValueError, match="`segments` is too large"):
        treefold.segment_reduce("any", X[:, 0], ids=IDS, segments=2**63 - 1)


@pytest.mark.parametrize(
    ("op", "keywords", "message"),
    [
        ("softmax", {}, "one pass"),
        ("norm", {"ord": 3}, "one pass"),
        ("sum", {"axis": 0}, "`axis` does not apply"),
        ("sum", {"keepdims": True}, "`keepdims` does not apply"),
        ("sum", {"exact": True}, "`exact` is not offered"),
    ],
)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_autograd_does_not_change_what_a_list_refuses(op, keywords, message, requires_grad):
    x = need("torch").tensor(X, requires_grad=requires_grad)
    with pytest.raises(ValueError, match=message):
        treefold.reduce_many(op, [x], **keywords)


def test_wrong_lists():
    with pytest.raises(TypeError, match="must be a list"):
        treefold.reduce_many("sum", TENSORS, where=np.ones(5, bool))
    with pytest.raises(ValueError, match="5 tensors, but `where` has 0"):
        treefold.reduce_many("sum", TENSORS, where=[])
    with pytest.raises(TypeError):
        treefold.reduce_many("sum", [X, None])


def test_a_list_of_torch_tensors_is_read_as_each_would_be():
    torch = need("torch")
    x = torch.from_numpy(X)
    plain = [x[7:], torch.nn.Parameter(x[:9].clone()), x.T, x[:0], x.bfloat16()]
    unusual = [x[:4]._neg_view(), torch._efficientzerotensor(3)]
    with torch.no_grad():
        for tensors in (plain, [*plain, unusual[0]], [*plain, unusual[1]]):
            expected = torch.stack([treefold.sum(each, dtype="float32") for each in tensors])
            assert torch.equal(treefold.reduce_many("sum", tensors, dtype="float32"), expected)
    freed = torch.ones(8)[2:]
    freed.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="no memory"):
        treefold.reduce_many("sum", [x, freed])


def test_calls_are_captured_in_a_cuda_graph():
    torch = need_cuda("torch")
    x, ids, offsets = (torch.zeros_like(torch.from_numpy(a)).cuda() for a in (X, IDS, OFFSETS))

    def run(x, ids, offsets):
        return (
            treefold.segment_reduce("sum", x, ids=ids, segments=41),
            treefold.segment_reduce("norm", x[:, 0], offsets=offsets),
            treefold.reduce_many("norm", [x[i:] for i in range(300)] + [x.T]),
        )

    graph = torch.cuda.CUDAGraph()
    with capture(graph):
        results = run(x, ids, offsets)
    for tensor, values in ((x, X), (ids, IDS), (offsets, OFFSETS)):
        tensor.copy_(torch.from_numpy(values))
    graph.replay()
    assert_same_bits(tuple(result.cpu().numpy() for result in results), run(X, IDS, OFFSETS))
