"""The `treefold` command against the libraries whose files it reads and writes."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import treefold
from support import FLOATS, INTEGERS, assert_same_bits, need, normal

PACKAGE = Path(treefold.__file__).parent
COMMAND = shutil.which("treefold", path=f"{PACKAGE / 'bin'}:{PACKAGE.parents[1] / 'bin'}")
pytestmark = pytest.mark.skipif(COMMAND is None, reason="the command is not built")


def run(*words, status=0):
    done = subprocess.run([COMMAND, *map(str, words)], capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def report(*words, status=0):
    return json.loads(run(*words, "--json", status=status).stdout, parse_constant=pytest.fail)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "bool", "bfloat16"])
def test_numpy_reads_back_what_it_wrote(tmp_path, dtype):
    dtype = np.dtype(need("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)
    x = np.arange(24).reshape(2, 3, 4).astype(dtype)
    swapped = x if dtype.kind == "V" else x.astype(dtype.newbyteorder())
    for stored in (x, np.asfortranarray(swapped)):
        np.save(tmp_path / "x.npy", stored)
        run("reduce", "max", tmp_path / "x.npy", "--axis", 1, "-o", tmp_path / "out.npy")
        assert_same_bits(np.load(tmp_path / "out.npy").view(dtype), x.max(1))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives_with_a_large_member(tmp_path, save):
    large = np.resize(normal(1000), 2_500_001)
    save(tmp_path / "m.npz", large=large, text=np.array(["a"]), pickled=np.array([{}]))
    found = report("reduce", "sum", tmp_path / "m.npz", status=2)
    assert np.float32(found["tensors"][0]["results"][0]["data"]) == treefold.sum(large)
    assert [error["tensor"] for error in found["errors"]] == ["text", "pickled"]


def test_stats_agree_with_pytorch(tmp_path):
    torch = need("torch")
    x = torch.from_numpy(normal(70, 33)) * 10
    types = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int8"]
    tensors = {name: x.to(getattr(torch, name)) for name in types}
    tensors["float16"][3, 4], tensors["float16"][60, 1] = -torch.inf, torch.nan
    need("safetensors.torch").save_file(tensors, tmp_path / "m.safetensors")

    found = {tensor["name"]: tensor for tensor in report("stats", tmp_path)["tensors"]}
    assert found["float16"]["first_bad"] == [3, 4]
    for name, tensor in tensors.items():
        wide = tensor.double()
        finite = wide[wide.isfinite()]
        expected = {
            "nan": wide.isnan().sum(),
            "inf": wide.isinf().sum(),
            "zeros": (wide == 0).sum(),
            "min": finite.min(),
            "max": finite.max(),
            "absmax": finite.abs().max(),
            "mean": finite.mean(),
            "std": finite.std(correction=0),
            "norm": finite.norm(),
        }
        assert found[name]["dtype"] == name
        for key, value in expected.items():
            assert found[name][key] == pytest.approx(value.item(), rel=1e-12), (name, key)


def test_pytorch_pickles_are_refused(tmp_path):
    torch = need("torch")
    for zipped in (True, False):
        torch.save({"a": torch.ones(2)}, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
        assert b"safetensors.torch.save_file" in run("stats", tmp_path / "m.pt", status=2).stderr


def test_only_a_terminal_gets_a_progress_bar(tmp_path):
    np.save(tmp_path / "x.npy", normal(100))
    assert run("stats", tmp_path / "x.npy").stderr == b""

    screen, terminal = pty.openpty()
    command = [COMMAND, "stats", tmp_path / "x.npy"]
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    os.close(terminal)
    shown = os.read(screen, 4096)
    os.close(screen)
    assert b"#] 100% x" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_output_goes_to_a_pipe_and_lost_output_is_an_error(tmp_path):
    np.save(tmp_path / "x.npy", normal(100))
    assert run("reduce", "sum", tmp_path / "x.npy", "-o", "/dev/stdout").stdout[1:6] == b"NUMPY"
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([COMMAND, "stats", tmp_path], stdout=full, check=False)
    assert done.returncode == 2


def test_an_unset_variable_is_no_path():
    assert b"--output: the value is empty" in run("reduce", "sum", "x", "-o", "", status=2).stderr
