"""Ends the process within a second of Ctrl-C.

Python raises KeyboardInterrupt only in the main thread, between two bytecodes, and a ctypes callback
discards it. Unwinding may then wait for another thread or a socket. So a watchdog thread ends the process
after `UNWIND_TIMEOUT`. That loses nothing, since run and sweep directories are designed to survive SIGKILL.
"""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

from dcm.cli.exit_codes import INTERRUPTED

UNWIND_TIMEOUT = 0.4
CALLBACK_TIMEOUT = 0.15
"""Seconds for the callbacks of `call_on_interrupt`, which may block on a full pipe."""

_is_interrupted = False
_exit_lock = threading.Lock()
_callbacks: list[Callable[[], object]] = []
_interrupt_allowance = 0
"""The number of further SIGINTs that the watchdog ignores."""


@contextmanager
def handle_interrupts() -> Iterator[None]:
    """After SIGINT, exit with INTERRUPTED, whichever exception or result the interrupted code produces."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # a background job ignores SIGINT
        yield
        return
    atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with ExitStack() as cleanup:
        read_descriptor, write_descriptor = os.pipe()
        cleanup.callback(os.close, write_descriptor)
        os.set_blocking(write_descriptor, False)
        cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(write_descriptor))
        cleanup.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        try:
            signal.signal(signal.SIGINT, _raise_first_interrupt)
            threading.Thread(
                target=_run_watchdog, args=(read_descriptor,), name="dcm-interrupts", daemon=True
            ).start()
            yield
        finally:
            if _is_interrupted:
                _exit_process()


def is_interrupted() -> bool:
    return _is_interrupted


@contextmanager
def call_on_interrupt(callback: Callable[[], object]) -> Iterator[None]:
    """If Ctrl-C arrives in this context, call `callback` before the exit, even if the context never ends."""
    _callbacks.append(callback)
    try:
        yield
    finally:
        if not _is_interrupted:
            _callbacks.remove(callback)


@contextmanager
def catch_first_interrupt(notice: str) -> Iterator[Callable[[], bool]]:
    """Yield a function that returns whether Ctrl-C has arrived. Only a second one interrupts this context."""
    global _interrupt_allowance
    is_caught, previous_handler = False, signal.getsignal(signal.SIGINT)

    def record_interrupt(*_: object) -> None:
        nonlocal is_caught
        is_caught = True
        signal.signal(signal.SIGINT, previous_handler)
        with suppress(OSError):
            os.write(2, f"dcm: {notice}\n".encode())  # the interrupted code may hold the lock of sys.stderr

    _interrupt_allowance = 1
    signal.signal(signal.SIGINT, record_interrupt)
    try:
        yield lambda: is_caught
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if not is_caught:
            _interrupt_allowance = 0


def _raise_first_interrupt(*_: object) -> None:
    global _is_interrupted
    if not _is_interrupted:
        _is_interrupted = True
        sys.unraisablehook = lambda _: None
        threading.excepthook = lambda _: None
        raise KeyboardInterrupt


def _run_watchdog(read_descriptor: int) -> None:
    """The interpreter's C handler writes each signal's number to the pipe, whatever the main thread does."""
    global _interrupt_allowance
    with open(read_descriptor, "rb", buffering=0) as pipe:
        while signal_number := pipe.read(1):
            if signal.SIGINT in signal_number and _interrupt_allowance:
                _interrupt_allowance -= 1
            elif signal.SIGINT in signal_number:
                time.sleep(UNWIND_TIMEOUT)
                _exit_process()


def _exit_process() -> NoReturn:
    with _exit_lock:
        try:
            thread = threading.Thread(target=_run_callbacks, daemon=True)
            thread.start()
            thread.join(CALLBACK_TIMEOUT)
        finally:
            os._exit(INTERRUPTED)


def _run_callbacks() -> None:
    for callback in [*reversed(_callbacks), sys.stdout.flush, sys.stderr.flush]:
        with suppress(Exception):
            callback()
