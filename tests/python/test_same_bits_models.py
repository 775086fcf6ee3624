"""Whole models: generation against teacher forcing, and accuracy against float64."""

import copy

import pytest

from pins import assert_pinned
from small_models import (
    ARCHITECTURES,
    DECODERS,
    DEVICES,
    DTYPES,
    VOCABULARY,
    batch_for,
    build,
    digest,
    torch,
)
from treefold.torch import same_bits

NEW_TOKENS = 6


def padded(sequences, side):
    def pad(rows):
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side)

    return {"input_ids": pad(sequences), "attention_mask": pad([x * 0 + 1 for x in sequences])}


def rollout(model, prompts, **keywords):
    """The sampled tokens of each prompt, and the log-probabilities of the whole vocabulary."""
    output = model.generate(
        **padded(prompts, "left"),
        **keywords,
        max_new_tokens=NEW_TOKENS,
        do_sample=True,
        top_p=0.9,
        temperature=0.8,
        eos_token_id=None,
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return output.sequences[:, -NEW_TOKENS:], torch.stack(output.logits, 1).log_softmax(-1)


def teacher_forced(model, prompts, tokens):
    sequences = [torch.cat(parts) for parts in zip(prompts, tokens, strict=True)]
    scores = model(**padded(sequences, "right")).logits.float().log_softmax(-1)
    return torch.stack(
        [row[len(x) - 1 :][:NEW_TOKENS] for row, x in zip(scores, prompts, strict=True)]
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", DECODERS)
def test_generation_has_the_log_probabilities_of_teacher_forcing(name, dtype, device):
    with same_bits():
        model = build(name, dtype, device).eval()
        prompts = [torch.randint(3, VOCABULARY, (n,), device=device) for n in (70, 3, 18)]
        tokens, expected = rollout(model, prompts)
        assert torch.equal(teacher_forced(model, prompts, tokens), expected)
        assert torch.equal(teacher_forced(model, prompts[1:2], tokens[1:2]), expected[1:2])

        tokens, alone = rollout(model, prompts[2:], cache_implementation="static")
        assert torch.equal(teacher_forced(model, prompts[::2], tokens.expand(2, -1))[1:], alone)
    assert_pinned(f"generate {name} {dtype}", digest([expected, alone]))


def logits_and_gradients(model, batch):
    model = copy.deepcopy(model)
    output = model(**batch)
    output.loss.backward()
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    return output.logits.detach().cpu(), torch.cat(gradients).cpu()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_models_are_as_near_float64_as_in_stock_pytorch(name, dtype, device):
    with same_bits():
        # Batch norm uses the batch's statistics. The other models would use dropout.
        model = build(name, dtype, device).train(name == "resnet")
        batch = batch_for(name, dtype, device)
        ours = logits_and_gradients(model, batch)
    assert_pinned(f"gradients {name} {dtype}", digest(ours))
    if device != "cpu":  # The hash shows that it is as accurate as the CPU.
        return

    stock = logits_and_gradients(model, batch)
    if name == "qwen3_moe":
        model.set_experts_implementation("eager")  # The grouped product has no float64.
    batch = {key: x.double() if x.is_floating_point() else x for key, x in batch.items()}
    truths = logits_and_gradients(model.double(), batch)
    for mine, theirs, truth in zip(ours, stock, truths, strict=True):
        assert (mine - truth).norm() <= 2 * (theirs - truth).norm()
