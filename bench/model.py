"""A whole Llama inside `treefold.torch.same_bits`, against stock eager PyTorch.

The weights are random. Both contenders run the same model object, in turns.
"""

import argparse
import contextlib
import functools
import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from bench import report
from bench.measure import Row

# The vocabulary, width, MLP's width, layers, heads and key heads.
SHAPES = {
    "Llama-3.2-1B": (128256, 2048, 8192, 16, 32, 8),
    "SmolLM2-135M": (49152, 576, 1536, 30, 9, 3),
}
DTYPES = {"cpu": "float32", "cuda": "bfloat16"}
NEW_TOKENS = 32
REPEATS = 3

Work = Callable[[], object]


@dataclass(frozen=True)
class Case:
    group: str
    shape: str
    batch: int
    length: int  # Of a training sequence, or of the longest prompt.

    @property
    def name(self) -> str:
        return f"{self.group}, {self.shape}, {self.batch} x {self.length}"


CASES = {
    "cpu": [Case("training step", "SmolLM2-135M", 2, 256), Case("token", "SmolLM2-135M", 4, 64)],
    "cuda": [
        Case("training step", "Llama-3.2-1B", 4, 2048),
        *(Case("token", "Llama-3.2-1B", batch, 512) for batch in (1, 16)),
        *(Case("token in a graph", "Llama-3.2-1B", batch, 512) for batch in (1, 16)),
    ],
}


def _torch() -> Any:
    return importlib.import_module("torch")


def _same_bits() -> Any:
    return importlib.import_module("treefold.torch").same_bits()


@functools.lru_cache(maxsize=1)
def _model(shape: str, device: str, shrink: int) -> Any:
    torch, transformers = _torch(), importlib.import_module("transformers")
    vocabulary, width, inner, layers, heads, key_heads = SHAPES[shape]
    configuration = transformers.LlamaConfig(
        vocab_size=max(vocabulary // shrink, 256),
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=max(layers // shrink, 1),
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(configuration, dtype=DTYPES[device])


def _training_step(model: Any, tokens: Any) -> Work:
    torch = _torch()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)

    def step() -> None:
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def _left_padding(tokens: Any) -> Any:
    """The attention mask of prompts that are each a token shorter than the one before."""
    return tokens.new_ones(tokens.shape).triu()


def _generation(model: Any, tokens: Any) -> Work:
    return lambda: model.generate(
        tokens,
        attention_mask=_left_padding(tokens),
        max_new_tokens=NEW_TOKENS,
        do_sample=True,
        eos_token_id=None,
        pad_token_id=0,
    )


def _replays(model: Any, tokens: Any) -> Work:
    """Replays the choice of the token after the prompt, with a static cache."""
    torch, transformers = _torch(), importlib.import_module("transformers")
    length = tokens.shape[1]
    cache = transformers.StaticCache(model.config, max_cache_len=2 * length)
    mask = torch.nn.functional.pad(_left_padding(tokens), (0, length), value=1)

    def decode() -> Any:
        for layer in cache.layers:
            layer.cumulative_length.fill_(length)
        return model(tokens[:, -1:], mask, past_key_values=cache).logits.argmax(-1)

    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(tokens, mask[:, :length], past_key_values=cache, logits_to_keep=1)
        decode()
        with torch.cuda.graph(graph):
            decode()

    def replay(kept_alive: object = decode) -> None:
        for _ in range(NEW_TOKENS):
            graph.replay()

    return replay


# What makes each group's work, and how many of the units that are reported one run of it does.
GROUPS = {
    "training step": (_training_step, 1),
    "token": (_generation, NEW_TOKENS),
    "token in a graph": (_replays, NEW_TOKENS),
}


def work_of(case: Case, device: str, shrink: int) -> Work:
    model = _model(case.shape, device, shrink).train(case.group == "training step")
    shape = (case.batch, max(case.length // shrink, 2 * case.batch))
    tokens = _torch().randint(model.config.vocab_size, shape, device=device)
    return GROUPS[case.group][0](model, tokens)


def seconds(work: Work, device: str) -> float:
    """From the host's call until the device has finished."""
    synchronize = getattr(_torch(), device).synchronize
    synchronize()
    start = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - start


def _time(case: Case, row: Row, name: str, device: str, shrink: int) -> None:
    cuda = _torch().cuda
    with _same_bits() if name == report.UNTUNED else contextlib.nullcontext():
        work = work_of(case, device, shrink)
        work()
        if device == "cuda":
            cuda.reset_peak_memory_stats()
        typical = median(seconds(work, device) for _ in range(REPEATS))
    row.keep_best(name, typical / GROUPS[case.group][1])
    if device == "cuda":
        row.peak_bytes[name] = cuda.max_memory_allocated()


def _cold_start(shrink: int) -> Row:
    """Two new processes share an empty kernel cache. The first has to fill it."""
    row = Row("cold kernel cache", "start", "model", DTYPES["cuda"], 0)
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "bench.model", str(shrink)]
        environment = os.environ | {"TREEFOLD_CACHE_DIR": cache}
        cold, warm = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
    row.us[report.UNTUNED] = round((cold - warm) * 1e6)
    return row


def measure(arguments: argparse.Namespace, contenders: Sequence[str]) -> Iterator[Row]:
    device = arguments.device
    selected = [case for case in CASES[device] if arguments.filter.search(case.name)]
    has_cold_start = device == "cuda" and arguments.filter.search("cold kernel cache")
    if not selected and not has_cold_start:
        raise SystemExit(f"no case matches '{arguments.filter.pattern}'")
    for case in selected[:: arguments.every]:
        row = Row(case.name, case.group, "model", DTYPES[device], 0)
        for _ in range(arguments.rounds):
            for name in (name for name in (report.UNTUNED, "torch") if name in contenders):
                _time(case, row, name, device, arguments.shrink)
        yield row
    if has_cold_start:
        yield _cold_start(arguments.shrink)


def tables(rows: Sequence[Row]) -> str:
    """Treefold's time and memory as multiples of PyTorch's."""

    def cells(figures: dict[str, Any], unit: float) -> list[str]:
        pair = [figures.get(name) for name in ("torch", report.UNTUNED)]
        ratio = f"{pair[1] / pair[0]:.2f}" if pair[0] and pair[1] else ""
        return [*("" if each is None else f"{each / unit:.2f}" for each in pair), ratio]

    header = [f"{name}, {unit}" for unit in ("ms", "GB") for name in ("PyTorch", "Treefold")]
    return report.table(
        ["Case", *header[:2], "Ratio", *header[2:], "Ratio"],
        ([row.case, *cells(row.us, 1e3), *cells(row.peak_bytes, 1e9)] for row in rows),
    )


def _time_first_runs(shrink: int) -> float:
    """Of building the model, a training step and generation, in this process."""
    with _same_bits():
        return seconds(lambda: [work_of(c, "cuda", shrink)() for c in CASES["cuda"][:2]], "cuda")


if __name__ == "__main__":
    print(_time_first_runs(int(sys.argv[1])))
