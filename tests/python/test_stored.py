"""What the first release wrote, which every later one must read with the same meaning.

The files in `stored` are never edited or written again. A new format gets new files.
"""

import base64
import hashlib
import json
import math
import pickle
from pathlib import Path

import ml_dtypes  # noqa: F401 - it gives NumPy the names of the narrow floats.
import numpy as np
import pytest

import treefold
from support import as_tuple, assert_same_bits
from treefold import ir, tuning

STORED = Path(__file__).parent / "stored"


def samples(name):
    return [json.loads(line) for line in (STORED / name).read_text().splitlines()]


def pattern(dtype, shape):
    """Values that no library's random numbers can change."""
    steps = np.arange(math.prod(shape)).reshape(shape) * 37 % 101
    if dtype == "bool":
        return steps % 3 == 0
    return (steps - 50 if "int" in dtype else (steps - 50) / 13).astype(dtype)


def digest(results):
    parts = [f"{x.dtype}{x.shape}".encode() + x.tobytes() for x in as_tuple(results)]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def state_of(sample, start, stop):
    """The state of some columns of a matrix that has 11."""
    op, options = sample["op"], dict(sample["options"])
    x = pattern(sample["dtype"], (2, 11))
    if options.get("where"):
        options["where"] = pattern("bool", x.shape)[:, start:stop]
    if op == "dot":
        options["other"] = x[::-1, start:stop]
    if op == "logsumexp":
        options["shift"] = treefold.max(x, 1)
    return treefold.partial(op, x[:, start:stop], 1, offset=start, **options)


def test_partial_states():
    for sample in samples("partial_states.jsonl"):
        data = base64.b64decode(sample.pop("bytes"))
        stored = treefold.Partial.from_bytes(data)
        for state in (stored, treefold.Partial.from_bytes(stored.to_bytes())):
            whole = treefold.merge([state_of(sample, 0, 3), state])
            assert digest(whole.finalize(11)) == sample["result"], sample


def test_ops_and_their_parts():
    for sample in samples("ops.jsonl"):
        kind, data = getattr(ir, sample["class"]), base64.b64decode(sample["msgpack"])
        value = kind.from_json(json.dumps(sample["json"]))
        assert kind.from_msgpack(data) == value
        assert (json.loads(value.to_json()), value.to_msgpack()) == (sample["json"], data)
        if "result" in sample:
            result = value.run(pattern(sample["dtype"], value.input.shape))
            assert digest(result) == sample["result"], value


def outputs_of(program, run):
    outputs = run({name: pattern(*spec) for name, spec in program.inputs.items()})
    return {name: digest(value) for name, value in outputs.items()}


@pytest.mark.parametrize("sample", samples("programs.jsonl"), ids=lambda sample: sample["file"])
def test_programs(sample):
    program = treefold.Program.parse((STORED / sample["file"]).read_text())
    assert outputs_of(program, program.run) == sample["outputs"]
    assert outputs_of(program, program.run_on_chips) == sample["outputs"]


def test_pickles():
    state, op, strategy, program = pickle.loads((STORED / "values.pickle").read_bytes())
    x = pattern("float32", (2, 11))
    assert_same_bits(state.finalize(11), treefold.var(x, 1))
    assert_same_bits(op.run(x), treefold.sum(x, 1, keepdims=True))
    assert strategy == treefold.ReduceStrategy(use_planes=False, shared=True)
    assert_same_bits(program.run({"x": x})["y"], x + x)


def test_a_tuning_bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("TREEFOLD_CACHE_DIR", str(tmp_path))
    bundle = (STORED / "tunings.json").read_text()
    assert tuning.import_bundle(bundle) == 2
    found = {record.key: record.name for record in tuning.records()}
    assert found == {record["key"]: record["name"] for record in json.loads(bundle)["records"]}
