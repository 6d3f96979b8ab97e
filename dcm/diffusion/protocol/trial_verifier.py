"""Replays the signed rounds in compiled trial 1, dropping the messages that the nodes report as not received.

The signed rounds thus enter the metrics, and an audit recomputes every signed estimate.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from dcm.diffusion.engine.arrays import REJECTED_COUNT
from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.experiment import Experiment
from dcm.diffusion.protocol.computation import NodeResult, compute_checksum
from dcm.diffusion.protocol.fault_attribution import FaultAttribution
from dcm.diffusion.protocol.reception_table import ReceptionTable, RoundReceptions
from dcm.diffusion.sources.file_source import FileSource
from dcm.messages.envelope import SignedMessage
from dcm.network.settings import PartitionSettings
from dcm.numerics.array_types import BoolArray, FloatArray

RELATIVE_TOLERANCE = 1e-9
"""On one machine every bit agrees, but another machine's libm may round a rare normal draw differently."""


class TrialVerifier:
    def __init__(self, experiment: Experiment, partitions: Sequence[PartitionSettings] = ()) -> None:
        self._experiment = experiment
        self.verified_rounds = 0
        self.stop_reason: str | None = None
        """Why the records do not determine round `verified_rounds`, which ends the replay."""
        self.assumed_round_counts = np.zeros(len(experiment.graph.names), np.int64)
        """Per node: the number of rounds for which no result states what it received."""
        self._receptions = ReceptionTable(experiment)
        self._attribution = FaultAttribution(experiment)
        self._results: dict[int, dict[int, NodeResult | None]] = {}  # by round and node; None if malformed
        # If work requests pass and their results do not, nodes can cooperate without a trace in the records.
        self._can_hide_nodes = any(
            "call" not in partition.only and set(partition.only) != {"estimate"}
            for partition in partitions
            if partition.only
        )

    @cached_property
    def trial(self) -> Trial:
        return Trial(self._experiment, 0)

    @property
    def false_estimates(self) -> Mapping[str, int]:
        """The nodes to which the records trace a result that breaks the rules, each with its first round."""
        return self._attribution.false_estimates

    def verify_results(self, messages: Iterable[SignedMessage]) -> None:
        """Add the results of one record, and verify each round that every node's results now cover."""
        if self.stop_reason:
            return
        for message in messages:
            result = NodeResult.parse_message(self._experiment, message)
            self._add_result(self._experiment.graph.node_indices[message.sender], message.round, result)
        self._verify_rounds(int(self._receptions.reported_rounds.min()))

    def verify_remaining_rounds(self, round_count: int) -> None:
        """Verify the rounds that still wait for a node's result, after the last of `round_count` records."""
        self._verify_rounds(round_count)

    def _add_result(self, node_index: int, round_number: int, result: NodeResult | None) -> None:
        self._results.setdefault(round_number, {})[node_index] = result
        if result:
            self._receptions.add_result(node_index, round_number, result)

    def _verify_rounds(self, stop_round: int) -> None:
        while self.verified_rounds < stop_round and not self.stop_reason:
            arrays = self.trial.arrays
            receptions = self._receptions.pop_round(arrays.polls)
            delivered = receptions.received & arrays.polls
            previous_counts = arrays.link_counters[:, REJECTED_COUNT].copy()
            self.trial.run_round(~receptions.received)
            rejected = arrays.link_counters[:, REJECTED_COUNT] > previous_counts
            self._attribute_faults(receptions, delivered, self._find_mismatches(rejected))
            self._results.pop(self.verified_rounds, None)
            self.verified_rounds += not self.stop_reason

    def _find_mismatches(self, rejected: BoolArray) -> dict[int, str]:
        """Return, by node index, how each result of the round differs from the compiled trial."""
        arrays, mismatches = self.trial.arrays, {}
        for node_index, result in self._results.get(self.verified_rounds, {}).items():
            links = self._experiment.get_link_slice(node_index)
            if result is None:
                self._attribution.add_suspect(node_index, self.verified_rounds)
            elif not self._is_within_tolerance(result.estimate, arrays.estimates[node_index]):
                mismatches[node_index] = "has an estimate that does not follow from its inputs"
            elif ((result.rejected != rejected[links]) | (result.polls != arrays.polls[links])).any():
                mismatches[node_index] = "rejects or polls other neighbours than its rule does"
        return mismatches

    def _attribute_faults(
        self, receptions: RoundReceptions, delivered: BoolArray, mismatches: Mapping[int, str]
    ) -> None:
        round_number, names = self.verified_rounds, self._experiment.graph.names
        self.assumed_round_counts += receptions.is_assumed
        if self._can_hide_nodes and self.assumed_round_counts.max() > 1:
            hidden_name = names[int(self.assumed_round_counts.argmax())]
            cause = (
                f"no record states which messages {hidden_name} received, and "
                "a partition with `only` may have blocked its results while it ran: remove that key"
            )
        elif not self._attribution.attribute_mismatches(
            round_number, delivered, receptions.is_unconfirmed, list(mismatches), self._has_false_message
        ):
            cause = (
                f"the result of {', '.join(names[node] for node in mismatches):.200} cannot be recomputed, "
                "and it depends on a node whose own results are missing from the records"
            )
        else:
            return
        self.stop_reason = (
            f"the records do not determine trial 1 in round {round_number}, so it has no figures: {cause}"
        )

    def _has_false_message(self, node_index: int) -> bool:
        """Whether the node's own result shows that it computed another message than its rule gives."""
        result, message = (
            self._results[self.verified_rounds].get(node_index),
            self.trial.arrays.messages[node_index],
        )
        if not result:
            return False
        difference = abs(result.message_checksum - compute_checksum(message))
        return not difference <= RELATIVE_TOLERANCE * compute_checksum(abs(message))

    def _is_within_tolerance(self, signed: FloatArray, recomputed: FloatArray) -> bool:
        if signed.tobytes() == recomputed.tobytes():
            return True
        magnitudes, source = np.nan_to_num(abs(recomputed), posinf=0.0), self._experiment.source
        scales = np.full(len(magnitudes), magnitudes.max())
        if isinstance(source, FileSource):  # each weight has its own unit
            weights = slice(source.inputs)
            scales[weights] = np.minimum(magnitudes.max(), magnitudes[weights] + source.weight_magnitudes)
        return np.allclose(signed, recomputed, 0, RELATIVE_TOLERANCE * scales, equal_nan=True)
