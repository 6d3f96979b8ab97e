"""The latest committee, for a node that has not received the records that appointed it."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, override

from dcm.consensus.quorum import Committee
from dcm.messages.serialization import decode, encode
from dcm.runs.ledger import ChainError, LedgerClient, get_current_aggregators, get_replacements
from dcm.storage.atomic_files import write_atomically

CHAIN_POLL_INTERVAL = 10.0
FILE_POLL_INTERVAL = 0.5
REPLACEMENTS_FILE = "replacements.bin"
"""A substitute for the chain: in a state directory, or beside the roster of `dcm up` without JSON-RPC."""

_ReplacementsByRound = dict[int, Sequence[tuple[int, bytes, bytes]]]

_logger = logging.getLogger("dcm")


class LedgerState(NamedTuple):
    committee: Committee
    is_finished: bool = False


class CommitteeMonitor(threading.Thread):
    """Polls `read_state(committee)` on its own thread, so that an outage of the chain delays no round.

    `state` only decides which connections a node opens and accepts. Votes count by the certified records.
    """

    def __init__(
        self, committee: Committee, read_state: Callable[[Committee], LedgerState], poll_interval: float
    ) -> None:
        super().__init__(name="dcm-committee-monitor", daemon=True)
        self.state = LedgerState(committee)
        self._read_state = read_state
        self._poll_interval = poll_interval
        self._is_stop_requested = False
        self._update_requested = threading.Event()

    def update_state(self) -> None:
        try:
            self.state = self._read_state(self.state.committee)
        except ChainError as error:
            if not self._is_stop_requested:
                _logger.warning("a request to the chain failed and will be retried: %s", error)

    @override
    def run(self) -> None:
        while True:
            self._update_requested.wait(self._poll_interval)
            self._update_requested.clear()
            if self._is_stop_requested:
                return
            self.update_state()

    def request_update(self) -> None:
        self._update_requested.set()

    def request_stop(self) -> None:
        self._is_stop_requested = True
        self._update_requested.set()


def create_file_monitor(founding_committee: Committee, path: Path) -> CommitteeMonitor:
    monitor = CommitteeMonitor(founding_committee, partial(read_file_state, path), FILE_POLL_INTERVAL)
    monitor.update_state()
    return monitor


def read_chain_state(client: LedgerClient, committee: Committee) -> LedgerState:
    """The logs are scanned only if the chain has an aggregator that `committee` lacks."""
    is_finished = client.is_finished()
    if set(get_current_aggregators(client)) - {key.data for key in committee.served_keys.values()}:
        latest = _apply_replacements(committee.epochs[0], dict(get_replacements(client)))
        committee = select_latest_committee(committee, latest)
    return LedgerState(committee, is_finished)


def read_file_state(path: Path, committee: Committee) -> LedgerState:
    if path.exists():
        replacements = decode(path.read_bytes(), _ReplacementsByRound)
        if len(replacements) >= len(committee.epochs):
            committee = _apply_replacements(committee.epochs[0], replacements)
    return LedgerState(committee)


def write_file_state(path: Path, committee: Committee) -> None:
    write_atomically(path, encode(committee.replacements))


def select_latest_committee(*committees: Committee) -> Committee:
    return max(committees, key=lambda committee: committee.first_round)


def _apply_replacements(committee: Committee, replacements: _ReplacementsByRound) -> Committee:
    for round_number in sorted(replacements):
        committee = committee.apply_replacements(replacements[round_number], round_number)
    return committee
