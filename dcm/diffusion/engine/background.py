"""Runs compiled code on other threads, because Python handles Ctrl-C only between two bytecodes.

The caller waits in Python. If it is interrupted, it sets `NodeArrays.is_cancelled`, which the compiled code
tests before each node. The threads are daemons, so a single long call of a rule cannot delay the exit.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from threading import Thread
from typing import Any, Self

from dcm.diffusion.engine.arrays import NodeArrays
from dcm.numerics.array_types import BoolArray

POLL_SECONDS = 0.1
JOIN_TIMEOUT_SECONDS = 0.2
MAX_DIRECT_SECONDS = 0.01
MAX_DIRECT_ELEMENTS = 50_000
"""On arrays with fewer numbers, a round of built-in rules takes a fraction of a second at worst."""


class BackgroundExecutor:
    """A context manager. It sets `is_cancelled[0]` if its block ends with an exception."""

    def __init__(self, thread_count: int, is_cancelled: BoolArray) -> None:
        self.thread_count = thread_count
        self._is_cancelled = is_cancelled
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._threads = [Thread(target=self._run_tasks, daemon=True) for _ in range(thread_count)]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            self._is_cancelled[0] = True
        for _thread in self._threads:
            self._tasks.put(None)
        deadline = time.monotonic() + JOIN_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic())

    def submit[T](self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._tasks.put((function, future))
        return future

    def _run_tasks(self) -> None:
        while (task := self._tasks.get()) and not self._is_cancelled[0]:
            function, future = task
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)
            del task, function, future  # an idle thread must not keep a finished trial in memory


def wait_for_result[T](future: Future[T], on_poll: Callable[[], None] = lambda: None) -> T:
    """Call `on_poll` every `POLL_SECONDS`, and once more when the result is available."""
    while not future.done() and not wait([future], POLL_SECONDS).done:
        on_poll()
    result = future.result()
    on_poll()
    return result


class InterruptibleFunction:
    """A compiled function that is called once a round. A short call runs directly: a thread takes 0.1 ms."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._last_duration = math.inf

    def __call__(self, arrays: NodeArrays, *arguments: Any) -> None:
        element_count = arrays.scratch.size + arrays.state.size + arrays.messages.size
        start_time = time.perf_counter()
        if self._last_duration < MAX_DIRECT_SECONDS and element_count < MAX_DIRECT_ELEMENTS:
            self._function(arrays, *arguments)
        else:
            with BackgroundExecutor(1, arrays.is_cancelled) as executor:
                wait_for_result(executor.submit(lambda: self._function(arrays, *arguments)))
        self._last_duration = time.perf_counter() - start_time
