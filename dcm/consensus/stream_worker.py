"""The part of a stream's worker that is the same for every kind."""

from collections.abc import Sequence

from dcm.consensus.quorum import Committee
from dcm.consensus.record import decode_work_request
from dcm.consensus.stream import END_MARKER, hash_sample
from dcm.consensus.succession import CommitteeTracker
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import MessageKind, SignedMessage, decode_unverified
from dcm.messages.node import Action, Node, Send


def read_sample_data(payload: bytes) -> bytes:
    """Return the sample in the payload of a CALL that a StreamWorker has passed on."""
    return decode_unverified(decode_work_request(payload).sample).payload


class StreamWorker:
    """Passes `worker` each CALL that has a valid sample, and binds its results to that sample.

    `worker` must send only results, and only in response to a CALL of their round.
    """

    def __init__(self, worker: Node, group: int, committee: Committee) -> None:
        assert committee.stream
        self.name = worker.name
        self._worker = worker
        self._group = group
        self._stream = committee.stream
        self._tracker = CommitteeTracker(committee)
        self.keys = self._tracker.keys
        self._answered_round = -1
        self._reply: Sequence[Action] = ()

    def start(self) -> Sequence[Action]:
        return ()

    def tick(self) -> Sequence[Action]:
        return ()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        if message.kind is not MessageKind.CALL or message.round < self._answered_round:
            return ()
        if message.round == self._answered_round:
            return self._reply  # still bound to the first sample, whichever this CALL carries
        try:
            committee = self._tracker.follow_request(message)
            # Another aggregator could use up the round's one result on a second sample of the source.
            if message.sender != committee.get_name(self._group):
                return ()
            raw_sample = decode_work_request(message.payload).sample
            sample = self._stream.verify_sample(committee.codec, raw_sample, message.round)
        except ProtocolViolation:
            return ()
        if sample.payload == END_MARKER or not (actions := self._worker.receive(message)):
            return ()
        digest = hash_sample(sample.payload)
        self._answered_round = message.round
        self._reply = [
            Send(action.to, action.message._replace(payload=digest + action.message.payload))
            for action in actions
            if isinstance(action, Send)
        ]
        return self._reply
