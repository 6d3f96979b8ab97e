from dcm.consensus.collector import ResultCollector
from tests.consensus.round_fixture import RoundFixture


def test_worker_that_is_always_late_is_awaited_with_exponential_backoff():
    fixture = RoundFixture()
    collector, awaited_rounds, late_result = ResultCollector(1, fixture.round), [], None
    for round_number in range(200):
        collector.begin_round(fixture.round)
        for result in filter(None, (late_result, fixture.sign_result("w1.1"))):
            collector.add_result(result)
        if collector.awaited_workers:
            awaited_rounds.append(round_number)
        collector.backoff.record_timeouts(collector.awaited_workers, round_number)
        late_result = fixture.sign_result("w1.2")
        fixture.advance_round(collector.build_report(collector.select_results()))
    assert awaited_rounds == [0, 1, 3, 7, 15, 31, 63, 127, 191]
