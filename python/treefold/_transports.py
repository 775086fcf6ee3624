"""Moves a group's bytes through mpi4py or torch.distributed. The extension links neither."""

import collections
import ctypes
import datetime
import importlib
import os
import time
from abc import ABC, abstractmethod
from typing import Any

_YIELDING_SECONDS = 1e-3
_LONGEST_SLEEP_SECONDS = 2e-3

# Gloo's own thread lets go of an operation some time after the caller has its result or its
# timeout. If that were the last reference, the thread would need the GIL to free the tensors, and a
# thread that asks for the GIL while Python exits aborts the process. So the latest operations are
# held here, and the extra reference keeps even Python's exit from freeing them.
_recent_gloo_work: collections.deque[Any] = collections.deque(maxlen=8)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_recent_gloo_work))


class Transport(ABC):
    """The counterpart of `treefold::Transport` in C++."""

    rank: int
    size: int

    # Closing is collective, which the garbage collector is not.
    closes_with_the_others = False

    @abstractmethod
    def all_gather(self, send: memoryview, receive: memoryview) -> None: ...

    @abstractmethod
    def all_to_all(self, send: memoryview, receive: memoryview) -> None: ...

    def share_memory(self, size: int) -> int:
        """The address of memory that all ranks map, or 0."""
        return 0

    def make_progress(self) -> None:
        return

    def is_open(self) -> bool:
        return True

    def close(self) -> None:
        return


class Mpi(Transport):
    def __init__(self, communicator: Any, timeout: float) -> None:
        self._mpi: Any = importlib.import_module("mpi4py.MPI")
        if not self.is_open():
            raise RuntimeError("make a group after MPI.Init and before MPI.Finalize")
        if not isinstance(communicator, self._mpi.Intracomm) or not communicator:
            raise TypeError(f"expected an intracommunicator of mpi4py, but got {communicator!r}")
        self.rank, self.size = communicator.Get_rank(), communicator.Get_size()
        self._timeout = timeout
        self._window: Any = None
        self._communicator, request = communicator.Idup()
        self._wait(request)
        self._communicator.Set_errhandler(self._mpi.ERRORS_RETURN)

    def all_gather(self, send: memoryview, receive: memoryview) -> None:
        self._wait(self._communicator.Iallgather(send, receive))

    def all_to_all(self, send: memoryview, receive: memoryview) -> None:
        self._wait(self._communicator.Ialltoall(send, receive))

    def share_memory(self, size: int) -> int:
        node = self._communicator.Split_type(self._mpi.COMM_TYPE_SHARED)
        neighbours = node.Get_size()
        node.Free()
        if neighbours < self.size:
            return 0
        own = size if self.rank == 0 else 0
        try:
            self._window = self._mpi.Win.Allocate_shared(own, comm=self._communicator)
            return self._window.Shared_query(0)[0].address
        except self._mpi.Exception:
            return 0  # Not every MPI offers shared windows: Open MPI needs its `sm` component.

    def make_progress(self) -> None:
        self._communicator.Iprobe()

    def is_open(self) -> bool:
        return self._mpi.Is_initialized() and not self._mpi.Is_finalized()

    def close(self) -> None:
        if not self.closes_with_the_others or not self.is_open():
            return
        self._wait(self._communicator.Ibarrier())
        if self._window is not None:
            self._window.Free()
        self._communicator.Free()

    def _wait(self, request: Any) -> None:
        start = time.monotonic()
        while not request.Test():
            waited = time.monotonic() - start
            if waited > self._timeout:
                raise TimeoutError(f"a rank did not arrive within {self._timeout} s")
            if waited < _YIELDING_SECONDS:
                os.sched_yield()
            else:
                time.sleep(min(waited / 16, _LONGEST_SLEEP_SECONDS))


class Gloo(Transport):
    def __init__(self, process_group: Any, timeout: float) -> None:
        self._torch: Any = importlib.import_module("torch")
        self._options = self._torch.distributed.distributed_c10d
        self._group = process_group
        self._timeout = min(timeout, 1e6)
        self.rank, self.size = process_group.rank(), process_group.size()

    def all_gather(self, send: memoryview, receive: memoryview) -> None:
        parts = list(self._tensor(receive).chunk(self.size))
        options = self._options.AllgatherOptions()
        self._run(self._group.allgather, [parts], [self._tensor(send)], options=options)

    def all_to_all(self, send: memoryview, receive: memoryview) -> None:
        tensors = self._tensor(receive), self._tensor(send)
        options = self._options.AllToAllOptions()
        self._run(self._group.alltoall_base, *tensors, [], [], options=options)

    def _tensor(self, memory: memoryview) -> Any:
        return self._torch.frombuffer(memory, dtype=self._torch.uint8)

    def _run(self, collective: Any, *arguments: Any, options: Any) -> None:
        # The first deadline stops Gloo's own thread. Older releases heed only the second.
        options.timeout = datetime.timedelta(seconds=self._timeout)
        start = time.monotonic()
        try:
            work = collective(*arguments, options)
            _recent_gloo_work.append(work)
            work.wait(options.timeout)
        except RuntimeError as error:
            if time.monotonic() - start < self._timeout * 0.99:
                raise
            raise TimeoutError(f"a rank did not arrive within {self._timeout} s") from error
