from contextlib import closing

from dcm.live.node_storage import NodeStorage
from dcm.live.worker_journal import JournaledStatefulWorker, JournaledStatelessWorker
from dcm.messages.envelope import EnvelopeCodec, Message, MessageKind, SigningDomain, decode_unverified
from dcm.messages.keys import Ed25519Scheme
from dcm.messages.node import SetTimer

CODEC = EnvelopeCodec(SigningDomain(b"r" * 32, 1, b"c" * 20))
PRIVATE_KEY = Ed25519Scheme().generate_key()


class RecordingWorker:
    """Logs each event, and responds to it with one action."""

    def __init__(self):
        self.events = []

    def start(self):
        return ()

    def receive(self, message):
        self.events.append(message.round)
        return [SetTimer(1)]

    def tick(self):
        self.events.append("tick")
        return [SetTimer(1)]


def create_call(round_number, payload=b""):
    return decode_unverified(
        CODEC.sign_message(Message(MessageKind.CALL, round_number, "a1", payload), PRIVATE_KEY)
    )


def test_a_restarted_stateless_worker_answers_only_later_rounds(tmp_path):
    for received_rounds, expected_events in [([0, 1, 1], [0, 1, 1]), ([0, 1, 2], [2])]:
        with closing(NodeStorage(tmp_path, is_volatile=True)) as storage:
            journaled_worker = JournaledStatelessWorker(worker := RecordingWorker(), storage)
            journaled_worker.start()
            for round_number in received_rounds:
                journaled_worker.receive(create_call(round_number))
        assert worker.events == expected_events


def test_a_restarted_stateful_worker_replays_each_accepted_event_once(tmp_path):
    with closing(NodeStorage(tmp_path, is_volatile=True)) as storage:
        journaled_worker = JournaledStatefulWorker(RecordingWorker(), storage, round_count=5)
        assert not journaled_worker.start()
        assert journaled_worker.receive(create_call(0))
        assert journaled_worker.tick()
        assert journaled_worker.receive(create_call(1))
        assert journaled_worker.receive(create_call(1))
        for rejected_call in (create_call(1, b"conflicting"), create_call(0), create_call(5)):
            assert not journaled_worker.receive(rejected_call)
    with closing(NodeStorage(tmp_path, is_volatile=True)) as storage:
        assert JournaledStatefulWorker(worker := RecordingWorker(), storage, round_count=5).start()
    assert worker.events == [0, "tick", 1, "tick"]
