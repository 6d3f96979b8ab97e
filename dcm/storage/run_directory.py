"""The files of a run directory, and safe access to a directory from an untrusted source."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from dcm.errors import InputError, ProtocolViolation

CURRENT_FORMAT = 2
"""The format that is written. Every earlier one can be read."""

SCENARIO_FILE = "scenario.toml"
SUMMARY_FILE = "summary.json"
ROUNDS_FILE = "rounds.csv"
NODES_FILE = "nodes.csv"
LEDGER_DIRECTORY = "ledger"
EVIDENCE_DIRECTORY = "evidence"
GENESIS_CONFIG_FILE = "evidence/charter.bin"
EVIDENCE_FILE = "evidence/rounds.bin"
MIN_COMPRESSED_SIZE = 2**16
"""An entry of the evidence with at least this many bytes is compressed."""


class AuditFinding(Exception):
    """A defect of a run directory, with its location. The attributes are the keys of `dcm audit --json`."""

    def __init__(
        self, file: str, rule: str, detail: str, round: int | None = None, signer: str | None = None
    ) -> None:
        super().__init__(file, rule, detail, round, signer)
        self.file = file
        self.rule = rule
        self.detail = detail
        self.round = round
        self.signer = signer

    def __str__(self) -> str:
        round_text = "" if self.round is None else f", round {self.round}"
        signer_text = "" if self.signer is None else f", signer {self.signer}"
        return f"{self.file}{round_text}{signer_text}, rule {self.rule}: {self.detail}"


@contextmanager
def attribute_violations(file_name: str, round_number: int | None = None) -> Iterator[None]:
    """Convert a ProtocolViolation into an AuditFinding for this file and round."""
    try:
        yield
    except ProtocolViolation as error:
        raise AuditFinding(file_name, error.rule, error.detail, round_number, error.signer) from None


def is_run_directory(path: Path) -> bool:
    return any(os.path.lexists(path / name) for name in (SUMMARY_FILE, GENESIS_CONFIG_FILE))


class RunDirectory:
    """Opens only regular files inside the directory: no symbolic link, device, or path that leaves it."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not is_run_directory(self.path):
            raise InputError(f"{path} is not a run directory: it has no {SUMMARY_FILE}")

    def has_file(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def open_file(self, name: str) -> BufferedReader:
        return self._resolve_path(name, stat.S_IFREG).open("rb")

    def read_file(self, name: str, max_bytes: int) -> bytes:
        with self.open_file(name) as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise AuditFinding(name, "size", f"it is larger than {max_bytes} bytes")
            return file.read()

    def hash_file(self, name: str) -> str:
        with self.open_file(name) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def list_files(self, subdirectory: str) -> list[str]:
        """The files in `subdirectory`, except the hidden ones that file managers create."""
        names = [
            f"{subdirectory}/{path.name}"
            for path in self._resolve_path(subdirectory, stat.S_IFDIR).iterdir()
            if not path.name.startswith(".")
        ]
        for name in names:
            self._resolve_path(name, stat.S_IFREG)
        return sorted(names)

    def _resolve_path(self, name: str, expected_type: int) -> Path:
        path, parts = self.path, name.split("/")
        if any(part in ("", ".", "..") or "\0" in part for part in parts):
            raise AuditFinding(name, "path", "the path leaves the directory")
        for depth, part in enumerate(parts, 1):
            path /= part
            try:
                file_type = stat.S_IFMT(path.lstat().st_mode)
            except FileNotFoundError:
                raise AuditFinding(name, "missing", "it is missing") from None
            except OSError as error:
                if error.errno != errno.ENAMETOOLONG:
                    raise  # a file that this process can't read says nothing about the run
                raise AuditFinding(name, "path", "its name is too long") from None
            if file_type != (expected_type if depth == len(parts) else stat.S_IFDIR):
                raise AuditFinding(name, "path", f"{part} is a link, or has the wrong file type")
        return path
