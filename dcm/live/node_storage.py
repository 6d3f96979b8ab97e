"""A live node's state directory. Its files keep a restarted node from signing conflicting messages."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from dcm.errors import InputError, ProtocolViolation
from dcm.live.journal import Journal
from dcm.messages.keys import PublicKey, keccak
from dcm.runs.genesis_config import GenesisConfig
from dcm.scenarios.site_files import read_salt, write_salt
from dcm.storage.frame_log import FrameWriter
from dcm.storage.run_directory import AuditFinding
from dcm.workload.private_data import SALT_SIZE

EVIDENCE_FILE = "rounds.bin"
"""An aggregator's certified rounds, in the format of a run directory."""
JOURNAL_FILE = "journal.bin"
"""What an aggregator has signed in the current round, or what a worker has received."""
ADMISSION_FILE = "admission.bin"
"""The name and group of a worker that has joined, for a restart without the chain."""
SALT_FILE = "site.salt"
"""The secret from which a site derives its commitment and its masks."""


def get_state_root(key_path: Path, state: str | Path | None) -> Path:
    return Path(state) if state else key_path.with_name(f"{key_path.name}.state")


def get_state_directory(state_root: Path, genesis_config: GenesisConfig, public_key: PublicKey) -> Path:
    """The name depends on the genesis and the key, so that several nodes and runs can share one `--state`.

    The genesis covers the scenario and every founder's key. So if the directory exists, an earlier start has
    verified those against the chain.
    """
    return state_root / f"{genesis_config.genesis.hex()[:32]}-{keccak(public_key.data).hex()[:8]}"


@contextmanager
def convert_state_errors(path: Path) -> Iterator[None]:
    """Raise InputError if the content of the state file `path` is invalid."""
    try:
        yield
    except (AuditFinding, ProtocolViolation) as error:
        raise InputError(
            f"the state file {path} is corrupt: {error.detail}. Without it, this key could sign conflicting "
            "messages, so continue with a new key: see dcm consortium replace for an aggregator, and "
            "dcm node --join for a worker"
        ) from None


class NodeStorage:
    """A directory that is locked by one process. Volatile storage survives a crash, but not a power loss."""

    def __init__(self, path: Path, *, is_volatile: bool) -> None:
        self.path = path
        self._is_volatile = is_volatile
        self._resources = ExitStack()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._descriptor = os.open(path, os.O_RDONLY)
        self._resources.callback(os.close, self._descriptor)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise InputError(f"this node is already running: another process has locked {path}") from None

    def load_salt(self) -> bytes:
        """Return the site's salt. The first call creates it, and syncs it even if the storage is volatile."""
        path = self.path / SALT_FILE
        if not path.exists():
            temporary_path = path.with_suffix(".tmp")  # a kill must not leave a partial salt
            temporary_path.unlink(missing_ok=True)
            write_salt(temporary_path, secrets.token_bytes(SALT_SIZE))
            temporary_path.rename(path)
            os.fsync(self._descriptor)
        return read_salt(path)

    def open_file(self, file_name: str) -> BinaryIO:
        """Open or create a file for reading and unbuffered appending. `close` closes it."""
        file = self._resources.enter_context((self.path / file_name).open("a+b", buffering=0))
        if not self._is_volatile:
            os.fsync(self._descriptor)  # makes the directory entry durable
        return file

    def open_journal(self, file_name: str = JOURNAL_FILE) -> Journal:
        with convert_state_errors(self.path / file_name):
            return Journal(self.open_file(file_name))

    def sync_log(self, log: FrameWriter) -> None:
        """Wait until `log` is durable, unless the storage is volatile."""
        if not self._is_volatile:
            log.sync()

    def close(self) -> None:
        self._resources.close()
