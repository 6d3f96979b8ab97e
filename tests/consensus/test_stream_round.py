import pytest
from msgspec.structs import replace

from dcm.consensus.collector import ResultCollector
from dcm.consensus.stream import StreamEnding, find_ending, hash_sample
from dcm.messages.envelope import MessageKind
from tests.consensus.round_fixture import RoundFixture
from tests.consensus.stream_fixture import StreamFixture


@pytest.mark.parametrize(
    ("data_by_group", "expected"),
    [
        ([b"a", b"a", b"a"], None),
        ([None, None, b"a"], None),
        ([b"", b"", b""], StreamEnding.COMPLETE),
        ([None, None, b""], StreamEnding.COMPLETE),
        ([b"a", b"a", b"a", b"b"], StreamEnding.EQUIVOCATION),
        ([b"a", None, b""], StreamEnding.EQUIVOCATION),
        ([None, None, None], StreamEnding.TIMEOUT),
    ],
)
def test_ending_follows_from_the_samples_in_the_reports(data_by_group, expected):
    result = StreamFixture(timeout=1).build_record(*data_by_group)
    assert result.ending is find_ending(result.record.is_final, result.content.extra_data) is expected
    assert result.record.is_final == bool(expected)
    assert result.content.solution.item() == (0 if expected else ord("a"))
    assert not result.content.marked
    assert not result.next_round.roster.absence_counts


def test_result_is_invalid_in_a_report_with_another_sample():
    fixture = StreamFixture()
    collector = ResultCollector(1, fixture.round)
    collector.sample, honest_result = fixture.sign_sample(b"b"), fixture.sign_echo("w1.1", b"a")
    assert fixture.get_violated_rule(collector.build_report([honest_result])) == "sample"
    collector.add_result(honest_result)
    assert collector.select_results() == []


def test_only_results_for_one_sample_prove_a_workers_equivocation():
    fixture = StreamFixture()
    report, first = fixture.build_stream_report(1, b"a"), fixture.sign_echo("w1.1", b"a")
    false_proof = (first.raw, fixture.sign_echo("w1.1", b"b").raw)
    assert fixture.get_violated_rule(replace(report, conflicts=(false_proof,))) == "conflict"
    second = fixture.sign_message(MessageKind.RESULT, "w1.1", hash_sample(b"a") + b"b")
    assert fixture.round.are_conflicting_results(first, second)


def test_report_needs_the_sources_sample_of_its_round():
    fixture = StreamFixture()
    report = fixture.build_stream_report(1, b"a")
    invalid_samples = {
        fixture.sign_sample(b"a", round_number=1).raw: "sample",
        fixture.sign_message(MessageKind.RESULT, "s1", b"a").raw: "sample",
        fixture.sign_message(MessageKind.SAMPLE, "a1", b"a").raw: "membership",
        fixture.sign_sample(b"a" * 17).raw: "size",
        fixture.sign_sample(b"").raw: "sample",
        b"": "sample",
    }
    for raw, rule in invalid_samples.items():
        assert fixture.get_violated_rule(replace(report, sample=raw)) == rule
    assert fixture.get_violated_rule(fixture.build_stream_report(1, None)) == "sample"


def test_report_has_no_sample_in_a_run_without_a_stream():
    fixture = RoundFixture()
    assert fixture.get_violated_rule(replace(fixture.build_report(1), sample=b"x")) == "sample"
