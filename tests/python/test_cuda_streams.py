"""What is kept between calls on a GPU: other streams, destroyed streams, graphs, green contexts."""

import contextlib
import gc

import pytest

import treefold
from support import assert_same_bits, capture, need_cuda, normal

torch = need_cuda("torch")
if not torch.cuda.is_available():
    pytest.skip("this PyTorch is built without CUDA", allow_module_level=True)

# About a tenth of a second of GPU time.
STALL_CYCLES = 200_000_000


def rows_of(value):
    return torch.full((4, 1024), value, device="cuda")


USES = {
    "finalize": lambda state: state.finalize(),
    "merge": lambda state: treefold.merge([state]).finalize(),
    "to_bytes": lambda state: treefold.Partial.from_bytes(state.to_bytes()).finalize(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("is_complete", [True, False])
def test_a_state_is_used_while_its_own_stream_is_busy(use, is_complete):
    side = torch.cuda.Stream()
    for value in 1.0, 2.0, 3.0:  # The first round also loads the kernels, which waits.
        with torch.cuda.stream(side):
            if not is_complete:
                torch.cuda._sleep(STALL_CYCLES)
            state = treefold.partial("sum", rows_of(value), 1)
            if is_complete:
                side.synchronize()
                torch.cuda._sleep(STALL_CYCLES)
        assert use(state).tolist() == [1024 * value] * 4


def test_states_of_two_streams_are_merged_on_a_third():
    for value in 1.0, 2.0:
        states = []
        for offset in 0, 1024:
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(STALL_CYCLES)
                states.append(treefold.partial("sum", rows_of(value), 1, offset=offset))
        with torch.cuda.stream(torch.cuda.Stream()):
            whole = treefold.merge(states)
            del states
        assert whole.finalize().tolist() == [2048 * value] * 4


def test_a_state_and_a_candidate_outlive_their_cupy_stream():
    cupy = need_cuda("cupy")

    def make():
        with cupy.cuda.Stream(non_blocking=True):
            x = cupy.ones((4, 1024), "float32")
            return treefold.partial("sum", x, 1), treefold.ReduceOps("sum", x, 1).fastest(0)

    state, candidate = make()
    gc.collect()
    assert candidate.run().tolist() == [1024] * 4
    del candidate
    assert state.finalize().tolist() == [1024] * 4


@pytest.mark.parametrize("on_its_own_stream", [True, False])
def test_a_state_is_dropped_during_a_capture(on_its_own_stream):
    x, side, graph = rows_of(1.0), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(side) if on_its_own_stream else contextlib.nullcontext():
        state = treefold.partial("sum", x, 1)
    with capture(graph, side):
        del state
        total = treefold.sum(x, 1)
    graph.replay()
    assert total.tolist() == [1024] * 4


def test_a_capture_makes_merges_and_finalizes_states():
    earlier = treefold.partial("sum", rows_of(1.0), 1)
    x, graph = rows_of(0.0), torch.cuda.CUDAGraph()
    with capture(graph):
        total = treefold.merge([earlier, treefold.partial("sum", x, 1, offset=1024)]).finalize()
    for value in 2.0, 3.0:
        x.fill_(value)
        graph.replay()
        assert total.tolist() == [1024 * (1 + value)] * 4


@pytest.fixture(params=[8, 64], ids="{} multiprocessors".format)
def green(request):
    """CUDA's driver, a function that unpacks its answers, and a green context."""
    driver = pytest.importorskip("cuda.bindings.driver")

    def ok(answer):
        assert int(answer[0]) == 0, answer[0]
        return answer[1] if len(answer) > 1 else None

    torch.cuda.synchronize()
    device = ok(driver.cuDeviceGet(0))
    kind = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    whole = ok(driver.cuDeviceGetDevResource(device, kind))
    if whole.sm.smCount < request.param:
        pytest.skip("the GPU is too small")
    (part,) = ok(driver.cuDevSmResourceSplitByCount(1, whole, 0, request.param))
    description = ok(driver.cuDevResourceGenerateDesc([part], 1))
    return driver, ok, ok(driver.cuGreenCtxCreate(description, device, 1))


def assert_long_rows_are_right():
    for shape in (1, 1 << 18), (4, 50257), (1, 1 << 22):
        x = normal(*shape)
        on_gpu = torch.from_numpy(x).cuda()
        for reduce in treefold.softmax, treefold.sum:
            assert_same_bits(reduce(on_gpu, 1).cpu().numpy(), reduce(x, 1))
    state = treefold.partial("sum", on_gpu, 1)
    assert_same_bits(state.finalize().cpu().numpy(), treefold.sum(x, 1))


def test_a_stream_of_a_green_context(green):
    driver, ok, context = green
    stream = ok(driver.cuGreenCtxStreamCreate(context, 1, 0))
    with torch.cuda.stream(torch.cuda.ExternalStream(int(stream))):
        assert_long_rows_are_right()


def test_the_default_stream_of_a_current_green_context(green):
    driver, ok, context = green
    ok(driver.cuCtxPushCurrent(ok(driver.cuCtxFromGreenCtx(context))))
    try:
        assert_long_rows_are_right()
        for value in 1.0, 2.0:
            torch.cuda._sleep(STALL_CYCLES)
            assert treefold.sum(rows_of(value)).item() == 4096 * value
    finally:
        ok(driver.cuCtxPopCurrent())


def test_an_input_on_one_gpu_runs_on_another():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    with torch.cuda.stream(torch.cuda.Stream(1)):
        torch.cuda._sleep(STALL_CYCLES)
        total = treefold.sum(torch.ones(4096, device="cuda:1"), device="cuda:0")
        assert (str(total.device), total.item()) == ("cuda:1", 4096)
