"""An aggregator's view of which workers of its group are backed by a deposit."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice

from dcm.consensus.roster import Registration
from dcm.consensus.round import Round
from dcm.errors import ProtocolViolation
from dcm.messages.keys import keccak
from dcm.runs.ledger import LedgerClient, StakeTerms
from dcm.runs.stake import DepositStatus, get_deposit

MAX_QUERIES_PER_POLL = 8


class DepositMonitor:
    """Tracks the deposits of a group's valid registrations. `is_backed` may be called from any thread.

    A key is backed while an account that the key itself named has an active deposit for it, so the exit of an
    account that copied the key has no effect. Each query that finds such a deposit grants a lease of half the
    exit delay. An aggregator that cannot reach the chain thus excludes a worker before it could withdraw.
    """

    def __init__(
        self,
        client: LedgerClient,
        first_round: Round,
        group: int,
        stake: StakeTerms,
        get_time: Callable[[], float] = time.time,  # unlike time.monotonic, it counts a suspension
    ) -> None:
        self._client = client
        self._first_round = first_round
        self._group = group
        self._get_time = get_time
        self._lease_duration = stake.exit_delay / 2
        self._founder_keys = {key.data for key in first_round.roster.keys.values()}
        self._known_deposits: set[tuple[bytes, bytes]] = set()
        self._query_queue: deque[Registration] = deque()
        self._lease_ends: dict[bytes, dict[bytes, float]] = {}
        """By public key and account. An inner dict is replaced, never modified: other threads iterate it."""

    def is_backed(self, public_key: bytes) -> bool:
        """Whether the worker may take part. Founders need no deposit."""
        if public_key in self._founder_keys:
            return True
        return max(self._lease_ends.get(public_key, {}).values(), default=0.0) > self._get_time()

    def add_registrations(self, registrations: Iterable[Registration]) -> None:
        """Track the registrations for this group that their keys signed. Repeated ones are ignored."""
        domain, scheme = self._first_round.committee.codec.domain, self._first_round.scheme
        for registration in registrations:
            deposit_id = (registration.public_key, registration.account)
            is_relevant = registration.group == self._group and deposit_id[0] not in self._founder_keys
            if not is_relevant or deposit_id in self._known_deposits:
                continue
            try:
                registration.verify_key(domain, scheme)
            except ProtocolViolation:
                continue
            self._known_deposits.add(deposit_id)
            self._query_queue.append(registration)

    def poll_deposits(self) -> list[Registration]:
        """Query the next few deposits, and return the registrations whose keys have become backed.

        Raises ChainError, and then has no effect.
        """
        query_time = self._get_time()
        registrations = [*islice(self._query_queue, MAX_QUERIES_PER_POLL)]
        statuses = [
            get_deposit(self._client, keccak(registration.public_key), registration.account).status
            for registration in registrations
        ]
        newly_backed = []
        for status in statuses:
            registration = self._query_queue.popleft()
            public_key, is_active = registration.public_key, status is DepositStatus.ACTIVE
            if is_active and not self.is_backed(public_key):
                newly_backed.append(registration)
            lease_end = query_time + self._lease_duration if is_active else 0.0
            other_leases = self._lease_ends.get(public_key, {})
            self._lease_ends[public_key] = other_leases | {registration.account: lease_end}
            # A node that lags can report no deposit. Every other inactive status is permanent.
            if is_active or status is DepositStatus.NONE:
                self._query_queue.append(registration)
        return newly_backed
