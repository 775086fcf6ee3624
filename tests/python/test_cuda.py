"""PyTorch and CuPy arrays on a GPU: bits, streams, allocators and graphs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treefold
from support import assert_matches_numpy, assert_same_bits, capture, need_cuda, normal
from treefold import _libraries

torch = need_cuda("torch")
if not torch.cuda.is_available():
    pytest.skip("this PyTorch is built without CUDA", allow_module_level=True)

# Long enough that a reduction of it needs a workspace.
LONG = 2**22 + 5

# About a quarter of a second of GPU time.
STALL_CYCLES = 500_000_000


@pytest.fixture
def cupy():
    return need_cuda("cupy")


def to_gpu(x):
    return torch.from_numpy(x).cuda()


def to_host(tensor):
    assert tensor.is_cuda
    return tensor.cpu().numpy()


@pytest.mark.parametrize("by_exchange_api", [True, False])
def test_torch_gets_numpys_bits(by_exchange_api, monkeypatch):
    if not by_exchange_api:
        monkeypatch.setattr(_libraries.library_of(torch.Tensor), "has_exchange_api", False)
    assert_matches_numpy(to_gpu, to_host)


def test_cupy_gets_numpys_bits(cupy):
    assert_matches_numpy(cupy.asarray, cupy.ndarray.get)
    x = normal(30, 50)
    view = np.s_[::-1, 1::3]
    assert_same_bits(treefold.sum(cupy.asarray(x)[view], 0).get(), treefold.sum(x[view], 0))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_narrow_floats(dtype):
    x = torch.from_numpy(normal(8, 1001)).to(dtype)
    assert torch.equal(treefold.sum(x.cuda()[:, 1:], 1).cpu(), treefold.sum(x[:, 1:], 1))


def test_empty_tensors():
    assert treefold.sum(torch.ones(2, 0, device="cuda"), 1).tolist() == [0, 0]
    assert treefold.max(torch.ones(2, 0, device="cuda"), 0).shape == (0,)


def test_work_is_queued_on_the_current_stream_without_waiting():
    x = torch.zeros(LONG, device="cuda")
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        treefold.sum(x.fill_(0))
        torch.cuda.synchronize()
        torch.cuda._sleep(STALL_CYCLES)
        total = treefold.sum(x.fill_(1))
        assert not stream.query()
        assert total.item() == LONG


def test_cupy_work_is_queued_on_the_current_stream_without_waiting(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones(LONG, "float32")
        treefold.sum(x)
        x.fill(2)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(STALL_CYCLES)
        x.fill(3)
        total = treefold.sum(x)
        assert not stream.done
        assert total.item() == 3 * LONG


@pytest.mark.parametrize("has_out", [False, True])
def test_results_and_workspace_come_from_pytorch(has_out):
    x = torch.ones(LONG, device="cuda")
    out = torch.empty((), device="cuda") if has_out else None
    assert treefold.explain("sum", x).workspace_bytes > 0
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    treefold.sum(x, out=out)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] - before == (1 if has_out else 2)


def test_results_come_from_cupy(cupy):
    x = cupy.ones((1024, 8), "float32")
    before = cupy.get_default_memory_pool().used_bytes()
    result = treefold.sum(x, 1)
    assert cupy.get_default_memory_pool().used_bytes() - before == result.nbytes


def test_a_first_call_can_be_captured_and_replayed():
    def work(x):
        return treefold.std(x), treefold.log_softmax(x), *treefold.topk(x, 3)

    x = torch.zeros(3, 100_003, device="cuda", dtype=torch.float16)
    graph = torch.cuda.CUDAGraph()
    # JAX polls its streams from another thread, which would break a capture in the global mode.
    with capture(graph):
        results = work(x)
    for seed in range(3):
        values = normal(*x.shape, dtype="float16", seed=seed)
        x.copy_(to_gpu(values))
        graph.replay()
        assert_same_bits(tuple(map(to_host, results)), work(values))


def test_cupy_graph_capture(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(LONG, "float32")
        treefold.sum(x)
        stream.begin_capture()
        total = treefold.sum(x)
        graph = stream.end_capture()
        x.fill(1)
        graph.launch(stream)
        assert total.item() == LONG


def test_threads_with_streams_of_their_own():
    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.full((LONG,), seed, dtype=torch.int32, device="cuda")
            return {total.item() for total in [treefold.sum(x) for _ in range(20)]}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [{seed * LONG} for seed in range(8)]


def test_results_return_to_the_device_of_the_input():
    x = normal(20, 300)
    expected = treefold.softmax(x)
    assert_same_bits(to_host(treefold.softmax(to_gpu(x), device="cpu")), expected)
    assert_same_bits(treefold.softmax(torch.from_numpy(x), device="cuda").numpy(), expected)
    assert_same_bits(treefold.softmax(torch.from_numpy(x).pin_memory()).numpy(), expected)
    in_place = to_gpu(x)
    assert_same_bits(to_host(treefold.softmax(in_place, out=in_place)), expected)


def test_mixed_devices_and_libraries_are_refused(cupy):
    x = torch.ones(4, device="cuda")
    for pair in (x, x.cpu()), (x.cpu(), x):
        with pytest.raises(ValueError, match="cuda:0"):
            treefold.dot(*pair)
    with pytest.raises(TypeError, match="one library"):
        treefold.dot(x, cupy.ones(4, "float32"))
