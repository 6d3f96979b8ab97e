import pytest
from msgspec.structs import replace

from dcm.consensus.computation import ValidationStage
from dcm.consensus.fault_detector import FaultDetector
from dcm.consensus.faults import MAX_INVALID_REPORT_AGE, FaultKind
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import MessageKind
from dcm.messages.serialization import decode, encode, pack_matrix, unpack_matrix
from dcm.znn.screening_report import ScreeningReport
from tests.consensus.round_fixture import RoundFixture

PREPARE, COMMIT = MessageKind.PREPARE, MessageKind.COMMIT
X, Y = b"x" * 32, b"y" * 32


def attach_proof(fixture, messages):
    return replace(fixture.build_report(1), proof=tuple(message.raw for message in messages))


def sign_scaled_report(fixture, relative_error):
    """Return a report of a3 whose step is wrong by `relative_error`."""
    report = fixture.build_report(3)
    findings = decode(report.findings, ScreeningReport)
    step = pack_matrix(unpack_matrix(findings.step) * (1 + relative_error))
    return fixture.sign_report(3, replace(report, findings=encode(replace(findings, step=step))))


def create_detector(fixture, name):
    detector = FaultDetector(name, fixture.round)
    detector.begin_round(fixture.round)
    return detector


def test_nothing_that_an_honest_aggregator_signs_is_a_proof():
    fixture = RoundFixture()
    earlier_vote, earlier_report = fixture.sign_vote(PREPARE, "a3", 0, Y), fixture.sign_report(3)
    fixture.advance_round()
    vote, report = fixture.sign_vote(PREPARE, "a3", 0, X), fixture.sign_report(3)
    reencoded_vote = fixture.sign_message(PREPARE, "a3", b"\x92\xcc" + vote.payload[1:])
    assert reencoded_vote.signature == vote.signature
    other_messages = [
        vote,
        reencoded_vote,
        earlier_vote,
        fixture.sign_vote(PREPARE, "a3", 1, Y),
        fixture.sign_vote(COMMIT, "a3", 0, Y),
        fixture.sign_vote(PREPARE, "a2", 0, Y),
    ]
    fetch_requests = [fixture.sign_message(MessageKind.FETCH, "a3", payload) for payload in (X, Y)]
    proofs = [[vote], [report], [earlier_report], [report, report], [report, earlier_report], fetch_requests]
    for proof in proofs + [[vote, other] for other in other_messages]:
        assert fixture.get_violated_rule(attach_proof(fixture, proof)) == "proof"


def test_votes_of_a_predecessor_and_its_successor_do_not_conflict():
    fixture = RoundFixture()
    fixture.replace_aggregator("a3", ["a1", "a2", "a4"])
    retired_votes = [fixture.sign_vote(PREPARE, "a3", 0, digest, round_number=0) for digest in (X, Y)]
    successor_vote = fixture.sign_vote(PREPARE, "a3.2", 0, Y, round_number=0)
    votes_after_retirement = [fixture.sign_vote(PREPARE, "a3", 0, digest) for digest in (X, Y)]
    for proof in ([retired_votes[0], successor_vote], votes_after_retirement):
        assert fixture.get_violated_rule(attach_proof(fixture, proof)) == "proof"
    [fault] = fixture.advance_round(attach_proof(fixture, retired_votes)).faults
    assert fault[:4] == ("a3", FaultKind.CONFLICTING_VOTES, 0, 1)
    assert fixture.get_violated_rule(attach_proof(fixture, retired_votes)) == "proof"  # only once


def test_an_accuser_needs_a_wider_margin_than_any_node_that_checks_its_proof():
    fixture = RoundFixture()
    outcomes = set()
    for exponent in range(-50, -30):
        report, detector = sign_scaled_report(fixture, 2.0**exponent), create_detector(fixture, "a1")
        detector.add_rejected_report(report)
        passed_checks = [bool(detector.select_proof())]
        for stage in (ValidationStage.BUILD, ValidationStage.VOTE, ValidationStage.AUDIT):
            try:
                fixture.round.validate_report(fixture.sign_report(1, attach_proof(fixture, [report])), stage)
            except ProtocolViolation:
                passed_checks.append(False)
            else:
                passed_checks.append(True)
        assert passed_checks == sorted(passed_checks)
        outcomes.add(sum(passed_checks))
    assert outcomes == {0, 1, 2, 3, 4}


def test_invalid_report_is_checked_in_the_state_of_its_round_until_it_expires():
    fixture = RoundFixture()
    report, detector = sign_scaled_report(fixture, 0.5), create_detector(fixture, "a1")
    detector.add_rejected_report(report)
    for _ in range(MAX_INVALID_REPORT_AGE):
        fixture.advance_round()
        detector.begin_round(fixture.round)
        assert detector.select_proof() == (report.raw,)
        accusation = fixture.sign_report(1, attach_proof(fixture, [report]))
        fixture.round.validate_report(accusation, ValidationStage.BUILD)
    fixture.advance_round()
    detector.begin_round(fixture.round)
    assert detector.select_proof() == ()
    assert fixture.get_violated_rule(attach_proof(fixture, [report])) == "proof"


def test_relay_exposes_an_aggregator_that_sends_each_peer_one_vote():
    fixture = RoundFixture()
    detectors = {name: create_detector(fixture, name) for name in ("a1", "a2")}
    for (name, detector), digest in zip(detectors.items(), (X, Y), strict=True):
        for sender in (name, "a3"):
            detector.add_vote(fixture.sign_vote(PREPARE, sender, 0, digest))
        assert list(detector.create_relays()) == []
    detectors["a1"].add_vote(fixture.sign_vote(PREPARE, "a2", 0, Y))
    [relay] = detectors["a1"].create_relays()
    assert list(detectors["a1"].create_relays()) == []

    fixture.advance_round()
    detectors["a2"].begin_round(fixture.round)
    signed_relay = fixture.sign_message(relay.kind, "a1", relay.payload, round_number=relay.round)
    vote_signature = fixture.sign_vote(PREPARE, "a3", 0, X, round_number=0).signature
    forged_relay = signed_relay._replace(payload=relay.payload.replace(vote_signature, bytes(65)))
    with pytest.raises(ProtocolViolation, match="signature"):
        detectors["a2"].add_relayed_votes(forged_relay)
    assert detectors["a2"].select_proof() == ()
    detectors["a2"].add_relayed_votes(signed_relay)
    [fault] = fixture.advance_round(
        replace(fixture.build_report(1), proof=detectors["a2"].select_proof())
    ).faults
    assert fault.key == ("a3", FaultKind.CONFLICTING_VOTES)
