"""The process-wide setup of a command. It imports only the standard library."""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from dcm.cli.exit_codes import ERROR, SUCCESS
from dcm.cli.interrupts import handle_interrupts
from dcm.cli.streams import get_output_error, protect_standard_streams
from dcm.cli.terminal import print_error

_set_native_exit_code: Callable[[int], object] | None = None


@contextmanager
def configure_process() -> Iterator[None]:
    """Run the body as a program, and exit. The code depends on neither the locale nor a closed stream."""
    _restart_in_utf8_mode()
    protect_standard_streams()
    # Runs use one BLAS thread. Additional threads would only spin at startup.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Nearly all objects that the garbage collector would traverse belong to modules, which are never freed.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    exit_code = SUCCESS
    try:
        with handle_interrupts():
            yield
    except SystemExit as request:
        exit_code = request.code if isinstance(request.code, int) else ERROR if request.code else SUCCESS
    except Exception:
        with suppress(MemoryError):
            traceback.print_exc()
        exit_code = ERROR
    if exit_code == SUCCESS and (error := get_output_error()):
        print_error(f"cannot write to standard output: {error.strerror}")
        exit_code = ERROR
    if _set_native_exit_code:
        _set_native_exit_code(exit_code)
    sys.exit(exit_code)


def guard_against_native_exit(output: str | None = None) -> None:
    """If a C library calls `exit`, print `output` and exit with ERROR. OpenBLAS exits 1 without memory."""
    global _set_native_exit_code
    if not _is_started_for_command():
        return
    import ctypes

    libc = ctypes.CDLL(None)

    def register_exit_handler(function_name: str, argument: int) -> None:
        """The handler that was registered last runs first, and `_exit` does not return."""
        libc["__cxa_atexit"](libc[function_name], ctypes.c_void_p(argument), None)

    _set_native_exit_code = partial(register_exit_handler, "_exit")
    _set_native_exit_code(ERROR)
    if output is not None:
        libc.strdup.restype = ctypes.c_void_p
        register_exit_handler("fflush", 0)
        register_exit_handler("puts", libc.strdup(output.encode()))


def _is_started_for_command() -> bool:
    """Whether `sys.argv` holds the interpreter's own arguments, and not those that a host program has set."""
    arguments = sys.argv[1:]
    return bool(arguments) and sys.orig_argv[-len(arguments) :] == arguments


def _restart_in_utf8_mode() -> None:
    """With ASCII as the file system encoding, non-ASCII arguments and paths are unusable."""
    if sys.getfilesystemencoding() != "ascii" or os.environ.get("PYTHONUTF8") == "1":
        return
    if _is_started_for_command():
        environment = {"PYTHONIOENCODING": "ascii", **os.environ, "PYTHONUTF8": "1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
