import numpy as np
import pytest

import treefold
from treefold import tuning


@pytest.fixture(autouse=True)
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("TREEFOLD_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TREEFOLD_TUNE", raising=False)
    tuning.clear()
    yield
    tuning.set_mode(None)
    tuning.clear()


@pytest.fixture
def x():
    return np.random.default_rng(1).standard_normal((40, 3000), dtype=np.float32)


def origin(x, **options):
    return treefold.explain("sum", x, 1, **options).origin


def test_every_candidate_gives_the_same_bits(x):
    ops = treefold.ReduceOps("var_mean", x, axis=1, correction=1)
    expected = np.stack(treefold.var_mean(x, axis=1, correction=1))
    candidates = ops.autotunables()
    assert candidates[0].name == "default"
    wanted = [i for i in range(len(candidates)) if ops.should_run(ops.key(), i)]
    assert len(wanted) > 1
    for index in wanted:
        assert candidates[index].run() is None
        assert np.stack(ops.fastest(index).run()).tobytes() == expected.tobytes()


def test_a_key_is_a_value(x):
    key = treefold.ReduceOps("sum", x, 1).key()
    assert (key.op, key.rows, key.length) == ("sum", 64, 4096)
    assert len({key, treefold.ReduceOps("sum", x[:39], 1).key()}) == 1
    assert key != treefold.ReduceOps("sum", x, 0).key()
    assert repr(key) in repr(treefold.ReduceOps("sum", x, 1))


def test_modes(x):
    assert (tuning.get_mode(), origin(x)) == ("cached", "default")
    tuning.set_mode("on")
    assert (tuning.get_mode(), origin(x), origin(x, tune="off")) == ("on", "tuned", "default")
    with pytest.raises(ValueError, match="off, cached or on"):
        tuning.set_mode("always")


def test_a_winner_travels_in_a_bundle(x):
    report = treefold.ReduceOps("sum", x, 1).tune()
    assert report.stored
    assert report.trials[report.winner].outcome == "won"
    assert "won" in repr(report)
    assert [record.winner for record in tuning.records()] == [report.winner]
    bundle = tuning.export_bundle()
    assert (tuning.clear(), origin(x)) == (1, "default")
    assert (tuning.import_bundle(bundle), origin(x)) == (1, "tuned")
    with pytest.raises(ValueError, match="bundle"):
        tuning.import_bundle(bundle[:-9])
