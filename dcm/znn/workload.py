"""The Workload of `kind = "znn"`."""

from collections.abc import Mapping, Sequence
from copy import replace

from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.computation import ComputationState, GroupResults
from dcm.consensus.quorum import Committee
from dcm.consensus.record import Record
from dcm.errors import InputError
from dcm.messages.envelope import SignedMessage
from dcm.messages.keys import PublicKey
from dcm.messages.node import Node
from dcm.messages.serialization import decode, unpack_matrix
from dcm.storage.formatting import format_matrix
from dcm.storage.run_directory import MIN_COMPRESSED_SIZE
from dcm.workload.protocols import RunMetrics, RunSize
from dcm.znn.computation import ZnnComputation
from dcm.znn.metrics import ZnnMetrics
from dcm.znn.private_model import validate_private_model
from dcm.znn.round_state import RunSetup
from dcm.znn.scenario import ZnnScenario
from dcm.znn.screening_report import DECISION_NAMES, ScreeningReport
from dcm.znn.silencing import describe_silencing_rule
from dcm.znn.worker import Worker


class ZnnWorkload:
    is_open = True
    workers_are_peers = False
    _setup_type: type[RunSetup] = RunSetup
    _worker_type: type[Worker] = Worker

    def __init__(self, scenario: ZnnScenario) -> None:
        self.scenario = scenario
        self.round_count = scenario.rounds
        groups = scenario.groups
        self.setup = self._setup_type(scenario.problem, groups, scenario.aggregation, self.round_count)
        self.silencing_rule = describe_silencing_rule(self.setup.max_marks)
        self.capacity = [settings.workers + settings.spare_seats for settings in groups]
        self.founders = [
            (name, group)
            for group, settings in enumerate(groups, 1)
            for name in scenario.get_worker_names(group)[: settings.workers]
        ]
        self._twin_names = {twin.node for twin in scenario.network.twins}
        self._private_model: str | None = None
        self._attacks_by_node: dict[str, list[ScheduledAttack]] = {}
        for attack in scenario.attacks:
            for name in attack.nodes:
                self._attacks_by_node.setdefault(name, []).append(attack.create_attack(name))
        self._honest_founders: dict[int, list[str]] = {group: [] for group in range(1, len(groups) + 1)}
        for name, group in self.founders:
            if name not in self._attacks_by_node:
                self._honest_founders[group].append(name)

    def estimate_size(self) -> RunSize:
        """The coefficients are measured: 250 bytes per signed result, 500 per report, 24 per CSV value."""
        problem, group_count = self.setup.problem, len(self.capacity)
        worker_count = len(self.founders) + sum(join.workers for join in self.scenario.joins)
        iteration_count = max(model.iteration_count for model in self.setup.models)
        matrix_count = (
            iteration_count * worker_count + 2 * group_count + 3 + self.setup.earlier_solution_count
        )
        repeated_count = 0
        if matrix_count * problem.initial.nbytes >= MIN_COMPRESSED_SIZE and not problem.noise:
            repeated_count = iteration_count * max(worker_count - len(self._attacks_by_node) - group_count, 0)
        value_count = self.round_count * (4 + problem.initial.size + 2 * group_count)
        return RunSize(
            round_evidence=matrix_count * problem.initial.nbytes + 250 * worker_count + 500 * group_count,
            table=24 * value_count,
            arrays=8 * value_count + problem.estimate_cache_size(),
            repeated_evidence=repeated_count * problem.initial.nbytes,
        )

    def get_joining_groups(self, round_number: int) -> Sequence[int]:
        return [
            join.group
            for join in self.scenario.joins
            if join.round == round_number
            for _ in range(join.workers)
        ]

    def create_computation(self) -> ComputationState:
        computation = ZnnComputation.create_initial(self.setup)
        if computation.termination_reason:
            raise InputError(f"{self.scenario.origin}: equation: {computation.termination_reason}")
        return computation

    def create_worker(
        self, name: str, group: int, committee: Committee, keys: Mapping[str, PublicKey]
    ) -> Node:
        attacks, honest_peers = self.get_attacks(name), self._honest_founders[group]
        return self._worker_type(
            name, group, self.setup, committee, self.scenario.seed, attacks, honest_peers, self._private_model
        )

    def use_private_model(self, model_name: str) -> None:
        """Make the workers that this instance creates run `model_name` instead of their group's model."""
        validate_private_model(self.setup, model_name)
        self._private_model = model_name

    def prefetch_samples(self, round_number: int, lookahead_fraction: float) -> None:
        self.setup.problem.prefetch_samples(round_number, lookahead_fraction)

    def get_attacks(self, node_name: str) -> Sequence[ScheduledAttack]:
        return self._attacks_by_node.get(node_name, ())

    def create_metrics(self, is_audit: bool) -> RunMetrics:
        return ZnnMetrics(self.setup, self._attacks_by_node, self._twin_names, is_audit, self.scenario)

    def describe_results(self, group_results: GroupResults) -> Sequence[tuple[str, str]]:
        decisions = decode(group_results.findings, ScreeningReport).decisions
        return [
            (DECISION_NAMES.get(decision, "?"), format_matrix(unpack_matrix(result.payload)))
            for result, decision in zip(group_results.results, decisions, strict=False)
        ]

    def explain_mark(
        self, previous_record: tuple[Record, bytes] | None, group: int, result: SignedMessage
    ) -> str:
        if previous_record is None:
            state = self.setup.create_initial_state()
        else:
            record, annex = previous_record
            state = self.setup.decode_round_state(result.round, record.body, annex)
        return self._describe_mark(
            replace(ZnnComputation.create_initial(self.setup), state=state), group, result
        )

    def _describe_mark(self, computation: ZnnComputation, group: int, result: SignedMessage) -> str:
        description = computation.describe_step_error(group, result)
        return f"{description} (screen: {self.scenario.aggregation.screen})"
