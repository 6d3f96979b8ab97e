"""CPU count, scheduling policy, BLAS thread limits, and a thread pool for work that releases the GIL."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

MIN_ITEMS_PER_THREAD = 4
"""With fewer items, waking another thread costs more time than it saves."""


def count_cores() -> int:
    """Count the cores that this process may use."""
    return os.process_cpu_count() or 1


def set_scheduling_policy(policy: str) -> None:
    """Set the Linux policy `os.<policy>` for this thread and its children. Failure only affects speed."""
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, getattr(os, policy), os.sched_param(0))


@contextmanager
def ignore_fork_warning() -> Iterator[None]:
    """For a child that uses none of the locks that this process's other threads may hold."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        yield


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread: its rounding depends on the thread count, and runs must be reproducible."""
    limit: AbstractContextManager[object] = _get_threadpool_controller().limit(limits=1, user_api="blas")
    return limit


class ThreadPool:
    """`thread_count` includes the calling thread."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._executor = ThreadPoolExecutor(max(thread_count - 1, 1), "dcm-signatures")

    def start_batch[T](self, function: Callable[[T], object], items: Sequence[T]) -> Callable[[], None]:
        """Start calling `function` on `items` in the background threads, which share one iterator.

        The returned function processes the remaining items in the calling thread and waits for the others.
        """
        remaining_items = iter(items)

        def process_items() -> None:
            for item in remaining_items:
                function(item)

        background_count = min(self.thread_count - 1, len(items) // MIN_ITEMS_PER_THREAD)
        futures = [self._executor.submit(process_items) for _ in range(background_count)]

        def finish_batch() -> None:
            process_items()
            for future in futures:
                if not future.cancel():
                    future.result()

        return finish_batch

    def close(self) -> None:
        self._executor.shutdown()
