import pytest

from dcm.consensus.record import Handover, Replacement, WorkRequest, verify_work_request
from dcm.consensus.succession import Approval, CommitteeTracker, follow_handovers
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, MessageKind
from dcm.messages.serialization import encode
from tests.consensus.round_fixture import DOMAIN, RoundFixture

APPROVAL = Approval("a2", b"s" * 20, b"endpoint")


@pytest.mark.parametrize(
    "approvals_by_group",
    [
        [[APPROVAL]] * 2,
        [[APPROVAL] * 3, [APPROVAL]],
        [[APPROVAL], [APPROVAL], [Approval("a2", b"s" * 20, b"another endpoint")]],
        [[Approval("a2", bytes(20))]] * 4,
        [[Approval("a9", b"s" * 20)]] * 4,
    ],
)
def test_record_lists_no_replacement_without_a_quorum_for_one_applicable_approval(approvals_by_group):
    assert RoundFixture().advance_with_approvals(*approvals_by_group).record.replaced == ()


def test_quorum_replaces_one_aggregator_in_each_round_and_an_address_serves_once():
    fixture = RoundFixture()
    approvals = [APPROVAL, Approval("a4", b"t" * 20), Approval("a1", b"s" * 20)]
    approvals.append(Approval("a2.2", fixture.keys["a2"].public.data))
    assert fixture.advance_with_approvals(*[approvals] * 3).record.replaced == (
        Replacement(2, b"s" * 20, b"\x00\x01endpoint"),
    )
    committee = fixture.round.committee
    assert committee.details == {"a2.2": b"endpoint"}
    assert (committee.names, committee.first_round) == (("a1", "a2.2", "a3", "a4"), 1)
    assert [approval.is_applicable(committee) for approval in approvals] == [False, True, False, False]


def test_each_handover_needs_a_quorum_of_its_own_epoch():
    fixture = RoundFixture()
    founders = fixture.round.committee
    first = fixture.replace_aggregator("a2", ["a1", "a2", "a3"])
    second = fixture.replace_aggregator("a2.2", ["a1", "a2", "a3"])
    with pytest.raises(ProtocolViolation, match="vote of a2 does not verify"):
        follow_handovers(founders, (first, second))
    with pytest.raises(ProtocolViolation, match="does not end the epoch"):
        follow_handovers(founders, (first, first))
    second = Handover(second.record, fixture.certify_record(second.record, ["a1", "a2.2", "a3"], 1))
    assert follow_handovers(founders, (first, second)).keys == fixture.round.committee.keys


def deliver_request(fixture, tracker, sender, handovers, key=None):
    """Verify a CALL as a driver and a worker do, and return the record in it."""
    last = handovers[-1]
    payload = encode(WorkRequest(last.record, last.certificate, b"", tuple(handovers)))
    message = fixture.sign_message(MessageKind.CALL, sender, payload, key=key)
    message = EnvelopeCodec(DOMAIN).verify_message(message.raw, tracker.keys)
    return verify_work_request(tracker.follow_request(message), message.round, message.payload)[0]


def test_worker_accepts_a_successor_that_proves_its_appointment_and_then_rejects_the_retired_key():
    fixture = RoundFixture()
    tracker = CommitteeTracker(fixture.round.committee)
    handover = fixture.replace_aggregator("a2", ["a1", "a3", "a4"])
    with pytest.raises(ProtocolViolation, match="signature"):
        deliver_request(fixture, tracker, "a2.2", [handover], key=fixture.keys["a2"])
    assert deliver_request(fixture, tracker, "a2.2", [handover]).round == 0
    assert tracker.committee.get_name(2) == "a2.2"
    with pytest.raises(ProtocolViolation, match="no key"):
        deliver_request(fixture, tracker, "a2", [handover])


def test_worker_rejects_an_omitted_handover_and_never_drops_a_known_one():
    fixture = RoundFixture()
    tracker = CommitteeTracker(fixture.round.committee)
    first = fixture.replace_aggregator("a1", ["a2", "a3", "a4"])
    second = fixture.replace_aggregator("a2", ["a2", "a3", "a4"])
    with pytest.raises(ProtocolViolation, match="does not end the epoch"):
        deliver_request(fixture, tracker, "a3", [second])
    deliver_request(fixture, tracker, "a1.2", [first, second])
    assert tracker.committee.names == ("a1.2", "a2.2", "a3", "a4")

    fork = RoundFixture()  # the same founding keys certify a longer history without those handovers
    fork.round.committee, fork.keys = (
        tracker.committee.epochs[0],
        {**fixture.keys, **{name: fork.keys[name] for name in fork.round.roster.members}},
    )
    handovers = [fork.replace_aggregator(name, ["a1", "a2", "a3"]) for name in ("a4", "a4.2", "a4.3")]
    with pytest.raises(ProtocolViolation, match="does not verify"):
        deliver_request(fork, tracker, "a3", handovers)
    assert tracker.committee.names == ("a1.2", "a2.2", "a3", "a4")
