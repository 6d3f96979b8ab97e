"""The source node of a stream: it signs one sample for each round, and verifies the round's record."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from dcm.consensus.backoff import get_retransmission_interval
from dcm.consensus.quorum import Committee
from dcm.consensus.record import Handover, Record, decode_work_request, verify_work_request
from dcm.consensus.stream import END_MARKER, SOURCE_NAME, StreamEnding, find_ending
from dcm.consensus.succession import CommitteeTracker, follow_handovers
from dcm.errors import InputError, ProtocolViolation
from dcm.messages.envelope import Message, MessageKind, SignedMessage
from dcm.messages.node import Action, Publish, Send, SetTimer
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import Count, WireStruct


class VerifiedRecord(NamedTuple):
    """What the source publishes for each record whose certificate it has verified."""

    record: Record
    digest: bytes
    content: RecordBody
    ending: StreamEnding | None
    """If set, the record is final and has no new result."""


type SampleMatcher = Callable[[RecordBody, bytes], bool]
"""Returns whether a record's content follows from this sample. Only the scenario's kind can tell."""


class DurableSourceState(WireStruct, frozen=True):
    """The last SAMPLE. A source that loses it can equivocate."""

    round_number: Count
    payload: bytes
    handovers: tuple[Handover, ...]


class Source:
    """`committee` is the founding one. After a restart, `durable_state` is the last one that was stored.

    The driver stores `durable_state` before it performs the actions of `submit_sample` or `end_stream`.
    """

    name = SOURCE_NAME

    def __init__(
        self,
        committee: Committee,
        durable_state: DurableSourceState | None = None,
        has_sample: SampleMatcher = lambda content, payload: True,
    ) -> None:
        assert committee.stream
        self._has_sample = has_sample
        self.durable_state = durable_state
        self.round_number = durable_state.round_number if durable_state else 0
        """The first round whose record this node has not verified."""
        self.is_finished = False
        self._max_sample_size = committee.stream.max_sample_size
        self._handovers = durable_state.handovers if durable_state else ()
        self._tracker = CommitteeTracker(follow_handovers(committee, self._handovers))
        self.keys = self._tracker.keys
        self._tick_count = 0

    @property
    def committee(self) -> Committee:
        return self._tracker.committee

    @property
    def is_ready(self) -> bool:
        """Whether the next sample or the end marker may be submitted."""
        return not self.is_finished and self._pending_payload is None

    @property
    def _pending_payload(self) -> bytes | None:
        state = self.durable_state
        return state.payload if state and state.round_number == self.round_number else None

    def submit_sample(self, data: bytes) -> Sequence[Action]:
        if not 0 < len(data) <= self._max_sample_size:
            raise InputError(f"a sample must have 1 to {self._max_sample_size} bytes, not {len(data)}")
        return self._submit_payload(data)

    def end_stream(self) -> Sequence[Action]:
        return self._submit_payload(END_MARKER)

    def start(self) -> Sequence[Action]:
        return self._send_pending_sample()

    def tick(self) -> Sequence[Action]:
        self._tick_count += 1
        return self._send_pending_sample()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        """Raises InputError if a record shows that this key has signed samples that this node has not."""
        is_request = message.kind in (MessageKind.CALL, MessageKind.CLOSE)
        if not is_request or message.round <= self.round_number or self.is_finished:
            return ()
        try:
            request = decode_work_request(message.payload)
            committee = self._tracker.follow_request(message)
            self._handovers += request.handovers[len(self._handovers) :]
            record, annex = verify_work_request(committee, message.round, message.payload)
            content = RecordBody.decode(record.body, annex)
        except ProtocolViolation:
            return ()
        ending = find_ending(record.is_final, content.extra_data)
        payload = self._pending_payload if record.round == self.round_number else None
        if not (ending or (payload and self._has_sample(content, payload))):
            raise InputError(
                f"the run has certified a sample for round {record.round} that this source did not send: "
                f"another process uses the key of {SOURCE_NAME}, or its state directory was lost"
            )
        self.round_number, self.is_finished = message.round, record.is_final
        return [Publish(VerifiedRecord(record, request.certificate.vote.digest, content, ending))]

    def _submit_payload(self, payload: bytes) -> Sequence[Action]:
        if self.is_finished:
            raise InputError("the stream has ended: its final record is certified")
        if not self.is_ready:
            raise InputError(f"the sample of round {self.round_number} is not certified yet")
        self.durable_state = DurableSourceState(self.round_number, payload, self._handovers)
        self._tick_count = 0
        return self._send_pending_sample()

    def _send_pending_sample(self) -> Sequence[Action]:
        if (payload := self._pending_payload) is None:
            return ()
        message = Message(MessageKind.SAMPLE, self.round_number, self.name, payload)
        return [Send(self.committee.names, message), SetTimer(get_retransmission_interval(self._tick_count))]
