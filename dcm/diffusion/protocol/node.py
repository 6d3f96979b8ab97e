"""An honest node of the signed trial.

On a work request, which carries the last certified record, it adapts and sends its estimate to the neighbours
that poll it. When it has received theirs, or after a timeout, it combines them and signs a result. The result
goes to its aggregator and to its neighbours in other clusters. A lost estimate is not retransmitted.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from dcm.consensus.quorum import Committee
from dcm.consensus.record import verify_work_request
from dcm.consensus.succession import CommitteeTracker
from dcm.diffusion.engine.arrays import REJECTED_COUNT, RoundInputs, create_node_arrays
from dcm.diffusion.experiment import Experiment
from dcm.diffusion.protocol.computation import (
    HISTORY_LENGTH,
    NodeResult,
    WorkerState,
    compute_checksum,
    decode_worker_state,
)
from dcm.diffusion.protocol.reception_log import LogEntries, ReceptionLog, pack_flags
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import Message, MessageKind, NodeName, SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Action, Send, SetTimer
from dcm.messages.serialization import WireStruct, decode, encode, encode_floats
from dcm.numerics.array_types import BoolArray, FloatArray

ESTIMATE_TIMEOUT_TICKS = 2
"""Long enough for a neighbour whose work request was lost once, and well below the aggregator's timeout."""


class EstimateMessage(WireStruct, frozen=True):
    recipient: NodeName  # empty if it is the same for all recipients
    message: bytes
    log: LogEntries = ()


@lru_cache(maxsize=4)
def _read_worker_state(committee: Committee, round_number: int, request: bytes) -> WorkerState:
    """Verify a work request, and return the worker state of its record."""
    if round_number == 0:
        return WorkerState(set(), set())
    record, annex = verify_work_request(committee, round_number, request)
    return decode_worker_state(record.body, annex)


class DiffusionNode:
    """`inputs` yields the whole graph's inputs of each round. `subscribers` also receive its results."""

    def __init__(
        self,
        name: str,
        aggregator_name: str,
        committee: Committee,
        keys: Mapping[str, PublicKey],
        experiment: Experiment,
        inputs: Iterator[RoundInputs],
        round_count: int,
        subscribers: Collection[str] = (),
    ) -> None:
        from dcm.diffusion.engine.compiler import compile_round

        self.name = name
        self.round_number = -1
        """The last round that the node has started."""
        self._group = committee.groups[aggregator_name]
        self._experiment = experiment
        self._graph_inputs = inputs
        self._round_count = round_count
        self._node_index = experiment.graph.node_indices[name]
        self._senders = experiment.get_neighbours(self._node_index)
        self._sender_names = [experiment.graph.names[sender] for sender in self._senders]
        self._links = {sender: link for link, sender in enumerate(self._sender_names) if link}
        self._peer_count = int(experiment.graph.peer_counts[self._node_index])
        self._tracker = CommitteeTracker(committee, {sender: keys[sender] for sender in self._links})
        self.keys = self._tracker.keys
        self._result_recipients = [
            sender
            for sender, link in self._links.items()
            if link >= self._peer_count or sender in subscribers
        ]
        self._compiled_round = compile_round(experiment)
        self._arrays = create_node_arrays(experiment, self._node_index)
        self._pending_inputs: RoundInputs | None = None  # of the round that is waiting for estimates
        # By link, with their round numbers: the newest estimate message, and the two newest results.
        self._messages: dict[int, tuple[int, EstimateMessage]] = {}
        self._results: dict[int, deque[tuple[int, NodeResult]]] = {
            link: deque(maxlen=2) for link in self._links.values()
        }
        self._received_history: deque[tuple[int, BoolArray]] = deque(maxlen=HISTORY_LENGTH)
        self._log = ReceptionLog(experiment, self._node_index)
        self._retransmission: Sequence[Action] = ()  # the response to a repeated work request

    def start(self) -> Sequence[Action]:
        return ()

    def tick(self) -> Sequence[Action]:
        return self._finish_round()

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        link = self._links.get(message.sender)
        try:
            if link is None:
                return self._handle_work_request(message) if message.kind is MessageKind.CALL else ()
            if message.kind is MessageKind.ESTIMATE and link < self._peer_count:
                self._store_estimate_message(link, message)
            elif message.kind is MessageKind.RESULT:
                self._store_result(link, message)
        except ProtocolViolation:
            return ()
        return self._finish_round() if self._has_all_messages() else ()

    def get_previous_estimate(self, neighbour_name: str) -> FloatArray | None:
        """Return a neighbour's estimate at the end of the previous round, if its result has arrived."""
        if self.round_number == 0:
            return np.zeros(self._experiment.lengths.estimate)
        result = self._get_previous_result(self._links[neighbour_name])
        return result.estimate if result else None

    def _get_previous_result(self, link: int) -> NodeResult | None:
        return dict(self._results[link]).get(self.round_number - 1)

    def _store_estimate_message(self, link: int, message: SignedMessage) -> None:
        content = decode(message.payload, EstimateMessage)
        is_newer = link not in self._messages or self._messages[link][0] < message.round
        has_expected_size = len(content.message) == 8 * self._experiment.lengths.message
        if is_newer and has_expected_size and content.recipient in ("", self.name):
            self._messages[link] = message.round, content

    def _store_result(self, link: int, message: SignedMessage) -> None:
        results = self._results[link]
        is_newer = not results or results[-1][0] < message.round
        if is_newer and (result := NodeResult.parse_message(self._experiment, message)):
            results.append((message.round, result))

    def _has_message(self, link: int) -> bool:
        return link in self._messages and self._messages[link][0] == self.round_number

    def _has_all_messages(self) -> bool:
        polls = self._arrays.polls
        return all(self._has_message(link) or not polls[link] for link in range(1, self._peer_count))

    def _handle_work_request(self, request: SignedMessage) -> Sequence[Action]:
        if not self.round_number < request.round < self._round_count:
            return self._retransmission if request.round == self.round_number else ()
        committee = self._tracker.follow_request(request)
        unpolled_links, unrecorded_nodes = _read_worker_state(committee, request.round, request.payload)
        self._finish_round()  # its result is too late for its record, and is not sent
        if request.round == self.round_number + 1 and self._node_index not in unrecorded_nodes:
            self._log.clear_entries()
        elif self._received_history:
            self._log.add_own_entry(*self._received_history[-1])
        while self.round_number + 1 < request.round:
            # The node was disconnected in this round, and adapts without its neighbours.
            inputs = self._start_round()
            self._compiled_round.compute_messages(self._arrays, inputs)
            self._compiled_round.combine_messages(self._arrays, inputs)
        inputs = self._start_round()
        self._pending_inputs, self._retransmission = inputs, ()
        self._load_foreign_estimates(inputs, unrecorded_nodes)
        self._compiled_round.compute_messages(self._arrays, inputs)
        return [
            *self._send_estimate(unpolled_links),
            *(self._finish_round() if self._has_all_messages() else [SetTimer(ESTIMATE_TIMEOUT_TICKS)]),
        ]

    def _load_foreign_estimates(self, inputs: RoundInputs, unrecorded_nodes: Collection[int]) -> None:
        is_any_lost = False
        for link in range(self._peer_count, len(self._senders)):
            if (estimate := self.get_previous_estimate(self._sender_names[link])) is None:
                is_any_lost = True
                continue
            self._arrays.estimates[link], inputs.lost[link] = estimate, False
            sender = int(self._senders[link])
            if sender in unrecorded_nodes and (result := self._get_previous_result(link)):
                round_number, received = result.received_history[-1]
                last_entry = round_number, sender, pack_flags(received)
                self._log.add_relayed_entries((*result.log, last_entry), round_number)
        if is_any_lost:  # this round's message depends on the loss, so the log gets a partial entry
            self._log.add_own_entry(self.round_number, ~inputs.lost & (self._senders != self._node_index))

    def _start_round(self) -> RoundInputs:
        """Return this node's inputs of the next round, with every neighbour's message flagged as lost."""
        self.round_number += 1
        inputs = next(self._graph_inputs)
        rows = slice(self._node_index, self._node_index + 1)
        links = self._experiment.get_link_slice(self._node_index)
        return RoundInputs(
            self.round_number,
            inputs.regressors[rows].copy(),
            inputs.measurements[rows].copy(),
            inputs.limits[rows].copy(),
            np.arange(len(self._senders)) > 0,
            inputs.draws[links].copy(),
            inputs.corrupt[links].copy(),
        )

    def _send_estimate(self, unpolled_links: set[tuple[int, int]]) -> Sequence[Action]:
        recipients = [
            self._sender_names[link]
            for link in range(1, self._peer_count)
            if (self._senders[link], self._node_index) not in unpolled_links
        ]
        if not recipients:
            return ()
        payload = encode(
            EstimateMessage("", encode_floats(self._arrays.messages[0]), self._log.truncate_entries())
        )
        return [Send(recipients, Message(MessageKind.ESTIMATE, self.round_number, self.name, payload))]

    def _finish_round(self) -> Sequence[Action]:
        inputs, arrays, self._pending_inputs = self._pending_inputs, self._arrays, None
        if inputs is None:
            return ()
        for link in range(1, self._peer_count):
            if self._has_message(link) and arrays.polls[link]:
                content = self._messages[link][1]
                arrays.messages[link], inputs.lost[link] = np.frombuffer(content.message, "<f8"), False
                self._log.add_relayed_entries(content.log, self.round_number)
        previous_counts = arrays.link_counters[:, REJECTED_COUNT].copy()
        self._compiled_round.combine_messages(arrays, inputs)
        rejected = arrays.link_counters[:, REJECTED_COUNT] > previous_counts
        self._received_history.append((self.round_number, ~inputs.lost))
        log, checksum = self._log.truncate_entries(), compute_checksum(arrays.messages[0])
        result = NodeResult(
            arrays.estimates[0], rejected, arrays.polls, self._received_history, log, checksum
        )
        message = Message(MessageKind.RESULT, self.round_number, self.name, result.encode())
        aggregator_name = self._tracker.committee.get_name(self._group)
        self._retransmission = [Send([aggregator_name], message)]
        return [Send([aggregator_name, *self._result_recipients], message)]
