"""Message transcripts of four replicas in round 0, in which a2 leads view 1 and a3 leads view 2."""

from functools import partial

import pytest

from dcm.consensus.quorum import Certificate, Committee
from dcm.consensus.record import Decision, Proposal, hash_record
from dcm.consensus.replica import NewView, Replica, ViewChange, get_view_timeout
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, Message, MessageKind, SigningDomain, VotePayload
from dcm.messages.keys import Secp256k1Scheme
from dcm.messages.serialization import encode

ALL_NAMES = "a1 a2 a3 a4"


class Cluster:
    """One replica for each of `records`, which is the record that it proposes."""

    def __init__(self, *records):
        keys = [Secp256k1Scheme().generate_key() for _ in records]
        self.codec = EnvelopeCodec(SigningDomain(b"r" * 32, 1, b"c" * 20))
        committee = Committee(self.codec, [key.public for key in keys])
        self.keys = dict(zip(committee.names, keys, strict=True))
        self.sent_messages = []
        self.replicas = {
            name: Replica(
                committee,
                name,
                0,
                self._store_message,
                partial(Proposal, record, ()),
                self._validate_proposal,
            )
            for name, record in zip(committee.names, records, strict=True)
        }
        for replica in self.replicas.values():
            replica.start_proposal()

    def __getitem__(self, name):
        return self.replicas[name]

    def sign_message(self, kind, sender, payload):
        return self.codec.sign_and_verify(Message(kind, 0, sender, encode(payload)), self.keys[sender])

    def get_messages(self, kind):
        return [message for message in self.sent_messages if message.kind is kind]

    def deliver_messages(self, kind, recipients=ALL_NAMES):
        for message in self.get_messages(kind):
            for name in recipients.split():
                self[name].receive(message)

    def complete_view_change(self, recipients=ALL_NAMES):
        for kind in (MessageKind.VIEW_CHANGE, MessageKind.NEW_VIEW, MessageKind.PREPARE, MessageKind.COMMIT):
            self.deliver_messages(kind, recipients)

    def trigger_timeouts(self, names):
        for name in names.split():
            for _ in range(get_view_timeout(self[name].view)):
                self[name].tick()

    def get_decided_records(self):
        decisions = {name: replica.decision for name, replica in self.replicas.items()}
        return {name: decision.proposal.record for name, decision in decisions.items() if decision}

    def _store_message(self, message):
        self.sent_messages.append(self.codec.sign_and_verify(message, self.keys[message.sender]))

    @staticmethod
    def _validate_proposal(proposal, is_new):
        if is_new and proposal.record == b"invalid":
            raise ProtocolViolation("record", "invalid record")


@pytest.fixture
def certified_only_at_a1():
    """Only a1 has received the COMMITs for record x. The others have timed out."""
    cluster = Cluster(b"x", b"y", b"x", b"x")
    cluster.deliver_messages(MessageKind.PREPARE, "a1 a3 a4")
    cluster.deliver_messages(MessageKind.COMMIT, "a1")
    assert cluster.get_decided_records() == {"a1": b"x"}
    cluster.trigger_timeouts("a2 a3 a4")
    return cluster


def test_view_zero_needs_no_leader():
    cluster = Cluster(b"x", b"x", b"x", b"y")
    cluster.deliver_messages(MessageKind.PREPARE)
    cluster.deliver_messages(MessageKind.COMMIT)
    assert cluster.get_decided_records() == dict.fromkeys(["a1", "a2", "a3"], b"x")
    assert cluster["a4"].certificate.vote.digest == hash_record(b"x")


def test_plurality_without_a_quorum_is_not_decided():
    cluster = Cluster(b"x", b"z", b"y", b"x")
    cluster.deliver_messages(MessageKind.PREPARE)
    assert not cluster.get_messages(MessageKind.COMMIT)
    cluster.complete_view_change()
    assert cluster.get_decided_records() == dict.fromkeys(ALL_NAMES.split(), b"z")


def test_view_change_preserves_a_certified_record(certified_only_at_a1):
    cluster = certified_only_at_a1
    cluster.sent_messages = cluster.get_messages(MessageKind.VIEW_CHANGE)
    cluster.complete_view_change("a2 a3 a4")
    assert cluster.get_decided_records() == dict.fromkeys(ALL_NAMES.split(), b"x")
    assert cluster["a2"].certificate.vote.view == 1


def test_new_view_needs_the_leader_a_quorum_and_the_prepared_record(certified_only_at_a1):
    cluster = certified_only_at_a1
    from_a2, from_a3, from_a4 = (message.raw for message in cluster.get_messages(MessageKind.VIEW_CHANGE))
    for_view_2 = cluster.sign_message(MessageKind.VIEW_CHANGE, "a1", ViewChange(2, None)).raw
    prepare = cluster.get_messages(MessageKind.PREPARE)[0].raw
    cases = [
        ("a2", (from_a2, from_a3, from_a4), b"y", "dropped the highest prepared"),
        ("a2", (from_a2, from_a2, from_a2), b"y", "lacks a quorum"),
        ("a2", (from_a2, from_a3), b"x", "lacks a quorum"),
        ("a2", (from_a2, from_a3, for_view_2), b"x", "lacks a quorum"),
        ("a2", (from_a2, from_a3, prepare), b"x", "not a VIEW-CHANGE"),
        ("a4", (from_a2, from_a3, from_a4), b"x", "does not lead"),
    ]
    for sender, view_changes, record, expected_error in cases:
        new_view = NewView(1, view_changes, Proposal(record, ()))
        with pytest.raises(ProtocolViolation, match=expected_error):
            cluster["a3"].receive(cluster.sign_message(MessageKind.NEW_VIEW, sender, new_view))
    assert cluster["a3"].accepted is None


def test_prepared_record_in_a_view_change_needs_its_certificate():
    cluster = Cluster(b"x", b"x", b"x", b"y")
    votes_for_x = cluster.get_messages(MessageKind.PREPARE)[:3]
    signatures = tuple((message.sender, message.signature) for message in votes_for_x)
    for record in (b"x", b"y"):
        forged = Decision(Proposal(b"y", ()), Certificate(VotePayload(0, hash_record(record)), signatures))
        with pytest.raises(ProtocolViolation):
            cluster["a2"].receive(cluster.sign_message(MessageKind.VIEW_CHANGE, "a4", ViewChange(1, forged)))


def test_leader_with_an_invalid_record_is_replaced():
    cluster = Cluster(b"w", b"invalid", b"y", b"z")
    cluster.trigger_timeouts(ALL_NAMES)
    cluster.deliver_messages(MessageKind.VIEW_CHANGE)
    with pytest.raises(ProtocolViolation, match="invalid record"):
        cluster.deliver_messages(MessageKind.NEW_VIEW)
    cluster.sent_messages.clear()
    cluster.trigger_timeouts(ALL_NAMES)
    cluster.complete_view_change()
    assert cluster.get_decided_records() == dict.fromkeys(ALL_NAMES.split(), b"y")


def test_replica_votes_once_per_view():
    cluster = Cluster(b"w", b"x", b"y", b"z")
    cluster.trigger_timeouts(ALL_NAMES)
    view_changes = tuple(message.raw for message in cluster.get_messages(MessageKind.VIEW_CHANGE))
    cluster.sent_messages.clear()
    for record in (b"x", b"y"):
        new_view = NewView(1, view_changes, Proposal(record, ()))
        cluster["a1"].receive(cluster.sign_message(MessageKind.NEW_VIEW, "a2", new_view))
    assert [message.payload for message in cluster.sent_messages] == [
        encode(VotePayload(1, hash_record(b"x")))
    ]


def test_view_change_needs_requests_from_two_of_four_aggregators():
    cluster = Cluster(b"x", b"x", b"x", b"x")
    cluster["a1"].receive(cluster.sign_message(MessageKind.VIEW_CHANGE, "a4", ViewChange(1000, None)))
    assert cluster["a1"].view == 0
    cluster["a1"].receive(cluster.sign_message(MessageKind.VIEW_CHANGE, "a3", ViewChange(2, None)))
    assert cluster["a1"].view == 2


def test_partitioned_replica_stays_in_view_one():
    cluster = Cluster(b"x", b"x", b"x", b"x")
    for _ in range(1000):
        cluster["a1"].tick()
    assert cluster["a1"].view == 1
