"""The aggregator node: it requests its workers' results, reports them, collects its peers' reports and votes.

In a fault-free round no timer fires. Otherwise each tick retransmits this round's messages and requests the
missing ones; a peer that is in a later round responds with the certified records.

A successor starts at round 0, and only fetches records until one of them appoints it. A retired aggregator
only serves the records that it has.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from dcm.consensus.backoff import get_retransmission_interval
from dcm.consensus.catch_up import CatchUpServer, FetchRequest, read_fetched_decisions
from dcm.consensus.collector import ResultCollector
from dcm.consensus.computation import ValidationStage
from dcm.consensus.fault_detector import FaultDetector
from dcm.consensus.node_names import get_founder_name
from dcm.consensus.quorum import Committee
from dcm.consensus.record import Decision, Proposal
from dcm.consensus.replica import DurableReplicaState, Replica
from dcm.consensus.report import MAX_APPROVALS
from dcm.consensus.roster import Registration
from dcm.consensus.round import Round, RoundResult
from dcm.consensus.size_limits import SMALL_MESSAGE_SIZE, get_size_limit
from dcm.consensus.succession import Approval
from dcm.consensus.work_requests import WorkRequestEncoder
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import (
    ENCODED_VOTE_PHASES,
    Message,
    MessageKind,
    SignedMessage,
    decode_unverified,
)
from dcm.messages.keys import PublicKey
from dcm.messages.node import Action, Publish, Send, SetTimer
from dcm.messages.serialization import Count, WireStruct, encode, encode_with_optional_tail

RESULT_TIMEOUT_TICKS = 5
REPORT_TIMEOUT_TICKS = 9
"""Both timeouts count from the start of the round, or in a stream from the arrival of its sample."""


class CertifiedRound(NamedTuple):
    """What an aggregator publishes at the end of each round."""

    decision: Decision
    result: RoundResult


class DurableRoundState(WireStruct, frozen=True):
    """What an aggregator has signed in a round. A live node stores this before it sends any of it."""

    round_number: Count
    sent_messages: tuple[tuple[MessageKind, bytes], ...]
    replica_state: DurableReplicaState


class Aggregator:
    """An honest aggregator. `read_decision(round_number)` returns a decision that it has published.

    After a restart, `last_certified` is the last round that it published, and `durable_state` is the last
    state that its driver stored.
    """

    def __init__(
        self,
        name: str,
        current_round: Round,
        read_decision: Callable[[int], Decision],
        last_certified: CertifiedRound | None = None,
        durable_state: DurableRoundState | None = None,
    ) -> None:
        self.name = name
        self.round = current_round
        committee = current_round.committee
        self.collector = ResultCollector(committee.served_groups[get_founder_name(name)], current_round)
        self.approvals: Sequence[Approval] = ()
        """The replacements that this node's operator approves. Its reports carry the applicable ones."""
        self.reports: dict[str, SignedMessage] = {}
        """Each aggregator's first report of this round, if it is valid."""
        self.rejected_reports: dict[str, ProtocolViolation] = {}
        self._catch_up_server = CatchUpServer(name, read_decision)
        self._fault_detector = FaultDetector(name, current_round)
        self.contacts: Mapping[str, PublicKey] = {}
        """The aggregators of later epochs from which this node also fetches records."""
        self._work_requests = WorkRequestEncoder(map(read_decision, committee.retirement_rounds.values()))
        if last_certified:
            self._work_requests.set_last_record(last_certified.decision, last_certified.result.annex)
        self._actions: list[Action] = []
        self._restored_state = durable_state
        self._latest_rounds = dict.fromkeys(current_round.committee.names, current_round.number)
        """By aggregator, the highest round of its messages, capped at the next round."""
        self._next_round_messages: dict[tuple[str, MessageKind], SignedMessage] = {}

    @property
    def committee(self) -> Committee:
        return self.round.committee

    @property
    def peers(self) -> list[str]:
        return [name for name in self.round.committee.names if name != self.name]

    @property
    def keys(self) -> Mapping[str, PublicKey]:
        return {**self.contacts, **self.round.keys} if self.contacts else self.round.keys

    @property
    def is_member(self) -> bool:
        return self.name in self.round.committee.groups

    @property
    def is_retired(self) -> bool:
        return self.name in self.round.committee.retirement_rounds

    @property
    def durable_state(self) -> DurableRoundState:
        sent_messages = tuple((kind, message.payload) for kind, message in self._sent_messages.items())
        return DurableRoundState(self.round.number, sent_messages, self.replica.durable_state)

    @property
    def is_acknowledged(self) -> bool:
        """Whether every peer has acknowledged the final record, or the record that retired this node."""
        return not self._needs_records and self._catch_up_server.have_reached(self.peers, self.round.number)

    @property
    def is_waiting_for_sample(self) -> bool:
        """Whether this is a stream's round without a sample, and the stream's timeout has not passed."""
        return False

    @property
    def _is_idle(self) -> bool:
        """Whether the round's timeouts have not started, so that the next tick may be far away."""
        return False

    @property
    def _needs_records(self) -> bool:
        return not (self.round.computation.is_finished or self.is_retired)

    def describe_quorum_failure(self) -> str:
        """Explain why the current round has no certificate, from the messages that this node received."""
        if not self.is_member:
            return f"{self.name} is not in the committee of round {self.round.number}"
        missing_reports = self._get_missing_reports()
        causes = [f"received no report from {', '.join(missing_reports)}"] if missing_reports else []
        causes += [
            f"rejected the report of {name} ({error})" for name, error in self.rejected_reports.items()
        ]
        cause = " and ".join(causes) or f"received too few matching votes, up to view {self.replica.view}"
        return (
            f"no quorum in round {self.round.number}: {self.committee.quorum_size} aggregators must agree, "
            f"and {self.name} {cause}. {self.committee.fault_tolerance_note}"
        )

    def add_registration(self, registration: Registration) -> None:
        """Queue a registration from the ledger. An invalid one is ignored: any account can submit one."""
        with suppress(ProtocolViolation):
            self.collector.add_registration(registration)

    def add_contacts(self, keys: Mapping[str, PublicKey]) -> None:
        """Also fetch records from these aggregators of later epochs. They are not trusted."""
        known_keys = self.committee.served_keys
        self.contacts = {
            name: key
            for name, key in {**self.contacts, **keys}.items()
            if name not in known_keys and name != self.name
        }

    def start(self) -> Sequence[Action]:
        self._begin_round()
        return self._drain_actions()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        self._process_message(message)
        return self._drain_actions() if self._actions else ()

    def tick(self) -> Sequence[Action]:
        if not self._needs_records:
            return ()
        self._tick_count += 1
        if self.is_member and MessageKind.REPORT not in self._sent_messages:
            self._send_work_request(sorted(self.collector.awaited_workers))
        self._retransmit_messages()
        if self.is_member:
            self._relay_disputed_votes()
            self.replica.tick()
            self._advance_state()
        self._actions.append(SetTimer(get_retransmission_interval(self._tick_count)))
        return self._drain_actions()

    def _drain_actions(self) -> Sequence[Action]:
        actions, self._actions = self._actions, []
        return actions

    def _begin_round(self) -> None:
        current_round = self.round
        self.reports, self.rejected_reports = {}, {}
        self._sent_messages: dict[MessageKind, Message] = {}
        self._candidate_result: RoundResult | None = None
        self._tick_count = 0
        self._has_fetched = False
        self._latest_rounds[self.name] = current_round.number
        self.replica = Replica(
            current_round.committee,
            self.name,
            current_round.number,
            self._broadcast_message,
            self._build_proposal,
            self._validate_proposal,
        )
        workers = current_round.roster.active.get(self.collector.group, ())
        if current_round.computation.is_finished:
            self._send_work_request(workers, MessageKind.CLOSE)
            self._send_fetch_request(self.peers)  # a FETCH after the final record acknowledges that record
            return
        if self.is_retired:
            self._send_work_request(workers)  # its handover directs the workers to the successor
            return
        if not self.is_member:
            self._send_fetch_request([*self.peers, *self.contacts])
            self._actions.append(SetTimer(1))
            return
        self.collector.begin_round(current_round)
        self._start_work(workers)
        self._relay_disputed_votes()
        self._fault_detector.begin_round(current_round)
        if self._restored_state and self._restored_state.round_number == current_round.number:
            self._restore_state(self._restored_state)
        self._actions.append(SetTimer(1))
        self._advance_state()
        buffered_messages, self._next_round_messages = self._next_round_messages, {}
        for message in buffered_messages.values():
            self._process_message(message)

    def _start_work(self, workers: Sequence[str]) -> None:
        self._send_work_request(workers)

    def _restore_state(self, state: DurableRoundState) -> None:
        self.replica.restore_state(state.replica_state)
        for kind, payload in state.sent_messages:
            self._broadcast_message(Message(kind, state.round_number, self.name, payload))

    def _send_work_request(self, recipients: Sequence[str], kind: MessageKind = MessageKind.CALL) -> None:
        if recipients:
            payload = self._work_requests.encode(self.collector.sample)
            self._actions.append(Send(recipients, Message(kind, self.round.number, self.name, payload)))

    def _retransmit_messages(self) -> None:
        peers = self.peers
        self._actions += [Send(peers, message) for message in self._sent_messages.values()]
        self._send_fetch_request([*peers, *self.contacts])

    def _broadcast_message(self, message: Message) -> None:
        self._sent_messages[message.kind] = message
        self._actions.append(Send(self.round.committee.names, message))

    def _relay_disputed_votes(self) -> None:
        for message in self._fault_detector.create_relays():
            self._actions.append(Send(self.peers, message))

    def _send_fetch_request(self, peers: Sequence[str]) -> None:
        self._has_fetched = True
        payload = encode(FetchRequest(tuple(self._get_awaited_reports())))
        self._actions.append(Send(peers, Message(MessageKind.FETCH, self.round.number, self.name, payload)))

    def _get_missing_reports(self) -> list[str]:
        names = self.round.committee.names
        return [name for name in names if name not in self.reports and name not in self.rejected_reports]

    def _get_awaited_reports(self) -> list[str]:
        """Return the aggregators to wait for: not those in backoff, or silent since before the last round."""
        round_number, backoff = self.round.number, self.collector.backoff
        return [
            name
            for name in self._get_missing_reports()
            if self._latest_rounds.get(name, -1) >= round_number - 1
            and backoff.should_wait_for(name, round_number)
        ]

    def _process_message(self, message: SignedMessage) -> None:
        kind, size, committee = message.kind, len(message.raw), self.round.committee
        try:
            if kind is MessageKind.RESULT:
                self.collector.add_result(message)
            elif size > SMALL_MESSAGE_SIZE and size > get_size_limit(self.round, kind):
                return
            elif kind is MessageKind.SAMPLE:
                self._on_sample(message)
            elif not (self.name in committee.groups and committee.get_voting_key(message.sender)):
                self._process_catch_up_message(message)
            elif kind is MessageKind.RELAY:
                self._fault_detector.add_relayed_votes(message)
                return
            else:
                self._process_member_message(message)
        except ProtocolViolation as error:
            if kind is MessageKind.REPORT:
                self.rejected_reports[message.sender] = error
                self._fault_detector.add_rejected_report(message)
        self._advance_state()

    def _process_catch_up_message(self, message: SignedMessage) -> None:
        """Process a message whose sender or recipient is outside the committee."""
        is_known = message.sender in self.committee.served_keys
        if message.kind is MessageKind.FETCH and is_known:
            self._actions += self._catch_up_server.serve_request(message, self.round, self.reports)
        elif message.kind is MessageKind.DECIDED and (is_known or message.sender in self.contacts):
            self._on_catch_up_response(message)

    def _process_member_message(self, message: SignedMessage) -> None:
        kind, sender, round_number = message.kind, message.sender, self.round.number
        if message.round > self._latest_rounds.get(sender, -1):
            self._latest_rounds[sender] = min(message.round, round_number + 1)
        if kind in ENCODED_VOTE_PHASES:
            self._fault_detector.add_vote(message)
        elif kind is MessageKind.REPORT:
            self._fault_detector.add_report(message)
        if kind is MessageKind.FETCH:
            self._actions += self._catch_up_server.serve_request(message, self.round, self.reports)
        elif self.round.computation.is_finished:
            return
        elif kind is MessageKind.DECIDED:
            self._on_catch_up_response(message)
        elif message.round == round_number + 1:
            self._next_round_messages[sender, kind] = message
            if self._is_idle:
                self._send_fetch_request([sender])
        elif message.round > round_number and (self._is_idle or not self._has_fetched):
            self._send_fetch_request([sender])
        elif message.round != round_number:
            return
        elif kind is not MessageKind.REPORT:
            self.replica.receive(message)
        elif sender not in self.reports and sender not in self.rejected_reports:
            self._accept_report(message)

    def _accept_report(self, report: SignedMessage) -> None:
        self.round.validate_report(report, ValidationStage.BUILD)
        self.reports[report.sender] = report

    def _on_catch_up_response(self, message: SignedMessage) -> None:
        start_round = self.round.number
        decisions, is_full = read_fetched_decisions(message, start_round)
        try:
            for decision in decisions:
                if self._needs_records:
                    self.round.verify_decision(decision)
                    self._apply_decision(decision)
        finally:
            if self.round.number > start_round:
                self._begin_round()
                if is_full and self.is_member:
                    self._send_fetch_request([message.sender])

    def _on_sample(self, sample: SignedMessage) -> None:
        """A run without a stream ignores a SAMPLE."""

    def _advance_state(self) -> None:
        """Perform the state transition whose precondition holds: decide, report or propose."""
        if self.replica.certificate:
            if decision := self.replica.decision:
                self._apply_decision(decision)
                self._begin_round()
                return
            if not self._has_fetched:
                self._send_fetch_request(self.peers)
        self._report_or_propose()

    def _report_or_propose(self) -> None:
        collector = self.collector
        if MessageKind.REPORT not in self._sent_messages:
            is_report_due = not collector.awaited_workers or self._tick_count >= RESULT_TIMEOUT_TICKS
            if is_report_due and self.is_member and not self.round.computation.is_finished:
                collector.backoff.record_timeouts(collector.awaited_workers, self.round.number)
                self._send_report()
        elif (
            self.replica.accepted is None
            and len(self.reports) >= self.round.committee.quorum_size
            and (self._tick_count >= REPORT_TIMEOUT_TICKS or not self._get_awaited_reports())
        ):
            collector.backoff.record_timeouts(self._get_awaited_reports(), self.round.number)
            self.replica.start_proposal()

    def _send_report(self) -> None:
        report = self.collector.build_report(self.collector.select_results())
        if (proof := self._fault_detector.select_proof()) or self.approvals:
            approvals = [approval for approval in self.approvals if approval.is_applicable(self.committee)]
            report = replace(
                report, approvals=tuple(sorted(approvals, key=encode)[:MAX_APPROVALS]), proof=proof
            )
        payload = encode_with_optional_tail(report)
        self._broadcast_message(Message(MessageKind.REPORT, self.round.number, self.name, payload))

    def _build_proposal(self) -> Proposal | None:
        committee = self.round.committee
        if len(self.reports) < committee.quorum_size:
            return None
        reports = [self.reports[name] for name in sorted(self.reports, key=committee.groups.__getitem__)]
        self._candidate_result = self.round.build_record(reports)
        return self._candidate_result.proposal

    def _validate_proposal(self, proposal: Proposal, is_new: bool) -> None:
        stage = ValidationStage.VOTE if is_new else None
        self._candidate_result = self.round.validate_proposal(proposal, stage)

    def _apply_decision(self, decision: Decision) -> None:
        round_result = self._candidate_result
        if not round_result or round_result.proposal != decision.proposal:
            round_result = self.round.validate_proposal(decision.proposal, None)
        self._work_requests.set_last_record(decision, round_result.annex)
        self._actions.append(Publish(CertifiedRound(decision, round_result)))
        received_reports = {report.raw for report in self.reports.values()}
        for raw_report in decision.proposal.reports:
            if raw_report not in received_reports:  # `round_result` has verified its signature
                self._fault_detector.add_report(decode_unverified(raw_report))
        previous_committee, self.round = self.committee, round_result.next_round
        if round_result.record.replaced:
            self._begin_epoch(decision, previous_committee)

    def _begin_epoch(self, decision: Decision, previous_committee: Committee) -> None:
        self._work_requests.add_handover(decision)
        self.add_contacts({})
        for name in self.committee.names:
            self._latest_rounds.setdefault(name, self.round.number - 1)  # the successor is awaited once
        if self.is_member:  # this FETCH acknowledges the record to the retired aggregator
            self._send_fetch_request(
                [name for name in previous_committee.names if name not in self.committee.groups]
            )
