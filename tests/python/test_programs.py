"""Programs: text, the builder, runs, and chips."""

import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest

import treefold
from support import assert_same_bits, capture, need, need_cuda, normal
from treefold import Program, ProgramBuilder

EXAMPLES = Path(__file__).parents[2] / "examples"
RMS_NORM = (EXAMPLES / "programs" / "rms_norm.fold").read_text()
MLP = (EXAMPLES / "programs" / "mlp_three_chips.fold").read_text()


def inputs_for(program):
    specs = enumerate(program.inputs.items())
    return {name: normal(*shape, dtype=dtype, seed=i) for i, (name, (dtype, shape)) in specs}


def test_the_example_is_its_statements_in_numpy():
    program = Program.parse(RMS_NORM)
    inputs = inputs_for(program)
    h = inputs["x"] + inputs["residual"]
    y = h / np.sqrt(treefold.mean(h * h, 1, keepdims=True) + np.float32(1e-6)) * inputs["weight"]
    for options in ({}, {"fuse": False}, {"device": "cpu", "threads": 1, "strategy": "shared"}):
        outputs = program.run(MappingProxyType(inputs), **options)
        assert list(outputs) == ["h", "y"]
        assert_same_bits(tuple(outputs.values()), (h, y))


def test_text_comes_back():
    program = Program.parse(b"\xef\xbb\xbf" + RMS_NORM.replace("\n", "\r\n").encode())
    assert str(program) == str(pickle.loads(pickle.dumps(program))) == RMS_NORM
    assert program.outputs == {"h": ("float32", (8, 4096)), "y": ("float32", (8, 4096))}
    assert program.explain()["kernels"][0]["writes"] == ["h", "y"]


def test_operators_follow_numpy():
    def compute(a, b, where):
        keep = (a > b) & ~(b <= -1) | (a == 2) | (np.float32(0.5) < a) & (a != b)
        return where(keep, 1 - a * b, -abs(b) / (2 + a) + 3 / a)

    builder = ProgramBuilder()
    a, b = builder.input("a", np.float32, (5, 1, 7)), builder.input("b", "float32", [3, 1])
    builder.output("y", compute(a, b, treefold.Expr.where))
    program = builder.build()
    inputs = inputs_for(program)
    assert_same_bits(program.run(inputs)["y"], compute(inputs["a"], inputs["b"], np.where))


def test_methods_take_the_keywords_of_the_functions():
    builder = ProgramBuilder()
    x = builder.input("x", "float32", (4, 50))
    part = x.slice(axis=1, start=10, length=40).reshape((4, 2, -1)).named("part")
    assert (part.dtype, part.shape) == ("float32", (4, 2, 20))
    builder.output("v", part.var((0, 2), correction=1, where=part > 0, dtype=np.float64))
    builder.output("i", part.cast("float16").topk(3, largest=False)[1])
    data = normal(4, 50)
    outputs = builder.build().run({"x": data})
    view = data[:, 10:].reshape(4, 2, 20)
    expected = treefold.var(view, (0, 2), correction=1, where=view > 0, dtype=np.float64)
    assert_same_bits(outputs["v"], expected)
    assert_same_bits(outputs["i"], treefold.topk(view.astype("float16"), 3, largest=False)[1])


def test_an_axis_of_none_is_every_axis():
    builder = ProgramBuilder()
    builder.output("y", builder.input("x", "float32", (4, 5)).softmax(axis=None))
    program, x = builder.build(), normal(4, 5)
    assert repr(program) == "<Program from ['x'] to ['y']>"
    assert_same_bits(program.run({"x": x})["y"], treefold.softmax(x, axis=None))


@pytest.mark.parametrize(
    "call",
    [
        lambda of, x: of("sum")(x, None),
        lambda of, x: of("softmax")(x, None),
        lambda of, x: of("dot")(x, x, None),
        lambda of, x: of("dot")(x, x),
        lambda of, x: of("rms_norm")(x, None, 0.5),
    ],
)
def test_a_positional_none_means_what_it_does_to_the_function(call):
    builder, x = ProgramBuilder(), normal(4, 5)
    given = builder.input("x", x.dtype, x.shape)
    builder.output("y", call(lambda name: getattr(treefold.Expr, name), given))
    expected = call(lambda name: getattr(treefold, name), x)
    assert_same_bits(builder.build().run({"x": x})["y"][()], expected)


def test_mistakes_name_their_cause():
    with pytest.raises(ValueError, match="line 2, column 9: 'z' is not defined"):
        Program.parse("input x: f32[2]\ny = x + z")
    program = Program.parse("input x: f32[2]\noutput x")
    with pytest.raises(TypeError, match=r"input 'x' is f64\[2\]"):
        program.run({"x": np.zeros(2)})
    with pytest.raises(ValueError, match="input 'x' is missing"):
        program.run({})
    with pytest.raises(TypeError, match="map names to arrays"):
        program.run([normal(2)])
    with pytest.raises(TypeError, match="no keyword 'fused'"):
        program.run({"x": normal(2)}, fused=True)
    x = ProgramBuilder().input("x", "int32", (2,))
    with pytest.raises(TypeError, match=r"0\.5 is not a value of i32"):
        x * 0.5
    with pytest.raises(TypeError, match="declare an array as an input"):
        x + np.ones(2)
    with pytest.raises(TypeError, match="no truth value"):
        bool(x > 0)


def test_chips_run_as_threads_and_as_ranks():
    program = Program.parse(MLP)
    inputs = inputs_for(program)
    z = program.run(inputs)["z"]
    hidden = np.maximum(inputs["x"] @ inputs["up"], 0)
    np.testing.assert_allclose(z, inputs["x"] + hidden @ inputs["down"], atol=1e-5)
    assert_same_bits(program.run_on_chips(inputs)["z"], z)
    assert_same_bits(program.run_on_chips(inputs, ["cpu"] * 3)["z"], z)
    with ThreadPoolExecutor(3) as pool:
        for outputs in pool.map(
            lambda g: program.run_as_rank(inputs, g), treefold.Group.threads(3)
        ):
            assert_same_bits(outputs["z"], z)


def test_the_builder_places_statements_on_chips():
    builder = ProgramBuilder(chips=2)
    x, w = builder.input("x", "float32", (3, 4)), builder.input("w", "float32", (4, 5))
    partials = []
    for chip in range(2):
        with builder.on(chip):
            rows = w.slice(0, 2 * chip, 2).named(f"w{chip}")
            partials.append((x.slice(1, 2 * chip, 2) @ rows).named(f"p{chip}"))
    builder.output("y", partials[1] + partials[0])
    manifest = builder.build().manifest()
    assert manifest["collectives"] == [{"out": "y", "partials": ["p0", "p1"], "folds": ["y"]}]
    assert {"name": "w1", "chip": 1, "tensor": "w", "axis": 0, "start": 2, "length": 2} in manifest[
        "slices"
    ]
    chip = builder.build().chip_program(1)
    assert "all_reduce(p1" in str(chip)
    assert ["AllReduce" in op.to_json() for op in chip.ops()] == [True]


@pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
def test_graphviz_takes_the_picture():
    picture = Program.parse(MLP).to_graphviz()
    drawn = subprocess.run(
        ["dot", "-Tsvg"], input=picture, capture_output=True, text=True, check=True
    )
    assert not drawn.stderr
    assert "chip 2" in drawn.stdout


def test_the_gpt2_example_passes_on_weights_of_its_shapes(tmp_path):
    need("torch")
    shapes = {
        "wte.weight": (1100, 768),
        "wpe.weight": (64, 768),
        "h.0.ln_2.weight": (768,),
        "h.0.ln_2.bias": (768,),
        "h.0.mlp.c_fc.weight": (768, 3072),
        "h.0.mlp.c_fc.bias": (3072,),
        "h.0.mlp.c_proj.weight": (3072, 768),
        "h.0.mlp.c_proj.bias": (768,),
    }
    weights = {name: normal(*shape, seed=len(name)) / 8 for name, shape in shapes.items()}
    need("safetensors.numpy").save_file(weights, tmp_path / "model.safetensors")
    command = [
        sys.executable,
        EXAMPLES / "gpt2_mlp.py",
        "--weights",
        tmp_path / "model.safetensors",
    ]
    assert len(subprocess.check_output(command, text=True).splitlines()) == 9


def test_a_first_run_can_be_captured_in_a_cuda_graph():
    torch = need_cuda("torch")
    program = Program.parse(RMS_NORM)
    fresh = inputs_for(program)
    inputs = {name: torch.zeros(value.shape, device="cuda") for name, value in fresh.items()}
    graph = torch.cuda.CUDAGraph()
    with capture(graph):
        outputs = program.run(inputs)
    for name, value in fresh.items():
        inputs[name].copy_(torch.from_numpy(value))
    graph.replay()
    assert_same_bits(outputs["y"].cpu().numpy(), program.run(fresh)["y"])


def test_chips_share_a_gpu():
    torch = need_cuda("torch")
    program = Program.parse(MLP)
    host = inputs_for(program)
    inputs = {name: torch.from_numpy(value).cuda() for name, value in host.items()}
    z = program.run(inputs)["z"].cpu().numpy()
    assert_same_bits(program.run_on_chips(inputs)["z"].cpu().numpy(), z)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_same_bits(program.run_on_chips(inputs)["z"].cpu().numpy(), z)
    assert_same_bits(program.run_on_chips(host, "cuda")["z"], z)
