"""Nothing escapes the mode, leaving it restores PyTorch, and records show where two runs part."""

import contextlib
import functools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import treefold
from pins import assert_pinned
from small_models import DEVICES, batch_for, build, digest, torch
from support import COMMAND, capture, normal
from treefold.torch import UnsupportedOp, disable, enable, is_enabled, same_bits

ROWS = torch.from_numpy(normal(16, 1000))
TREE_SUMS = treefold.sum(ROWS, 1)


def uses_treefold():
    return torch.equal(ROWS.sum(1), TREE_SUMS)


def dispatch_tables():
    names = ["aten::add.Tensor", "aten::linear", "aten::erfc", "aten::softmax.int"]
    return [torch._C._dispatch_dump_table(name) for name in names]


def test_leaving_restores_pytorch_even_after_an_error():
    with same_bits():  # What this imports adds to the tables.
        pass
    before = dispatch_tables(), torch.library.Library.impl
    with contextlib.suppress(UnsupportedOp), same_bits():
        assert is_enabled()
        assert uses_treefold()
        ROWS.erfc()
    assert not is_enabled()
    assert not uses_treefold()
    assert (dispatch_tables(), torch.library.Library.impl) == before
    assert torch.backends.mha.get_fastpath_enabled()


def test_cpu_kernels_run_on_the_threads_of_pytorch():
    script = """
import glob, torch, treefold.torch
names = lambda: {open(path).read() for path in glob.glob("/proc/self/task/*/comm")}
torch.set_num_threads(2)
x = torch.randn(512, 512)
with treefold.torch.same_bits():
    product = x @ x
assert "treefold\\n" not in names()
assert torch.equal(product, treefold.matmul(x, x, threads=2))
assert "treefold\\n" in names()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_blocks_nest_with_each_other_and_with_enable():
    enable()
    try:
        enable()
        with same_bits(allow=["erfc"]), same_bits():
            ROWS.erfc()
        with pytest.raises(UnsupportedOp):
            ROWS.erfc()
        with same_bits():
            disable()
            assert uses_treefold()
        assert not uses_treefold()
    finally:
        disable()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: ROWS.erfc(), "aten::erfc"),
        (lambda: ROWS.clone().erfc_(), "aten::erfc"),
        (lambda: torch.fft.rfft(ROWS), "aten::_fft_r2c"),
        (lambda: ROWS.cfloat() * 1j, "aten::mul"),
        (lambda: ROWS.round(decimals=2), "aten::round"),
        (lambda: ROWS // 3, "aten::floor_divide"),
        (lambda: ROWS.clone().cauchy_(), "aten::cauchy"),
    ],
)
def test_an_op_without_a_rule_is_refused_by_name_until_it_is_allowed(call, name):
    with same_bits(), pytest.raises(UnsupportedOp, match=rf'allow=\["{name}"\]'):
        call()
    with same_bits(allow=[name]):
        call()
        assert uses_treefold()


def test_other_layouts_are_refused():
    sparse = ROWS.to_sparse()
    with same_bits(), pytest.raises(UnsupportedOp, match="SparseCPU"):
        sparse + sparse


def test_a_wrong_option_changes_nothing(tmp_path):
    with pytest.raises(ValueError, match="did you mean aten::erfc"):
        enable(allow=["aten::erfcc"])
    with pytest.raises(FileNotFoundError):
        enable(record=tmp_path / "missing" / "run.jsonl")
    assert not is_enabled()
    assert not uses_treefold()


def test_custom_ops_are_refused_even_if_they_are_defined_later():
    def define(name, **keywords):
        @torch.library.custom_op(f"treefold_test::{name}", mutates_args=(), **keywords)
        def row_sums(x: torch.Tensor) -> torch.Tensor:
            return x.sum(1)

        return row_sums

    ops = [define("early")]
    with same_bits():
        ops += [define("late"), define("late_for_the_cpu", device_types="cpu")]
        for op in ops:
            with pytest.raises(UnsupportedOp, match="treefold_test::"):
                op(ROWS)
    with same_bits(allow=[torch.ops.treefold_test.early]):
        assert torch.equal(ops[0](ROWS), TREE_SUMS)
    assert not torch.equal(ops[2](ROWS), TREE_SUMS)


@pytest.mark.parametrize("device", DEVICES)
def test_other_threads_and_backward_passes_are_inside(device):
    rows = ROWS.to(device)
    scale = torch.ones(16, 1, device=device, requires_grad=True)
    loss, refused = (scale * rows).sum(), scale.lgamma().sum()
    with same_bits(), ThreadPoolExecutor() as pool:
        assert pool.submit(uses_treefold).result()
        loss.backward()
        with pytest.raises(UnsupportedOp, match="digamma"):
            refused.backward()
    assert torch.equal(scale.grad.cpu().flatten(), TREE_SUMS)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["llama", "bert"])
def test_neither_grad_modes_nor_compiling_change_a_bit(name, device):
    with same_bits():
        model, batch = build(name, "bfloat16", device).eval(), batch_for(name, device=device)
        expected = model(**batch).logits
        for mode in (torch.no_grad, torch.inference_mode):
            with mode():
                assert torch.equal(model(**batch).logits, expected)
        assert torch.equal(torch.compile(model, fullgraph=True)(**batch).logits, expected)


def test_a_function_that_was_compiled_earlier_runs_eagerly():
    calls = []

    def backend(graph, inputs):
        return lambda *inputs: calls.append("compiled") or graph(*inputs)

    compiled = torch.compile(lambda x: x.sum(1), backend=backend)
    compiled(ROWS)
    with same_bits():
        assert torch.equal(compiled(ROWS), TREE_SUMS)
    compiled(ROWS)
    assert len(calls) == 2


def test_vmap_and_dispatch_modes_work_inside():
    from torch.utils.flop_counter import FlopCounterMode

    with same_bits():
        assert torch.equal(torch.vmap(torch.sum)(ROWS), TREE_SUMS)
        x, weight = ROWS.bfloat16().view(2, 8, 1000), ROWS.bfloat16()
        layer = functools.partial(torch.nn.functional.linear, weight=weight, bias=weight[:, 0])
        assert torch.equal(torch.vmap(layer)(x), layer(x))
        with FlopCounterMode(display=False) as counter:
            product = ROWS @ ROWS.T
    assert counter.get_total_flops() == 2 * 16 * 16 * 1000
    assert torch.equal(product, treefold.matmul(ROWS, ROWS.T))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["llama", "bert", "resnet"])
def test_autocast_has_one_policy(name, device):
    with same_bits():
        model, batch = build(name, device=device), batch_for(name, device=device)
        with torch.autocast(device, torch.bfloat16):
            output = model(**batch)
            assert output.logits.dtype is torch.bfloat16
            assert output.logits.softmax(-1).dtype is torch.float32
        output.loss.backward()
    assert_pinned(f"autocast {name}", digest(p.grad for p in model.parameters()))


def record_step(path, device="cpu", change=lambda model: None):
    with same_bits():
        model, batch = build("llama", device=device), batch_for("llama", device=device)
    change(model)
    with same_bits(record=path):
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        torch.optim.AdamW(model.parameters()).step()
    return path


def diff(*words):
    if COMMAND is None:
        pytest.skip("the command is not built")
    return subprocess.run([COMMAND, "diff", *words], capture_output=True, text=True)


@pytest.mark.parametrize("device", DEVICES)
def test_a_record_is_the_same_on_every_device(tmp_path, device):
    result = diff(record_step(tmp_path / "a"), record_step(tmp_path / "b", device))
    assert (result.returncode, result.stdout[:7]) == (0, "equal: "), result.stdout


def test_diff_names_the_first_op_and_module_that_differ(tmp_path):
    def change_a_weight(model):
        model.model.layers[1].mlp.up_proj.weight.data[3, 5] *= 1.001

    def change_a_gradient(model):
        layer = model.model.layers[0].mlp.act_fn
        layer.register_forward_hook(lambda _, x, y: y.register_hook(lambda g: g.flip(0)) and None)

    plain = record_step(tmp_path / "plain.jsonl")
    result = diff(plain, record_step(tmp_path / "weight.jsonl", change=change_a_weight))
    assert result.returncode == 1
    assert "linear in LlamaForCausalLM.model.layers.1.mlp.up_proj\n" in result.stdout

    result = diff("--json", plain, record_step(tmp_path / "hook.jsonl", change=change_a_gradient))
    first = json.loads(result.stdout)["a"]
    assert (first["op"], first["backward"]) == ("silu_backward", True)
    assert first["module"] == "LlamaForCausalLM.model.layers.0.mlp.act_fn"


def test_a_record_sees_into_a_closure_and_outlives_errors_and_transforms(tmp_path):
    weight = torch.ones(8, requires_grad=True)
    optimizer = torch.optim.SGD([weight])
    with same_bits(record=tmp_path / "record"):
        optimizer.step(lambda: weight.sin())
        with pytest.raises(ZeroDivisionError):
            optimizer.step(closure=lambda: 1 / 0)
        weight.cos()
        torch.vmap(torch.func.grad(lambda x: torch.rms_norm(x, [1000]).sum()))(ROWS)
    lines = (tmp_path / "record").read_text().splitlines()
    assert [json.loads(line)["op"] for line in lines[1:4]] == ["sin", "SGD.step", "cos"]


def test_diff_of_records_that_are_short_or_damaged(tmp_path):
    whole, other = tmp_path / "whole", tmp_path / "other"
    with same_bits(record=whole):
        ROWS.exp().sum()
    lines = whole.read_text().splitlines()
    for text, status, message in (
        ("\ufeff" + "\r\n".join(lines) + "\r\n\r\n", 0, "equal: 2 ops"),
        ("\n".join(lines[:2]), 1, "B: the record has ended"),
        ("\n".join(lines)[:-9], 2, "other, line 3"),
        ('{"treefold_record": 2}', 2, "version 2"),
        ("{}", 2, "is not a record"),
    ):
        other.write_text(text)
        result = diff(whole, other)
        assert result.returncode == status
        assert message in result.stdout + result.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_cuda_graph_replays_the_same_bits_and_refuses_random_numbers():
    x = ROWS.cuda()
    with same_bits():
        expected = (x.softmax(1) / 3) @ x.T
        graph = torch.cuda.CUDAGraph()
        with capture(graph):
            result = (x.softmax(1) / 3) @ x.T
            with pytest.raises(UnsupportedOp, match="CUDA graph"):
                torch.rand_like(x)
        graph.replay()
    assert torch.equal(result, expected)
