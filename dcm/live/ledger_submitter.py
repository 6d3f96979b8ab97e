"""An aggregator's access to the ledger, on a separate thread so that it delays no round."""

import logging
import threading
import time
from collections import deque
from typing import override

from dcm.consensus.roster import Registration
from dcm.live.deposit_monitor import DepositMonitor
from dcm.runs.evidence import EvidenceLog
from dcm.runs.ledger import ChainError, LedgerConnection

POLL_INTERVAL = 0.5
"""Seconds between two queries of the ledger."""
FAILOVER_DELAY = 3.0
"""The aggregator of group g submits once the ledger has lacked a round for (g − 1) times these seconds."""
LEDGER_TIMEOUT = 30.0
"""Seconds without progress of the ledger, beyond the failover delay, after which a finished run proceeds."""
REGISTRATION_OVERLAP = 30
"""Each poll reads the blocks of this many earlier polls again: a node that lags omits logs silently."""

_logger = logging.getLogger("dcm")


class LedgerSubmitter(threading.Thread):
    """Submits the rounds of `evidence` that the ledger lacks, and fetches the registrations for `group`."""

    def __init__(
        self,
        ledger: LedgerConnection,
        group: int,
        evidence: EvidenceLog,
        deposit_monitor: DepositMonitor | None = None,
    ) -> None:
        super().__init__(name="dcm-ledger-submitter", daemon=True)
        self.registrations: deque[Registration] = deque()
        """A queue for the aggregator. Without deposits, it is refilled only when it is empty."""
        self.is_missing_final_record = False
        """Whether the ledger has the final record, and `evidence` does not."""
        self._ledger = ledger
        self._group = group
        self._evidence = evidence
        self.ledger_round_count = self._completed_round_count = 0
        self._deposit_monitor = deposit_monitor
        self._registration_cursors = deque([0], REGISTRATION_OVERLAP)
        self._recent_registrations: set[Registration] = set()
        self._last_progress_time = time.monotonic()
        self._stop_requested = threading.Event()

    @override
    def run(self) -> None:
        while not self._stop_requested.wait(POLL_INTERVAL):
            for task in (self._submit_missing_rounds, self._fetch_registrations):
                try:
                    if not self._stop_requested.is_set():
                        task()
                except ChainError as error:
                    _logger.warning("a request to the chain failed and will be retried: %s", error)

    def is_settled(self) -> bool:
        """Whether the ledger has every round and report, or has accepted no round for too long."""
        timeout = (self._group - 1) * FAILOVER_DELAY + LEDGER_TIMEOUT
        has_timed_out = time.monotonic() - self._last_progress_time > timeout
        return self._completed_round_count >= len(self._evidence) or has_timed_out

    def request_stop(self) -> None:
        self._stop_requested.set()

    def _submit_missing_rounds(self) -> None:
        client = self._ledger.client
        certified_count, ledger_count, now = len(self._evidence), client.rounds(), time.monotonic()
        is_complete = ledger_count >= certified_count and not self._ledger.find_unreported_signers(
            ledger_count
        )
        if ledger_count > self.ledger_round_count or is_complete:
            self._last_progress_time = now  # another aggregator is submitting, or nothing is pending
        self.ledger_round_count = ledger_count
        self.is_missing_final_record = ledger_count > certified_count and client.is_finished()
        if not is_complete and now - self._last_progress_time >= (self._group - 1) * FAILOVER_DELAY:
            self._ledger.submit_rounds(ledger_count, certified_count, self._evidence.read_decision)
            self._ledger.report_equivocations(certified_count)
            self.ledger_round_count, is_complete = certified_count, True
        self._completed_round_count = certified_count if is_complete else 0

    def _fetch_registrations(self) -> None:
        if self.registrations and not self._deposit_monitor:
            return
        events, cursor = self._ledger.client.get_new_registrations(self._registration_cursors[0])
        self._registration_cursors.append(cursor)
        registrations = [
            Registration(event.group, event.public_key, event.account, event.proof)
            for event in events
            if event.group == self._group
        ]
        new_registrations = [entry for entry in registrations if entry not in self._recent_registrations]
        self._recent_registrations = set(registrations)
        if self._deposit_monitor:
            self._deposit_monitor.add_registrations(new_registrations)
            new_registrations = self._deposit_monitor.poll_deposits()
        self.registrations += new_registrations
