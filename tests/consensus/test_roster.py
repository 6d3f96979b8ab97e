from msgspec.structs import replace

from dcm.consensus.roster import MAX_ABSENCES
from dcm.messages.envelope import SigningDomain
from tests.consensus.round_fixture import RoundFixture, create_applicant


def test_join_needs_a_signature_by_its_key_for_this_run_group_and_account():
    fixture = RoundFixture()
    _, join = create_applicant()
    invalid_joins = [
        replace(join, account=b"t" * 20),
        replace(join, public_key=create_applicant()[1].public_key),
        replace(create_applicant(group=2)[1], group=1),
        create_applicant(group=2)[1],
        create_applicant(domain=SigningDomain(b"R" * 32, 1, b"c" * 20))[1],
    ]
    report = fixture.build_report(1)
    for invalid_join in invalid_joins:
        assert fixture.get_violated_rule(replace(report, joins=(invalid_join,))) == "registration"
    assert fixture.get_violated_rule(replace(report, joins=(join,) * 5)) == "size"


def test_key_is_admitted_once_if_a_seat_is_free_and_not_again_after_silencing():
    fixture = RoundFixture()
    (key, join), (_, other_join) = create_applicant(), create_applicant()
    round_result = fixture.advance_round(replace(fixture.build_report(1), joins=(join, join, other_join)))
    assert [admission.worker for admission in round_result.record.admitted] == ["w1.3"]
    fixture.keys["w1.3"] = key
    conflict = (fixture.sign_result("w1.3").raw, fixture.sign_result("w1.3", bias=1).raw)
    fixture.advance_round(replace(fixture.build_report(1), conflicts=(conflict,)))
    round_result = fixture.advance_round(replace(fixture.build_report(1), joins=(join, other_join)))
    admitted = [(member.name, member.key.data) for member in round_result.admitted]
    assert admitted == [("w1.4", other_join.public_key)]


def test_absent_worker_loses_its_seat_without_silencing_and_can_return():
    fixture = RoundFixture()
    for _ in range(MAX_ABSENCES):
        assert "w1.2" in fixture.round.roster.get_seated_workers(1)
        fixture.advance_round(fixture.build_report(1, [fixture.sign_result("w1.1")]))
    assert (fixture.round.roster.get_seated_workers(1), fixture.round.roster.silenced) == (["w1.1"], {})
    fixture.advance_round()
    assert fixture.round.roster.get_seated_workers(1) == ["w1.1", "w1.2"]
