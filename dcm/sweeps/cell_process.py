"""A child process that runs cells sequentially.

A cell never runs in the calling process: a user's rule may crash it, and a Dask worker outlives the
plug-ins of one sweep. Each child has a `ProcessPoolExecutor` of its own, because the crash of one worker
fails every task of its pool.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import Self

from dcm.errors import InputError
from dcm.parallel import ignore_fork_warning
from dcm.scenarios.plugins import Plugin, install_plugin
from dcm.sweeps.cell import CellResult, create_failed_result, run_cell
from dcm.sweeps.plan import CellTask, Plan

_PARENT_POLL_SECONDS = 0.25
_SPAWN_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}
"""Cells use one BLAS thread, and import nothing from the working directory at startup."""

_start_lock = threading.Lock()
_inherited_plan: Plan | None = None
"""Set only in a forked child."""


class CellProcess:
    def __init__(self, start_method: str, plan: Plan | None, plugins: Sequence[Plugin]) -> None:
        context = multiprocessing.get_context(start_method)
        with _configure_process_start(start_method):
            self._pool = ProcessPoolExecutor(1, context, _initialize_process, (os.getpid(), plan))
            startup = self._pool.submit(_install_plugins, plugins)
        try:
            process_id = startup.result()
            self._process = next(child for child in context.active_children() if child.pid == process_id)
        except BaseException as error:
            self._pool.kill_workers()
            if isinstance(error, BrokenProcessPool | StopIteration):
                raise InputError("a cell process exited during startup") from None
            raise
        self.is_closed = False

    @classmethod
    def fork(cls, plan: Plan) -> Self:
        """Start a copy of this process, which inherits `plan` and every registered rule."""
        return cls("fork", plan, ())

    @classmethod
    def spawn(cls, plugins: Sequence[Plugin]) -> Self:
        """Start a new interpreter and install `plugins` in it."""
        return cls("spawn", None, plugins)

    def submit_task(self, task: CellTask) -> Future[CellResult]:
        return self._submit(run_cell, task)

    def submit_inherited_cell(self, cell: int) -> Future[CellResult]:
        """Run a cell of the plan that the process was forked with.

        Later forks inherit the read end of this process's pipe. If it died while receiving a task larger
        than the pipe's buffer, the write would block forever, so only the cell number is sent.
        """
        return self._submit(_run_inherited_cell, cell)

    def wait_for_result(self, future: Future[CellResult]) -> CellResult:
        """Return the cell's result. If the process died, close it and return a retryable failure."""
        try:
            return future.result()
        except BrokenProcessPool:
            self.close()
        exit_code = self._process.exitcode or 0
        cause = (
            f"signal {-exit_code} ({signal.strsignal(-exit_code)})"
            if exit_code < 0
            else f"status {exit_code}"
        )
        return create_failed_result(f"the cell process exited with {cause}", is_retryable=True)

    def close(self) -> None:
        self.is_closed = True
        self._process.kill()
        self._pool.shutdown()

    def _submit[T](self, function: Callable[[T], CellResult], argument: T) -> Future[CellResult]:
        try:
            return self._pool.submit(function, argument)
        except BrokenProcessPool as error:  # the process died while idle
            future: Future[CellResult] = Future()
            future.set_exception(error)
            return future


@contextmanager
def _configure_process_start(start_method: str) -> Iterator[None]:
    """Temporarily set the process-wide state from which multiprocessing configures a child."""
    with _start_lock, ExitStack() as cleanup:

        def override_attribute(target: object, name: str, value: object) -> None:
            cleanup.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, value)

        # A Dask worker is a daemon, which may have no children lest they outlive it. These exit with it.
        override_attribute(multiprocessing.current_process(), "daemon", False)
        # The child inherits the mask, so Ctrl-C cannot reach it before it ignores the signal.
        signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        cleanup.callback(signal.pthread_sigmask, signal.SIG_SETMASK, signal_mask)
        if start_method == "fork":
            cleanup.enter_context(ignore_fork_warning())
        else:
            # Under this name the main module is not imported again, so a script needs no `__main__` guard.
            override_attribute(sys.modules["__main__"], "__spec__", ModuleSpec("__main__", None))
            for name, value in _SPAWN_ENVIRONMENT.items():
                if name not in os.environ:
                    os.environ[name] = value
                    cleanup.callback(os.environ.pop, name)
        yield


def _initialize_process(parent_id: int, plan: Plan | None) -> None:
    global _inherited_plan
    _inherited_plan = plan
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    # A progress bar's thread may have held the lock of the inherited streams at the fork.
    sys.stdout, sys.stderr = (
        open(descriptor, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
        for descriptor in (1, 2)
    )
    threading.Thread(target=_exit_with_parent, args=(parent_id,), daemon=True).start()


def _exit_with_parent(parent_id: int) -> None:
    while os.getppid() == parent_id:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def _install_plugins(plugins: Sequence[Plugin]) -> int:
    """Install `plugins` and return the process ID."""
    try:
        for plugin in plugins:
            install_plugin(plugin)
    except InputError as error:
        raise InputError(f"in a cell process, {error}") from None
    return os.getpid()


def _run_inherited_cell(cell: int) -> CellResult:
    assert _inherited_plan is not None
    return run_cell(_inherited_plan.get_task(cell))
