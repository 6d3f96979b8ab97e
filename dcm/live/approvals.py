"""An operator's approvals of replacements: one file for each, in the state directory of its aggregator."""

import logging
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from dcm.consensus.quorum import Committee
from dcm.consensus.succession import Approval
from dcm.errors import InputError, ProtocolViolation
from dcm.live.consortium_config import validate_endpoint
from dcm.live.key_files import parse_identity
from dcm.messages.keys import Secp256k1Scheme
from dcm.messages.serialization import Count, WireStruct, decode, encode
from dcm.messages.transport_keys import verify_binding
from dcm.network.transport import Peer
from dcm.scenarios.loading import read_file
from dcm.storage.atomic_files import write_atomically

APPROVALS_DIRECTORY = "approvals"
POLL_INTERVAL = 0.5
MAX_APPROVAL_FILE_BYTES = 2**20

_logger = logging.getLogger("dcm")


class _SuccessorDetails(WireStruct, frozen=True):
    endpoint: str
    binding: bytes


class ApprovalFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    node: str
    public_key: str
    """The successor's identity."""
    endpoint: str
    first_round: Count = 0

    def to_approval(self) -> Approval:
        """Raises InputError. Approvals count together only if their bytes are equal."""
        key, binding = parse_identity(f"the successor of {self.node}", self.public_key, Secp256k1Scheme())
        validate_endpoint(f"the successor of {self.node}", self.endpoint)
        return Approval(self.node, key.data, encode(_SuccessorDetails(self.endpoint.lower(), binding)))

    def write(self, state_directory: Path) -> Path:
        """Replace any earlier approval for the same aggregator."""
        path = state_directory / APPROVALS_DIRECTORY / f"{self.node}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, msgspec.json.encode(self) + b"\n")
        return path


def find_successor_peer(committee: Committee, name: str) -> Peer | None:
    """Return None unless a record has appointed `name`, with a valid endpoint and transport key."""
    if name in committee.details:
        with suppress(InputError, ProtocolViolation):
            details = decode(committee.details[name], _SuccessorDetails)
            validate_endpoint(name, details.endpoint)
            key = verify_binding(committee.served_keys[name], details.binding)
            return Peer(key.transport_key, details.endpoint)
    return None


class ApprovalReader:
    """Follows the approval files of a running aggregator. An invalid file is logged once, and ignored."""

    def __init__(self, state_directory: Path) -> None:
        self._directory = state_directory / APPROVALS_DIRECTORY
        self._next_poll_time = 0.0
        self._approvals: list[tuple[int, Approval]] = []
        self._logged_errors: set[str] = set()

    def get_approvals(self, round_number: int) -> list[Approval]:
        if (now := time.monotonic()) >= self._next_poll_time:
            self._next_poll_time = now + POLL_INTERVAL
            self._read_files()
        return [approval for first_round, approval in self._approvals if first_round <= round_number]

    def _read_files(self) -> None:
        self._approvals = []
        for path in self._directory.glob("*.json"):
            try:
                content = msgspec.json.decode(read_file(path, MAX_APPROVAL_FILE_BYTES), type=ApprovalFile)
                # A copy would remain in effect after its original was corrected or deleted.
                if path.stem != content.node:
                    raise InputError(f"its name does not match its node, {content.node!r:.100}")
                self._approvals.append((content.first_round, content.to_approval()))
            except (ValueError, msgspec.DecodeError) as error:
                if (message := f"{path} is ignored: {error}") not in self._logged_errors:
                    self._logged_errors.add(message)
                    _logger.warning("%s", message)
