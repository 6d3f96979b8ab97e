"""The Workload of `kind = "diffusion"`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.computation import GroupResults
from dcm.consensus.quorum import Committee
from dcm.consensus.record import Record
from dcm.diffusion.metrics import MAX_UNTHINNED_ROUNDS, DiffusionMetrics
from dcm.diffusion.protocol.computation import HISTORY_LENGTH, DiffusionComputation, NodeResult
from dcm.diffusion.protocol.node_factory import NodeFactory
from dcm.diffusion.scenario import GROUP_COUNT, DiffusionScenario
from dcm.diffusion.sources.file_source import FileSource
from dcm.messages.envelope import SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Node
from dcm.parallel import count_cores
from dcm.storage.formatting import format_matrix
from dcm.workload.protocols import RunSize

RESULT_OVERHEAD_BYTES = 200  # the signature, the envelope and the round numbers of the history
RECORD_OVERHEAD_BYTES = 1500  # the groups' and the certificate's signatures, and the digests
CSV_ROW_BYTES = 75


class DiffusionWorkload:
    is_open = False
    workers_are_peers = True
    silencing_rule = "marks never silence a diffusion node"

    def __init__(self, scenario: DiffusionScenario) -> None:
        self.scenario = scenario
        self.experiment = replace(scenario.experiment)  # a copy, so that each run compiles user rules again
        self.round_count = scenario.signed_rounds
        names = self.experiment.graph.names
        self.founders = [(name, index % GROUP_COUNT + 1) for index, name in enumerate(names)]
        self.capacity = [len(names[offset::GROUP_COUNT]) for offset in range(GROUP_COUNT)]
        self._node_factory = NodeFactory(self.experiment, self.round_count)

    def estimate_size(self) -> RunSize:
        experiment, graph, trial_count = self.experiment, self.experiment.graph, self.scenario.trials
        estimate_bytes = 8 * experiment.lengths.estimate
        mask_bytes = (HISTORY_LENGTH + 2) * len(graph.links[0]) // 8
        result_bytes = len(graph.names) * (estimate_bytes + RESULT_OVERHEAD_BYTES) + mask_bytes
        # A record holds the medians, and 8 bytes per link that is rejected (assume 1 in 8) or not polled.
        unpolled_share = 1 - experiment.arguments["poll"] if experiment.estimator.combine == "wsvdd" else 0
        link_bytes = int(len(graph.links[0]) * (1 + 8 * unpolled_share))
        record_bytes = graph.cluster_count * estimate_bytes + link_bytes + RECORD_OVERHEAD_BYTES
        row_count = experiment.rounds
        if isinstance(experiment.source, FileSource):
            row_count = min(row_count, 2 * MAX_UNTHINNED_ROUNDS + self.round_count)
        # A trial has 2 errors per round; the totals, the curves and their temporaries have 8 numbers.
        concurrent_trials = min(trial_count, 2 * count_cores() + 2)
        trial_bytes = 8 * (experiment.trial_element_count + 2 * experiment.rounds)
        return RunSize(
            round_evidence=result_bytes + record_bytes,
            table=CSV_ROW_BYTES * row_count,
            arrays=concurrent_trials * trial_bytes + 8 * 8 * experiment.rounds,
        )

    def get_joining_groups(self, round_number: int) -> Sequence[int]:
        return ()

    def create_computation(self) -> DiffusionComputation:
        if isinstance(self.experiment.source, FileSource):
            _ = self.experiment.source.batch_fit  # rejects a file that has no fit before anything is signed
        return DiffusionComputation.create_initial(
            self.experiment, self.round_count, self.scenario.stored_format
        )

    def create_worker(
        self, name: str, group: int, committee: Committee, keys: Mapping[str, PublicKey]
    ) -> Node:
        return self._node_factory.create_node(name, committee.get_name(group), committee, keys)

    def prefetch_samples(self, round_number: int, lookahead_fraction: float) -> None:
        pass

    def get_attacks(self, node_name: str) -> Sequence[ScheduledAttack]:
        return ()

    def create_metrics(self, is_audit: bool) -> DiffusionMetrics:
        return DiffusionMetrics(
            self.scenario, self.experiment, is_audit, self._node_factory.has_created_nodes
        )

    def describe_results(self, group_results: GroupResults) -> Sequence[tuple[str, str]]:
        return [self._describe_result(message) for message in group_results.results]

    def _describe_result(self, message: SignedMessage) -> tuple[str, str]:
        graph = self.experiment.graph
        node = graph.node_indices.get(message.sender)
        if node is None or not (result := NodeResult.parse_message(self.experiment, message)):
            return "malformed", ""
        neighbours, is_received = self.experiment.get_neighbours(node), result.received_history[-1][1]
        text = format_matrix(result.estimate)
        for label, flags in (("rejected", result.rejected), ("received nothing from", ~is_received)):
            if flags.any():
                text += f"; {label} {', '.join(graph.names[neighbour] for neighbour in neighbours[flags])}"
        return "recorded", text

    def explain_mark(
        self, previous_record: tuple[Record, bytes] | None, group: int, result: SignedMessage
    ) -> str:
        combine = self.scenario.estimator.combine
        return f"more than half of the neighbours that received its estimate rejected it (combine: {combine})"
