"""Writes a hash of each op's results, for `treefold diff`. docs/models.md gives the format."""

import bisect
import contextlib
import functools
import hashlib
import json
import math
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules import module as modules
from torch.optim import optimizer as optimizers


class _Place(threading.local):
    """Where a thread is."""

    def __init__(self) -> None:
        self.modules: list[str] = []
        # What an op calls is left out, since that may depend on the device.
        self.is_within_op = False
        self.step: Any = None  # The frame that calls an optimizer's step.

    def is_within_step(self) -> bool:
        """No hook tells of a step that raises, but its frame then leaves the stack."""
        if self.step and not any(frame is self.step for frame, _ in traceback.walk_stack(None)):
            self.step = None
        return self.step is not None


class Recorder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Written by lines, so that a run that crashes leaves all that it did.
        self._file = open(os.fspath(path), "w", buffering=1, encoding="utf-8")  # noqa: SIM115
        self._process = os.getpid()
        self._place = _Place()
        self._names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        # Autograd numbers its nodes as they are made. This has the module from each number on.
        self._makers: list[tuple[int, str]] = [(0, "")]
        self._write({"treefold_record": 1, "torch": torch.__version__})

    def close(self) -> None:
        self._file.close()

    def wrap(self, op: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        def recorded(*arguments: object, **keywords: object) -> Any:
            if (
                self._place.is_within_op
                or self._place.is_within_step()
                or os.getpid() != self._process
            ):
                return kernel(*arguments, **keywords)
            with self._within_op():
                results = kernel(*arguments, **keywords)
                # An op that returns nothing has changed its first argument, which follows the keys.
                self._add(op, self._module(), arguments[1] if results is None else results)
            # The gradient of one of Treefold's own functions never reaches the dispatcher.
            node = getattr(results, "grad_fn", None)
            if isinstance(node, torch.autograd.function.BackwardCFunction):
                node.register_hook(functools.partial(self._add_gradients, op))
            return results

        return recorded

    @contextlib.contextmanager
    def following_modules(self) -> Iterator[None]:
        with (
            modules.register_module_forward_pre_hook(self._enter_module),
            modules.register_module_forward_hook(self._leave_module, always_call=True),
            optimizers.register_optimizer_step_pre_hook(self._start_step),
            optimizers.register_optimizer_step_post_hook(self._finish_step),
        ):
            yield

    def _enter_module(self, module: Any, inputs: object) -> None:
        stack = self._place.modules
        if module not in self._names:
            prefix = ".".join([*stack[-1:], type(module).__name__])
            self._names.update({part: name for name, part in module.named_modules(prefix=prefix)})
        stack.append(self._names[module])
        self._note_maker()

    def _leave_module(self, module: Any, inputs: object, outputs: object) -> None:
        del self._place.modules[-1:]
        self._note_maker()

    def _note_maker(self) -> None:
        number = torch.autograd._get_sequence_nr()
        if number == self._makers[-1][0]:
            self._makers.pop()
        elif number < self._makers[-1][0]:  # Another thread, which has numbers of its own.
            return
        self._makers.append((number, "".join(self._place.modules[-1:])))

    def _module(self) -> str:
        node = torch._C._current_autograd_node()
        if self._place.modules or node is None:
            return "".join(self._place.modules[-1:])
        place = bisect.bisect(self._makers, node._sequence_nr(), key=lambda maker: maker[0])
        return self._makers[place - 1][1]

    # An optimizer runs the same ops in one order on the CPU and in another on a GPU, so its step
    # counts as one op for each parameter. What its closure runs is recorded as usual.
    def _start_step(self, optimizer: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        place = self._place
        place.step = sys._getframe(1)

        def recorded(closure: Callable[[], Any]) -> Any:
            step, place.step = place.step, None
            try:
                return closure()
            finally:
                place.step = step

        def unpaused(x: object) -> object:
            return functools.partial(recorded, x) if callable(x) and x is not optimizer else x

        return tuple(map(unpaused, arguments)), {key: unpaused(x) for key, x in keywords.items()}

    def _finish_step(self, optimizer: Any, arguments: object, keywords: object) -> None:
        names = {
            id(parameter): f"{name}.{own}"
            for module, name in self._names.items()
            for own, parameter in module.named_parameters(recurse=False)
        }
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                op = f"{type(optimizer).__name__}.step"
                self._add(op, names.get(id(parameter), ""), parameter)
        self._place.step = None

    def _add_gradients(self, op: str, gradients: object, incoming: object) -> None:
        if not self._file.closed:
            with self._within_op():
                self._add(f"{op}_backward", self._module(), gradients)

    @contextlib.contextmanager
    def _within_op(self) -> Iterator[None]:
        self._place.is_within_op = True
        try:
            yield
        finally:
            self._place.is_within_op = False

    def _add(self, op: str, module: str, results: object) -> None:
        listed = results if isinstance(results, tuple | list) else [results]
        is_backward = torch._C._current_autograd_node() is not None
        with torch._C._DisableFuncTorch():
            described = [_describe(x) for x in listed if _has_elements(x)]
        self._write({"op": op, "module": module, "backward": is_backward, "results": described})

    def _write(self, line: dict[str, object]) -> None:
        self._file.write(json.dumps(line) + "\n")


def _has_elements(x: object) -> bool:
    """False of a subclass, and of what `vmap` or `grad` wraps."""
    is_plain = type(x) in (Tensor, torch.nn.Parameter)
    return is_plain and not torch._C._functorch.is_functorch_wrapped_tensor(x)


def _describe(x: Tensor) -> dict[str, object]:
    elements = x.detach().cpu().resolve_conj().flatten()
    if x.is_floating_point() and x.itemsize > 1:  # Devices differ in the bits of a NaN.
        elements = elements.masked_fill(elements.isnan(), math.nan)
    dense = elements.clone(memory_format=torch.contiguous_format)
    digest = hashlib.sha256(dense.view(torch.uint8).numpy()).hexdigest()[:16]
    return {"dtype": str(x.dtype).removeprefix("torch."), "shape": list(x.shape), "hash": digest}
