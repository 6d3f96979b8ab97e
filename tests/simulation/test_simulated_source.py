import pytest

from dcm.consensus.stream import StreamEnding
from tests.consensus.stream_fixture import StreamFixture

SAMPLES = [b"\1", b"\2", b"\3"]


@pytest.mark.parametrize(
    "network",
    [
        {},
        {"source_faults": [{"kind": "late", "round": 1, "duration": 3599}]},
        {"source_faults": [{"kind": "late", "round": 1, "duration": 60, "side": ["a3"]}]},
        {"source_faults": [{"kind": "restart", "round": 2, "duration": 1, "side": ["a1"]}]},
        {"partitions": [{"sides": [["s1"], ["a1", "a2", "a3"]], "duration": 86_400, "only": ["sample"]}]},
    ],
)
def test_late_sample_causes_no_view_change_and_no_absence(network):
    rounds, _ = StreamFixture(timeout=3600).simulate(SAMPLES, **network)
    assert [result.content.solution.item() for _, result in rounds] == [1, 3, 6, 6]
    assert [len(result.groups) for _, result in rounds] == [4, 4, 4, 0]
    assert rounds[-1].result.ending is StreamEnding.COMPLETE
    assert {decision.certificate.vote.view for decision, _ in rounds} == {0}
    assert not any(result.next_round.roster.absence_counts for _, result in rounds)


def test_silent_source_ends_the_run_at_the_timeout():
    rounds, seconds = StreamFixture(timeout=60).simulate(
        SAMPLES, source_faults=[{"kind": "silent", "round": 2}]
    )
    assert [result.ending for _, result in rounds] == [None, None, StreamEnding.TIMEOUT]
    assert 60 < seconds < 60.1


def test_silent_source_never_ends_a_run_without_a_timeout():
    rounds, _ = StreamFixture().simulate(SAMPLES, source_faults=[{"kind": "silent", "round": 2}])
    assert [result.record.is_final for _, result in rounds] == [False, False]


@pytest.mark.parametrize("round_number", [0, 3])
def test_equivocating_source_ends_the_run_without_a_mark(round_number):
    fault = {"kind": "equivocate", "round": round_number, "side": ["a1", "a4"]}
    rounds, _ = StreamFixture().simulate(SAMPLES, source_faults=[fault])
    assert [result.ending for _, result in rounds] == [None] * round_number + [StreamEnding.EQUIVOCATION]
    assert not any(result.content.marked or result.record.silenced for _, result in rounds)


def test_stream_completes_on_a_lossy_network():
    rounds, _ = StreamFixture().simulate(SAMPLES, loss=0.4, jitter=0.002, duplicate=0.2, replay=0.2)
    assert [result.sample for _, result in rounds] == [*SAMPLES, None]
