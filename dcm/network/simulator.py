"""A discrete-event simulator that drives nodes over a seeded network. It holds their private keys.

Pending messages are signed in one batch when the first of them is due, and simultaneous events are processed
in the order of scheduling, so neither the signature scheme nor the thread count affects the execution.
"""

import hashlib
import heapq
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dcm.errors import InputError, ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, Message, MessageKind, SignedMessage
from dcm.messages.keys import PrivateKey
from dcm.messages.node import Action, Node, Publish, Relay, Send, SetTimer
from dcm.network.link_model import Delivery, DeliveryFault, LinkModel
from dcm.parallel import ThreadPool

MAX_TIMEOUTS = 400
"""The simulation stops when a node has had more timeouts than this without progress or a partition."""
MAX_PENDING_EVENTS = 500_000
"""A limit on scheduled events that only an unbounded exchange of messages can reach."""


class _Packet:
    """A message in transit. `raw` is empty until the message is signed."""

    __slots__ = ("codec", "key", "message", "raw", "verified")

    def __init__(self, message: Message, key: PrivateKey, codec: EnvelopeCodec, raw: bytes = b"") -> None:
        self.message = message
        self.key = key
        self.codec = codec
        self.raw = raw
        self.verified: SignedMessage | None = None
        """Set once `codec` has verified the signature with `key`."""

    def sign(self) -> None:
        # Verifying here, on the thread pool, saves that work for every recipient that shares the codec.
        self.verified = self.codec.sign_and_verify(self.message, self.key)
        self.raw = self.verified.raw


class TwinInstance(NamedTuple):
    """One of two instances of a node. The second communicates with `side` and with other second instances."""

    side: frozenset[str]
    is_second: bool


class _SimulatedNode:
    """A node with the state of its driver. Twins are two of these with the same name."""

    def __init__(
        self,
        node: Node,
        key: PrivateKey,
        codec: EnvelopeCodec,
        twin: TwinInstance | None,
        on_publish: Callable[[object], None] | None,
    ) -> None:
        self.node = node
        self.name = node.name
        self.key = key
        self.codec = codec
        self.twin = twin
        self.on_publish = on_publish
        self.timer_deadline = -1
        self.timeout_count = 0
        self.first_timeout_time = 0
        self.last_sent_packets: dict[MessageKind, _Packet] = {}
        self.replay_history: deque[_Packet] = deque(maxlen=64)

    def can_reach(self, other: _SimulatedNode) -> bool:
        if not self.twin:
            return True
        return self.twin.is_second == (other.twin.is_second if other.twin else other.name in self.twin.side)


type _Event = tuple[_SimulatedNode, _Packet | None, Delivery | None]
"""With a packet, a message delivery. With only a Delivery, the node's start. With neither, its timer."""


class Simulator:
    def __init__(self, link_model: LinkModel, thread_pool: ThreadPool) -> None:
        self.now = 0
        self._link_model = link_model
        self._thread_pool = thread_pool
        self._nodes: dict[str, list[_SimulatedNode]] = {}
        self._events: dict[int, list[_Event]] = {}
        self._event_times: list[int] = []
        self._unsigned_packets: list[_Packet] = []
        self._last_progress_time = 0

    def add_node(
        self,
        node: Node,
        key: PrivateKey,
        codec: EnvelopeCodec,
        twin: TwinInstance | None = None,
        on_publish: Callable[[object], None] | None = None,
    ) -> None:
        """Add a node, which starts at the current time, after the nodes that were added before it.

        `codec` signs its outgoing messages and verifies the incoming ones. Nodes may share a codec.
        """
        simulated_node = _SimulatedNode(node, key, codec, twin, on_publish)
        self._nodes.setdefault(node.name, []).append(simulated_node)
        self._get_event_queue(0).append((simulated_node, None, Delivery(0)))

    def begin_round(self, round_number: int) -> None:
        """Reset the timeout counts, and activate the partitions that start in `round_number`."""
        self._last_progress_time = self.now
        self._link_model.begin_round(round_number, self.now)

    def run_until(self, is_done: Callable[[], bool]) -> None:
        """Process events until `is_done()` is true, no event remains, or a node exceeds MAX_TIMEOUTS."""
        while self._event_times:
            self.now = heapq.heappop(self._event_times)
            events = self._events.pop(self.now)
            if len(events) + len(self._event_times) > MAX_PENDING_EVENTS:
                raise InputError(
                    f"the network is flooded with more than {MAX_PENDING_EVENTS} pending messages: "
                    "an attack responds to messages with an unbounded number of messages"
                )
            for target, packet, delivery in events:
                if packet:
                    actions = self._deliver_packet(target, packet, delivery)
                elif delivery:
                    actions = target.node.start()
                elif target.timer_deadline != self.now:
                    continue
                elif self._count_timeout(target) > MAX_TIMEOUTS:
                    return
                else:
                    actions = target.node.tick()
                if actions:
                    self._execute_actions(target, actions)
                    if is_done():
                        return

    def _count_timeout(self, target: _SimulatedNode) -> int:
        """Count a timeout, and return the node's count since the last progress or partition."""
        if target.first_timeout_time < max(self._last_progress_time, self._link_model.partition_end_time):
            target.timeout_count, target.first_timeout_time = 0, self.now
        else:
            target.timeout_count += 1
        return target.timeout_count

    def _deliver_packet(
        self, target: _SimulatedNode, packet: _Packet, delivery: Delivery | None
    ) -> Sequence[Action]:
        if not packet.raw:
            batch, self._unsigned_packets = self._unsigned_packets, []
            if self._thread_pool.thread_count > 1:
                self._thread_pool.start_batch(_Packet.sign, batch)()
            else:
                for unsigned_packet in batch:
                    unsigned_packet.sign()
        node, message = target.node, packet.verified
        if message and not delivery and target.codec is packet.codec:  # faster than the codec's cache
            key = node.keys.get(message.sender)
            if key and key.data == packet.key.public.data:
                return node.receive(message)
        raw = packet.raw
        if delivery and delivery.fault is DeliveryFault.CORRUPT:
            corrupted, bit_index = bytearray(raw), int(delivery.random_fraction * 8 * len(raw))
            corrupted[bit_index // 8] ^= 1 << bit_index % 8
            raw = bytes(corrupted)
        try:
            message = target.codec.verify_message(raw, node.keys)
        except ProtocolViolation:
            return ()
        return node.receive(message)

    def _execute_actions(self, source: _SimulatedNode, actions: Iterable[Action]) -> None:
        for action in actions:
            if type(action) is Send:
                message = action.message
                packet = source.last_sent_packets.get(message.kind)
                if not packet or packet.message != message:  # a retransmission reuses the signature
                    packet = source.last_sent_packets[message.kind] = _Packet(
                        message, source.key, source.codec
                    )
                    self._unsigned_packets.append(packet)
                self._transmit_packet(source, action.to, packet)
            elif type(action) is SetTimer:
                delay = action.ticks * self._link_model.tick_duration
                source.timer_deadline = self.now + delay
                self._get_event_queue(delay).append((source, None, None))
            elif type(action) is Relay:
                message, raw = Message(*action.message[:4]), action.message.raw
                self._transmit_packet(source, action.to, _Packet(message, source.key, source.codec, raw))
            elif type(action) is Publish and source.on_publish:
                source.on_publish(action.result)

    def _transmit_packet(self, source: _SimulatedNode, recipients: Iterable[str], packet: _Packet) -> None:
        link_model = self._link_model
        reliable_queue, is_reliable = self._get_event_queue(link_model.delay), link_model.is_reliable
        for name in recipients:
            if name == source.name:
                reliable_queue.append((source, packet, None))
                continue
            for target in self._nodes.get(name, ()):
                if (source.twin or target.twin) and not (
                    source.can_reach(target) and target.can_reach(source)
                ):
                    continue
                if is_reliable:
                    reliable_queue.append((target, packet, None))
                    continue
                kind = packet.message.kind
                for delivery in link_model.sample_deliveries(source.name, name, kind, self.now):
                    delivered_packet = packet
                    if delivery.fault not in (None, DeliveryFault.CORRUPT):
                        delivered_packet = self._create_replayed_packet(target, packet, delivery)
                    self._get_event_queue(delivery.delay).append((target, delivered_packet, delivery))
                if link_model.settings.replay and kind is not MessageKind.RELAY:
                    target.replay_history.append(packet)

    def _create_replayed_packet(self, target: _SimulatedNode, packet: _Packet, delivery: Delivery) -> _Packet:
        history = target.replay_history or [packet]
        if delivery.fault is DeliveryFault.REPLAY:
            return history[int(delivery.random_fraction * len(history))]
        message, domain = packet.message, packet.codec.domain
        earlier_packet = next(
            (earlier for earlier in history if earlier.message.kind is message.kind), packet
        )
        foreign_domain = replace(domain, run_id=hashlib.sha256(domain.run_id).digest(), chain_id=0)
        foreign_message = message._replace(payload=earlier_packet.message.payload)
        foreign_packet = _Packet(foreign_message, packet.key, EnvelopeCodec(foreign_domain))
        self._unsigned_packets.append(foreign_packet)
        return foreign_packet

    def _get_event_queue(self, delay: int) -> list[_Event]:
        time = self.now + delay
        if time not in self._events:
            self._events[time] = []
            heapq.heappush(self._event_times, time)
        return self._events[time]
