"""Collects what an aggregator reports for its group: results, proofs of equivocation, and join requests."""

from collections.abc import Callable, Sequence
from itertools import islice

from dcm.consensus.backoff import TimeoutBackoff
from dcm.consensus.report import MAX_CONFLICTS, MAX_JOINS, GroupReport
from dcm.consensus.roster import Registration
from dcm.consensus.round import Round
from dcm.consensus.stream import hash_sample
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import SignedMessage

MAX_PENDING_JOINS = 256
"""The maximum number of join requests that an aggregator queues."""


class ResultCollector:
    def __init__(self, group: int, current_round: Round) -> None:
        self.group = group
        self.round = current_round
        self.sample: SignedMessage | None = None
        """In a stream, the first valid SAMPLE of this round."""
        self.awaited_workers: set[str] = set()
        self.backoff = TimeoutBackoff()
        self.is_backed: Callable[[bytes], bool] | None = None
        """A local policy on public keys. If it is false, the key's results and join are omitted."""
        self._results: dict[str, SignedMessage] = {}
        self._previous_results: dict[str, SignedMessage] = {}
        self._conflicts: dict[str, tuple[bytes, bytes]] = {}
        self._joins: dict[bytes, Registration] = {}

    @property
    def is_full(self) -> bool:
        return len(self._joins) >= MAX_PENDING_JOINS

    def begin_round(self, current_round: Round) -> None:
        roster = current_round.roster
        self.round, self._previous_results, self._results = current_round, self._results, {}
        self.sample = None
        # A worker that is absent from the last record is awaited again once its result arrives, however late.
        self.awaited_workers = {
            name
            for name in roster.active.get(self.group, ())
            if (name in self._previous_results or name not in roster.absence_counts)
            and self.backoff.should_wait_for(name, current_round.number)
            and (not self.is_backed or self._is_worker_backed(name))
        }
        if self._conflicts:
            self._conflicts = {
                name: pair for name, pair in self._conflicts.items() if name not in roster.silenced
            }
        if self._joins:
            self._joins = {
                key: join
                for key, join in self._joins.items()
                if not roster.has_key(key) and self._is_key_backed(key)
            }

    def _is_key_backed(self, public_key: bytes) -> bool:
        return not self.is_backed or self.is_backed(public_key)

    def _is_worker_backed(self, name: str) -> bool:
        return not self.is_backed or self.is_backed(self.round.roster.keys[name].data)

    def add_registration(self, registration: Registration) -> None:
        """Queue a join request. Raises ProtocolViolation if the registered key did not sign it."""
        if registration.group == self.group and self.round.roster.is_open and not self.is_full:
            registration.verify_key(self.round.committee.codec.domain, self.round.scheme)
            self._joins.setdefault(registration.public_key, registration)

    def add_result(self, result: SignedMessage) -> None:
        self.round.validate_result(self.group, result)
        name, round_number = result.sender, self.round.number
        if result.round not in (round_number, round_number - 1):
            raise ProtocolViolation("replay", f"the result of {name} is for round {result.round}", name)
        is_current = result.round == round_number
        first_result = (self._results if is_current else self._previous_results).setdefault(name, result)
        if first_result is not result and self.round.are_conflicting_results(first_result, result):
            self._conflicts.setdefault(name, (first_result.raw, result.raw))
        if is_current:
            self.awaited_workers.discard(name)
        elif (
            name not in self._results
            and self.backoff.should_wait_for(name, round_number)
            and self._is_worker_backed(name)
        ):
            self.awaited_workers.add(name)

    def select_results(self) -> list[SignedMessage]:
        """Return this round's results, sorted by sender, if they have a seat and answer its sample."""
        roster, names = self.round.roster, sorted(self._results)
        if self.round.committee.stream:
            digest = self.sample and self.sample.payload and hash_sample(self.sample.payload)
            names = [name for name in names if digest and self._results[name].payload.startswith(digest)]
        if self.is_backed:
            names = list(filter(self._is_worker_backed, names))
        if not roster.can_seat(self.group, names):
            seated = set(roster.get_seated_workers(self.group))
            returning = [name for name in names if name not in seated][: roster.count_free_seats(self.group)]
            names = [name for name in names if name in seated or name in returning]
        return [self._results[name] for name in names]

    def build_report(self, results: Sequence[SignedMessage]) -> GroupReport:
        joins = []
        if self._joins and self.round.roster.count_free_seats(self.group) > 0:
            joins = [join for key, join in self._joins.items() if self._is_key_backed(key)]
        return GroupReport(
            tuple([result.raw for result in results]),
            self.round.compute_findings(self.group, results, self.sample.payload if self.sample else b""),
            tuple(islice(self._conflicts.values(), MAX_CONFLICTS)),
            tuple(joins[:MAX_JOINS]),
            sample=self.sample.raw if self.sample else b"",
        )
