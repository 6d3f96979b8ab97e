"""A stream's aggregator. A round's timeouts start when it has the sample, from the source or a peer."""

from collections.abc import Callable, Sequence
from typing import override

from dcm.consensus.aggregator import Aggregator, CertifiedRound, DurableRoundState
from dcm.consensus.record import Decision
from dcm.consensus.report import GroupReport
from dcm.consensus.round import Round
from dcm.consensus.sample_timer import SampleTimer
from dcm.consensus.stream import END_MARKER, SOURCE_NAME
from dcm.messages.envelope import Message, MessageKind, SignedMessage, decode_unverified
from dcm.messages.node import Action, Relay, Send, SetTimer
from dcm.messages.serialization import decode


def create_aggregator(
    name: str,
    current_round: Round,
    read_decision: Callable[[int], Decision],
    last_certified: CertifiedRound | None = None,
    durable_state: DurableRoundState | None = None,
    tick_seconds: float | None = None,
) -> Aggregator:
    """Return the honest aggregator of any run. `tick_seconds` converts a stream's timeout to ticks."""
    arguments = name, current_round, read_decision, last_certified, durable_state
    if current_round.committee.stream:
        return StreamAggregator(*arguments, tick_seconds)
    return Aggregator(*arguments)


class StreamAggregator(Aggregator):
    def __init__(
        self,
        name: str,
        current_round: Round,
        read_decision: Callable[[int], Decision],
        last_certified: CertifiedRound | None,
        durable_state: DurableRoundState | None,
        tick_seconds: float | None,
    ) -> None:
        super().__init__(name, current_round, read_decision, last_certified, durable_state)
        assert current_round.committee.stream
        self._terms = current_round.committee.stream
        self._tick_seconds = tick_seconds
        self._sample_timer: SampleTimer | None = None
        """It is set until the round's timeouts start."""

    @property
    @override
    def is_waiting_for_sample(self) -> bool:
        return self._sample_timer is not None and MessageKind.REPORT not in self._sent_messages

    @property
    @override
    def _is_idle(self) -> bool:
        return self._sample_timer is not None

    @override
    def describe_quorum_failure(self) -> str:
        if self.is_waiting_for_sample:
            return f"{self.name} has received no sample for round {self.round.number} from {SOURCE_NAME}"
        return super().describe_quorum_failure()

    @override
    def tick(self) -> Sequence[Action]:
        if self._sample_timer:
            self._wait_for_sample(self._sample_timer)
            return self._drain_actions()
        if sample := self.collector.sample:
            # Not earlier: in a fault-free round every peer has it from the source.
            self._actions.append(Relay([name for name in self.peers if name not in self.reports], sample))
        return super().tick()

    @override
    def _begin_round(self) -> None:
        self._sample_timer = self.collector.sample = None
        self._send_record_to_source()
        super()._begin_round()

    @override
    def _start_work(self, workers: Sequence[str]) -> None:
        self._sample_timer = SampleTimer(self._terms.timeout, self._tick_seconds)

    @override
    def _restore_state(self, state: DurableRoundState) -> None:
        super()._restore_state(state)
        report = self._sent_messages.get(MessageKind.REPORT)
        if report and (raw_sample := decode(report.payload, GroupReport).sample):
            self._accept_sample(decode_unverified(raw_sample))

    @override
    def _accept_report(self, report: SignedMessage) -> None:
        super()._accept_report(report)
        self._accept_sample(self.round.find_sample(report))

    @override
    def _on_sample(self, sample: SignedMessage) -> None:
        self._terms.validate_sample(sample, sample.round)
        round_number = self.round.number
        if sample.round < round_number or not self._needs_records:
            self._send_record_to_source()
        elif sample.round == round_number:
            self._accept_sample(sample)
        else:
            if sample.round == round_number + 1:
                self._next_round_messages.setdefault((SOURCE_NAME, sample.kind), sample)
            if self._is_idle:
                self._send_fetch_request(self.peers)

    @override
    def _report_or_propose(self) -> None:
        if self._is_idle:
            if self.is_waiting_for_sample or len(self.reports) < self.committee.quorum_size:
                return
            self._start_timeouts()  # a quorum has reported without a sample
        super()._report_or_propose()

    def _send_record_to_source(self) -> None:
        if self.round.number and (self.is_member or self.is_retired):
            kind = MessageKind.CLOSE if self.round.computation.is_finished else MessageKind.CALL
            message = Message(kind, self.round.number, self.name, self._work_requests.encode(None))
            self._actions.append(Send([SOURCE_NAME], message))

    def _accept_sample(self, sample: SignedMessage | None) -> None:
        """Call the workers with the round's first sample. An end marker needs no results."""
        collector = self.collector
        if not sample or collector.sample or not self.is_member:
            return
        collector.sample = sample
        if sample.payload == END_MARKER:
            collector.awaited_workers.clear()
        elif MessageKind.REPORT not in self._sent_messages:
            self._send_work_request(self.round.roster.active.get(collector.group, ()))
        self._start_timeouts()

    def _start_timeouts(self) -> None:
        if self._sample_timer:
            self._sample_timer = None
            self._actions.append(SetTimer(1))

    def _wait_for_sample(self, timer: SampleTimer) -> None:
        """Handle a tick without a sample. It counts towards the stream's timeout only."""
        timer.advance()
        self._retransmit_messages()
        self._relay_disputed_votes()
        if timer.has_expired and MessageKind.REPORT not in self._sent_messages:
            self._send_report()
        self._actions.append(SetTimer(timer.interval))
