"""The aggregators' side of a signed round. They certify the nodes' results and do not screen them.

A record holds the coordinate-wise median of each cluster's signed estimates, and which node rejected which.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import msgspec
import numpy as np

from dcm.consensus.computation import ComputationResult, GroupResults, ValidationStage
from dcm.diffusion.experiment import Experiment
from dcm.diffusion.kernel_types import MAX_ENTRY
from dcm.diffusion.protocol.reception_log import MAX_LOG_ENTRIES, LogEntries, pack_flags
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import SignedMessage
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import Count, WireStruct, decode, encode, encode_floats
from dcm.numerics.array_types import BoolArray, FloatArray, IntArray

HISTORY_LENGTH = 8
"""A result repeats the received flags of this many rounds, because a record may omit earlier results."""


class _ResultPayload(WireStruct, frozen=True):
    estimate: bytes
    rejected: bytes
    polls: bytes
    received_history: Annotated[
        tuple[tuple[Count, bytes], ...], msgspec.Meta(min_length=1, max_length=HISTORY_LENGTH)
    ]
    log: LogEntries = ()
    message_checksum: float = 0.0


class NodeResult(NamedTuple):
    """What a node signs at the end of a round. Each boolean array has one entry per link of the node."""

    estimate: FloatArray
    rejected: BoolArray
    polls: BoolArray
    received_history: Sequence[tuple[int, BoolArray]]  # its last rounds with a work request, oldest first
    log: LogEntries = ()
    message_checksum: float = 0.0  # of the message that it computed in this round

    def encode(self) -> bytes:
        history = tuple((round_number, pack_flags(flags)) for round_number, flags in self.received_history)
        estimate = encode_floats(self.estimate)
        return encode(
            _ResultPayload(
                estimate,
                pack_flags(self.rejected),
                pack_flags(self.polls),
                history,
                self.log,
                self.message_checksum,
            )
        )

    @classmethod
    def parse_message(cls, experiment: Experiment, message: SignedMessage) -> Self | None:
        """Return None if the payload is malformed."""
        link_count = len(experiment.get_neighbours(experiment.graph.node_indices[message.sender]))
        try:
            payload = decode(message.payload, _ResultPayload)
        except ProtocolViolation:
            return None
        round_numbers, received_masks = zip(*payload.received_history, strict=True)
        masks = [payload.rejected, payload.polls, *received_masks]
        if (
            len(payload.estimate) != 8 * experiment.lengths.estimate
            or any(len(mask) != (link_count + 7) // 8 for mask in masks)
            or list(round_numbers) != sorted(set(round_numbers))
            or round_numbers[-1] != message.round
        ):
            return None
        packed = np.frombuffer(b"".join(masks), np.uint8).reshape(len(masks), -1)
        rejected, polls, *received = np.unpackbits(packed, axis=1, count=link_count).view(np.bool_)
        estimate = np.frombuffer(payload.estimate, "<f8")
        return cls(
            estimate,
            rejected,
            polls,
            list(zip(round_numbers, received, strict=True)),
            payload.log,
            payload.message_checksum,
        )


@np.errstate(all="ignore")
def compute_checksum(message: FloatArray) -> float:
    """Return a weighted sum. Unlike a digest, it can be compared between machines that round differently."""
    return float((message * np.sqrt(np.arange(2.0, len(message) + 2))).sum())


class WorkerState(NamedTuple):
    """What a record tells the nodes. It is stored as one list of pairs, in which a node is (node, node)."""

    unpolled_links: set[tuple[int, int]]  # the (receiver, sender) pairs that exchange no estimate next round
    unrecorded_nodes: set[int]  # those without a result in the record


def decode_worker_state(body: bytes, annex: bytes) -> WorkerState:
    pairs = _decode_pairs(RecordBody.decode(body, annex).worker_state).tolist()
    return WorkerState(
        {(receiver, sender) for receiver, sender in pairs if receiver != sender},
        {receiver for receiver, sender in pairs if receiver == sender},
    )


def decode_rejections(content: RecordBody) -> IntArray:
    """Return one row per rejection in a record: the indices of the rejecting and the rejected node."""
    return _decode_pairs(content.extra_data)


def _encode_pairs(pairs: list[tuple[int, int]]) -> bytes:
    return np.array(sorted(pairs), dtype="<u4").tobytes()


def _decode_pairs(data: bytes) -> IntArray:
    return np.frombuffer(data, "<u4", len(data) // 8 * 2).reshape(-1, 2).astype(np.int64)


def _compute_column_medians(rows: list[FloatArray]) -> FloatArray:
    # Adding 0.0 turns -0.0 into 0.0: sorting routines differ in how they order the two.
    ordered = np.sort(np.array(rows) + 0.0, axis=0)
    medians: FloatArray = 0.5 * (ordered[(len(rows) - 1) // 2] + ordered[len(rows) // 2])
    return medians


@dataclass(frozen=True)
class DiffusionComputation:
    """The `Computation` of a diffusion scenario: the state at the start of a round."""

    experiment: Experiment
    round_count: int
    medians: FloatArray  # one row per cluster
    lists_unrecorded_nodes: bool = True  # format 1 does not
    round_number: int = 0
    max_findings_size = 0

    @classmethod
    def create_initial(cls, experiment: Experiment, round_count: int, stored_format: int) -> Self:
        medians = np.zeros((experiment.graph.cluster_count, experiment.lengths.estimate))
        return cls(experiment, round_count, medians, stored_format != 1)

    @property
    def max_result_size(self) -> int:
        mask_size = self.experiment.max_link_count // 8 + 16
        return 8 * self.experiment.lengths.estimate + (HISTORY_LENGTH + 2 + MAX_LOG_ENTRIES) * mask_size + 32

    @property
    def is_finished(self) -> bool:
        return self.round_number == self.round_count

    def compute_findings(self, group: int, results: Sequence[SignedMessage]) -> bytes:
        return b""

    def verify_findings(self, claim: GroupResults, stage: ValidationStage) -> None:
        if claim.findings:
            raise ProtocolViolation(
                "format", f"the findings of a diffusion group must be empty, not {len(claim.findings)} bytes"
            )

    def aggregate_groups(self, groups: Sequence[GroupResults]) -> ComputationResult:
        experiment, graph = self.experiment, self.experiment.graph
        cluster_estimates: dict[int, list[FloatArray]] = {}
        rejected_links: list[tuple[int, int]] = []
        unpolled_links: list[tuple[int, int]] = []
        receiver_counts: Counter[int] = Counter()
        unrecorded_nodes = set(range(len(graph.names)) if self.lists_unrecorded_nodes else ())
        for message in (message for group in groups for message in group.results):
            if not (result := NodeResult.parse_message(experiment, message)):
                continue
            receiver = graph.node_indices[message.sender]
            unrecorded_nodes.discard(receiver)
            if (abs(result.estimate) <= MAX_ENTRY).all():
                cluster_estimates.setdefault(int(graph.clusters[receiver]), []).append(result.estimate)
            senders, received = experiment.get_neighbours(receiver).tolist(), result.received_history[-1][1]
            for link in range(1, graph.peer_counts[receiver]):
                receiver_counts[senders[link]] += bool(received[link])
                if received[link] and result.rejected[link]:
                    rejected_links.append((receiver, senders[link]))
                if not result.polls[link]:
                    unpolled_links.append((receiver, senders[link]))
        medians = self.medians.copy()
        for cluster, estimates in cluster_estimates.items():
            medians[cluster] = _compute_column_medians(estimates)
        rejection_counts = Counter(sender for _, sender in rejected_links)
        marked = [
            graph.names[sender]
            for sender, count in sorted(rejection_counts.items())
            if 2 * count > receiver_counts[sender]
        ]
        content = RecordBody(
            medians,
            np.empty(0),
            np.empty(0),
            marked,
            _encode_pairs(unpolled_links + [(node, node) for node in unrecorded_nodes]),
            _encode_pairs(rejected_links),
        )
        next_computation = replace(self, medians=medians, round_number=self.round_number + 1)
        return ComputationResult(content, *content.encode(), (), next_computation)
