import gc
import pickle
import weakref
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treefold
from support import FLOATS, assert_same_bits, need, normal, views

OPS = ["sum", "prod", "mean", "max", "argmin", "var_mean", "norm", "min_with_index", "any"]


def states_of(op, x, cuts, **options):
    return [treefold.partial(op, x[:, a:b], 1, offset=a, **options) for a, b in pairwise(cuts)]


@given(st.sampled_from(OPS), views([*FLOATS, "int16"], min_dims=2), st.data())
def test_any_cuts_in_any_order_give_the_bits_of_the_whole(op, x, data):
    length = x.shape[1]
    cuts = sorted([0, length, *data.draw(st.lists(st.integers(0, length), max_size=5))])
    states = data.draw(st.permutations(states_of(op, x, cuts)))
    assert_same_bits(treefold.merge(states).finalize(length=length), getattr(treefold, op)(x, 1))


def test_logsumexp_takes_two_rounds():
    x, cuts = normal(3, 500), [0, 123, 500]
    peak = treefold.merge(states_of("max", x, cuts)).finalize()
    whole = treefold.merge(states_of("logsumexp", x, cuts, shift=peak))
    assert_same_bits(whole.finalize(), treefold.logsumexp(x, 1))


def test_states_travel_as_bytes_and_pickles():
    x = normal(3, 100)
    left, right = states_of("std", x, [0, 37, 100], correction=1)
    assert repr(right) == "Partial('std', offset=37, length=63)"
    arrived = [treefold.Partial.from_bytes(left.to_bytes()), pickle.loads(pickle.dumps(right))]
    assert_same_bits(treefold.merge(arrived).finalize(), treefold.std(x, 1, correction=1))
    with pytest.raises(ValueError, match="cut short"):
        treefold.Partial.from_bytes(left.to_bytes()[:-1])


def test_errors_name_their_cause():
    a, b, c = states_of("sum", normal(2, 9), [0, 3, 6, 9])
    for states, cause in [([a, c], "gap"), ([a, b, b], "overlap"), ([], "at least one")]:
        with pytest.raises(ValueError, match=cause):
            treefold.merge(states)
    with pytest.raises(ValueError, match="length is 9"):
        treefold.merge([a, b]).finalize(9)


def test_a_state_lets_go_of_its_piece():
    piece = np.ones(10)
    alive = weakref.ref(piece)
    state = treefold.partial("sum", piece)
    del piece
    gc.collect()
    assert alive() is None
    assert state.finalize() == 10


def test_results_are_of_the_pieces_library():
    torch = need("torch")
    x = torch.from_numpy(normal(4, 50)).bfloat16()
    whole = treefold.merge(states_of("mean", x, [0, 7, 50]))
    assert torch.equal(whole.finalize(), treefold.mean(x, 1))
    assert torch.equal(
        treefold.Partial.from_bytes(whole.to_bytes(), x).finalize(), whole.finalize()
    )


@pytest.mark.parametrize("op", ["sum", "norm", "mean", "prod"])
def test_a_state_of_rows_with_no_elements_is_stored(op):
    x = np.zeros((3, 0), "float32")
    state = treefold.Partial.from_bytes(treefold.partial(op, x).to_bytes())
    assert_same_bits(state.finalize(), getattr(treefold, op)(x))
