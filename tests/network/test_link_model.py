from collections import Counter

import numpy as np
import pytest

from dcm.messages.envelope import MessageKind
from dcm.network.link_model import DeliveryFault, LinkModel, to_nanoseconds
from dcm.network.settings import NetworkSettings


def sample_messages(link_model):
    """Return the list of deliveries of each of 20,000 messages."""
    return [link_model.sample_deliveries("a1", "a2", MessageKind.REPORT, 0) for _ in range(20_000)]


def test_faults_occur_at_the_configured_rates():
    settings = NetworkSettings(loss=0.2, delay=0.01, jitter=0.005, corrupt=0.1, replay=0.3)
    samples = sample_messages(LinkModel(settings, seed=0))
    fault_counts = Counter(delivery.fault for deliveries in samples for delivery in deliveries)
    rates = {fault: count / len(samples) for fault, count in fault_counts.items()}
    expected = {
        None: 0.72,
        DeliveryFault.CORRUPT: 0.08,
        DeliveryFault.REPLAY: 0.12,
        DeliveryFault.FOREIGN: 0.12,
    }
    assert rates == pytest.approx(expected, abs=0.01)
    delays = [deliveries[0].delay / 1e9 for deliveries in samples if deliveries]
    assert (min(delays), np.mean(delays), max(delays)) == pytest.approx((0.01, 0.0125, 0.015), abs=1e-4)


def test_duplicates_are_delivered_twice_and_reordered_messages_late():
    link_model = LinkModel(NetworkSettings(duplicate=0.25, reorder=0.1), seed=0)
    samples = sample_messages(link_model)
    duplicate_rate = np.mean([len(deliveries) == 2 for deliveries in samples])
    reorder_rate = np.mean([deliveries[0].delay > link_model.delay for deliveries in samples])
    assert (duplicate_rate, reorder_rate) == pytest.approx((0.25, 0.1), abs=0.01)


def test_partition_separates_its_sides_for_its_duration():
    sides = [["a1", "w2.2"], ["a2"]]
    partition = {"sides": sides, "start": 3, "after": 1.0, "duration": 2.0, "only": ["view-change"]}
    link_model = LinkModel(NetworkSettings(partitions=[partition]), seed=0)
    link_model.worker_aggregators |= {"w2.1": "a2", "w2.2": "a2"}
    link_model.begin_round(3, to_nanoseconds(10))

    def is_delivered(source, seconds, kind=MessageKind.VIEW_CHANGE):
        return bool(link_model.sample_deliveries(source, "a2", kind, to_nanoseconds(seconds)))

    assert [is_delivered("a1", seconds) for seconds in (10.9, 11, 12.9, 13)] == [True, False, False, True]
    assert [is_delivered(source, 12) for source in ("w2.1", "w2.2", "a3")] == [True, False, True]
    assert is_delivered("a1", 12, MessageKind.COMMIT)
