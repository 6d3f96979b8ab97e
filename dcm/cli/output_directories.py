"""The default run directory, runs/NAME-N."""

import fcntl
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

from dcm.cli.interrupts import call_on_interrupt
from dcm.errors import InputError

RUNS_DIRECTORY = Path("runs")


@contextmanager
def reserve_output_directory(requested_directory: Path | None, scenario_name: str) -> Iterator[Path]:
    """Yield `requested_directory`, or else a path that is unused and that no other process will choose.

    A run directory appears only after the deployment, so until then a lock file reserves its name.
    """
    if requested_directory is not None:
        yield requested_directory
        return
    encoding = sys.getfilesystemencoding()
    encodable_name = scenario_name.encode(encoding, "replace").decode(encoding)
    stem = re.sub(r"[^\w-]+", "-", encodable_name).strip("-")[:50] or "run"
    for number in count(1):
        path = RUNS_DIRECTORY / f"{stem}-{number}"
        lock_path = path.with_name(f".{path.name}.lock")
        remove_lock_file = partial(_remove_file, lock_path)
        if os.path.lexists(path):
            remove_lock_file()  # a killed process leaves it behind
        elif (descriptor := _try_lock_file(lock_path)) is not None:
            try:
                if not os.path.lexists(path):
                    with call_on_interrupt(remove_lock_file):
                        yield path
                    return
            finally:
                remove_lock_file()
                os.close(descriptor)


def _try_lock_file(path: Path) -> int | None:
    """Return the locked descriptor, or None if another process holds the lock or has removed the file."""
    try:
        path.parent.mkdir(exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    except OSError as error:
        raise InputError(f"cannot write to {path.parent}: {error.strerror}: set --out") from None
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None


def _remove_file(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
