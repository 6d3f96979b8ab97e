"""Latency, faults and partitions of the simulated network. Times are integer nanoseconds."""

import random
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from dcm.messages.envelope import MessageKind
from dcm.network.settings import NetworkSettings, PartitionSettings


def to_nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


class DeliveryFault(Enum):
    CORRUPT = auto()  # one bit is flipped
    REPLAY = auto()  # an earlier message to the same node is delivered again
    FOREIGN = auto()  # a different payload for this round, signed by the same key in another run


class Delivery(NamedTuple):
    delay: int
    fault: DeliveryFault | None = None
    random_fraction: float = 0.0
    """In [0, 1). It selects the flipped bit or the replayed message."""


class _ActivePartition(NamedTuple):
    start_time: int
    end_time: int
    side_indices: dict[str, int]
    blocked_kinds: set[MessageKind]


def _activate_partition(settings: PartitionSettings, now: int) -> _ActivePartition:
    start_time = now + to_nanoseconds(settings.after)
    side_indices = {name: index for index, side in enumerate(settings.sides) for name in side}
    blocked_kinds = set(MessageKind)
    if settings.only is not None:
        blocked_kinds = {MessageKind[name.upper().replace("-", "_")] for name in settings.only}
    return _ActivePartition(
        start_time, start_time + to_nanoseconds(settings.duration), side_indices, blocked_kinds
    )


class LinkModel:
    """`hop_count` is the number of sequential messages in a fault-free round."""

    def __init__(self, settings: NetworkSettings, seed: int, hop_count: int = 5) -> None:
        self.settings = settings
        self.delay = to_nanoseconds(settings.delay)
        self._jitter = to_nanoseconds(settings.jitter)
        self.tick_duration = max((hop_count + 1) * (self.delay + self._jitter), 1000)
        self.worker_aggregators: dict[str, str] = {}
        self.partition_end_time = 0
        """The latest end time of the active partitions."""
        self._draw_uniform = random.Random(seed).random
        # With a stream of their own, relayed votes do not change which other messages are lost.
        self._draw_relay_uniform = random.Random(f"{seed} relay").random
        self._partitions: list[_ActivePartition] = []
        fault_rates = (settings.loss, settings.reorder, settings.duplicate, settings.corrupt, settings.replay)
        self._has_random_faults = any(fault_rates) or self._jitter > 0

    @property
    def tick_seconds(self) -> float:
        return self.tick_duration / 1e9

    @property
    def is_reliable(self) -> bool:
        """Whether every message is currently delivered exactly once, unmodified, after `delay`."""
        return not (self._has_random_faults or self._partitions)

    def begin_round(self, round_number: int, now: int) -> None:
        if self.settings.partitions:
            self._partitions = [partition for partition in self._partitions if partition.end_time > now]
            self._partitions += [
                _activate_partition(settings, now)
                for settings in self.settings.partitions
                if settings.start == round_number
            ]
            self.partition_end_time = max((partition.end_time for partition in self._partitions), default=0)

    def sample_deliveries(self, source: str, target: str, kind: MessageKind, now: int) -> Sequence[Delivery]:
        """Sample what `target` receives for one message. The random draws do not depend on its bytes."""
        for partition in self._partitions:
            if (
                partition.start_time <= now < partition.end_time
                and kind in partition.blocked_kinds
                and self._are_separated(partition, source, target)
            ):
                return ()
        settings = self.settings
        draw_uniform = self._draw_relay_uniform if kind is MessageKind.RELAY else self._draw_uniform
        if draw_uniform() < settings.loss:
            return ()
        if settings.corrupt and draw_uniform() < settings.corrupt:
            deliveries = [Delivery(self._sample_latency(draw_uniform), DeliveryFault.CORRUPT, draw_uniform())]
        else:
            deliveries = [Delivery(self._sample_latency(draw_uniform))]
        if settings.duplicate and draw_uniform() < settings.duplicate:
            deliveries.append(
                Delivery(self._sample_latency(draw_uniform) + int(draw_uniform() * self.tick_duration))
            )
        if settings.replay and kind is not MessageKind.RELAY and draw_uniform() < settings.replay:
            latency = self._sample_latency(draw_uniform)
            fault = DeliveryFault.REPLAY if draw_uniform() < 0.5 else DeliveryFault.FOREIGN
            deliveries.append(Delivery(latency, fault, draw_uniform()))
        return deliveries

    def _sample_latency(self, draw_uniform: Callable[[], float]) -> int:
        latency = self.delay
        if self._jitter:
            latency += int(draw_uniform() * self._jitter)
        if self.settings.reorder and draw_uniform() < self.settings.reorder:
            latency += int(draw_uniform() * 3 * self.tick_duration)
        return latency

    def _are_separated(self, partition: _ActivePartition, source: str, target: str) -> bool:
        side_indices = partition.side_indices
        source_side, target_side = (
            side_indices.get(name, side_indices.get(self.worker_aggregators.get(name, "")))
            for name in (source, target)
        )
        return source_side is not None and target_side is not None and source_side != target_side
