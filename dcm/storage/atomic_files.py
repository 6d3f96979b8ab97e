"""Writing files and directories so that a killed process leaves no partial state."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dcm.errors import InputError


def check_does_not_exist(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists already, and a run is never overwritten: name another directory")


@contextmanager
def stage_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, and rename it to `path` on success. Open files move with it."""
    check_does_not_exist(path)
    staging_directory = path.parent / f".dcm-{secrets.token_hex(8)}"
    try:
        staging_directory.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{path} can't be created: {error.strerror}") from None
    try:
        _check_name_is_valid(path)
        yield staging_directory
        check_does_not_exist(path)
        staging_directory.rename(path)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _check_name_is_valid(path: Path) -> None:
    """Fail before the work is done if the final rename would, as for a name that is too long."""
    try:
        path.lstat()
    except FileNotFoundError:
        pass
    except OSError as error:
        raise InputError(f"{path} can't be created: {error.strerror}") from None


def write_all(file: BinaryIO, data: bytes) -> None:
    """Write all of `data` to an unbuffered file, so that it survives this process.

    After an error such as a full disk, the part that was written is removed: a partial number is a wrong one.
    """
    remaining = memoryview(data)
    try:
        while remaining:
            remaining = remaining[file.write(remaining) :]
    except OSError:
        with suppress(OSError):
            file.seek(file.truncate(file.tell() - (len(data) - len(remaining))))
        raise


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file at `path`, which is either unchanged or complete at any moment."""
    temporary_path = path.with_name(f".{path.name}.tmp")
    try:
        temporary_path.unlink(missing_ok=True)  # in an untrusted directory it may be a symbolic link
        with temporary_path.open("xb") as file:
            file.write(data)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
