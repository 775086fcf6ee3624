"""The `treefold` command against the libraries whose files it reads and writes."""

import contextlib
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest

import treefold
from support import COMMAND, FLOATS, INTEGERS, assert_same_bits, need, normal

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
    assert {error["tensor"] for error in found["errors"]} == {"text", "pickled"}


@pytest.mark.parametrize("unit", [1e-200, 1e200, 4e307])
def test_stats_hold_near_the_limits_of_float64(tmp_path, unit):
    np.save(tmp_path / "x.npy", np.array([3, 4]) * (unit / 2))
    (found,) = report("stats", tmp_path / "x.npy")["tensors"]
    figures = [found[name] / unit for name in ("mean", "std", "norm")]
    assert figures == pytest.approx([1.75, 0.25, 2.5], rel=1e-15)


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


def test_every_type_code_is_read_as_numpy_reads_it(tmp_path):
    codes = [*"?bBhHiIlLqQpPefd", "<d", ">f", "=i2", "half", "double", "int", "ulonglong"]
    for number, code in enumerate(codes):
        with (tmp_path / f"{number}.npy").open("wb") as file:
            header = {"descr": code, "fortran_order": False, "shape": (3,)}
            np.lib.format.write_array_header_1_0(file, header)
            file.write(np.array([1, 0, 3]).astype(code).tobytes())
    for code, found in zip(codes, report("reduce", "max", tmp_path)["tensors"], strict=True):
        expected = np.load(found["file"]).max()
        (result,) = found["results"]
        assert (result["dtype"], result["data"]) == (expected.dtype.name, expected), code


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        ("F8_E8M0", "float8_e8m0fnu"),
        ("F8_E4M3FNUZ", "float8_e4m3fnuz"),
        ("F8_E5M2FNUZ", "float8_e5m2fnuz"),
        ("F4", "float4_e2m1fn"),
    ],
)
def test_stats_of_narrow_floats_agree_with_ml_dtypes(tmp_path, stored, name):
    codes = np.arange(16 if stored == "F4" else 256, dtype=np.uint8)
    tensors = {str(code): np.full((2, 1), code) for code in codes}
    tensors["long"] = np.concatenate([np.ones(600_000, np.uint8), codes]).reshape(-1, 2)
    header, data = {}, b""
    for key, x in tensors.items():
        flat = x.ravel()
        packed = flat[::2] | flat[1::2] << 4 if stored == "F4" else flat
        offsets = [len(data), len(data) + packed.size]
        header[key] = {"dtype": stored, "shape": x.shape, "data_offsets": offsets}
        data += packed.tobytes()
    text = json.dumps(header).encode()
    (tmp_path / "m.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)

    found = report("stats", tmp_path, "--fail-on", "nan", status=0 if stored == "F4" else 1)
    assert len(found["tensors"]) == len(tensors)
    for figures in found["tensors"]:
        x = tensors[figures["name"]].view(getattr(need("ml_dtypes"), name)).astype(np.float64)
        bad, finite = np.argwhere(np.isnan(x)).tolist(), x[np.isfinite(x)]
        assert (figures["dtype"], figures["nan"]) == (name, len(bad))
        assert figures["first_bad"] == (bad[0] if bad else None)
        if finite.size:
            assert (figures["min"], figures["max"]) == (finite.min(), finite.max())
            assert figures["std"] == pytest.approx(finite.std(), rel=1e-12)


def test_stats_passes_over_text_but_not_over_what_may_hide_a_nan(tmp_path):
    path = tmp_path / "m.npz"
    np.savez_compressed(path, data=normal(5), format=b"csr", day=np.datetime64("2020-01-01"))
    found = report("stats", path, "--fail-on", "nan")
    assert [skipped["tensor"] for skipped in found["skipped"]] == ["day", "format"]
    assert b"m.npz:format" in run("stats", path).stdout.splitlines()[-1]
    np.savez(path, format="csr")
    run("stats", path, "--fail-on", "nan", status=2)
    for hiding in (np.array([np.nan], complex), np.array([{}]), np.zeros(1, "f4,i4")):
        np.savez(path, data=normal(5), hiding=hiding)
        run("stats", path, "--fail-on", "nan", status=2)


@pytest.mark.parametrize("dtype", ["U3", "S3", "c8", "c16", "M8[s]", "f4,i2", "O"])
def test_diff_compares_any_array_that_numpy_saves(tmp_path, dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    changed = x.copy()
    changed[1, 0] = x[0, 0]
    opaque = dtype in {"f4,i2", "O"}
    same = x if opaque else np.asfortranarray(x.astype(x.dtype.newbyteorder()))
    for name, array in {"x": x, "same": same, "changed": changed}.items():
        np.savez(tmp_path / name, array)
    run("diff", tmp_path / "x.npz", tmp_path / "same.npz")
    (found,) = report("diff", tmp_path / "same.npz", tmp_path / "changed.npz", status=1)["tensors"]
    assert found["status"] == "differs"
    assert opaque or (found["differing"], found["first"]) == (1, [1, 0])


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
    shown = b""
    with contextlib.suppress(OSError):  # How a closed terminal reports its end.
        while True:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert b"#] 100% x" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_output_goes_to_a_pipe_and_lost_output_is_an_error(tmp_path):
    np.save(tmp_path / "x.npy", normal(100))
    assert run("reduce", "sum", tmp_path / "x.npy", "-o", "/dev/stdout").stdout[1:6] == b"NUMPY"
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([COMMAND, "stats", tmp_path], stdout=full, check=False)
    assert done.returncode == 2


def test_output_is_appended_to_a_log(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3))
    log = tmp_path / "log"
    for words in (["reduce", "sum", tmp_path / "x.npy", "-o"], ["tune", "--export"]):
        log.write_bytes(b"before")
        with log.open("ab") as file:
            subprocess.run([COMMAND, *words, "/dev/stdout"], stdout=file, check=True)
        assert log.read_bytes() == b"before" + run(*words, "/dev/stdout").stdout
    assert json.loads(log.read_bytes().removeprefix(b"before"))["format"] == "treefold-tuning"


@pytest.mark.parametrize("flag", ["--json", "--full"])
def test_a_printed_result_is_not_held_as_text(tmp_path, flag):
    np.save(tmp_path / "x.npy", np.empty((2_000_000, 0), bool))
    words = [COMMAND, "reduce", "any", tmp_path / "x.npy", "--axis", "1", flag]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as command:
        # The text has 14 MB, so the command is still writing when its memory is looked at.
        assert b"false, false" in command.stdout.read(10_000_000)
        status = Path(f"/proc/{command.pid}/status").read_text()
        command.stdout.read()
    assert int(status.split("RssAnon:")[1].split()[0]) < 10_000  # In KiB.


def test_an_unset_variable_is_no_path():
    assert b"--output: the value is empty" in run("reduce", "sum", "x", "-o", "", status=2).stderr
