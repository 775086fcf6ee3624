"""Treefold's functions under PyTorch's autograd, compilers and transforms."""

import io

import numpy as np
import pytest

import treefold
from gradient_cases import CASES, ONE_PER_OP
from support import assert_same_bits, capture, need

torch = need("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tensor(x, requires_grad=False):
    return torch.tensor(x, device=DEVICE, requires_grad=requires_grad)


def leaves(arrays):
    return [tensor(x, requires_grad=True) for x in arrays]


def to_numpy(tensors):
    return tuple(x.detach().cpu().numpy() for x in tensors)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "treefold":
            self.calls.append((operator, args))
        return operator(*args, **(kwargs or {}))


class Model(torch.nn.Module):
    """Only Treefold rounds here, so no compiler has any bit to change."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.scale = torch.nn.Parameter(torch.randn(16))
        self.weight = torch.nn.Parameter(torch.randn(11, 16))
        self.to(DEVICE)

    def forward(self, x, ids):
        hidden = treefold.softmax(treefold.rms_norm(x, self.scale), axis=-1)
        logits = treefold.matmul(hidden, self.weight.T)
        losses = treefold.cross_entropy(logits=logits, ids=ids, temperature=0.5)
        return treefold.mean(losses, None, where=ids > 0, dtype=torch.float32)


def batch(*shape):
    torch.manual_seed(sum(shape))
    return torch.randn(*shape, 16, device=DEVICE), torch.randint(11, shape, device=DEVICE)


def train(model, call, *arguments):
    loss = call(*arguments)
    return loss.detach(), *torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_autograd_and_its_transforms_give_the_librarys_bits(case):
    arrays, call = case.inputs(), case.bound(tensor)
    incoming, inputs = tuple(map(tensor, case.incoming(arrays))), leaves(arrays)
    results = call(*inputs)
    assert_same_bits(to_numpy(results), case.bound()(*arrays))
    expected = case.gradients(arrays)
    assert_same_bits(to_numpy(torch.autograd.grad(results, inputs, incoming)), expected)
    assert_same_bits(to_numpy(torch.func.vjp(call, *inputs)[1](incoming)), expected)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_vmap_gives_each_call_its_own_bits(case):
    call, first = case.bound(tensor), case.inputs()
    incoming = tuple(map(tensor, case.incoming(first)))

    def both(*inputs):
        results, pull_back = torch.func.vjp(call, *inputs)
        return *results, *pull_back(incoming)

    for varied, other in enumerate(case.inputs(seed=50)):
        second = [*first[:varied], other, *first[varied + 1 :]]
        inputs, axes = list(map(tensor, first)), [None] * len(first)
        inputs[varied], axes[varied] = tensor(np.stack([first[varied], other], -1)), -1
        found = torch.vmap(both, tuple(axes))(*inputs)
        for i, each in enumerate([first, second]):
            assert_same_bits(to_numpy(y[i] for y in found), to_numpy(both(*map(tensor, each))))


@pytest.mark.parametrize("case", ONE_PER_OP, ids=str)
def test_opcheck(case):
    inputs = leaves(case.inputs())
    with Recorder() as recorder:
        results = case.bound(tensor)(*inputs)
        torch.autograd.grad(results, inputs, results)
    (forward, arguments), (backward, backward_arguments) = recorder.calls
    quick = ["test_schema", "test_autograd_registration", "test_faketensor"]
    is_quick = case.op not in ("attention", "layer_norm", "topk", "dot")
    torch.library.opcheck(
        forward, arguments, test_utils=quick if is_quick else [*quick, "test_aot_dispatch_dynamic"]
    )
    detached = [x.detach() if torch.is_tensor(x) else x for x in backward_arguments]
    torch.library.opcheck(backward, detached, test_utils=quick)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_one_compiled_graph_serves_every_shape(backend):
    torch.compiler.reset()
    model = Model()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for stance, shape in ("default", (3, 5)), ("fail_on_recompile", (7, 2)):
        with torch.compiler.set_stance(stance):
            assert_equal(
                train(model, compiled, *batch(*shape)), train(model, model, *batch(*shape))
            )


def test_a_function_may_itself_be_compiled():
    x, _ = batch(4)
    compiled = torch.compile(treefold.topk, fullgraph=True, dynamic=True, backend="aot_eager")
    for k in 2, 3:
        assert_equal(compiled(x, k), treefold.topk(x, k))
    compiled = torch.compile(treefold.var, fullgraph=True, dynamic=True, backend="aot_eager")
    for options in {"axis": 0, "correction": 2}, {"dtype": np.float64, "device": x.device}:
        assert_equal([compiled(x, **options)], [treefold.var(x, **options)])


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    model, rows = Model(), torch.export.Dim("rows")
    program = torch.export.export(model, batch(5), dynamic_shapes=[{0: rows}] * 2, strict=strict)
    stored = io.BytesIO()
    torch.export.save(program, stored)
    assert_equal(torch.export.load(stored).module()(*batch(9)), model(*batch(9)))


@pytest.mark.filterwarnings("error:To copy construct")
def test_a_compiled_call_takes_numpy_arrays_and_lists():
    def call(x):
        sums = treefold.segment_reduce("sum", x, offsets=np.array([0, 1, 3]))
        return treefold.sum(sums, where=[False, True])

    assert torch.compile(call, fullgraph=True, backend="aot_eager")(torch.ones(3)) == 2


def test_other_tracers_record_the_call():
    from torch.fx.experimental.proxy_tensor import make_fx

    def call(x):
        return treefold.softmax(x)

    (x, _), (y, _) = batch(2), batch(2, 1)
    traces = torch.jit.trace(call, x), make_fx(call)(x), make_fx(call, pre_dispatch=True)(x)
    for traced in traces:
        assert_equal(traced(y[:, 0]), call(y[:, 0]))
    assert call(x.to("meta")).is_meta


def test_autocast_narrows_the_factors_of_products_only():
    model, (x, ids) = Model(), batch(4)
    with torch.autocast(DEVICE, torch.bfloat16):
        product = treefold.matmul(x, x.T)
        assert treefold.softmax(x).dtype == treefold.dot(x, x.bfloat16()).dtype == torch.float32
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        losses = model(x, ids), compiled(x, ids)
    assert_equal(product, treefold.matmul(x.bfloat16(), x.T.bfloat16()))
    assert_equal(*(train(model, lambda loss=loss: loss) for loss in losses))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing(use_reentrant):
    model, (x, ids) = Model(), batch(6)
    checkpoint(model, x.requires_grad_(), ids, use_reentrant=use_reentrant).backward()
    assert_equal([p.grad for p in model.parameters()], train(model, model, x, ids)[1:])


@pytest.mark.skipif(DEVICE == "cpu", reason="no CUDA device")
def test_a_training_step_in_a_cuda_graph():
    model, (x, ids) = Model(), batch(6)
    graph = torch.cuda.CUDAGraph()
    with capture(graph):
        captured = train(model, model, x, ids)
    x.mul_(3)
    graph.replay()
    assert_equal(captured, train(model, model, x, ids))


def test_what_is_kept_for_the_backward_pass():
    def kept(call):
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda x: x):
            result = call()
        return result, {x.data_ptr() for x in saved}

    x, ids = batch(4)
    x.requires_grad_()
    assert kept(lambda: treefold.cross_entropy(x, ids))[1] == {x.data_ptr(), ids.data_ptr()}
    assert kept(lambda: treefold.mean(x))[1] == set()
    result, saved = kept(lambda: treefold.softmax(x))
    assert saved == {result.data_ptr()}


def test_higher_and_forward_derivatives_are_refused():
    x = batch(4)[0].requires_grad_()
    for op in treefold.softmax, treefold.norm:
        (first,) = torch.autograd.grad(op(x).sum(), x, create_graph=True)
        with pytest.raises(RuntimeError, match="first derivatives only"):
            first.square().sum().backward()
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.func.jacrev(torch.func.grad(treefold.norm))(x)
    with pytest.raises(RuntimeError, match="forward-mode"):
        torch.func.jvp(treefold.norm, (x,), (x,))


def test_reduce_many_and_segments_train_and_compile():
    def loss(tensors, ids):
        norms = treefold.reduce_many("norm", tensors, dtype=torch.float32)
        return treefold.prod(treefold.segment_reduce("mean", norms, ids=ids, segments=2))

    torch.compiler.reset()
    tensors, ids = leaves([np.float32([3, 4]), np.float32([[1]]), np.float16(2)]), tensor([0, 0, 1])
    for call in loss, torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager"):
        found = torch.autograd.grad(call(tensors, ids), tensors)
        assert [x.tolist() for x in found] == [pytest.approx([0.6, 0.8]), [[1]], 3]


def test_batched_gradients():
    x = batch(1)[0][0]
    rows = torch.autograd.functional.jacobian(treefold.softmax, x)
    assert_equal(torch.autograd.functional.jacobian(treefold.softmax, x, vectorize=True), rows)
    assert_equal(torch.func.jacrev(treefold.softmax)(x), rows)


def test_arguments_mean_what_they_do_in_a_plain_call():
    x, out = torch.ones(2, 3, requires_grad=True), torch.empty(2)
    assert treefold.sum(x, np.int64(1), where=[True, False, True], ord=2, out=out) is out
    assert (out.tolist(), out.requires_grad) == ([2, 2], True)
    assert treefold.softmax(x, None, dtype=np.float64).sum().item() == pytest.approx(1)
    assert treefold.dot(np.ones(3, "float32"), x).requires_grad
    with pytest.raises(ValueError, match="`ord` does not apply"):
        treefold.sum(x, ord=1)
    with pytest.raises(TypeError, match="unexpected keyword argument 'dim'"):
        treefold.sum(x, dim=1)
    with pytest.raises(treefold.AxisError):
        torch.vmap(lambda row: treefold.sum(row, 1))(x)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_constant_that_requires_a_gradient_is_refused(requires_grad):
    x, temperature = torch.ones(3, requires_grad=requires_grad), torch.tensor(0.5)
    expected = treefold.log_prob(x, 1, temperature=0.5)
    assert treefold.log_prob(x, 1, temperature=temperature) == expected
    temperature.requires_grad_()
    with pytest.raises(TypeError, match="`temperature` is a constant"):
        treefold.log_prob(x, 1, temperature=temperature)
    with torch.no_grad():
        assert treefold.log_prob(x, 1, temperature=temperature) == expected


def test_any_tensor_of_reduce_many_may_be_batched():
    x, rows = torch.ones(3), torch.arange(6.0).reshape(2, 3)
    sums = torch.vmap(lambda row: treefold.reduce_many("sum", [x, row]))(rows)
    dots = torch.vmap(lambda row: treefold.reduce_many("dot", [x], other=[row]))(rows)
    assert (sums.tolist(), dots.tolist()) == ([[3, 3], [3, 12]], [[3], [12]])
