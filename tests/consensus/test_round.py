import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from dcm.consensus.computation import ValidationStage
from dcm.consensus.record_limits import RECORD_LIMITS
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import MessageKind
from dcm.messages.serialization import decode, encode
from dcm.znn.screening_report import ScreeningReport
from tests.consensus.round_fixture import RoundFixture


@pytest.fixture(scope="module")
def first_round_fixture():
    return RoundFixture()


def test_report_may_contain_only_current_results_of_its_own_group():
    fixture = RoundFixture()
    valid_result = fixture.sign_result("w1.1")
    valid_report = fixture.sign_report(1, fixture.build_report(1, [valid_result]))
    fixture.round.validate_report(valid_report, ValidationStage.BUILD)
    cases = [
        ("report", [valid_result, valid_result]),
        ("membership", [fixture.sign_result("w2.1")]),
        ("membership", [fixture.sign_message(MessageKind.ESTIMATE, "w1.1", b"")]),
        ("replay", [fixture.sign_result("w1.1", round_number=1)]),
        ("signature", [fixture.sign_result("w1.1", bias=1, key=fixture.keys["w1.2"])]),
        ("size", [fixture.sign_message(MessageKind.RESULT, "w1.1", bytes(1000))]),
    ]
    for expected_rule, results in cases:
        assert fixture.get_violated_rule(fixture.build_report(1, results)) == expected_rule


@pytest.mark.parametrize(
    ("changes", "expected_rule"),
    [
        ({"decisions": "aa"}, "screen"),
        ({"decisions": "mm"}, "mark"),
        ({"decisions": "a"}, "format"),
        ({"decisions": "a?"}, "format"),
        ({"decisions": "dm"}, "step"),
        ({"step": b""}, "step"),
        ({"residual": b"\2\0\0\0\2\0\0\0" + bytes(32)}, "residual"),
        ({"residual": b"\2\0\0\0\2\0\0\0" + b"\xff" * 32}, "residual"),
    ],
)
def test_findings_must_follow_from_the_signed_results(changes, expected_rule):
    fixture = RoundFixture()
    report = fixture.build_report(1, [fixture.sign_result("w1.1"), fixture.sign_result("w1.2", bias=1e-9)])
    findings = decode(report.findings, ScreeningReport)
    assert findings.decisions == "am"
    false_report = replace(report, findings=encode(replace(findings, **changes)))
    assert fixture.get_violated_rule(false_report) == expected_rule


def test_only_two_different_results_for_one_round_prove_equivocation():
    fixture = RoundFixture()
    report, first = fixture.build_report(1), fixture.sign_result("w1.1")
    other_sender = fixture.sign_result("w1.2", bias=1)
    other_round = fixture.sign_result("w1.1", bias=1, round_number=1)
    for second in (first, other_sender, other_round):
        assert fixture.get_violated_rule(replace(report, conflicts=((first.raw, second.raw),))) == "conflict"
    conflict = (first.raw, fixture.sign_result("w1.1", bias=1).raw)
    assert fixture.advance_round(replace(report, conflicts=(conflict,))).record.silenced == ("w1.1",)
    assert fixture.get_violated_rule(fixture.build_report(1, [fixture.sign_result("w1.1")])) == "silence"


def test_record_needs_a_quorum_of_reports_in_group_order():
    fixture = RoundFixture()
    first, second, third = map(fixture.sign_report, (1, 2, 3))
    assert fixture.round.build_record([first, second, third]).content.weights.tolist() == [1 / 3] * 3 + [0]
    for reports in ([first, second], [first, second, second], [second, first, third]):
        with pytest.raises(ProtocolViolation, match="needs the reports of 3 groups"):
            fixture.round.build_record(reports)


@given(data=st.data())
def test_mutated_report_is_rejected_or_gives_the_correct_solution(first_round_fixture, data):
    fixture = first_round_fixture
    payload = bytearray(encode(fixture.build_report(1)))
    for _ in range(data.draw(st.integers(1, 3))):
        payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
    report = fixture.sign_message(MessageKind.REPORT, "a1", bytes(payload))
    try:
        fixture.round.validate_report(report, ValidationStage.BUILD)
    except ProtocolViolation:
        return
    solution = fixture.round.build_record([report, *map(fixture.sign_report, (2, 3))]).content.solution
    assert solution == pytest.approx(fixture.solve_step(1), abs=1e-12)


def test_certified_proposal_with_a_replaced_report_is_rejected():
    fixture = RoundFixture()
    proposal = fixture.round.build_record([fixture.sign_report(group) for group in (1, 2, 3)]).proposal
    false_report = replace(fixture.build_report(1, []), findings=encode(ScreeningReport("a")))
    reports = (fixture.sign_report(1, false_report).raw, *proposal.reports[1:])
    with pytest.raises(ProtocolViolation, match="do not match the record's evidence digest"):
        fixture.round.validate_proposal(replace(proposal, reports=reports), None)


def test_silencing_beyond_the_record_limit_follows_without_a_further_offence(monkeypatch):
    monkeypatch.setattr("dcm.consensus.round.RECORD_LIMITS", RECORD_LIMITS._replace(max_silencing_cost=1))
    fixture = RoundFixture()
    conflicts = tuple(
        (fixture.sign_result(name).raw, fixture.sign_result(name, 1.0).raw) for name in ("w1.1", "w1.2")
    )
    reports = [replace(fixture.build_report(1, []), conflicts=conflicts), *[fixture.build_report(1, [])] * 2]
    assert [fixture.advance_round(report).record.silenced for report in reports] == [("w1.1",), ("w1.2",), ()]
