"""Training has one result on any number of ranks, and a wrong micro-batch is everyone's error."""

import gc
import json
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import training_ranks
import treefold
from pins import assert_pinned
from small_models import DEVICES, DTYPES, torch
from support import normal
from training_ranks import RUNS, STEPS, train
from treefold.torch import GradientTree, same_bits


def on_ranks(size, work):
    """What each rank of a group of threads returns or raises."""
    with ThreadPoolExecutor(size) as pool:
        ranks = [pool.submit(work, group) for group in treefold.Group.threads(size, timeout=60)]
    return [rank.exception() or rank.result() for rank in ranks]


def step(tree, weight, indices):
    for i in indices:
        with tree.micro_batch(i):
            (weight * 1).sum().backward()
    tree.finish()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5])
def test_gradients_are_the_tree_sum_rounded_once(size, dtype):
    leaves = torch.from_numpy(normal(24, 3, 50)).to(getattr(torch, dtype))
    counts = (1, 2, 3, 6, 7, 8, 13, 24)

    def work(group):
        found = []
        for count in counts:
            always, sometimes, never = (leaves[0].T.clone().requires_grad_() for _ in range(3))
            tree = GradientTree([always, sometimes, never], count, group)
            for i in tree.indices if count % 2 else reversed(tree.indices):
                with tree.micro_batch(i):
                    always.backward(leaves[i].T)
                    if i % 3 == 0:
                        sometimes.backward(leaves[i].T)
            tree.finish()
            assert never.grad is None
            assert always.grad.stride() == always.stride()
            found.append((always.grad.T, sometimes.grad.T))
        return found

    expected = []
    for count in counts:
        is_used = (torch.arange(count) % 3 == 0).view(-1, 1, 1)
        expected.append([treefold.sum(leaves[:count], 0, where=w) for w in (None, is_used)])
    for found in on_ranks(size, work):
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([2], "micro-batch 3 is missing"),
        ([2, 3, 2], "micro-batch 2 was repeated"),
        ([2, 3, 4], "micro-batch 4 is not among its indices"),
        ([2, 3, -1], "micro-batch -1 is not among its indices"),
    ],
)
def test_a_wrong_micro_batch_is_an_error_on_every_rank(indices, message):
    def work(group):
        weight = torch.ones(2, requires_grad=True)
        tree = GradientTree([weight], 6, group)
        with pytest.raises(ValueError, match=f"on rank 1, {message}"):
            step(tree, weight, indices if group.rank == 1 else tree.indices)
        assert weight.grad is None
        step(tree, weight, tree.indices)
        return weight.grad.tolist()

    assert on_ranks(3, work) == [[6, 6]] * 3


@pytest.mark.parametrize(("counts", "lengths"), [((2, 4), (1, 1)), ((2, 2), (1, 2))])
def test_ranks_that_disagree_all_get_an_error(counts, lengths):
    def work(group):
        weight = torch.ones(lengths[group.rank], requires_grad=True)
        tree = GradientTree([weight], counts[group.rank], group)
        step(tree, weight, tree.indices)

    assert [type(error) for error in on_ranks(2, work)] == [ValueError] * 2


def test_ranks_with_random_states_of_their_own_may_not_draw_in_a_micro_batch():
    def work(group):  # Threads share a generator, so each gets another key from it.
        tree = GradientTree([torch.ones(1, requires_grad=True)], 2, group)
        with pytest.raises(ValueError, match="random states differ"):  # noqa: PT012
            with tree.micro_batch(group.rank):
                torch.rand(1)
            tree.finish()

    with same_bits():
        assert on_ranks(2, work) == [None, None]


def test_stray_gradients_are_an_error_and_a_failed_micro_batch_can_be_redone():
    weight = torch.ones(2, requires_grad=True)
    tree = GradientTree([weight], 2)
    with tree.micro_batch(0):
        loss = weight.sum()
    loss.backward()
    with pytest.raises(ValueError, match="outside micro_batch"):
        step(tree, weight, [1])

    with pytest.raises(RuntimeError, match="inside a micro_batch"), tree.micro_batch(0):  # noqa: PT012
        weight.sum().backward()
        tree.finish()
    step(tree, weight, [0, 1])
    assert weight.grad.tolist() == [2, 2]


def test_a_backward_pass_before_the_first_micro_batch_is_an_error_unless_it_is_cleared():
    weight = torch.ones(2, requires_grad=True)
    tree = GradientTree([weight], 2)
    step(tree, weight, [0, 1])
    weight.sum().backward()
    with pytest.raises(ValueError, match="outside micro_batch"):
        step(tree, weight, [0, 1])
    weight.sum().backward()
    weight.grad.zero_()
    step(tree, weight, [0, 1])
    del tree
    assert not weight._post_accumulate_grad_hooks


def test_a_parameter_may_be_thawed_later():
    weight = torch.ones(2)
    tree = GradientTree([weight], 2)
    weight.requires_grad_()
    for _ in range(2):
        step(tree, weight, [0, 1])
        assert weight.grad.tolist() == [2, 2]


def test_it_holds_a_logarithmic_number_of_gradients():
    weight = torch.ones(12345, requires_grad=True)
    tree = GradientTree([weight], 64)
    for i in range(63):  # The most subtrees are held before the last leaf.
        with tree.micro_batch(i):
            weight.sum().backward()
    held = [x for x in gc.get_objects() if type(x) is torch.Tensor and x.shape == weight.shape]
    assert len(held) - 1 == math.log2(64)


@pytest.mark.parametrize("device", DEVICES)
def test_training_has_one_hash_on_any_threads_and_ranks_and_when_resumed(device, tmp_path):
    expected = {"refused": [True, False]}
    threads = torch.get_num_threads()
    try:
        for run in RUNS:
            torch.set_num_threads(3)
            first = train(run, range(1), device, save=tmp_path / f"{run} 1")
            torch.set_num_threads(1)
            expected[run] = [first, train(run, range(STEPS), device)]
            assert_pinned(f"training {run}", expected[run][1])
    finally:
        torch.set_num_threads(threads)

    command = [sys.executable, training_ranks.__file__, tmp_path, device]
    local = {
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    }
    subprocess.run(command, check=True, timeout=600, env=os.environ | local)
    found = [json.loads(path.read_text()) for path in tmp_path.glob("found *")]
    assert found == [expected] * (2 + 3 + 4)
