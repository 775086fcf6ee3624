"""Each rule of `treefold.torch` against stock PyTorch in float64, forward and backward."""

import math

import numpy as np
import pytest

from pins import assert_pinned
from small_models import DEVICES, DTYPES, digest, torch
from treefold.torch import same_bits

F = torch.nn.functional


def ids(x, *rows):
    return torch.tensor(rows, device=x.device)


def positive(x):
    return x.abs() + 0.25


def on_copy(change):
    """For an op that works in place."""
    return lambda x, *others: change(x.clone(), *others)


def in_bounds(x):
    """Multiples of 1/8 below 1, which every type holds."""
    return x.detach().clamp(-0.875, 0.875).mul(8).round().div(8) + (x - x.detach())


def batch_norm(x, weight, bias, training):
    mean, variance = torch.zeros_like(weight), torch.full_like(weight, 2)
    return F.batch_norm(x, mean, variance, weight, bias, training), mean, variance


def attend(mask=None, **keywords):
    def call(q, k, v, *bias):
        visible = None if mask is None else mask.to(q.device)
        return F.scaled_dot_product_attention(q, k, v, *(bias or [visible]), **keywords)

    return call


def grouped(a, b):
    ends = [3, 3, 8]
    if a.dtype is not torch.float64:
        return torch._grouped_mm(a, b, ids(a, *ends).int())
    return torch.cat([part @ matrix for part, matrix in zip(a.tensor_split(ends), b, strict=False)])


MATRIX = [(6, 40)]
PAIR = [(6, 40), (40,)]
IMAGE = (2, 4, 9, 8)
HEADS = [(2, 4, 5, 16), (2, 4, 7, 16), (2, 4, 7, 16)]

# By family: each case's function, and the shapes of its inputs.
CASES = {
    "arithmetic": {
        "add": (lambda x, y: (x + y, x + 0.3, torch.add(x, y, alpha=0.7), 1.1 - x), PAIR),
        "mul": (lambda x, y: (x * y, x * 0.3, y[0].float() * x, x * (y > 0)), PAIR),
        "div": (lambda x, y: (x / positive(y), x / 3, 2 / positive(x), (x > 0) / 7), PAIR),
        "in_place": (on_copy(lambda x, y: x.mul_(0.9).sub_(y, alpha=2).div_(3)), [(8, 64), (64,)]),
        "addcmul": (lambda x, y: x.addcmul(x, y, value=0.3).addcdiv(x, positive(y), value=2), PAIR),
        "lerp": (lambda x, y: (x.lerp(y, 0.1), x.lerp(y, 0.9), x.lerp(y, x / 4)), PAIR),
        "pow": (lambda x: [positive(x) ** p for p in (2, 3, 0.5, -0.5, -1, -2, 1.5)], MATRIX),
        "pow_of_tensors": (lambda x, y: (positive(x) ** y, 3**y), PAIR),
        "functions": (lambda x: (x.exp(), x.exp2(), x.expm1(), x.sin(), x.cos(), x.erf()), MATRIX),
        "logarithms": (
            lambda x: [f(positive(x)) for f in (torch.log, torch.log2, torch.log10, torch.log1p)],
            MATRIX,
        ),
        "bounded": (lambda x: (in_bounds(x).erfinv(), in_bounds(x).tan()), MATRIX),
        "clamp": (lambda x, y: (x.clamp(-0.5, 1), x.clamp(max=y), x.maximum(y), x.relu()), PAIR),
        "transposed": (lambda x: x.permute(2, 0, 1).sin().permute(1, 2, 0).view(-1), [(3, 4, 5)]),
        "ranges": (
            lambda x: (
                x + torch.arange(0.1, 4.05, 0.1, dtype=x.dtype, device=x.device),
                x + torch.linspace(-1, 2, 40, dtype=x.dtype, device=x.device),
            ),
            MATRIX,
        ),
        "no_axes": (lambda x: (x.exp() * 2, x.sum(0), x.softmax(0), x.cumsum(0)), [()]),
        "empty": (lambda x: (x.exp(), x.sum(0), x.softmax(1), x.T @ x), [(0, 3)]),
    },
    "activations": {
        "own": (lambda x: [f(x) for f in (F.silu, F.gelu, F.sigmoid, F.tanh)], MATRIX),
        "gelu_tanh": (lambda x: (F.gelu(x, approximate="tanh"), F.logsigmoid(x)), MATRIX),
        "decomposed": (
            lambda x: [f(x) for f in (F.elu, F.glu, F.leaky_relu, F.mish, F.softplus, F.relu6)],
            MATRIX,
        ),
        "hard": (lambda x, y: (F.hardswish(x), F.hardsigmoid(x), F.prelu(x, y)), PAIR),
        "logit": (lambda x, y: (x.sigmoid().logit(), x.logaddexp(y)), PAIR),
    },
    "reductions": {
        "sum": (lambda x: (x.sum(), x.sum(0), x.mean((0, 2), True), x.nansum(-1)), [(3, 4, 50)]),
        "sum_to_float32": (lambda x: x.sum(1, dtype=torch.float32), MATRIX),
        "prod": (lambda x: (x.prod(0), x.cumprod(0)), MATRIX),
        "spread": (
            lambda x: (x.var(1), x.std(), *torch.var_mean(x, 0), *torch.std_mean(x)),
            MATRIX,
        ),
        "norm": (lambda x: [x.norm(p, dim=1) for p in (1, 2, 3, math.inf)], MATRIX),
        "extrema": (lambda x: (x.max(), x.amin(0), *x.max(1), x.argmin(), x.argmax(0)), MATRIX),
        "softmax": (lambda x: (x.softmax(0), x.log_softmax(1), x.logsumexp(1)), MATRIX),
        "cumsum": (lambda x: (x.cumsum(1), x.trace()), MATRIX),
        "order": (lambda x: (*x.topk(3, 0), *x.sort(dim=0, descending=True)), MATRIX),
        "histc": (lambda x: in_bounds(x).detach().float().histc(8, -1, 1), MATRIX),
    },
    "products": {
        "linear": (lambda x, w, b: F.linear(x.transpose(0, 1), w, b), [(3, 2, 40), (7, 40), (7,)]),
        "matmul": (lambda a, b: (a @ b, a[0] @ b[0], a[0] @ b[0, :, 0]), [(2, 5, 9), (2, 9, 4)]),
        "dot": (lambda x, y: (x[0] @ y, torch.addr(x, x[:, 0], y, beta=2)), PAIR),
        "addmm": (lambda x, a: torch.addmm(x, a, a.T, beta=0.5, alpha=2), [(6,), (6, 40)]),
        "grouped_mm": (grouped, [(8, 16), (3, 16, 24)]),
        "attention": (attend(scale=0.3), HEADS),
        "causal": (attend(is_causal=True), HEADS),
        "masked": (attend(torch.ones(5, 7, dtype=torch.bool).triu(1)), HEADS),
        "biased": (attend(), [*HEADS, (4, 5, 7)]),
        "shared_heads": (
            attend(is_causal=True, enable_gqa=True),
            [(2, 4, 7, 16), (2, 2, 7, 16), (2, 2, 7, 16)],
        ),
        "three_axes": (attend(), [(3, 5, 16), (1, 7, 16), (1, 7, 8)]),
    },
    "layers": {
        "layer_norm": (lambda x, w, b: F.layer_norm(x, (4, 9), w, b), [(5, 4, 9), (4, 9), (4, 9)]),
        "rms_norm": (lambda x, w: (F.rms_norm(x, [40], w, 1e-5), F.layer_norm(x, [40])), PAIR),
        "batch_norm": (lambda *inputs: batch_norm(*inputs, True), [IMAGE, (4,), (4,)]),
        "frozen_batch_norm": (lambda *inputs: batch_norm(*inputs, False), [IMAGE, (4,), (4,)]),
        "group_norm": (lambda x, w: (F.group_norm(x, 2, w, w), F.instance_norm(x)), [IMAGE, (4,)]),
        "weight_norm": (torch._weight_norm, [(6, 40), (6, 1)]),
        "cross_entropy": (
            lambda x, w: [
                F.cross_entropy(x, ids(x, 3, -100, 0, 39, 3, 7), weight, reduction=reduction)
                for weight in (None, positive(w).detach())
                for reduction in ("mean", "sum", "none")
            ],
            PAIR,
        ),
        "cross_entropy_of_images": (
            lambda x: F.cross_entropy(x, x.detach().argmin(1), label_smoothing=0.1),
            [IMAGE],
        ),
        "losses": (
            lambda x, y: [
                F.mse_loss(x, y),
                F.smooth_l1_loss(x, y),
                F.huber_loss(x, y),
                F.kl_div(x, positive(y), reduction="batchmean"),
                F.binary_cross_entropy(x.sigmoid(), y.detach().sigmoid()),
                F.binary_cross_entropy_with_logits(x, y.sigmoid()),
            ],
            MATRIX * 2,
        ),
    },
    "scatters": {
        "embedding": (lambda w: F.embedding(ids(w, [1, 4, 1], [0, 1, 4]), w, 0), MATRIX),
        "by_frequency": (
            lambda w: F.embedding(ids(w, 1, 4, 1), w, scale_grad_by_freq=True),
            MATRIX,
        ),
        "index": (lambda x: (x[ids(x, 1, -5, 2)], x[:, ids(x, [0, 3], [3, 3])], x[x > 0]), MATRIX),
        "index_apart": (lambda x: x[:, ids(x, 0, 0, 1), :, ids(x, 2, 2, 2)], [IMAGE]),
        "index_add": (lambda x, y: x.index_add(1, ids(x, 5, 0, 5), y, alpha=2), [(6, 9), (6, 3)]),
        "gather": (
            lambda x: (x.gather(1, ids(x, [2, 2, 0], [1, 2, 1])), x.gather(0, ids(x, [4, 4]))),
            MATRIX,
        ),
    },
    "windows": {
        "conv2d": (lambda x, w, b: F.conv2d(x, w, b, 2, 1), [IMAGE, (5, 4, 3, 3), (5,)]),
        "grouped": (lambda x, w: F.conv2d(x, w, None, (1, 2), 2, (2, 1), 2), [IMAGE, (6, 2, 3, 2)]),
        "patches": (lambda x, w: F.conv2d(x, w, stride=4), [IMAGE, (5, 4, 4, 4)]),
        "conv1d": (lambda x, w: F.conv1d(x, w, padding="same", groups=4), [(2, 4, 9), (4, 1, 3)]),
        "conv3d": (F.conv3d, [(1, 2, 4, 4, 3), (3, 2, 2, 3, 1)]),
        "transposed": (
            lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, 1, 2),
            [IMAGE, (4, 3, 3, 3), (6,)],
        ),
        "max_pool": (
            lambda x: (*F.max_pool2d(x, 3, 2, 1, 1, True, True), F.max_pool2d(x, 2, dilation=2)),
            [IMAGE],
        ),
        "avg_pool": (
            lambda x: [F.avg_pool2d(x, 3, 2, 1, True, counts) for counts in (True, False)],
            [IMAGE],
        ),
        "adaptive_pool": (lambda x: [F.adaptive_avg_pool2d(x, n) for n in (1, (3, 2))], [IMAGE]),
        "nearest": (
            lambda x: (F.interpolate(x, scale_factor=2), F.interpolate(x, (13, 5))),
            [IMAGE],
        ),
        "unfold": (
            lambda x: (F.unfold(x, 3), x.unfold(2, 3, 2), F.pad(x, (1, 2, 2, 0), "reflect")),
            [IMAGE],
        ),
    },
}


def made_outside_pytorch(shape, seed):
    """Values that bfloat16 holds, so that every type starts from the same ones."""
    values = np.random.default_rng(seed).integers(-255, 256, shape)
    return torch.tensor(np.asarray(values / 128))


def results_and_gradients(function, shapes, dtype, device):
    inputs = [
        made_outside_pytorch(shape, seed).to(device, dtype).requires_grad_()
        for seed, shape in enumerate(shapes)
    ]
    results = function(*inputs)
    results = [results] if isinstance(results, torch.Tensor) else list(results)
    gradients = []
    for y in (y for y in results if y.requires_grad):
        incoming = made_outside_pytorch(y.shape, 9).to(y)
        gradients += torch.autograd.grad(y, inputs, incoming, True, materialize_grads=True)
    return [x.detach().cpu() for x in results + gradients]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", CASES)
def test_ops_are_accurate_and_have_their_pinned_bits(family, dtype, device, subtests):
    cases = CASES[family].items()
    truths = {name: results_and_gradients(*case, torch.float64, "cpu") for name, case in cases}
    tolerance = {"float32": 3e-6, "bfloat16": 4e-2}[dtype]
    with same_bits():
        for name, case in cases:
            with subtests.test(name):
                found = results_and_gradients(*case, getattr(torch, dtype), device)
                for i, (ours, truth) in enumerate(zip(found, truths[name], strict=True)):
                    assert ours.shape == truth.shape, i
                    ours, truth = ours.double().numpy(), truth.double().numpy()
                    size = np.abs(truth).max(initial=0)
                    np.testing.assert_allclose(ours, truth, 0, tolerance * size, err_msg=str(i))
                assert_pinned(f"{family}.{name} {dtype}", digest(found))


@pytest.mark.parametrize("device", DEVICES)
def test_results_have_the_types_that_pytorch_gives(device):
    def results():
        half, single, whole = (
            torch.ones(4, dtype=dtype, device=device)
            for dtype in (torch.bfloat16, torch.float32, torch.int32)
        )
        double = torch.tensor(2.0, dtype=torch.float64)
        return [
            *(half / single, half / single[0], half / double, half[0] / double, half[0] * 2.5),
            *(whole / 2, whole.sqrt(), whole * 2.5, whole[0] + 1, 2 - whole, whole**2, 2.0**whole),
            *(whole.sum(), whole.sum(dtype=torch.bfloat16), whole.clamp(0.5), (whole > 0) + 1),
            *(half.softmax(0, torch.float32), single.cumsum(0, dtype=torch.int32), whole // 2),
        ]

    expected = results()
    with same_bits():
        found = results()
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("device", DEVICES)
def test_in_place_and_out_forms_have_the_same_bits(device):
    with same_bits():
        for length in (3, 64, 1001, 2**20 + 64, 2**20 + 3):
            x = torch.randn(length + 1, device=device).bfloat16()
            for y in (x.clone()[:-1], x.clone()[1:], x.clone()[::2]):
                expected = y.lerp(x[: len(y)], 0.25)
                assert torch.equal(torch.lerp(y, x[: len(y)], 0.25, out=y.new_empty(0)), expected)
                assert y.lerp_(x[: len(y)], 0.25) is y
                assert torch.equal(y, expected)
        with pytest.raises(RuntimeError, match="doesn't match the broadcast shape"):
            x[:1].div_(x)
        with pytest.raises(RuntimeError, match="can't be cast"):
            x.long().div_(2)


@pytest.mark.parametrize("device", DEVICES)
def test_ties_and_repeated_indices_have_one_answer(device):
    with same_bits():
        x = torch.tensor([0.0, -0.0, 1.0] * 1000, device=device)
        assert x.topk(3).indices.tolist() == [2, 5, 8]
        assert x.sort().indices[:4].tolist() == [0, 1, 3, 4]
        assert not x.relu().signbit().any()

        index, values = torch.arange(3000, device=device) % 2, torch.arange(3000.0, device=device)
        zeros = torch.zeros(3, device=device)
        for written in (
            zeros.index_put([index], values),
            zeros.index_copy(0, index, values),
            zeros.scatter(0, index, values),
        ):
            assert written.tolist() == [2998, 2999, 0]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("SGD", {"momentum": 0.9, "dampening": 0.3, "maximize": True}),
        ("Adam", {"amsgrad": True, "maximize": True}),
        ("AdamW", {}),
    ],
)
def test_every_form_of_an_optimizer_is_right_and_the_unfused_ones_agree(kind, keywords, device):
    def trained(**form):
        weights = [made_outside_pytorch(n, 0).float().to(device).requires_grad_() for n in (5, 64)]
        optimizer = getattr(torch.optim, kind)(
            weights, lr=0.1, weight_decay=0.13, **keywords, **form
        )
        for step in range(3):
            for weight in weights:
                weight.grad = made_outside_pytorch(len(weight), step + 1).to(weight)
            optimizer.step()
        return torch.cat(weights)

    expected = trained(foreach=False)
    with same_bits():
        single, foreach, fused = trained(foreach=False), trained(foreach=True), trained(fused=True)
    assert torch.equal(single, foreach)
    torch.testing.assert_close([single, fused], [expected, expected])
    assert_pinned(f"{kind} {sorted(keywords)}", digest([single, fused]))


def test_chains_of_products_do_not_depend_on_the_batch():
    with same_bits():
        x, u, v = torch.randn(512, 64), torch.randn(64, 64), torch.randn(64, 8)
        for rows in (x, x[:1]):
            assert torch.equal(torch.einsum("bi,ij,jk->bk", rows, u, v), rows @ u @ v)
            assert torch.equal(torch.linalg.multi_dot([rows, u, v]), rows @ u @ v)


@pytest.mark.parametrize("keys", [5, 7])
def test_attention_takes_a_mask_beside_is_causal(keys):
    with same_bits():
        q, k, bias = torch.randn(1, 2, 5, 8), torch.randn(1, 2, keys, 8), torch.randn(5, keys)
        both = bias.where(torch.ones(5, keys, dtype=torch.bool).tril(), -math.inf)
        assert torch.equal(attend(is_causal=True)(q, k, k, bias), attend()(q, k, k, both))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.binary_cross_entropy(x * 2, x), "from 0 to 1"),
        (lambda x: F.max_pool2d(x, 2, padding=2), "half of the kernel"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=0), "must not be 0"),
        (lambda x: x / x[..., :3], "broadcast"),
    ],
)
def test_what_pytorch_refuses_stays_an_error(call, message):
    with same_bits(), pytest.raises(RuntimeError, match=message):
        call(torch.ones(1, 4, 4))


def draws(device, generator=None):
    random = {"generator": generator}
    made = random | {"device": device}
    empty = torch.empty(200, 300, device=device)
    weights = torch.tensor([0.0, 1.0, 3.0], device=device)
    return {
        "rand": torch.rand(200, 300, **made),
        "rand_bfloat16": torch.rand(200, 300, dtype=torch.bfloat16, **made),
        "randn": torch.randn(200, 300, **made),
        "randn_float64": torch.randn(200, 300, dtype=torch.float64, **made),
        "normal": torch.normal(torch.ones_like(empty), 3.0, **random),
        "exponential": empty.clone().exponential_(2, **random),
        "bernoulli": torch.full_like(empty, 0.25).bernoulli(**random),
        "randint": torch.randint(-2, 5, (200, 300), **made),
        "randperm": torch.randperm(1000, **made),
        "one_sample": weights.expand(60000, 3).multinomial(1, **random),
        "samples": weights.multinomial(60000, True, **random),
    }


@pytest.mark.parametrize("device", DEVICES)
def test_random_numbers_follow_their_laws_and_their_seed(device):
    with same_bits():
        torch.manual_seed(5)
        found = draws(device)
        again = draws(device, torch.Generator(device).manual_seed(5))
        following = torch.rand(200, 300, device=device)
    assert digest(found.values()) == digest(again.values())
    assert_pinned("random numbers", digest(found.values()))
    assert (following != found["rand"]).float().mean() > 0.99
    assert found["rand_bfloat16"].max() < 1
    assert found.pop("randperm").sort().values.tolist() == list(range(1000))

    sampled = (1.75, 3 / 16)
    moments = {
        **dict.fromkeys(["rand", "rand_bfloat16"], (0.5, 1 / 12)),
        **dict.fromkeys(["randn", "randn_float64"], (0, 1)),
        **{"normal": (1, 9), "exponential": (0.5, 0.25), "bernoulli": (0.25, 3 / 16)},
        **{"randint": (1, 4), "one_sample": sampled, "samples": sampled},
    }
    for name, x in found.items():
        mean, variance = moments[name]
        assert x.double().mean().item() == pytest.approx(mean, abs=0.02 * variance**0.5), name
        assert x.double().var().item() == pytest.approx(variance, rel=0.04), name


@pytest.mark.parametrize("device", DEVICES)
def test_dropout_depends_on_neither_strides_nor_checkpointing(device):
    def dropped(x, run=lambda function, x: function(x)):
        torch.manual_seed(0)
        y = run(lambda x: F.dropout(x, 0.25).square(), x.requires_grad_())
        return y, *torch.autograd.grad(y.sum(), x)

    def checkpointed(function, x):
        return torch.utils.checkpoint.checkpoint(function, x, use_reentrant=False)

    with same_bits():
        x = made_outside_pytorch((100, 70), 0).add(3).float().to(device)
        y, gradient = dropped(x.clone())
        assert digest(dropped(x.T.contiguous().T)) == digest([y, gradient])
        assert digest(dropped(x.clone(), checkpointed)) == digest([y, gradient])
    assert (y == 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    torch.testing.assert_close(y, (x / 0.75).square() * (y != 0))
    torch.testing.assert_close(gradient, 2 * y / x)
    assert_pinned("dropout", digest([y, gradient]))
