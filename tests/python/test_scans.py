"""Scans from Python, in programs and in CUDA graphs. The conformance suite holds their bits."""

import numpy as np
import pytest

import treefold
from support import assert_same_bits, capture, need_cuda, normal

SCANS = {"cumsum": "sum", "cumprod": "prod", "cummax": "max", "cummin": "min"}


@pytest.mark.parametrize(("scan", "reduction"), SCANS.items())
def test_an_element_is_the_reduction_of_its_prefix(scan, reduction):
    x = normal(150, 3)
    x[5, 1] = np.nan
    mask = normal(150, 3) > -1
    scanned = getattr(treefold, scan)(x, 0, where=mask, skip_nan=True)
    for i in range(len(x)):
        expected = getattr(treefold, reduction)(x[: i + 1], 0, where=mask[: i + 1], skip_nan=True)
        assert_same_bits(scanned[i], expected)


def test_integers_agree_with_numpy():
    x = (normal(4, 90) * 100).astype(np.int16)
    assert_same_bits(treefold.cumsum(x), np.cumsum(x, -1))
    assert_same_bits(treefold.cumprod(x, 0), np.cumprod(x, 0))
    assert_same_bits(treefold.cummax(x), np.maximum.accumulate(x, -1))
    assert_same_bits(treefold.cummin(x, 0), np.minimum.accumulate(x, 0))


def test_reverse_is_a_scan_of_the_flipped_axis():
    x = normal(3, 1000)
    expected = np.empty_like(x)
    treefold.cumsum(x[:, ::-1], out=expected[:, ::-1])
    assert_same_bits(treefold.cumsum(x, reverse=True), expected)


def test_out_may_be_the_input():
    x = normal(3, 1000)
    expected = treefold.cumsum(x)
    treefold.cumsum(x, out=x)
    assert_same_bits(x, expected)


def test_several_axes_are_refused():
    with pytest.raises(treefold.AxisError, match="name one, or flatten the input first"):
        treefold.cumsum(normal(3, 4), axis=None)


def test_a_split_program_scans_whole_values():
    program = treefold.Program.parse("""
        input x: float32[4, 32]
        input up: float32[32, 64]
        input down: float32[64, 32]
        y = cumsum(matmul(relu(matmul(cummax(x, axis=0), up)), down, block=16), reverse=true)
        output y
    """)
    inputs = {"x": normal(4, 32), "up": normal(32, 64), "down": normal(64, 32)}
    hidden = np.maximum(treefold.matmul(treefold.cummax(inputs["x"], 0), inputs["up"]), 0)
    expected = treefold.cumsum(treefold.matmul(hidden, inputs["down"], block=16), reverse=True)
    for each in (program, treefold.Program.parse(str(program)), program.split(2)):
        assert_same_bits(each.run(inputs)["y"], expected)


def test_the_splitter_does_not_cut_a_scan():
    builder = treefold.ProgramBuilder()
    x, weight = builder.input("x", "float32", (4, 32)), builder.input("w", "float32", (32, 32))
    builder.output("y", (x @ weight).cumsum() @ weight)
    with pytest.raises(ValueError, match="element-wise work alone"):
        builder.build().split(2)


@pytest.mark.parametrize("shape", [(3_000_001,), (70_000, 40)])
def test_a_cuda_graph_replays_a_scan_whose_blocks_look_back(shape):
    torch = need_cuda("torch")
    x, graph = torch.zeros(shape, device="cuda"), torch.cuda.CUDAGraph()
    with capture(graph):
        scanned = treefold.cumsum(x, 0)
    for scale in np.float32([1, 3]):
        values = normal(*shape) * scale
        x.copy_(torch.from_numpy(values))
        graph.replay()
        assert_same_bits(scanned.cpu().numpy(), treefold.cumsum(values, 0))
